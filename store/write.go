package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"qpacer/internal/plumbing/loop"
	"qpacer/store/record"
)

// Tx is a write of intent. Its methods that change something only gather statements, which Write sends at the end.
type Tx struct {
	// Reads uses the connection that holds the lock. Behind a pooler there may be no other to be had, as
	// the replicas that wait for the lock have them all.
	Reads
	// Revision is the one that policies written here get, and Version is the write's own number.
	Revision, Version int64
	// Now is the database's time.
	Now   time.Time
	Actor string
	// Trimmable lets TrimTenant drop what the write records of tenants' policies.
	Trimmable bool

	// conn is nil in a dry run. While the write is decided, connMu keeps its reads and its pings apart.
	conn   *pgxpool.Conn
	connMu sync.Mutex
	// locked is where the database was once the lock had been taken.
	locked record.Position
	// batch has the statements that have been gathered, and not yet sent.
	batch pgx.Batch
	// wrotePolicies makes the commit move the revision on.
	wrotePolicies bool
	// locksFleet is set once the write has the fleet's lock, or has gathered the statement that takes it.
	locksFleet bool
}

// Lock says what a write keeps still while it decides.
type Lock int

const (
	// LockIntent keeps out other writes of intent, on every replica.
	LockIntent Lock = iota
	// LockFleet keeps out hosts' connections and reports as well, so it must be held briefly.
	LockFleet
)

// DryRun returns a write that follows a position, takes no lock and is never sent.
func (s *Store) DryRun(at record.Position, now time.Time) *Tx {
	return &Tx{Reads: s.Reads, Revision: at.Revision + 1, Version: at.Version + 1, Now: now}
}

// Write calls decide under a lock, and stores what it gathered unless it fails. One write runs at a time.
//
// It returns once all that decide saw is on disk, and on any synchronous standby. That holds for a refusal
// and for a write that changes nothing too, as either may rest on an earlier commit that a failover would lose.
func (s *Store) Write(ctx context.Context, actor string, lock Lock, decide func(*Tx) error) error {
	acquiring, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := s.intent.Acquire(acquiring)
	if err != nil {
		return failed("begin a write", err)
	}
	defer conn.Release() // closes a connection that is left in a transaction
	defer hangUpIfBroken(conn.Conn().PgConn())

	tx := &Tx{Actor: actor, conn: conn}
	tx.Reads = Reads{borrow: tx.borrow}
	if err := tx.awaitLock(acquiring, lock); err != nil {
		return failed("begin a write", err)
	}

	refusal := tx.keepingAlive(ctx, decide)
	if errors.Is(refusal, ErrUnavailable) {
		return refusal
	}

	if refusal != nil {
		tx.batch = pgx.Batch{} // a refusal stores nothing, and still waits for the commit
	}
	if err := tx.commit(ctx); err != nil {
		return failed("commit a write", err)
	}
	return refusal
}

// hangUpIfBroken spares the driver its wait for a last answer, which does not come while a commit waits for a standby.
func hangUpIfBroken(conn *pgconn.PgConn) {
	if conn.IsClosed() {
		_ = conn.Conn().Close()
	}
}

// neverCancel keeps the driver from asking PostgreSQL to cancel a statement that it has given up on. That
// would end a commit's wait for the synchronous standby, and show every reader what a failover may yet lose.
// The driver has no setting for it, but the request needs a second connection, which this refuses to dial.
func neverCancel(_ context.Context, config *pgx.ConnConfig) error {
	var connected atomic.Bool
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if connected.Load() {
			return nil, errors.ErrUnsupported
		}
		return dial(ctx, network, address)
	}
	config.AfterConnect = func(context.Context, *pgconn.PgConn) error {
		connected.Store(true)
		return nil
	}
	return nil
}

// awaitLock begins the transaction. It gives up the wait for the lock every half second and begins again, so
// that a pooler can lend the connection to others in between.
func (tx *Tx) awaitLock(ctx context.Context, lock Lock) error {
	for {
		err := tx.begin(ctx, lock)
		if !hasCode(err, lockNotAvailable) {
			return err
		}
		tx.batch.Queue(`ROLLBACK`)
		if err := tx.send(ctx); err != nil {
			return err
		}
	}
}

// flushCommit makes a commit mean "on disk", whatever the server's default.
const flushCommit = `SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`

