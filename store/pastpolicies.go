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

// LastRemovals returns the audit record that last ended each of these policies, in their order. Unless owner
// is "", it returns only the records of that owner's policies.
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

func scanTerms(row pgx.CollectableRow) (t PolicyTerms, err error) {
	var form []byte
	if err := row.Scan(&t.Name, &form, &t.Ended, &t.Expired); err != nil {
		return t, err
	}
	p, _ := record.DecodePolicy(t.Name, form, 0) // an unreadable policy comes back with no rate
	t.Rate = p.Rate
	t.Scope = p.Scope
	t.Priority = p.Priority
	if t.Ended != nil {
		t.Ended = new(t.Ended.UTC())
	}
	return t, nil
}

// LastTerms returns what these policies were when they last governed a tenant's QPs, up to a time. A name
// may have been used again since, for QPs that are none of that tenant's business.
func (s *Store) LastTerms(ctx context.Context, names []string, tenant string, until history.Millis) ([]PolicyTerms, error) {
	return read(ctx, s, "read the terms of past policies", scanTerms, `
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

// RemovedPolicies returns the audit record that ended each policy which has not been written since, newest
// first, below an id. An owner or a tenant other than "" limits the result to that owner's or tenant's policies.
func (s *Store) RemovedPolicies(ctx context.Context, owner, tenant string, below int64, limit int) (Page[wire.AuditRecord], error) {
	// The table policies is checked too, as the audit record that wrote a policy again may have been trimmed.
	return s.auditPage(ctx, "read removed policies", limit, `
		id < $1 AND action IN ('policy.delete', 'policy.expire') AND NOT EXISTS (SELECT FROM audit WHERE resource = a.resource AND id > a.id)
		AND NOT EXISTS (SELECT FROM policies WHERE name = substr(a.resource, 10))
		AND ($2 = '' OR before ->> 'owner' = $2) AND ($3 = '' OR `+policyTenant+` = $3)`, below, owner, tenant)
}

// storedRevision is a row of policy_revisions, with its spec still in the stored form.
type storedRevision struct {
	wire.Revision
	form []byte
}

// decode marks the revision if its spec cannot be read.
func (stored storedRevision) decode(name string) wire.Revision {
	r := stored.Revision
	p, unreadable := record.DecodePolicy(name, stored.form, r.Revision)
	r.Spec = p.Spec
	r.CreatedAt = r.CreatedAt.UTC()
	if unreadable != nil {
		r.Unreadable = unreadable.Error()
	}
	return r
}

// Revisions returns a policy's revisions below a number, newest first.
func (s Reads) Revisions(ctx context.Context, name string, below int64, limit int) (Page[wire.Revision], error) {
	query := listing[storedRevision]{
		columns: `spec, revision, created_at, actor`,
		targets: func(r *storedRevision) []any { return []any{&r.form, &r.Revision.Revision, &r.CreatedAt, &r.Actor} },
		from:    `policy_revisions WHERE name = $1 AND revision < $2`,
		key:     `revision`,
		size:    sizeOf("spec"),
	}

	rows, err := query.read(ctx, s, "read revisions", limit, name, below)
	revisions := column(rows.Items, func(stored storedRevision) wire.Revision { return stored.decode(name) })
	return Page[wire.Revision]{revisions, rows.More}, err
}

// OwnedLast returns those of these policies whose last revision had this owner.
func (s Reads) OwnedLast(ctx context.Context, owner string, names []string) ([]string, error) {
	return read(ctx, s, "read the owners of removed policies", pgx.RowTo[string], `
		SELECT n FROM unnest($2::text[]) n
		WHERE (SELECT spec ->> 'owner' FROM policy_revisions WHERE name = n ORDER BY revision DESC LIMIT 1) = $1`, owner, names)
}
