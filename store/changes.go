package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/store/record"
)

// origin is an expression whose value changes with a restart of PostgreSQL and with a restore. Each value gets one incarnation.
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
		begun, err := scanPosition(&at, s.control.QueryRow(ctx, positionQuery))
		if err == nil && !begun {
			_, err = s.control.Exec(ctx, beginWrite+";"+beginIncarnation+"; COMMIT")
			if err == nil {
				_, err = scanPosition(&at, s.control.QueryRow(ctx, positionQuery))
			}
		}
		return s.blameSchema(ctx, err)
	})
	return at.Position, at.Now, failed("read the database's position", err)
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

func (s *Store) delta(ctx context.Context, since, seen record.Position) (*record.Delta, error) {
	c := &record.Delta{}
	batch := &pgx.Batch{}
	batch.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
	queueDelta(batch, c, since, seen)
	batch.Queue(`COMMIT`)
	return c, s.control.SendBatch(ctx, batch).Close()
}

// queueDelta fills in a delta. Nothing that its statements read may change between them.
func queueDelta(batch *pgx.Batch, c *record.Delta, since, seen record.Position) {
	// Statistics lag behind the ticks, and a scan of a large fleet would be most of each poll.
	batch.Queue(`SET LOCAL enable_seqscan = off`)
	batch.Queue(`SET LOCAL jit = off`) // the last setting makes unavoidable scans look costly enough to compile
	batch.Queue(positionQuery).QueryRow(func(row pgx.Row) error {
		_, err := scanPosition(c, row)
		return err
	})
	if seen.Revision != since.Revision {
		collect(batch.Queue(`
			SELECT name, revision, CASE WHEN version > $1 THEN spec END FROM policies ORDER BY name`, since.Version), pgx.RowToStructByPos[record.Policy], &c.Policies)
	}

	if seen.Tokens != since.Tokens {
		collect(batch.Queue(`SELECT name, role, hosts, tenant, created_at, sha256 FROM tokens ORDER BY name`), pgx.RowToStructByPos[record.Token], &c.Tokens)
	}
	if seen.Version != since.Version {
		collect(batch.Queue(`SELECT host, passbook FROM passbooks WHERE version > $1 OR $2`, since.Version, seen.Purged > since.Purged), scanGrantRecord, &c.GrantRecords)
	}

	collect(batch.Queue(`
		SELECT name, labels, own_labels, generation, coalesce(connection, ''), last_seen, digest, held, budgets,
			maintenance, unheard, level, rival_since, outdated_since,
			coalesce(foreign_policies, ''), confirmation, relabelled, oversized, coalesce(lineage <> `+databaseID+`, false)
		FROM hosts WHERE tick > $1`, since.Tick), scanHost, &c.Hosts)
	collect(batch.Queue(`SELECT host, name, source, description, labels, missing, findings, observed_at FROM devices WHERE tick > $1`, since.Tick), scanDevice, &c.Devices)
	collect(batch.Queue(`SELECT host, device, roster FROM device_rosters WHERE tick > $1`, since.Tick), scanBlob, &c.Rosters)
	// device_qps is reached through its hosts, because an index on its tick would cost each update a new entry.
	collect(batch.Queue(`
		SELECT host, device, qps
		FROM device_qps WHERE host = ANY (ARRAY (SELECT name FROM hosts WHERE tick > $1)) AND tick > $1`, since.Tick), scanBlob, &c.QPs)
	if seen.Purged > since.Purged {
		collect(batch.Queue(`SELECT name, '' FROM hosts UNION ALL SELECT host, name FROM devices`), pgx.RowToStructByPos[record.DeviceKey], &c.Remaining)
	}
}
