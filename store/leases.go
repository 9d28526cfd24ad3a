package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Lease names a stream's hold on a host. Every write for the host is conditional on it.
type Lease struct{ Host, Connection string }

// queueClaims gives each agent its host's lease, unless another agent holds the lease on a replica that lives. If
// the same agent had the last stream, the new one must be a later attempt, or come a whole lease after the last
// ended. So a stream that was held up on its way cannot displace a newer one. note gets the hosts that were given.
func (s *Store) queueClaims(batch *pgx.Batch, claims []*Observation, lease time.Duration, note func(pgx.Rows) error) {
	hosts := column(claims, hostOf)
	agents := column(claims, func(o *Observation) string { return o.Hello.Agent })
	batch.Queue(`
		INSERT INTO hosts AS h (name, connection, agent, attempt, own_labels, level, replica, last_seen, heard, tick)
		SELECT claim.*, $7::integer, clock_timestamp(), `+presentMark+`, (SELECT tick FROM clock)
		FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::jsonb[], $6::bigint[]) claim
		ON CONFLICT (name) DO UPDATE SET
			connection = excluded.connection, agent = excluded.agent, attempt = excluded.attempt, own_labels = excluded.own_labels,
			level = excluded.level, replica = excluded.replica, last_seen = excluded.last_seen, heard = excluded.heard, digest = NULL, tick = excluded.tick,
			outdated_since = NULL, rival_since = CASE WHEN h.agent = excluded.agent THEN h.rival_since END
		WHERE CASE WHEN h.agent = excluded.agent
			THEN h.attempt < excluded.attempt OR h.connection IS NULL AND `+notWithin("h.last_seen", "$8")+`
			ELSE h.connection IS NULL OR h.replica <> ALL (`+presentReplicas+`) END
		RETURNING name`,
		hosts, column(claims, connectionOf), agents,
		column(claims, func(o *Observation) int64 { return o.Hello.Attempt }),
		column(claims, func(o *Observation) []byte { return jsonOf(o.Hello.Labels) }),
		column(claims, func(o *Observation) int64 { return int64(o.Hello.Level) }),
		s.presence.key.Load(), lease).Query(note)

	// An agent that is still not the host's has been refused, and is a rival.
	batch.Queue(`
		UPDATE hosts h SET `+contest+`
		FROM unnest($1::text[], $2::text[]) claim (name, agent) WHERE h.name = claim.name AND h.agent <> claim.agent`, hosts, agents)
}

// presentMark is an expression for the Mark of this moment. The transaction's own id will not do after a wait
// for the fleet's lock, as the id is from before the wait.
const presentMark = `greatest(txid_current(), txid_snapshot_xmax(txid_current_snapshot()) - 1)`

// contest is the assignments that note a rival: a second agent that asks for a host's name.
const contest = `rival_heard = ` + presentMark + `, rival_since = coalesce(rival_since, now()),
	tick = CASE WHEN rival_since IS NULL THEN (SELECT tick FROM clock) ELSE tick END`

// notWithin is the condition that a column's time is not within the last interval. A time in the future
// meets the condition too, as it was stored before the clock stepped back.
func notWithin(column, interval string) string {
	return column + ` NOT BETWEEN clock_timestamp() - ` + interval + `::interval AND clock_timestamp() + interval '1 second'`
}

// Renewal is how often leases of some length are extended, which is every 2 s by default.
func Renewal(lease time.Duration) time.Duration { return lease * 2 / 15 }

// Heard is a lease whose host has been heard from since the lease was last renewed. Ago is how long ago.
type Heard struct {
	Lease
	Ago time.Duration
}

// Renew extends leases, and returns the connections whose leases it extended. It waits for no lock, so that no
// backlog costs a host its lease. A row that is being written is skipped, and left to that write or to the next renewal.
func (s *Store) Renew(ctx context.Context, leases []Heard) (map[string]bool, error) {
	renewed := make(map[string]bool, len(leases))
	err := s.writeFleet(ctx, unlocked, func(batch *pgx.Batch) {
		batch.Queue(`
			UPDATE hosts h SET last_seen = now() - l.ago, heard = txid_current()
			FROM unnest($1::text[], $2::text[], $3::interval[]) l (name, connection, ago),
				LATERAL (SELECT ctid FROM hosts WHERE name = l.name AND connection = l.connection FOR NO KEY UPDATE SKIP LOCKED) free
			WHERE h.ctid = free.ctid RETURNING h.connection`,
			column(leases, func(l Heard) string { return l.Host }),
			column(leases, func(l Heard) string { return l.Connection }),
			column(leases, func(l Heard) time.Duration { return l.Ago })).Query(intoSet(renewed))
	}, nil)
	return renewed, failed("renew leases", err)
}
