package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/stream"
	"qpacer/store/record"
)

// Observation is one write for one host: a claim, a report, a release, or the news that a push is about to go out.
type Observation struct {
	Lease
	// Hello claims the lease, which succeeds unless another agent, or a later stream of this one, holds it.
	Hello *stream.Hello
	// Release gives the lease up.
	Release bool

	// Heard is when the host was last heard from. If that is recent, the write renews the lease. It must, because
	// Renew skips a row that is being written.
	Heard time.Time

	// MayHold lists the policies that the host may hold. It is nil where unchanged.
	MayHold *NewList
	// Flush makes the write wait for the disk. Set it for what the host could not report again if it were cut off.
	Flush bool
	// Ack is nil if nothing but the samples has changed.
	Ack          *Ack
	Devices      []record.Device
	QPs, Rosters []record.Blob
	Samples
}

// Ack is the part of a report that belongs to the host.
type Ack struct {
	// Digest names the set of policies whose results the report has.
	Digest       string
	Confirmation record.Confirmation
	// Oversized, unless it is "", says why the report's QPs and bid are left out. The stored ones then stay.
	Oversized string
	// Bid is encoded, and Shapes are its shapes. Each is nil where the stored one stays.
	Bid    []byte
	Shapes *NewList
}

// Bytes is roughly how large the observation is.
func (o *Observation) Bytes() (n int) {
	if o.Ack != nil {
		n = len(o.Ack.Bid)
	}
	for _, blobs := range [][]record.Blob{o.QPs, o.Rosters, o.Traffic} {
		for _, blob := range blobs {
			n += len(blob.Data)
		}
	}
	for _, ledger := range o.Counters {
		n += len(ledger.Names) + len(ledger.Data)
	}
	return n
}

// fleetLockTimeout frees the fleet's lock from a replica that has frozen or been cut off.
const fleetLockTimeout = `SET LOCAL idle_in_transaction_session_timeout = '4s'`

// fleetWrite is a kind of write to the fleet.
type fleetWrite int

const (
	// locked takes the fleet's lock and moves the tick on, so replicas follow the change. It does not wait for the disk.
	locked fleetWrite = iota
	// lockedAndFlushed is also on disk once it is committed.
	lockedAndFlushed
	// unlocked is for what no snapshot has, such as samples. It locks only the rows that it writes.
	unlocked
)

// writeFleet runs a transaction on the fleet in one or two round trips. first queues the first statements.
// then, which may be nil, queues those that need the results of the first.
func (s *Store) writeFleet(ctx context.Context, kind fleetWrite, first, then func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := s.control.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // closes a connection that is left in a transaction

	batch := &pgx.Batch{}
	batch.Queue(beginWrite)
	if kind == lockedAndFlushed {
		batch.Queue(flushCommit)
	} else {
		batch.Queue(`SET LOCAL synchronous_commit = off`)
	}

	batch.Queue(fleetLockTimeout)
	if kind == unlocked {
		batch.Queue(`SELECT pg_advisory_xact_lock_shared(` + unlockedWriteClass + `, 0)`) // only so that EvictStalled finds it
	} else {
		batch.Queue(`UPDATE clock SET tick = tick + 1`)
	}

	first(batch)
	if then != nil {
		if err := conn.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		batch = &pgx.Batch{}
		then(batch)
	}
	batch.Queue(`COMMIT`)
	return conn.SendBatch(ctx, batch).Close()
}

