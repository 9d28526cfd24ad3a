package budget

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"qpacer/rdma"
)

// This file has the checks that tests make of a fleet in memory.

// place names a pool across the fleet.
type place struct {
	host string
	Pool
}

// pools returns the QPs of each pool of the present policies.
func (w *world) pools() map[place][]*simQP {
	pools := map[place][]*simQP{}
	for _, h := range w.hosts {
		for _, q := range h.qps {
			for _, draw := range routeOf(w.specs, q).Draws {
				at := place{Pool: draw.pool(q.labels["device"])}
				if !draw.Terms.Fleet {
					at.host = h.name
				}
				pools[at] = append(pools[at], q)
			}
		}
	}
	return pools
}

func (w *world) spec(name string) *spec {
	return w.specs[slices.IndexFunc(w.specs, func(s *spec) bool { return s.Name == name })]
}

func limits(qps []*simQP) (sum rdma.Kbps) {
	for _, q := range qps {
		sum += q.limit
	}
	return sum
}

// checkSums fails if a pool's limits add up to more than its rate. QPs that their hosts report as not
// fitting do not count, provided that they are at their floors.
func (w *world) checkSums() {
	w.t.Helper()
	for at, qps := range w.pools() {
		counted := slices.DeleteFunc(qps, func(q *simQP) bool { return q.limit == q.floor && q.allotment.Ungranted|q.allotment.TooSmall != 0 })
		sum := limits(counted)
		if rate := w.spec(at.Budget).Rate; sum > rate {
			w.t.Fatalf("the limits in %+v add up to %s, of %s\n%s", at, sum, rate, w)
		}
	}
}

func (w *world) mostLevels() (most int) {
	for _, h := range w.hosts {
		levels := map[string]map[rdma.Kbps]bool{}
		for _, q := range h.qps {
			if device := q.labels["device"]; levels[device] == nil {
				levels[device] = map[rdma.Kbps]bool{}
			}
			levels[q.labels["device"]][q.limit] = true
		}
		for rates := range maps.Values(levels) {
			most = max(most, len(rates))
		}
	}
	return most
}

func near(got, want rdma.Kbps, percent float64) bool {
	return float64(max(got, want)-min(got, want)) <= float64(want)*percent/100
}

// expect fails unless the QPs' limits are within 2% of so many Gbps each.
func expect(t *testing.T, qps []*simQP, gbps ...float64) {
	t.Helper()
	for i, q := range qps {
		if want := gbps[min(i, len(gbps)-1)]; !near(q.limit, rdma.Kbps(want*1e6), 2) {
			t.Errorf("QP %d is limited to %s, want %vGbps", i, q.limit, want)
		}
	}
}

func (w *world) String() string {
	var text strings.Builder
	for _, s := range w.specs {
		fmt.Fprintf(&text, "%+v\n", *s)
	}
	for _, h := range w.hosts {
		fmt.Fprintf(&text, "%s: presence %d\n  grant record %+v\n  holds %+v\n", h.name, h.presence, *h.grantRecord, h.state.Grants)
		for _, q := range h.qps {
			fmt.Fprintf(&text, "  %v offers %d, wants %d of %d, has %+v\n", q.labels, q.offered, q.want, q.ceiling, q.allotment)
		}
	}
	return text.String()
}
