package store

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"qpacer/internal/stream"
	"qpacer/store/record"

	"github.com/jackc/pgx/v5"
)

// Observation is one write for one host: a claim, a report, a release, or the news that a push is about to go out.
type Observation struct {
	Lease
	// Hello claims the lease, which succeeds unless another agent, or a later stream of this one, holds it.
	Hello *stream.Hello
	// Release gives the lease up.
	Release bool
	// Outdated tells of an agent that was refused for its protocol. It needs no lease.
	Outdated bool

	// Heard is when the host was last heard from. If that is recent, the write renews the lease, which Renew cannot meanwhile.
	Heard time.Time

	// MayHold lists the policies that the host may hold, separated by commas. It is nil where unchanged.
	MayHold *string
	// Flush is for what the host could not report again, if it were cut off.
	Flush bool
	// Ack is there when anything but the samples has changed.
	Ack          *Ack
	Devices      []record.Device
	QPs, Rosters []record.Blob
	Samples
}

// Ack is the part of a report that belongs to the host.
type Ack struct {
	Digest       string
	Confirmation record.Confirmation
	// Oversized, unless it is "", says why the report's QPs and bid are left out. The stored ones then stay.
	Oversized string
	Bid       []byte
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

// manner is how a write to the fleet is made.
type manner int

const (
	// ticking takes the fleet's lock, and replicas follow the change.
	ticking manner = iota
	// flushed is ticking, and on disk once it is committed.
	flushed
	// aside is for what no snapshot has. It takes no lock but its own rows'.
	aside
)

// observing runs a transaction on the fleet. then, which may be nil, gives the statements that need first's results.
func (s *Store) observing(ctx context.Context, how manner, first, then func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := s.control.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // closes a connection that is left in a transaction
	batch := &pgx.Batch{}
	batch.Queue(beginWrite)
	if how == flushed {
		batch.Queue(flushCommit)
	} else {
		batch.Queue(`SET LOCAL synchronous_commit = off`)
	}
	batch.Queue(fleetLockTimeout)
	if how == aside {
		batch.Queue(`SELECT pg_advisory_xact_lock_shared(` + asideClass + `, 0)`) // only so that EvictStalled finds it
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
	var outdated []string
	how := ticking
	for _, o := range observations {
		switch {
		case o.Hello != nil:
			claims = append(claims, o)
		case o.Outdated:
			outdated = append(outdated, o.Host)
		default:
			others = append(others, o)
		}
		if o.Flush {
			how = flushed
		}
	}
	held := make(map[string]bool, len(observations))
	note := noting(held)
	err := s.observing(ctx, how, func(batch *pgx.Batch) {
		if len(claims) > 0 {
			s.queueClaims(batch, claims, lease, note)
		}
		if len(outdated) > 0 {
			queueOutdated(batch, outdated)
		}
		if len(others) > 0 {
			queueAcks(batch, others, lease, note)
			queueForeign(batch, others)
		}
	}, func(batch *pgx.Batch) {
		queueDevices(batch, slices.DeleteFunc(others, func(o *Observation) bool { return !held[o.Host] })...)
	})
	return held, failed("store reports", err)
}

// noting adds the names that a query returns to a set.
func noting(names map[string]bool) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var name string
		_, err := pgx.ForEachRow(rows, []any{&name}, func() error { names[name] = true; return nil })
		return err
	}
}

// column lists one value of each row, for unnest.
func column[Row, Value any](rows []Row, of func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}

// gather lists one kind of row of all the observations.
func gather[Row any](observations []*Observation, of func(*Observation) []Row) []Row {
	return slices.Concat(column(observations, of)...)
}

func jsonOf[T any](value T) []byte {
	text, _ := json.Marshal(value) // our own types, none of which can fail
	return text
}

func hostOf(o *Observation) string       { return o.Host }
func connectionOf(o *Observation) string { return o.Connection }

