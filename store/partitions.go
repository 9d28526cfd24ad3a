package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

// partitioned is a table that is split by its column start. Each partition is named for the second at which it begins.
type partitioned struct {
	name string
	// hours is what one partition spans, and key what follows start in its index.
	hours history.Millis
	key   string
}

var (
	stepTables = [history.Tiers]partitioned{
		{"usage_10s", 2, "series"}, {"usage_5m", 3 * 24, "series"}, {"usage_1h", 12 * 24, "series"}, {"usage_1d", 12 * 24, "series"},
	}
	eventTable = partitioned{"events", 3 * 24, "id"}
)

func (p partitioned) span() history.Millis { return p.hours * history.Hourly.Width() }

// holding names the partition for a time.
func (p partitioned) holding(t history.Millis) string {
	return fmt.Sprintf("%s_%d", p.name, t.Floor(p.span()).Time().Unix())
}

const partitionsQuery = `SELECT c.relname::text FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = ANY ($1::text[]::regclass[])`

// prepare returns the name of the partition for a time. If the name is not in existing, it adds it, and queues the
// making of the partition. Attaching a table, unlike creating a partition in place, waits for no reader and no backup.
func (p partitioned) prepare(batch *pgx.Batch, existing *[]string, t history.Millis) (name string) {
	name = p.holding(t)
	if start := t.Floor(p.span()); !slices.Contains(*existing, name) {
		*existing = append(*existing, name)
		batch.Queue(fmt.Sprintf(`CREATE TABLE %s (LIKE %s)`, name, p.name))
		batch.Queue(fmt.Sprintf(`CREATE UNIQUE INDEX ON %s (start, %s)`, name, p.key))
		batch.Queue(fmt.Sprintf(`ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%d) TO (%d)`, p.name, name, start, start+p.span()))
	}
	return name
}

// recording runs a transaction that holds one of history's locks, and is flushed. It gives work the database's time.
func (s *Store) recording(ctx context.Context, lock string, work func(ctx context.Context, tx pgx.Tx, now history.Millis) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*queryTimeout)
	defer cancel()
	return pgx.BeginTxFunc(ctx, s.history, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var now history.Millis
		batch := &pgx.Batch{}
		batch.Queue(`SET LOCAL idle_in_transaction_session_timeout = '15s'`) // frees the lock from a replica that has frozen
		batch.Queue(`SET LOCAL jit = off`)
		batch.Queue(flushCommit)
		batch.Queue(`SELECT FROM history_locks WHERE name = $1 FOR UPDATE`, lock)
		batch.Queue(`SELECT ` + millis("clock_timestamp()")).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
		if err := tx.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		return work(ctx, tx, now)
	})
}
