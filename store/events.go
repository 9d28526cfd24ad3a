package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/store/record"
)

// ErrOutdated means that events have already been recorded for a later position, perhaps by another replica.
var ErrOutdated = errors.New("later events have been recorded")

// RecordEvents stores the events that follow from what was seen at a position, or returns ErrOutdated. It
// returns how soon to call again though nothing changes, or 0.
func (s *Store) RecordEvents(ctx context.Context, seenAt record.Position, sightings []history.Sighting) (again time.Duration, err error) {
	err = s.writeHistory(ctx, "events", func(ctx context.Context, tx pgx.Tx, now history.Millis) error {
		if err := advanceEvents(ctx, tx, seenAt); err != nil {
			return err
		}

		var memos []history.Memo
		var partitions []string
		reads := &pgx.Batch{}
		memoRows := reads.Queue(`SELECT policy, host, device, finding, told, seen, since, revision, events, untold FROM event_memos`)
		collect(memoRows, pgx.RowToStructByPos[history.Memo], &memos)
		collect(reads.Queue(partitionsQuery, []string{eventTable.name}), pgx.RowTo[string], &partitions)
		// An event must not be dated before the write that caused it.
		reads.Queue(`SELECT 1 + ` + millis("clock_timestamp()")).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
		if err := tx.SendBatch(ctx, reads).Close(); err != nil {
			return err
		}

		notes := history.Note(memos, sightings, now)
		if notes.Again != 0 {
			again = notes.Again.Time().Sub(now.Time())
		}

		writes := &pgx.Batch{}
		queueEvents(writes, notes.Events, partitions)
		queueMemos(writes, notes.Changed, notes.Forgotten)
		return tx.SendBatch(ctx, writes).Close()
	})
	return again, failed("record events", err)
}

// advanceEvents notes that events are recorded up to a position. It returns ErrOutdated if they already reach
// further, or if the position is from an earlier incarnation.
func advanceEvents(ctx context.Context, tx pgx.Tx, to record.Position) error {
	moved, err := tx.Exec(ctx, `
		UPDATE history_locks SET version = $1, tick = $2
		WHERE name = 'events' AND version <= $1 AND tick <= $2 AND $3 = (SELECT id::text FROM incarnation WHERE run = `+origin+`)`,
		to.Version, to.Tick, to.Incarnation)
	if err != nil {
		return err
	}
	if moved.RowsAffected() == 0 {
		return ErrOutdated
	}
	return nil
}

// queueEvents stores events, and first makes the partitions that they need and that are not among those given.
func queueEvents(batch *pgx.Batch, events []history.Event, partitions []string) {
	for _, e := range events {
		eventTable.prepare(batch, &partitions, history.At(e.Time))
	}

	batch.Queue(`
		INSERT INTO events (id, start, kind, host, device, policy, tenant, code, detail)
		SELECT nextval('event_ids'), * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[])`,
		column(events, func(e history.Event) int64 { return e.Time.UnixMilli() }),
		column(events, func(e history.Event) string { return string(e.Kind) }),
		column(events, func(e history.Event) string { return e.Host }),
		column(events, func(e history.Event) string { return e.Device }),
		column(events, func(e history.Event) string { return e.Policy }),
		column(events, func(e history.Event) string { return e.Tenant }),
		column(events, func(e history.Event) string { return e.Code }),
		column(events, func(e history.Event) string { return e.Detail }))
}

// queueMemos replaces the changed memos, and deletes the forgotten ones.
func queueMemos(batch *pgx.Batch, changed, forgotten []history.Memo) {
	topics := func(memos []history.Memo) []any {
		return []any{
			column(memos, func(m history.Memo) string { return m.Policy }),
			column(memos, func(m history.Memo) string { return m.Host }),
			column(memos, func(m history.Memo) string { return m.Device }),
			column(memos, func(m history.Memo) string { return string(m.Finding) }),
		}
	}

	outdated := slices.Concat(forgotten, changed)
	batch.Queue(`
		DELETE FROM event_memos
		WHERE (policy, host, device, finding) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]))`, topics(outdated)...)
	batch.Queue(`
		INSERT INTO event_memos
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::bigint[], $8::bigint[], $9::integer[], $10::integer[])`,
		append(topics(changed),
			column(changed, func(m history.Memo) string { return m.Told }),
			column(changed, func(m history.Memo) string { return m.Seen }),
			column(changed, func(m history.Memo) int64 { return int64(m.Since) }),
			column(changed, func(m history.Memo) int64 { return m.Revision }),
			column(changed, func(m history.Memo) int32 { return m.Events }),
			column(changed, func(m history.Memo) int32 { return m.Untold }))...)
}

// HostsThatLeft returns those of the named hosts that are not connected although their last replica lives. Such
// a host is away for a reason of its own, and not because a server stopped.
func (s *Store) HostsThatLeft(ctx context.Context, names []string) ([]string, error) {
	return read(ctx, s, "read why hosts are away", pgx.RowTo[string], `
		SELECT name FROM hosts WHERE name = ANY ($1) AND connection IS NULL AND replica = ANY (`+presentReplicas+`)`, names)
}
