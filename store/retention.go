package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

// SetRetention stores how long history is kept, for every replica.
func (s *Store) SetRetention(ctx context.Context, retention history.Millis) error {
	err := s.writeHistory(ctx, "usage", func(ctx context.Context, tx pgx.Tx, _ history.Millis) error {
		_, err := tx.Exec(ctx, `UPDATE history_settings SET retention = $1`, retention)
		return err
	})
	return failed("store the retention", err)
}

// Retention returns how long history is kept.
func (s *Store) Retention(ctx context.Context) (history.Millis, error) {
	stored, err := read(ctx, s, "read the retention", pgx.RowTo[history.Millis], `SELECT max(retention) FROM history_settings`)
	if err != nil {
		return 0, err
	}
	return stored[0], nil
}

// DropOldHistory drops the partitions that hold nothing within the retention, and what only they referred to.
// Call it at least every hour, since only the hours in which it is called count towards history's age.
func (s *Store) DropOldHistory(ctx context.Context) error {
	// The hour is counted in a transaction of its own, so it stays counted if the drop times out on a lock.
	if err := s.writeHistory(ctx, "usage", countHour); err != nil {
		return failed("count the hour", err)
	}
	return failed("drop old history", s.writeHistory(ctx, "usage", dropOld))
}

// countHour notes that a replica has run in the present hour.
func countHour(ctx context.Context, tx pgx.Tx, now history.Millis) error {
	_, err := tx.Exec(ctx, `INSERT INTO history_hours VALUES ($1) ON CONFLICT DO NOTHING`, now.Floor(history.Hourly.Width()))
	return err
}

func dropOld(ctx context.Context, tx pgx.Tx, now history.Millis) error {
	var retention history.Millis
	if err := tx.QueryRow(ctx, `SELECT retention FROM history_settings`).Scan(&retention); err != nil {
		return err
	}

	// Steps of ten seconds are kept back to recent, and all else back to oldest.
	recent, err := countBack(ctx, tx, now, history.TenSeconds.Oldest(now, retention))
	if err != nil {
		return err
	}

	oldest, err := countBack(ctx, tx, now, history.FiveMinutes.Oldest(now, retention))
	if err != nil {
		return err
	}

	batch := &pgx.Batch{}
	// Readers queue behind a drop, so it must not wait long itself, as for a backup.
	batch.Queue(`SET LOCAL lock_timeout = '500ms'`)
	for _, table := range append(stepTables[:], eventTable) {
		cutoff := oldest
		if table == stepTables[history.TenSeconds] {
			cutoff = recent
		}
		if err := table.queueDrops(ctx, tx, batch, cutoff); err != nil {
			return err
		}
	}

	// A series that was last used while the clock was behind looks older than its steps.
	batch.Queue(`DELETE FROM usage_series WHERE used < $1 AND NOT EXISTS (SELECT FROM usage_1d WHERE series = id AND start >= $2)`,
		oldest, oldest.Floor(history.Daily.Width()))
	batch.Queue(`DELETE FROM usage_bookmarks b WHERE reached < $1 AND NOT EXISTS (SELECT FROM hosts WHERE name = b.host)`, oldest)
	batch.Queue(`DELETE FROM history_hours WHERE start < $1`, min(oldest, recent))
	return tx.SendBatch(ctx, batch).Close()
}

// countBack returns the time that lies as far before now as then does, counting only the hours in which a replica ran.
// It returns 0 if there have been too few. So a clock that jumps far ahead for a moment ages history by two hours at most.
func countBack(ctx context.Context, tx pgx.Tx, now, then history.Millis) (reached history.Millis, err error) {
	const spare = 2 // one such jump may add this many hours
	hours := int64((now-then)/history.Hourly.Width()) + 1 + spare
	err = tx.QueryRow(ctx, `SELECT coalesce((SELECT start FROM history_hours WHERE start <= $1 ORDER BY start DESC OFFSET $2 LIMIT 1), 0)`, now, hours).Scan(&reached)
	return reached, err
}

// queueDrops drops the partitions that end by a time.
func (p partitioned) queueDrops(ctx context.Context, tx pgx.Tx, batch *pgx.Batch, cutoff history.Millis) error {
	rows, _ := tx.Query(ctx, partitionsQuery, []string{p.name})
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, name := range names {
		second, err := strconv.ParseInt(strings.TrimPrefix(name, p.name+"_"), 10, 64)
		if err != nil {
			continue // the partition is not one that prepare made
		}
		end := history.Millis(second*1000) + p.span()
		if end <= cutoff {
			batch.Queue(`DROP TABLE ` + pgx.Identifier{name}.Sanitize())
		}
	}
	return nil
}
