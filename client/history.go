package client

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"qpacer/wire"
)

// Period is a range of time. An end that is zero is left to the server.
type Period struct{ From, To time.Time }

// addTo adds the period's ends to a query, and returns the query.
func (p Period) addTo(query params) params {
	for name, t := range map[string]time.Time{"from": p.From, "to": p.To} {
		if !t.IsZero() {
			query[name] = t.UTC().Format(time.RFC3339Nano)
		}
	}
	return query
}

// HistoryQuery asks for past usage. The zero HistoryQuery is the last hour by tenant.
type HistoryQuery struct {
	// By is wire.ByTenant or wire.ByPolicy.
	By string
	Period
	// Step is the time between points. With 0 it suits the period.
	Step time.Duration
	// Tenant, unless nil, keeps only what that tenant's QPs sent. "" is the QPs that have none.
	Tenant *string
	// Policy keeps only what QPs sent under that policy.
	Policy string
	// TotalsOnly leaves out the points.
	TotalsOnly bool
}

// History returns a page of past usage, the busiest first. Ask for later pages with the first one's From and To.
func (c *Client) History(ctx context.Context, q HistoryQuery, page Page) (wire.History, error) {
	query := q.addTo(params{"by": q.By, "policy": q.Policy, "points": strconv.FormatBool(!q.TotalsOnly)})
	if q.Tenant != nil {
		query["tenant"] = cmp.Or(*q.Tenant, wire.NoTenant)
	}
	if q.Step != 0 {
		query["step"] = q.Step.String()
	}
	return do[wire.History](ctx, c, get(page, query, "history"))
}

// EventFilter picks events. The zero EventFilter picks all.
type EventFilter struct {
	Period
	// Kind is kinds separated by commas, where "policy" and "finding" stand for all of theirs.
	Kind         string
	Host, Policy string
}

// Events lists what has happened, newest first.
func (c *Client) Events(ctx context.Context, filter EventFilter, page Page) (wire.List[wire.Event], error) {
	query := filter.addTo(params{"kind": filter.Kind, "host": filter.Host, "policy": filter.Policy})
	return do[wire.List[wire.Event]](ctx, c, get(page, query, "events"))
}
