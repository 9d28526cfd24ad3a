package web

import (
	"errors"
	"fmt"
	"net/http"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

// badFilter returns an error as a problem if it is a mistake in a list's filter, which the page shows beside
// the filter. It returns any other error as it is.
func badFilter(err error) (*wire.Problem, error) {
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.InvalidRequest {
		return problem, nil
	}
	return nil, err
}

// statusOf is the status of a page that shows a problem, which may be nil.
func statusOf(problem *wire.Problem) int {
	if problem == nil {
		return http.StatusOK
	}
	return problem.Status
}

func deviceSelector(host, device string) string {
	return fmt.Sprintf("%s=%s,%s=%s", rdma.KeyHost, host, rdma.KeyDevice, device)
}

// sumUsage adds up the usage of all the QPs that a filter picks.
func (v *visit) sumUsage(filter client.Filter) (sum wire.Usage, err error) {
	// Any label would do, and this one has the fewest values.
	byType, err := v.api.Usage(v.ctx, rdma.KeyType, filter, client.Page{})
	for _, usage := range byType.Items {
		sum.Add(usage)
	}
	return sum, err
}