// Observe stores observations of distinct hosts in one transaction, and returns the hosts for which
// the lease held. lease is how long one lasts.
func (s *Store) Observe(ctx context.Context, observations []*Observation, lease time.Duration) (map[string]bool, error) {
	var claims, others []*Observation
	kind := locked
	for _, o := range observations {
		if o.Hello != nil {
			claims = append(claims, o)
		} else {
			others = append(others, o)
		}
		if o.Flush {
			kind = lockedAndFlushed
		}
	}

	held := make(map[string]bool, len(observations))
	note := intoSet(held)
	writeHosts := func(batch *pgx.Batch) {
		if len(claims) > 0 {
			s.queueClaims(batch, claims, lease, note)
		}
		if len(others) > 0 {
			queueLists(batch, others)
			queueAcks(batch, others, lease, note)
			queueForeign(batch, others)
		}
	}
	// Which leases held is known only once the hosts' rows have been written.
	writeDevices := func(batch *pgx.Batch) {
		leased := slices.DeleteFunc(others, func(o *Observation) bool { return !held[o.Host] })
		queueDevices(batch, leased...)
	}
	err := s.writeFleet(ctx, kind, writeHosts, writeDevices)
	return held, failed("store reports", err)
}

func hostOf(o *Observation) string       { return o.Host }
func connectionOf(o *Observation) string { return o.Connection }

// queueAcks stores the hosts' rows where their leases hold, and gives those hosts to note. last_seen and heard
// never move back, as a renewal may have been made while this transaction waited for the fleet's lock.
//
// A null in the arguments leaves its column as it is. The column budgets has the host's bid, held_list its MayHold, and
// lineage the database ID under which it last bid.
func queueAcks(batch *pgx.Batch, observations []*Observation, lease time.Duration, note func(pgx.Rows) error) {
	n := len(observations)
	digests := make([]*string, n)
	confirmations := make([][]byte, n)
	oversized := make([]string, n)
	bids := make([][]byte, n)
	releases := make([]bool, n)
	mayHold := make([][]byte, n)
	shapes := make([][]byte, n)
	renews := make([]bool, n)
	answers := make([]bool, n)
	for i, o := range observations {
		releases[i] = o.Release
		answers[i] = o.isAnswer()
		mayHold[i] = o.MayHold.hashOrNull()
		renews[i] = time.Since(o.Heard) < Renewal(lease)
		if o.Ack != nil {
			digests[i] = &o.Ack.Digest
			confirmations[i] = jsonOf(o.Ack.Confirmation)
			oversized[i] = o.Ack.Oversized
			bids[i] = o.Ack.Bid
			shapes[i] = o.Ack.Shapes.hashOrNull()
		}
	}

	batch.Queue(`
		UPDATE hosts h SET
			connection = CASE WHEN NOT o.release THEN h.connection END,
			last_seen = CASE WHEN o.digest IS NULL THEN h.last_seen ELSE greatest(h.last_seen, now()) END,
			heard = CASE WHEN o.heard THEN greatest(h.heard, txid_current()) ELSE h.heard END,
			digest = coalesce(o.digest, h.digest), held_list = coalesce(o.held, h.held_list), shapes_list = coalesce(o.shapes, h.shapes_list),
			confirmation = coalesce(o.confirmation, h.confirmation), oversized = CASE WHEN o.digest IS NULL THEN h.oversized ELSE o.oversized END,
			budgets = coalesce(o.budgets, h.budgets), unheard = h.unheard AND o.budgets IS NULL,
			lineage = CASE WHEN o.budgets IS NULL THEN h.lineage ELSE `+databaseID+` END,
			tick = CASE WHEN o.release OR o.digest IS NOT NULL OR o.held IS NOT NULL THEN (SELECT tick FROM clock) ELSE h.tick END,
			answered = CASE WHEN o.answer THEN (SELECT tick FROM clock) ELSE h.answered END,
			before_answers = CASE WHEN h.tick = h.answered THEN h.before_answers ELSE h.tick END
		FROM unnest($1::text[], $2::text[], $3::boolean[], $4::text[], $5::bytea[], $6::bytea[], $7::boolean[], $8::jsonb[], $9::text[], $10::bytea[], $11::boolean[])
			o (name, connection, release, digest, held, budgets, heard, confirmation, oversized, shapes, answer)
		WHERE h.name = ANY ($1) AND h.name = o.name AND h.connection = o.connection
		RETURNING h.name`,
		column(observations, hostOf), column(observations, connectionOf),
		releases, digests, mayHold, bids, renews, confirmations, oversized, shapes, answers).Query(note)
}
