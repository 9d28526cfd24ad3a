package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// unlockedWriteClass is the class of an advisory lock that each unlocked write to the fleet takes. It is shared, and
// serves only to let EvictStalled find the write.
const unlockedWriteClass = "1903190372"

// stalledAfter is how long a lock's holder may keep PostgreSQL waiting in the middle of a batch.
const stalledAfter = 5 * time.Second

// EvictStalled ends the session of a replica that fell silent in the middle of a batch while it held a
// lock. Such a session is not idle, so none of PostgreSQL's timeouts before version 17 ends it.
func (s *Store) EvictStalled(ctx context.Context) error {
	// This uses the pool for reads, as every connection of the others may be waiting for that lock.
	_, err := read(ctx, s, "evict stalled sessions", pgx.RowTo[bool], `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE state = 'active' AND wait_event_type = 'Client' AND `+notWithin("query_start", "$1")+` AND (
			backend_xid IN (SELECT xmax FROM intent UNION ALL SELECT xmax FROM clock UNION ALL SELECT xmax FROM history_locks)
			OR datname = current_database() AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = `+unlockedWriteClass+` AND objsubid = 2))`,
		stalledAfter)
	return err
}
