package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5"

	"qpacer/e2e/await"
	"qpacer/internal/plumbing/postgres"
)

// database is the primary, which a failover replaces. A fault changes it only while it has the lock on
// the part named theDatabase (see parts.go), so no two faults do so at once.
type database struct {
	*postgres.Server
	dir      string
	options  []postgres.Option
	standbys int

	// mu guards address, which other faults read during a failover.
	mu      sync.Mutex
	address url.URL
}

func startDatabase(ctx context.Context, dir string, clock postgres.Option) (*database, error) {
	db := &database{dir: dir, options: []postgres.Option{
		postgres.ListenTCP(0), clock,
		// With this off, a commit waits for its flush only if qpacer asks for that, so a crash shows where it fails to ask.
		postgres.Setting("synchronous_commit", "off"),
		// A step of the clock would break replication off.
		postgres.Setting("wal_sender_timeout", "0"), postgres.Setting("wal_receiver_timeout", "0"),
	}}
	var err error
	db.Server, err = postgres.Start(ctx, dir, db.options...)
	if err != nil {
		return nil, err
	}
	db.address = addressOf(db.Server)
	return db, nil
}

func addressOf(server *postgres.Server) url.URL {
	address, _ := url.Parse(server.URL()) // it made the URL itself
	return *address
}

func (db *database) url() string {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.address.String()
}

func query[T any](ctx context.Context, databaseURL, sql string, scan pgx.RowToFunc[T]) ([]T, error) {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, sql)
	return pgx.CollectRows(rows, scan)
}

// queryValue returns the first value, or the zero T if there is none.
func queryValue[T any](ctx context.Context, databaseURL, sql string) (value T, err error) {
	values, err := query(ctx, databaseURL, sql, pgx.RowTo[T])
	if len(values) > 0 {
		value = values[0]
	}
	return value, err
}

func (db *database) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := query(ctx, db.url(), sql, func(pgx.CollectableRow) (struct{}, error) { return struct{}{}, nil }); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

// tool runs one of PostgreSQL's client programs on the primary.
func (db *database) tool(ctx context.Context, name string, args ...string) error {
	args = append([]string{"--dbname", db.url()}, args...)
	output, err := exec.CommandContext(ctx, db.Bin(name), args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

// crash loses what a loss of power would: the commits that nobody flushed. So that there are some, it
// freezes the WAL writer, which would write them out, and waits in hold before it crashes the primary.
func (db *database) crash(ctx context.Context, hold func()) error {
	writer, err := queryValue[int](ctx, db.url(), `SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'`)
	if err == nil && writer > 0 {
		freezeErr := syscall.Kill(writer, syscall.SIGSTOP)
		if freezeErr == nil {
			hold()
			_ = syscall.Kill(writer, syscall.SIGKILL) // a frozen process cannot hear the postmaster
		}
	}
	return errors.Join(err, db.Crash())
}

// startStandby returns a synchronous standby that has all that the primary has acknowledged.
func (db *database) startStandby(ctx context.Context) (*postgres.Server, error) {
	db.standbys++
	dir := filepath.Join(db.dir, fmt.Sprint("standby-", db.standbys))
	data := filepath.Join(dir, "pgdata")
	if err := db.tool(ctx, "pg_basebackup", "--pgdata", data, "--write-recovery-conf", "--checkpoint", "fast", "--no-sync"); err != nil {
		return nil, err
	}
	if err := ownLike(data, filepath.Join(db.dir, "pgdata")); err != nil {
		return nil, err
	}
	standby, err := postgres.Start(ctx, dir, db.options...)
	if err != nil {
		return nil, err
	}
	if err := db.makeStandbySynchronous(ctx); err != nil {
		return nil, errors.Join(err, standby.Stop())
	}
	return standby, nil
}

// makeStandbySynchronous returns once the standby has caught up, and commits wait for it.
func (db *database) makeStandbySynchronous(ctx context.Context) error {
	if err := db.exec(ctx, `ALTER SYSTEM SET synchronous_standby_names = '*'`, `SELECT pg_reload_conf()`); err != nil {
		return err
	}
	err := await.Poll(ctx, pollInterval, func() error {
		synchronous, err := queryValue[bool](ctx, db.url(), `SELECT sync_state = 'sync' FROM pg_stat_replication`)
		if err == nil && !synchronous {
			return errors.New("the standby is not synchronous")
		}
		return err
	})
	if err != nil {
		return err
	}
	// This commit returns only when the standby has it, and so everything before it.
	return db.exec(ctx, `SELECT set_config('synchronous_commit', 'on', true), pg_logical_emit_message(true, 'chaos', 'caught up')`)
}

// ownLike gives a tree to the owner of model. Under root, PostgreSQL runs as another user.
func ownLike(tree, model string) error {
	info, err := os.Stat(model)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return filepath.WalkDir(tree, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, int(owner.Uid), int(owner.Gid)))
	})
}

// promote puts a standby in the place of the primary, which has crashed, and returns its HOST:PORT.
func (db *database) promote(ctx context.Context, standby *postgres.Server) (string, error) {
	old := db.Server
	host := addressOf(standby).Host
	db.mu.Lock()
	db.Server = standby
	db.address.Host = host // it has the primary's password
	db.mu.Unlock()
	return host, errors.Join(old.Stop(), db.exec(ctx, `SELECT pg_promote()`))
}

func restartDatabase(ctx context.Context, r *run, _ int, _ func()) error {
	return r.database.Restart(ctx)
}

func crashDatabase(ctx context.Context, r *run, _ int, hold func()) error {
	if err := r.database.crash(ctx, hold); err != nil {
		return err
	}
	hold() // the hold in crash let unflushed commits pile up, and this one keeps the database down
	return r.database.Restart(ctx)
}

func failOver(ctx context.Context, r *run, _ int, hold func()) error {
	ctx, cancel := context.WithTimeout(ctx, 3*startTimeout)
	defer cancel()
	standby, err := r.database.startStandby(ctx)
	if err != nil {
		return err
	}
	if err := r.database.crash(ctx, hold); err != nil {
		return errors.Join(err, standby.Stop())
	}
	return r.switchTo(ctx, standby)
}

// switchTo promotes a standby, and points the servers at it.
func (r *run) switchTo(ctx context.Context, standby *postgres.Server) error {
	address, err := r.database.promote(ctx, standby)
	for _, link := range r.toDatabase {
		link.Retarget(address)
	}
	return err
}