// queueAcks keeps a renewal that was made while its transaction waited for the fleet's lock.
func queueAcks(batch *pgx.Batch, observations []*Observation, lease time.Duration, note func(pgx.Rows) error) {
	n := len(observations)
	digests := make([]*string, n)
	confirmations := make([][]byte, n)
	oversized := make([]string, n)
	budgets := make([][]byte, n)
	for i, o := range observations {
		if o.Ack != nil {
			digests[i] = &o.Ack.Digest
			confirmations[i] = jsonOf(o.Ack.Confirmation)
			oversized[i] = o.Ack.Oversized
			budgets[i] = o.Ack.Bid
		}
	}
	batch.Queue(`
		UPDATE hosts h SET
			connection = CASE WHEN NOT o.release THEN h.connection END,
			last_seen = CASE WHEN o.digest IS NULL THEN h.last_seen ELSE greatest(h.last_seen, now()) END,
			heard = CASE WHEN o.heard THEN greatest(h.heard, txid_current()) ELSE h.heard END,
			digest = coalesce(o.digest, h.digest), held = coalesce(o.held, h.held),
			confirmation = coalesce(o.confirmation, h.confirmation), oversized = CASE WHEN o.digest IS NULL THEN h.oversized ELSE o.oversized END,
			budgets = coalesce(o.budgets, h.budgets), unheard = h.unheard AND o.budgets IS NULL,
			lineage = CASE WHEN o.budgets IS NULL THEN h.lineage ELSE `+databaseID+` END,
			tick = CASE WHEN o.release OR o.digest IS NOT NULL OR o.held IS NOT NULL THEN (SELECT tick FROM clock) ELSE h.tick END
		FROM unnest($1::text[], $2::text[], $3::boolean[], $4::text[], $5::text[], $6::bytea[], $7::boolean[], $8::jsonb[], $9::text[])
			o (name, connection, release, digest, held, budgets, heard, confirmation, oversized)
		WHERE h.name = ANY ($1) AND h.name = o.name AND h.connection = o.connection
		RETURNING h.name`,
		column(observations, hostOf), column(observations, connectionOf),
		column(observations, func(o *Observation) bool { return o.Release }), digests, column(observations, func(o *Observation) *string { return o.MayHold }), budgets,
		column(observations, func(o *Observation) bool { return time.Since(o.Heard) < Renewal(lease) }), confirmations, oversized).Query(note)
}

// queueDevices stores the parts of devices. It leaves the operator's labels as they are.
func queueDevices(batch *pgx.Batch, observations ...*Observation) {
	if devices := gather(observations, func(o *Observation) []record.Device { return o.Devices }); len(devices) > 0 {
		batch.Queue(`
			INSERT INTO devices (host, name, source, description, missing, findings, observed_at, tick)
			SELECT d.*, (SELECT tick FROM clock)
			FROM unnest($1::text[], $2::text[], $3::text[], $4::jsonb[], $5::boolean[], $6::jsonb[], $7::timestamptz[]) d
			ON CONFLICT (host, name) DO UPDATE SET source = excluded.source, description = excluded.description,
				missing = excluded.missing, findings = excluded.findings, observed_at = excluded.observed_at, tick = excluded.tick`,
			column(devices, func(d record.Device) string { return d.Host }), column(devices, func(d record.Device) string { return d.Name }),
			column(devices, func(d record.Device) string { return string(d.Source) }), column(devices, func(d record.Device) []byte { return jsonOf(d.Description) }),
			column(devices, func(d record.Device) bool { return d.Missing }), column(devices, func(d record.Device) []byte { return jsonOf(d.Findings) }),
			column(devices, func(d record.Device) time.Time { return d.ObservedAt }))
	}
	queueBlobs(batch, gather(observations, func(o *Observation) []record.Blob { return o.QPs }), `
		INSERT INTO device_qps SELECT b.*, (SELECT tick FROM clock) FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET qps = excluded.qps, tick = excluded.tick`)
	queueBlobs(batch, gather(observations, func(o *Observation) []record.Blob { return o.Rosters }), `
		INSERT INTO device_rosters SELECT b.*, (SELECT tick FROM clock) FROM `+blobRows+`
		ON CONFLICT (host, device) DO UPDATE SET roster = excluded.roster, tick = excluded.tick`)
	queueSamples(batch, observations)
}

// blobRows are those of queueBlobs. Their bytes come last and as one value, which the driver copies least often.
const blobRows = `(SELECT host, device, substring(coalesce($5::bytea, '') FROM start FOR size) FROM unnest($1::text[], $2::text[], $3::integer[], $4::integer[]) u (host, device, start, size)) b`

func queueBlobs(batch *pgx.Batch, blobs []record.Blob, sql string) {
	if len(blobs) == 0 {
		return
	}
	next := int32(1)
	batch.Queue(sql, column(blobs, func(b record.Blob) string { return b.Host }), column(blobs, func(b record.Blob) string { return b.Name }),
		column(blobs, func(b record.Blob) int32 { next += int32(len(b.Data)); return next - int32(len(b.Data)) }),
		column(blobs, func(b record.Blob) int32 { return int32(len(b.Data)) }),
		bytes.Join(column(blobs, func(b record.Blob) []byte { return b.Data }), nil))
}
