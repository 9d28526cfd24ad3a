package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/store/record"
)

// Mark is a moment in the order of the database's transactions. A replica remembers when it took each mark, and so
// can tell how old a row is by its own monotonic clock, which nobody steps. The zero Mark comes before all others.
type Mark int64

// Cutoffs say what has been silent for too long.
type Cutoffs struct {
	// The holder of a lease counts as gone if it was last heard from before Holders, and a rival if before Rivals.
	Holders, Rivals Mark
	// Lease is used while Holders is 0, on a replica too new to have such a mark. It is measured on the database's clock.
	Lease time.Duration
}

func (c Cutoffs) args() []any { return []any{int64(c.Holders), int64(c.Rivals), c.Lease} }

// The conditions on a host's row, with Cutoffs.args.
var (
	leaseLapsed = `connection IS NOT NULL AND (replica <> ALL (` + presentReplicas + `)
		OR CASE WHEN $1::bigint = 0 THEN ` + notWithin("last_seen", "$3") + ` ELSE heard < $1 END)`
	rivalGone = `rival_since IS NOT NULL AND rival_heard < $2::bigint`
)

// Review is what can be told of the leases by reading alone.
type Review struct {
	record.Doubts
	// Mark is the moment of the review.
	Mark Mark
	// NeedsSweep is set if SweepLeases would change anything.
	NeedsSweep bool
}

// ReviewLeases finds the leases that no longer vouch. It writes nothing, so it works while the database cannot.
func (s *Store) ReviewLeases(ctx context.Context, cutoffs Cutoffs) (Review, error) {
	review := Review{Doubts: record.Doubts{Lapsed: map[string]time.Time{}, Unrecorded: map[string]bool{}}}
	batch := &pgx.Batch{}
	moment := batch.Queue(`SELECT txid_snapshot_xmax(txid_current_snapshot()), cardinality(` + unwritableReplicas + `) > 0`)
	moment.QueryRow(func(row pgx.Row) error { return row.Scan(&review.Mark, &review.Unwritable) })
	batch.Queue(`
		SELECT * FROM (
			SELECT coalesce(connection, ''), coalesce(last_seen, now()), `+leaseLapsed+` lapsed, `+rivalGone+` rival_left,
				connection IS NOT NULL AND replica = ANY (`+unwritableReplicas+`) unrecorded
			FROM hosts OFFSET 0) h
		WHERE lapsed OR rival_left OR unrecorded`, cutoffs.args()...).Query(review.scanHosts)

	err := probe(ctx, func(ctx context.Context) error { return s.control.SendBatch(ctx, batch).Close() })
	return review, failed("review leases", err)
}

func (r *Review) scanHosts(rows pgx.Rows) error {
	var connection string
	var lastSeen time.Time
	var lapsed, rivalLeft, unrecorded bool
	_, err := pgx.ForEachRow(rows, []any{&connection, &lastSeen, &lapsed, &rivalLeft, &unrecorded}, func() error {
		r.NeedsSweep = r.NeedsSweep || lapsed || rivalLeft
		if lapsed {
			r.Lapsed[connection] = lastSeen
		} else if unrecorded {
			r.Unrecorded[connection] = true
		}
		return nil
	})
	return err
}

// SweepLeases ends the leases that have lapsed or whose replica has gone, and forgets rivals that have given up.
func (s *Store) SweepLeases(ctx context.Context, cutoffs Cutoffs) error {
	err := s.writeFleet(ctx, locked, func(batch *pgx.Batch) {
		batch.Queue(`
			UPDATE hosts SET tick = (SELECT tick FROM clock),
				connection = CASE WHEN `+leaseLapsed+` THEN NULL ELSE connection END,
				rival_since = CASE WHEN `+rivalGone+` THEN NULL ELSE rival_since END
			WHERE `+leaseLapsed+` OR `+rivalGone, cutoffs.args()...)
	}, nil)
	return failed("sweep leases", err)
}
