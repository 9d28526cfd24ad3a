package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/wire"
)

// AuditFilter picks audit records.
type AuditFilter struct {
	// Span includes both its ends.
	history.Span
	// Resource, unless "", picks that path and those under it.
	Resource string
}

// AuditRecords returns the records below an id, newest first.
func (s *Store) AuditRecords(ctx context.Context, f AuditFilter, below int64, limit int) (Page[wire.AuditRecord], error) {
	const condition = `id < $1 AND time >= $2 AND time < $3 AND ($4 = '' OR starts_with(resource || '/', $4 || '/'))`
	return s.auditPage(ctx, "read the audit log", limit, condition, below, f.From.Time(), (f.To + 1).Time(), f.Resource)
}

// auditPage returns the records that meet a condition, newest first. The condition may call the table a.
func (s *Store) auditPage(ctx context.Context, action string, limit int, condition string, args ...any) (Page[wire.AuditRecord], error) {
	records := listing[wire.AuditRecord]{
		columns: auditColumns,
		from:    `audit a WHERE ` + condition,
		key:     `id`,
		size:    sizeOf("before") + ` + ` + sizeOf("after"),
		targets: func(r *wire.AuditRecord) []any {
			return []any{&r.ID, &r.Time, &r.Actor, &r.Action, &r.Resource, &r.Before, &r.After}
		},
	}

	page, err := records.read(ctx, s, action, limit, args...)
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
