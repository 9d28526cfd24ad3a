package store

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// presence shows that a replica lives: an advisory lock, which PostgreSQL frees the moment that its
// connection closes. Leases name their replica by the lock's key, and end with it.
//
// The lock belongs to a transaction that stays open, since a pooler does not keep a session's. That
// transaction reads and writes no table and holds no snapshot, so it holds up neither vacuum nor a restore.
//
// A second lock with the same key says that the replica cannot store its hosts' reports. Taking either lock
// writes nothing, so both work while the disk is full.
type presence struct {
	key atomic.Int32

	mu sync.Mutex
	// conn holds the lock. It is nil while the replica has none.
	conn *pgconn.PgConn
	// checked is when conn was last tried.
	checked time.Time
	// unwritable is set while conn holds the second lock too.
	unwritable bool
}

func newPresence() *presence {
	p := &presence{}
	p.newKey()
	return p
}

func (p *presence) newKey() { p.key.Store(1 + rand.Int32N(math.MaxInt32)) }

const (
	// These are the first halves of the two locks' keys. The second half of each is presence.key.
	presenceClass   = "1903190371" // "qpac"
	unwritableClass = "1903190373"
	// presenceCheck is how soon a replica notices that its lock has gone.
	presenceCheck = time.Second
	// presentReplicas is an expression for the keys of the replicas that live.
	presentReplicas = `ARRAY (SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND classid = ` + presenceClass + ` AND objsubid = 2)`
	// unwritableReplicas lists the keys of this database's replicas that cannot store their hosts' news.
	unwritableReplicas = `ARRAY (SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND classid = ` + unwritableClass + ` AND objsubid = 2
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`
)

// Attend shows the other replicas that this one lives. Call it before any lease is claimed, and then
// at least each second. After an error the replica's leases may have been ended.
func (s *Store) Attend(ctx context.Context) error {
	p := s.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil && time.Since(p.checked) < presenceCheck {
		return nil
	}
	return failed("show that this replica lives", probe(ctx, s.attend))
}

// attend takes the lock on a new connection, or checks that the old connection still works. The caller holds presence.mu.
func (s *Store) attend(ctx context.Context) error {
	p := s.presence
	sql := `SELECT`
	if p.conn == nil {
		conn, err := pgconn.ConnectConfig(ctx, &s.control.Config().ConnConfig.Config)
		if err != nil {
			return err
		}
		p.conn = conn
		// The lock is shared, so that taking it never waits.
		sql = fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED;
			SET LOCAL idle_in_transaction_session_timeout = '2min';
			SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout';
			SELECT pg_advisory_xact_lock_shared(%s, %d)`, presenceClass, p.key.Load())
	}

	p.checked = time.Now()
	err := p.conn.Exec(ctx, sql).Close()
	if err != nil {
		p.drop()
	}
	return err
}

// ShowUnwritable tells the other replicas whether this one has reports that it cannot store. It
// returns whether that has changed. Call it after Attend.
func (s *Store) ShowUnwritable(ctx context.Context, unwritable bool) (changed bool, err error) {
	p := s.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn == nil || p.unwritable == unwritable {
		return false, nil
	}

	// Only a rollback frees a transaction's lock.
	sql := `ROLLBACK TO unwritable; RELEASE unwritable`
	if unwritable {
		sql = fmt.Sprintf(`SAVEPOINT unwritable; SELECT pg_advisory_xact_lock_shared(%s, %d)`, unwritableClass, p.key.Load())
	}

	p.unwritable = unwritable
	err = probe(ctx, func(ctx context.Context) error { return p.conn.Exec(ctx, sql).Close() })
	if err != nil {
		p.drop()
	}
	return true, failed("show whether this replica cannot write", err)
}

// Leave tells the other replicas that this one's hosts are about to lose it, through no fault of theirs.
func (s *Store) Leave() { s.presence.leave() }

// leave ends the replica's leases for good, as it comes back under another key.
func (p *presence) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop()
	p.newKey()
}

func (p *presence) drop() {
	if p.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
		defer cancel()
		_ = p.conn.Close(ctx)
		p.conn = nil
		p.unwritable = false
	}
}
