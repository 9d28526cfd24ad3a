// Package store is all of qpacer's SQL. It keeps nothing in a session, so it works behind PgBouncer
// in transaction mode.
//
// There are two locks, each one row. Writes of intent (policies, labels, tokens, grants) take the
// first and are flushed. Writes to the fleet take the second and, as hosts can report them again,
// are not. Each lock's row counts its writes, which lets a replica ask for what has changed.
// Samples and the renewals of leases take neither.
package store

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	connectTimeout = 2 * time.Second
	// queryTimeout ends the wait on a database that has gone silent.
	queryTimeout = 30 * time.Second
	// One each to follow the database, store reports, store samples, renew leases and end them.
	controlConnections = 5
	intentConnections  = 1
	readConnections    = 6
	// One records usage, and one events.
	historyConnections = 2
)

// Store is a PostgreSQL database. It is safe for concurrent use.
type Store struct {
	Reads
	// Separate pools, so that neither heavy reads nor history can starve leases and pushes.
	control, intent, reads, history *pgxpool.Pool
	presence                        *presence
}

// Reads has the queries that may also be made in the middle of a write.
type Reads struct {
	// borrow returns where to run a query, and what to call once its rows have been read.
	borrow func() (querier, func())
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// reader is a Store, a Tx, or the Reads of either.
type reader interface{ reading() Reads }

func (s Reads) reading() Reads { return s }

// Open prepares to use a database. It connects when first used.
func Open(ctx context.Context, databaseURL string) (*Store, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	if _, urlErr := url.Parse(databaseURL); err != nil || urlErr != nil && strings.Contains(databaseURL, "://") {
		// The parser's message could quote the password.
		return nil, errors.New("the database URL is malformed, or names a file that cannot be read: write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters percent-encoded")
	}
	// Named prepared statements belong to a session, which a transaction pooler does not keep.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	// A standby takes connections too, and a replica that had settled on one would never write again.
	if config.ConnConfig.ValidateConnect == nil {
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	s := &Store{presence: newPresence()}
	s.borrow = func() (querier, func()) { return s.reads, func() {} }
	sizes := map[**pgxpool.Pool]int32{&s.control: controlConnections, &s.intent: intentConnections, &s.reads: readConnections, &s.history: historyConnections}
	for pool, size := range sizes {
		sized := config.Copy()
		sized.MaxConns = size
		if pool == &s.intent {
			sized.BeforeConnect = neverCancel
		}
		*pool, err = pgxpool.NewWithConfig(ctx, sized)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Close ends the connections.
func (s *Store) Close() {
	s.presence.leave()
	s.control.Close()
	s.intent.Close()
	s.reads.Close()
	s.history.Close()
}

// Reconnect drops the connections, which may all be dead once one is. The replica's leases end with them.
func (s *Store) Reconnect() {
	s.presence.leave()
	s.control.Reset()
	s.intent.Reset()
	s.reads.Reset()
	s.history.Reset()
}

// asideClass is that of the advisory lock which marks a write that holds only rows.
const asideClass = "1903190372"

// stalledAfter is how long a lock's holder may keep PostgreSQL waiting in the middle of a batch.
const stalledAfter = 5 * time.Second

// EvictStalled ends the session of a replica that fell silent in the middle of a batch while it held a
// lock. Such a session is not idle, so none of PostgreSQL's timeouts before version 17 ends it.
func (s *Store) EvictStalled(ctx context.Context) error {
	// The other pool may be all waiting for that lock.
	_, err := read(ctx, s, "evict stalled sessions", pgx.RowTo[bool], `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE state = 'active' AND wait_event_type = 'Client' AND `+notWithin("query_start", "$1")+` AND (
			backend_xid IN (SELECT xmax FROM intent UNION ALL SELECT xmax FROM clock UNION ALL SELECT xmax FROM history_locks)
			OR datname = current_database() AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = `+asideClass+` AND objsubid = 2))`,
		stalledAfter)
	return err
}

// beginWrite states the isolation level, whatever the database's default. A write waits for a lock and
// must then see what its holder committed, where a stricter level would fail it.
const beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`

// read runs one query.
func read[T any](ctx context.Context, from reader, action string, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, giveBack := from.reading().borrow()
	defer giveBack()
	rows, _ := conn.Query(ctx, sql, args...)
	values, err := pgx.CollectRows(rows, scan)
	return values, failed(action, err)
}

// collect makes a batch's query store its rows.
func collect[T any](query *pgx.QueuedQuery, scan pgx.RowToFunc[T], into *[]T) {
	query.Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, scan)
		return err
	})
}
