package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/store/record"
	"qpacer/wire"
)

// ErrOutdated means that a replica has recorded what it saw of a later position.
var ErrOutdated = errors.New("later events have been recorded")

// RecordEvents stores the events that follow from what was seen at a position, or returns ErrOutdated. It
// returns how soon to call again though nothing changes, or 0.
func (s *Store) RecordEvents(ctx context.Context, seenAt record.Position, sightings []history.Sighting) (again time.Duration, err error) {
	err = s.recording(ctx, "events", func(ctx context.Context, tx pgx.Tx, now history.Millis) error {
		moved, err := tx.Exec(ctx, `
			UPDATE history_locks SET version = $1, tick = $2
			WHERE name = 'events' AND version <= $1 AND tick <= $2 AND $3 = (SELECT id::text FROM incarnation WHERE run = `+origin+`)`,
			seenAt.Version, seenAt.Tick, seenAt.Incarnation)
		if err != nil {
			return err
		}
		if moved.RowsAffected() == 0 {
			return ErrOutdated
		}
		var memos []history.Memo
		var partitions []string
		batch := &pgx.Batch{}
		collect(batch.Queue(`SELECT policy, host, device, finding, told, seen, since, revision, events, untold FROM event_memos`), pgx.RowToStructByPos[history.Memo], &memos)
		collect(batch.Queue(partitionsQuery, []string{eventTable.name}), pgx.RowTo[string], &partitions)
		// An event must not be dated before the write that caused it.
		batch.Queue(`SELECT 1 + ` + millis("clock_timestamp()")).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
		if err := tx.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		notes := history.Note(memos, sightings, now)
		if notes.Again != 0 {
			again = notes.Again.Time().Sub(now.Time())
		}
		batch = &pgx.Batch{}
		queueEvents(batch, notes.Events, partitions)
		queueMemos(batch, notes.Changed, notes.Forgotten)
		return tx.SendBatch(ctx, batch).Close()
	})
	return again, failed("record events", err)
}

func queueEvents(batch *pgx.Batch, events []history.Event, partitions []string) {
	for _, e := range events {
		eventTable.prepare(batch, &partitions, history.At(e.Time))
	}
	text := func(of func(history.Event) string) []string { return column(events, of) }
	batch.Queue(`
		INSERT INTO events (id, start, kind, host, device, policy, tenant, code, detail)
		SELECT nextval('event_ids'), * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[])`,
		column(events, func(e history.Event) int64 { return e.Time.UnixMilli() }), text(func(e history.Event) string { return string(e.Kind) }),
		text(func(e history.Event) string { return e.Host }), text(func(e history.Event) string { return e.Device }), text(func(e history.Event) string { return e.Policy }),
		text(func(e history.Event) string { return e.Tenant }), text(func(e history.Event) string { return e.Code }), text(func(e history.Event) string { return e.Detail }))
}

func queueMemos(batch *pgx.Batch, changed, forgotten []history.Memo) {
	topics := func(memos []history.Memo) []any {
		return []any{
			column(memos, func(m history.Memo) string { return m.Policy }), column(memos, func(m history.Memo) string { return m.Host }),
			column(memos, func(m history.Memo) string { return m.Device }), column(memos, func(m history.Memo) string { return string(m.Finding) }),
		}
	}
	batch.Queue(`DELETE FROM event_memos WHERE (policy, host, device, finding) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]))`, topics(append(forgotten, changed...))...)
	batch.Queue(`
		INSERT INTO event_memos
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::bigint[], $8::bigint[], $9::integer[], $10::integer[])`,
		append(topics(changed),
			column(changed, func(m history.Memo) string { return m.Told }), column(changed, func(m history.Memo) string { return m.Seen }),
			column(changed, func(m history.Memo) int64 { return int64(m.Since) }), column(changed, func(m history.Memo) int64 { return m.Revision }),
			column(changed, func(m history.Memo) int32 { return m.Events }), column(changed, func(m history.Memo) int32 { return m.Untold }))...)
}

// RemovedPolicies returns the audit record that ended each policy which has not been written since, newest
// first, below an id. An owner or a tenant that is not "" keeps only its own.
func (s *Store) RemovedPolicies(ctx context.Context, owner, tenant string, below int64, limit int) (Page[wire.AuditRecord], error) {
	// The record that wrote one again may have been trimmed.
	return s.auditPage(ctx, "read removed policies", limit, `
		id < $1 AND action IN ('policy.delete', 'policy.expire') AND NOT EXISTS (SELECT FROM audit WHERE resource = a.resource AND id > a.id)
		AND NOT EXISTS (SELECT FROM policies WHERE name = substr(a.resource, 10))
		AND ($2 = '' OR before ->> 'owner' = $2) AND ($3 = '' OR `+policyTenant+` = $3)`, below, owner, tenant)
}

// HostsThatLeft returns those of some hosts that are not connected although the replica that last had them lives.
func (s *Store) HostsThatLeft(ctx context.Context, names []string) ([]string, error) {
	return read(ctx, s, "read why hosts are away", pgx.RowTo[string], `
		SELECT name FROM hosts WHERE name = ANY ($1) AND connection IS NULL AND replica = ANY (`+presentReplicas+`)`, names)
}