// begin makes one attempt at the lock, and reads the database's position and time under it.
func (tx *Tx) begin(ctx context.Context, lock Lock) error {
	tx.locksFleet = false
	tx.batch.Queue(beginWrite)
	tx.batch.Queue(`SET LOCAL idle_in_transaction_session_timeout = '10s'`) // frees the lock from a replica that has frozen
	tx.batch.Queue(`SET LOCAL lock_timeout = '500ms'`)
	tx.batch.Queue(flushCommit)
	tx.batch.Queue(`SELECT FROM intent FOR UPDATE`)
	if lock == LockFleet {
		tx.lockFleet()
	}

	tx.batch.Queue(`SET LOCAL lock_timeout = '30s'`) // nothing else ends a wait that the replica has given up
	var at record.Delta
	tx.batch.Queue(positionQuery).QueryRow(func(row pgx.Row) error {
		_, err := scanPosition(&at, row)
		return err
	})
	tx.batch.Queue(`SELECT clock_timestamp()`).QueryRow(func(row pgx.Row) error { return row.Scan(&tx.Now) })
	if err := tx.send(ctx); err != nil {
		return err
	}

	tx.Now = tx.Now.UTC()
	tx.locked = at.Position
	tx.Revision = at.Position.Revision + 1
	tx.Version = at.Position.Version + 1
	return nil
}

// lockFleet queues the taking of the fleet's lock, which also moves the tick on. A write does that once at most.
func (tx *Tx) lockFleet() {
	if !tx.locksFleet {
		tx.locksFleet = true
		tx.batch.Queue(fleetLockTimeout)
		tx.batch.Queue(`UPDATE clock SET tick = tick + 1`)
	}
}

// Missed returns what has happened between a position and the taking of the lock. It returns nil if nothing
// that the lock guards has changed. Call it before gathering any statement.
func (tx *Tx) Missed(ctx context.Context, since record.Position) (*record.Delta, error) {
	if !tx.locked.Follows(since) {
		return nil, fmt.Errorf("%w: it was restarted or restored during a write", ErrUnavailable)
	}
	if tx.locked.Version == since.Version && !tx.locksFleet {
		return nil, nil
	}

	tx.connMu.Lock()
	defer tx.connMu.Unlock()
	// Each statement sees the latest commits, so the fleet is held still while they run, and no longer.
	delta := &record.Delta{}
	tx.batch.Queue(`SAVEPOINT reading`)
	tx.batch.Queue(`SELECT FROM clock FOR NO KEY UPDATE`)
	queueDelta(&tx.batch, delta, since, tx.locked)
	tx.batch.Queue(`ROLLBACK TO reading`)
	tx.batch.Queue(`RELEASE reading`)
	return delta, failed("read what has changed", tx.send(ctx))
}

// commit waits for the standby even with nothing gathered, because locking a row writes to PostgreSQL's log.
func (tx *Tx) commit(ctx context.Context) error {
	if tx.batch.Len() > 0 {
		tx.batch.Queue(`UPDATE intent SET version = $1, revision = CASE WHEN $2 THEN $3 ELSE revision END`, tx.Version, tx.wrotePolicies, tx.Revision)
	}
	tx.batch.Queue(`COMMIT`)
	err := tx.send(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer, as when a synchronous standby is down: %w", err)
	}
	return err
}

// send runs the statements that have been gathered, and forgets them.
func (tx *Tx) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	batch := tx.batch
	tx.batch = pgx.Batch{}
	return tx.conn.SendBatch(ctx, &batch).Close()
}

func (tx *Tx) borrow() (querier, func()) {
	tx.connMu.Lock()
	return tx.conn, tx.connMu.Unlock
}

// keepAliveInterval is well within the time-outs that free a lock from a frozen replica.
const keepAliveInterval = time.Second

// keepingAlive shows PostgreSQL, while decide lasts, that the transaction's replica is busy and not frozen.
func (tx *Tx) keepingAlive(ctx context.Context, decide func(*Tx) error) error {
	deciding, stop := context.WithCancel(ctx)
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer stop()
	pinger.Go(func() {
		for loop.Pause(deciding, keepAliveInterval) {
			_, _ = read(ctx, tx, "ping", pgx.RowTo[bool], `SELECT true`) // the commit meets any failure again
		}
	})
	return decide(tx)
}
