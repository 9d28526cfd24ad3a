// Package store is all of qpacer's SQL. It keeps nothing in a session, so it works behind PgBouncer
// in transaction mode. Any goroutine may use a Store.
//
// There are two main locks, each of which is one row. Writes of intent (policies, labels, tokens, grants) lock
// the row of the table intent, and are flushed to disk. Writes to the fleet lock the row of the table clock, and are
// not flushed, as hosts can report them again. Samples and the renewals of leases take neither lock.
//
// Each of the two rows counts its writes: the count of intent is the version, and that of the fleet is the tick. A
// write puts its number on the rows that it changes, which lets a replica ask for what has changed since a number.
//
// Start with Store.Write for intent, Store.Observe for the fleet, and Store.Delta for reading both back.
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
)

// The sizes of a Store's pools of connections.
const (
	// controlConnections are one each to follow the database, store reports, store samples, renew leases and end them.
	controlConnections = 5
	intentConnections  = 1
	readConnections    = 6
	// historyConnections are one to record usage, and one to record events.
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

// querier is a pool or one connection.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// reader is a Store, a Tx, or the Reads of either.
type reader interface{ reading() Reads }

func (s Reads) reading() Reads { return s }

// Open prepares to use a database. It connects when first used.
func Open(ctx context.Context, databaseURL string) (*Store, error) {
	config, err := parseConfig(databaseURL)
	if err != nil {
		return nil, err
	}

	s := &Store{presence: newPresence()}
	s.borrow = func() (querier, func()) { return s.reads, func() {} }
	sizes := map[**pgxpool.Pool]int32{
		&s.control: controlConnections,
		&s.intent:  intentConnections,
		&s.reads:   readConnections,
		&s.history: historyConnections,
	}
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

// parseConfig reads a database's URL, and adds the settings that all our connections need.
func parseConfig(databaseURL string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	_, urlErr := url.Parse(databaseURL)
	isURL := strings.Contains(databaseURL, "://") // otherwise it is a list of keys and values
	if err != nil || isURL && urlErr != nil {
		// The parser's message could quote the password.
		return nil, errors.New("the database URL is malformed, or names a file that cannot be read: " +
			"write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters percent-encoded")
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
	return config, nil
}

// Close ends the connections.
func (s *Store) Close() {
	s.presence.leave()
	s.control.Close()
	s.intent.Close()
	s.reads.Close()
	s.history.Close()
}

// Reconnect drops all connections, as the others may be dead too once one is. The replica's leases end with them.
func (s *Store) Reconnect() {
	s.presence.leave()
	s.control.Reset()
	s.intent.Reset()
	s.reads.Reset()
	s.history.Reset()
}

// beginWrite states the isolation level, whatever the database's default. A write waits for a lock and
// must then see what its holder committed, where a stricter level would fail it.
const beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`
