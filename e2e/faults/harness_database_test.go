package faults

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
)

// database is the URL of one of the cluster's databases.
type database struct{ url.URL }

var databases atomic.Int32

func newDatabase(t *testing.T) database {
	address, err := url.Parse(cluster.URL())
	testrig.Check(t, err)
	address.Path = fmt.Sprint("/test_", databases.Add(1))
	db := database{*address}
	testrig.Check(t, administer("CREATE DATABASE "+db.name()))
	return db
}

func (db database) name() string { return strings.TrimPrefix(db.Path, "/") }

// through returns the same database as it is reached at another address, such as a proxy's.
func (db database) through(address string) database {
	db.Host = address
	return db
}

// replaceWith gives another database this one's name, under whoever is connected.
func (db database) replaceWith(t *testing.T, other database) {
	testrig.Check(t, administer("DROP DATABASE "+db.name()+" WITH (FORCE)"))
	testrig.Check(t, administer("ALTER DATABASE "+other.name()+" RENAME TO "+db.name()))
}

// administer runs a statement outside every test's database.
func administer(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, cluster.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// exec changes the database behind the servers' backs.
func (db database) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	testrig.Check(t, db.try(t.Context(), statement, args...))
}

func (db database) try(ctx context.Context, statement string, args ...any) error {
	conn, err := pgx.Connect(ctx, db.String())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement, args...)
	return err
}

func (db database) awaitNoClients(t *testing.T) {
	await.Until(t, func() error {
		return db.try(t.Context(), `DO $$ BEGIN ASSERT NOT EXISTS (
			SELECT FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()); END $$`)
	})
}
