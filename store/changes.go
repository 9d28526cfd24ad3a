package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/store/record"
)

// origin is an expression whose value changes with a restart of PostgreSQL and with a restore, either of which may take the
// database back in time. The time for which one value lasts is an incarnation, and the table incarnation gives it an id.
const origin = `concat(extract(epoch FROM pg_postmaster_start_time()), '/', pg_relation_filepath('clock'))`

// databaseID is an expression whose value changes with a restore only, since a restore creates the tables anew.
const databaseID = `concat((SELECT oid FROM pg_database WHERE datname = current_database()), '/', 'clock'::regclass::oid)`

// positionQuery is for scanPosition. Without the LIMIT, tables that have not been analysed look so large that
// PostgreSQL would compile the query on every poll.
const positionQuery = `
	SELECT concat(id), ` + databaseID + `, id IS NOT NULL, revision, version, tokens, tick, purged, now(), (SELECT coalesce(max(version), 0) FROM schema_migrations)
	FROM intent CROSS JOIN clock LEFT JOIN incarnation ON run = ` + origin + ` LIMIT 1`

// beginIncarnation ends every lease. It acts only for the first replica that runs it after the origin has changed.
// The stored leases may be from the past, and would vouch for limits that their hosts have since replaced.
const beginIncarnation = `
	WITH begun AS (
		INSERT INTO incarnation AS i (run) VALUES (` + origin + `)
		ON CONFLICT (only_row) DO UPDATE SET run = excluded.run, id = excluded.id WHERE i.run <> excluded.run RETURNING id
	), ticked AS (
		UPDATE clock SET tick = tick + 1 FROM begun WHERE EXISTS (SELECT FROM hosts WHERE agent IS NOT NULL) RETURNING tick
	)
	UPDATE hosts SET connection = NULL, rival_since = NULL, unheard = true, tick = ticked.tick FROM ticked WHERE agent IS NOT NULL`

// Position returns where the database is now, and its time. It fails unless the schema is this release's.
func (s *Store) Position(ctx context.Context) (record.Position, time.Time, error) {
	var at record.Delta
	err := probe(ctx, func(ctx context.Context) error {
		err := s.readPosition(ctx, &at)
		return s.blameSchema(ctx, err)
	})
	return at.Position, at.Now, failed("read the database's position", err)
}

// readPosition sets a delta's position and time. It first begins an incarnation, if the present origin has none.
func (s *Store) readPosition(ctx context.Context, at *record.Delta) error {
	begun, err := scanPosition(at, s.control.QueryRow(ctx, positionQuery))
	if err != nil || begun {
		return err
	}

	if _, err := s.control.Exec(ctx, beginWrite+";"+beginIncarnation+"; COMMIT"); err != nil {
		return err
	}
	_, err = scanPosition(at, s.control.QueryRow(ctx, positionQuery))
	return err
}

// scanPosition sets a delta's position and time. begun is false if the present origin has no incarnation yet.
func scanPosition(delta *record.Delta, row pgx.Row) (begun bool, err error) {
	p := &delta.Position
	var schema int
	err = row.Scan(&p.Incarnation, &p.DatabaseID, &begun, &p.Revision, &p.Version, &p.Tokens, &p.Tick, &p.Purged, &delta.Now, &schema)
	if err != nil {
		return false, err
	}
	delta.Now = delta.Now.UTC()
	return begun, checkSchema(schema)
}

// Delta returns what has happened since a position. seen is a later position that the caller has just
// read. Parts that have not moved between the two are not asked for.
func (s *Store) Delta(ctx context.Context, since, seen record.Position) (*record.Delta, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	for {
		delta, err := s.delta(ctx, since, seen)
		if err != nil {
			return nil, failed("read what has changed", err)
		}
		if !lacksParts(delta, since) {
			return delta, nil
		}
		seen = delta.Position
	}
}

// lacksParts reports whether a part that was not asked for has changed after all, between seen and the query.
func lacksParts(delta *record.Delta, since record.Position) bool {
	at := delta.Position
	switch {
	case delta.Policies == nil && at.Revision != since.Revision,
		delta.Tokens == nil && at.Tokens != since.Tokens,
		delta.GrantRecords == nil && at.Version != since.Version,
		delta.Remaining == nil && at.Purged > since.Purged:
		return true
	}
	return false
}

