package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5"

	"qpacer/internal/plumbing/postgres"
	"qpacer/migrations"
)

// Migrate brings the schema up to date. Any number of replicas may call it at once.
func (s *Store) Migrate(ctx context.Context) error { return s.migrate(ctx, (*migrate.Migrate).Up) }

func (s *Store) migrate(ctx context.Context, direction func(*migrate.Migrate) error) error {
	source, err := iofs.New(migrations.Files, ".")
	if err != nil {
		return err
	}
	defer source.Close()

	err = pgx.BeginTxFunc(ctx, s.control, pgx.TxOptions{BeginQuery: beginWrite}, func(tx pgx.Tx) error {
		if err := checkVersion(ctx, tx); err != nil {
			return err
		}
		migrator, err := migrate.NewWithInstance("iofs", source, "postgres", &migrationTx{ctx: ctx, tx: tx})
		if err != nil {
			return err
		}
		migrator.LockTimeout = 10 * queryTimeout
		if err := direction(migrator); !errors.Is(err, migrate.ErrNoChange) {
			return err
		}
		return nil
	})
	// The library has found the database at a version for which this release has no file.
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (%w)", ErrLaterSchema, err)
	}
	return failed("migrate", err)
}

// checkVersion refuses a PostgreSQL that is too old.
func checkVersion(ctx context.Context, tx pgx.Tx) error {
	var major int
	err := tx.QueryRow(ctx, `SELECT current_setting('server_version_num')::integer / 10000`).Scan(&major)
	if err == nil && major < postgres.MinVersion {
		return fmt.Errorf("the database is PostgreSQL %d, and qpacer needs %d or later", major, postgres.MinVersion)
	}
	return err
}

// migrationTx runs golang-migrate inside one transaction. Its own driver holds a session's lock,
// which a transaction pooler loses, and leaves the schema marked dirty if the process is killed.
type migrationTx struct {
	ctx context.Context
	tx  pgx.Tx
	// version is that of the migration that is about to run.
	version int
}

// migrationLock is the key of an advisory lock.
const migrationLock = 0x7170616365 // "qpace"

// Lock keeps out other replicas' migrations. As it runs first, it also clears away what a restore has left behind.
func (m *migrationTx) Lock() error {
	err := m.exec(fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d);
		CREATE TABLE IF NOT EXISTS schema_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)`, migrationLock))
	if err != nil {
		return err
	}
	return dropLeftovers(m.ctx, m.tx)
}

// Run applies one migration, and marks the relations that it makes for dropLeftovers.
func (m *migrationTx) Run(migration io.Reader) error {
	sql, err := io.ReadAll(migration)
	if err != nil {
		return err
	}

	before, err := listRelations(m.ctx, m.tx, "true")
	if err != nil {
		return err
	}

	if err := m.exec(string(sql)); err != nil {
		return err
	}
	after, err := listRelations(m.ctx, m.tx, "true")
	if err != nil {
		return err
	}

	for _, made := range after {
		if slices.Contains(before, made) {
			continue
		}
		if err := markRelation(m.ctx, m.tx, made, m.version); err != nil {
			return err
		}
	}
	return nil
}

func (m *migrationTx) SetVersion(version int, dirty bool) error {
	m.version = version
	return m.exec(fmt.Sprintf(`DELETE FROM schema_migrations;
		INSERT INTO schema_migrations SELECT %[1]d, %[2]t WHERE %[1]d >= 0`, version, dirty))
}

func (m *migrationTx) Version() (version int, dirty bool, err error) {
	err = m.tx.QueryRow(m.ctx, `SELECT version, dirty FROM schema_migrations`).Scan(&version, &dirty)
	if errors.Is(err, pgx.ErrNoRows) {
		return database.NilVersion, false, nil
	}
	return version, dirty, err
}

func (m *migrationTx) exec(sql string) error {
	_, err := m.tx.Exec(m.ctx, sql)
	return err
}

// The transaction's end releases the lock. The rest of the interface is for the library's command line.

func (m *migrationTx) Unlock() error                        { return nil }
func (m *migrationTx) Close() error                         { return nil }
func (m *migrationTx) Drop() error                          { return errors.ErrUnsupported }
func (m *migrationTx) Open(string) (database.Driver, error) { return nil, errors.ErrUnsupported }
