package store

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

// partitioned is a table that is split by its column start. Each partition is named for the second at which it begins.
type partitioned struct {
	name string
	// hours is how many hours one partition spans.
	hours history.Millis
	// key is the column that follows start in a partition's index.
	key string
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

// partitionsQuery lists the partitions of the tables that $1 names.
const partitionsQuery = `SELECT c.relname::text FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = ANY ($1::text[]::regclass[])`

// prepare returns the name of the partition for a time. If the name is not in existing, it adds it, and queues the
// making of the partition. Attaching a table, unlike creating a partition in place, waits for no reader and no backup.
func (p partitioned) prepare(batch *pgx.Batch, existing *[]string, t history.Millis) (name string) {
	name = p.holding(t)
	if slices.Contains(*existing, name) {
		return name
	}

	*existing = append(*existing, name)
	start := t.Floor(p.span())
	batch.Queue(fmt.Sprintf(`CREATE TABLE %s (LIKE %s)`, name, p.name))
	batch.Queue(fmt.Sprintf(`CREATE UNIQUE INDEX ON %s (start, %s)`, name, p.key))
	batch.Queue(fmt.Sprintf(`ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%d) TO (%d)`, p.name, name, start, start+p.span()))
	return name
}