// delta makes one attempt at Delta, in a transaction that sees the database at one instant.
func (s *Store) delta(ctx context.Context, since, seen record.Position) (*record.Delta, error) {
	delta := &record.Delta{}
	batch := &pgx.Batch{}
	batch.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
	queueDelta(batch, delta, since, seen)
	batch.Queue(`COMMIT`)
	return delta, s.control.SendBatch(ctx, batch).Close()
}

// queueDelta fills in a delta. Nothing that its statements read may change between them.
func queueDelta(batch *pgx.Batch, delta *record.Delta, since, seen record.Position) {
	// Statistics lag behind the ticks, and a scan of a large fleet would be most of each poll.
	batch.Queue(`SET LOCAL enable_seqscan = off`)
	batch.Queue(`SET LOCAL jit = off`) // the last setting makes unavoidable scans look costly enough to compile
	batch.Queue(positionQuery).QueryRow(func(row pgx.Row) error {
		_, err := scanPosition(delta, row)
		return err
	})
	queueIntentChanges(batch, delta, since, seen)
	queueFleetChanges(batch, delta, since, seen)
}

func queueIntentChanges(batch *pgx.Batch, delta *record.Delta, since, seen record.Position) {
	if seen.Revision != since.Revision {
		// Every policy is listed, so that a deleted one is missed. Only those that have changed bring their spec.
		policies := batch.Queue(`SELECT name, revision, CASE WHEN version > $1 THEN spec END FROM policies ORDER BY name`, since.Version)
		collect(policies, pgx.RowToStructByPos[record.Policy], &delta.Policies)
	}

	if seen.Tokens != since.Tokens {
		tokens := batch.Queue(`SELECT name, role, hosts, tenant, created_at, sha256 FROM tokens ORDER BY name`)
		collect(tokens, pgx.RowToStructByPos[record.Token], &delta.Tokens)
	}

	if seen.Version != since.Version {
		// The table passbooks has the hosts' grant records. All are read once a host may have been deleted.
		all := seen.Purged > since.Purged
		grantRecords := batch.Queue(`SELECT host, passbook FROM passbooks WHERE version > $1 OR $2`, since.Version, all)
		collect(grantRecords, scanGrantRecord, &delta.GrantRecords)
	}
}

func queueFleetChanges(batch *pgx.Batch, delta *record.Delta, since, seen record.Position) {
	lists := queueListsSince(batch, since.Tick)
	hosts := batch.Queue(`
		SELECT name, labels, own_labels, generation, coalesce(connection, ''), last_seen, digest, held_list, shapes_list, budgets,
			maintenance, unheard, level, rival_since, outdated_since,
			coalesce(foreign_policies, ''), confirmation, relabelled, oversized, coalesce(lineage <> `+databaseID+`, false)
		FROM hosts WHERE `+changedWholly, since.Tick)
	collect(hosts, lists.scanHost, &delta.Hosts)
	queueAnswersSince(batch, since.Tick, lists, &delta.Answers)

	devices := batch.Queue(`SELECT host, name, source, description, labels, missing, findings, observed_at FROM devices WHERE tick > $1`, since.Tick)
	collect(devices, scanDevice, &delta.Devices)

	rosters := batch.Queue(`SELECT host, device, roster FROM device_rosters WHERE tick > $1`, since.Tick)
	collect(rosters, scanBlob, &delta.Rosters)

	// device_qps is reached through its hosts, because an index on its tick would cost each update a new entry.
	tables := batch.Queue(`
		SELECT host, device, qps
		FROM device_qps WHERE host = ANY (ARRAY (SELECT name FROM hosts WHERE `+changedWholly+`)) AND tick > $1`, since.Tick)
	collect(tables, scanBlob, &delta.QPs)

	if seen.Purged > since.Purged {
		remaining := batch.Queue(`SELECT name, '' FROM hosts UNION ALL SELECT host, name FROM devices`)
		collect(remaining, pgx.RowToStructByPos[record.DeviceKey], &delta.Remaining)
	}
}
