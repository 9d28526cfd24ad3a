package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/store"
)

// fillHistory gives every series a month of steps, and notes their size.
func (sys *system) fillHistory(ctx context.Context, results *table) error {
	log.Print("writing a month of history")
	conn, err := pgx.Connect(ctx, sys.database.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := sys.makePartitions(ctx, conn); err != nil {
		return err
	}
	var series float64
	if err := conn.QueryRow(ctx, `SELECT count(*) FROM usage_series`).Scan(&series); err != nil {
		return err
	}

	now := history.At(time.Now())
	var size float64
	for tier := range tierTables {
		tierSize, err := fillTier(ctx, conn, history.Tier(tier), now)
		if err != nil {
			return err
		}
		size += tierSize
	}
	results.note("size of 90 days, from that of 30", fmt.Sprintf("%.0f MB for %.0f series, %.1f MB each", size/1e6, series, size/series/1e6))
	return nil
}

// makePartitions has the server's own code make a month's partitions, by recording hosts that tell of long gaps.
func (sys *system) makePartitions(ctx context.Context, conn *pgx.Conn) error {
	db, err := store.Open(ctx, sys.database.URL())
	if err != nil {
		return err
	}
	defer db.Close()
	// The store believes such hosts only if it has been out of use for as long, which this row pretends.
	if _, err := conn.Exec(ctx, `INSERT INTO history_hours VALUES (0)`); err != nil {
		return err
	}

	for _, gap := range []time.Duration{day + 30*time.Second, month + 2*day} {
		totals := &stream.Totals{ID: "filler", Clock: gap, Lines: []stream.Total{{Subject: stream.Subject{Tenant: "t0"}, TxBytes: 1}}}
		heard := []store.HostTotals{{Host: gap.String(), Totals: totals, Read: time.Now()}}
		if _, err := db.RecordUsage(ctx, heard, history.For(history.RetentionDefault), 0); err != nil {
			return err
		}
	}
	return nil
}

// tierTables names each tier's table.
var tierTables = [history.Tiers]string{"usage_10s", "usage_5m", "usage_1h", "usage_1d"}

// fillTier fills a tier for a month. It returns the bytes that the tier would take at the default retention.
func fillTier(ctx context.Context, conn *pgx.Conn, tier history.Tier, now history.Millis) (float64, error) {
	filled := history.For(month)
	kept := history.For(history.RetentionDefault)
	// The finest tier is kept for one day only.
	if tier == history.TenSeconds {
		filled = history.For(day)
		kept = history.For(day)
	}
	from := (now - filled).Floor(tier.Width())
	if err := fillSteps(ctx, conn, tier, from, now); err != nil {
		return 0, err
	}

	var size float64
	err := conn.QueryRow(ctx, `SELECT sum(pg_total_relation_size(inhrelid)) FROM pg_inherits WHERE inhparent = $1::text::regclass`, tierTables[tier]).Scan(&size)
	return size * float64(kept) / float64(now-from), err
}

// fillSteps replaces a tier's rows with steps in which every series was held by its limit.
func fillSteps(ctx context.Context, conn *pgx.Conn, tier history.Tier, from, to history.Millis) error {
	extents := "NULL::bytea"
	// Only the finest tier's rows have extents.
	if tier == history.TenSeconds {
		extents = `'\x000010270000102700001027'`
	}
	fill := fmt.Sprintf(`TRUNCATE %[1]s;
		INSERT INTO %[1]s SELECT t, %[4]d * 1e6, 0, 1e10, %[4]d * 8e6, id, %[4]d, %[4]d, %[4]d, false, %[5]s
		FROM generate_series(%[2]d, %[3]d, %[4]d) t, LATERAL (SELECT id FROM usage_series WHERE t > 0 ORDER BY id) s
		ON CONFLICT DO NOTHING`, tierTables[tier], from.Floor(tier.Width()), to, tier.Width(), extents)
	if _, err := conn.Exec(ctx, fill); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, `VACUUM ANALYZE `+tierTables[tier])
	return err
}
