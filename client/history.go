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

func (p Period) with(query params) params {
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
	query := q.with(params{"by": q.By, "policy": q.Policy, "points": strconv.FormatBool(!q.TotalsOnly)})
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
	return do[wire.List[wire.Event]](ctx, c, get(page, filter.with(params{"kind": filter.Kind, "host": filter.Host, "policy": filter.Policy}), "events"))
}

// DeletedPolicies lists the deleted and expired policies, the last to go first: one owner's, or with "" all. Rollback restores one.
func (c *Client) DeletedPolicies(ctx context.Context, owner string, page Page) (wire.List[wire.Policy], error) {
	return do[wire.List[wire.Policy]](ctx, c, get(page, params{"owner": owner, "deleted": "true"}, "policies"))
}

// HeldPolicies lists, by name, those of DeletedPolicies whose limit some host may still hold.
func (c *Client) HeldPolicies(ctx context.Context, owner string, page Page) (wire.List[wire.Policy], error) {
	return do[wire.List[wire.Policy]](ctx, c, get(page, params{"owner": owner, "held": "true"}, "policies"))
}

// AuditFilter picks audit records. The zero AuditFilter picks all.
type AuditFilter struct {
	Period
	// Resource, such as "policies/train" or "hosts", picks that path and those under it.
	Resource string
}

// SearchAudit is Audit with a filter.
func (c *Client) SearchAudit(ctx context.Context, filter AuditFilter, page Page) (wire.List[wire.AuditRecord], error) {
	return do[wire.List[wire.AuditRecord]](ctx, c, get(page, filter.with(params{"resource": filter.Resource}), "audit"))
}
