package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/store/record"
	"qpacer/wire"
)

// Revisions returns a policy's revisions below a number, newest first.
func (s Reads) Revisions(ctx context.Context, name string, below int64, limit int) (Page[wire.Revision], error) {
	type row struct {
		wire.Revision
		form []byte
	}
	rows, err := listing[row]{
		columns: `spec, revision, created_at, actor`, from: `policy_revisions WHERE name = $1 AND revision < $2`, key: `revision`, weight: weightOf("spec"),
		targets: func(r *row) []any { return []any{&r.form, &r.Revision.Revision, &r.CreatedAt, &r.Actor} },
	}.read(ctx, s, "read revisions", limit, name, below)
	revisions := column(rows.Items, func(stored row) wire.Revision {
		r := stored.Revision
		p, unreadable := record.DecodePolicy(name, stored.form, r.Revision)
		r.Spec = p.Spec
		r.CreatedAt = r.CreatedAt.UTC()
		if unreadable != nil {
			r.Unreadable = unreadable.Error()
		}
		return r
	})
	return Page[wire.Revision]{revisions, rows.More}, err
}

// AuditFilter picks audit records.
type AuditFilter struct {
	// Span includes both its ends.
	history.Span
	// Resource, unless "", picks that path and those under it.
	Resource string
}

// AuditRecords returns the records below an id, newest first.
func (s *Store) AuditRecords(ctx context.Context, f AuditFilter, below int64, limit int) (Page[wire.AuditRecord], error) {
	return s.auditPage(ctx, "read the audit log", limit,
		`id < $1 AND time >= $2 AND time < $3 AND ($4 = '' OR starts_with(resource || '/', $4 || '/'))`, below, f.From.Time(), (f.To + 1).Time(), f.Resource)
}

// auditPage returns the records that meet a condition, newest first. The condition may call the table a.
func (s *Store) auditPage(ctx context.Context, action string, limit int, condition string, args ...any) (Page[wire.AuditRecord], error) {
	page, err := listing[wire.AuditRecord]{
		columns: auditColumns, from: `audit a WHERE ` + condition, key: `id`, weight: weightOf("before") + ` + ` + weightOf("after"),
		targets: func(r *wire.AuditRecord) []any {
			return []any{&r.ID, &r.Time, &r.Actor, &r.Action, &r.Resource, &r.Before, &r.After}
		},
	}.read(ctx, s, action, limit, args...)
	for i := range page.Items {
		page.Items[i].Time = page.Items[i].Time.UTC()
	}
	return page, err
}

const auditColumns = `id, time, actor, action, resource, before, after`

func scanAuditRecord(row pgx.CollectableRow) (wire.AuditRecord, error) {
	entry, err := pgx.RowToStructByPos[wire.AuditRecord](row)
	entry.Time = entry.Time.UTC()
	return entry, err
}

// HostTime is a time that belongs to a host.
type HostTime struct {
	Host string
	Time time.Time
}

// LastSeen returns when each of these hosts was last heard from, if ever.
func (s *Store) LastSeen(ctx context.Context, hosts []string) ([]HostTime, error) {
	return read(ctx, s, "read when hosts were last seen", pgx.RowToStructByPos[HostTime],
		`SELECT name, last_seen FROM hosts WHERE name = ANY ($1) AND last_seen IS NOT NULL`, hosts)
}

// OwnedLast returns those of these policies whose last revision had this owner.
func (s Reads) OwnedLast(ctx context.Context, owner string, names []string) ([]string, error) {
	return read(ctx, s, "read the owners of removed policies", pgx.RowTo[string], `
		SELECT n FROM unnest($2::text[]) n
		WHERE (SELECT spec ->> 'owner' FROM policy_revisions WHERE name = n ORDER BY revision DESC LIMIT 1) = $1`, owner, names)
}

// Ledgers returns the counters of these hosts' devices, in order.
func (s Reads) Ledgers(ctx context.Context, hosts []string) ([]record.Ledger, error) {
	return read(ctx, s, "read counters", pgx.RowToStructByPos[record.Ledger], `
		SELECT host, device, (SELECT names FROM device_counter_names n WHERE n.host = c.host AND n.device = c.device), ledger
		FROM device_counters c WHERE host = ANY ($1) ORDER BY host, device`, hosts)
}

// Traffic returns the encoded rates of those of these devices that have been measured, and are not cut short.
func (s *Store) Traffic(ctx context.Context, devices []record.DeviceKey) ([]record.Blob, error) {
	return read(ctx, s, "read traffic", scanBlob, `
		SELECT t.* FROM unnest($1::text[], $2::text[]) d (host, device),
			LATERAL (SELECT host, device, traffic FROM device_traffic WHERE host = d.host AND device = d.device AND length(traffic) % $3 = 0 OFFSET 0) t`,
		column(devices, func(d record.DeviceKey) string { return d.Host }), column(devices, func(d record.DeviceKey) string { return d.Name }), stream.TrafficRecordBytes)
}
