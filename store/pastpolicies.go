package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/store/record"
	"qpacer/wire"
)

// WhenExpiryWasSet returns the time of a policy's first revision that has the expiry of a given one.
func (s Reads) WhenExpiryWasSet(ctx context.Context, name string, revision int64) (time.Time, error) {
	times, err := read(ctx, s, "read when an expiry was set", pgx.RowTo[time.Time], `
		SELECT min(created_at) FROM policy_revisions WHERE name = $1 AND revision <= $2
			AND spec -> 'expires_at' = (SELECT spec -> 'expires_at' FROM policy_revisions WHERE name = $1 AND revision = $2)`, name, revision)
	if err != nil {
		return time.Time{}, err
	}
	return times[0], nil
}

// LastRemovals returns the audit record that last ended each of these policies, in their order. An owner that
// is not "" keeps only its own.
func (s *Store) LastRemovals(ctx context.Context, names []string, owner string) ([]wire.AuditRecord, error) {
	return read(ctx, s, "read how policies were removed", scanAuditRecord, `
		SELECT `+auditColumns+` FROM unnest($1::text[]) WITH ORDINALITY asked (n, place), LATERAL (
			SELECT * FROM audit WHERE resource = 'policies/' || n AND action IN ('policy.delete', 'policy.expire') ORDER BY id DESC LIMIT 1) removal
		WHERE $2 = '' OR before ->> 'owner' = $2 ORDER BY place`, names, owner)
}

// PolicyTerms is what a policy was when it last governed some QPs.
type PolicyTerms struct {
	Name string
	wire.Terms
}

// LastTerms returns what these policies were when they last governed a tenant's QPs, up to a time. A name
// may have been used again since, for QPs that are none of that tenant's business.
func (s *Store) LastTerms(ctx context.Context, names []string, tenant string, until history.Millis) ([]PolicyTerms, error) {
	return read(ctx, s, "read the terms of past policies", func(row pgx.CollectableRow) (t PolicyTerms, err error) {
		var form []byte
		if err := row.Scan(&t.Name, &form, &t.Ended, &t.Expired); err != nil {
			return t, err
		}
		p, _ := record.DecodePolicy(t.Name, form, 0) // one that cannot be read has no rate
		t.Rate = p.Rate
		t.Scope = p.Scope
		t.Priority = p.Priority
		if t.Ended != nil {
			t.Ended = new(t.Ended.UTC())
		}
		return t, nil
	}, `
		SELECT policy, spec, removal.time, coalesce(action = 'policy.expire', false) FROM usage_series
		CROSS JOIN LATERAL (
			SELECT spec, created_at FROM policy_revisions
			WHERE name = policy AND created_at <= to_timestamp(least(used, $3) / 1000.0) ORDER BY revision DESC LIMIT 1) revision
		LEFT JOIN LATERAL (
			SELECT time, action FROM audit
			WHERE resource = 'policies/' || policy AND action IN ('policy.delete', 'policy.expire') AND time >= created_at ORDER BY id LIMIT 1) removal ON true
		WHERE policy = ANY ($1) AND tenant = $2`, names, tenant, until)
}

// HasUsage reports whether any usage was ever recorded for a tenant under a policy. The policy "" stands for
// any, and so does the tenant history.AllTenants.
func (s *Store) HasUsage(ctx context.Context, tenant, policy string) (bool, error) {
	found, err := read(ctx, s, "look for usage", pgx.RowTo[int32], `SELECT id FROM usage_series WHERE tenant = $1 AND policy = $2`, tenant, policy)
	return len(found) > 0, err
}
