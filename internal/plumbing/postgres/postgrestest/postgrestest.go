// Package postgrestest gives each test an empty database on a real PostgreSQL.
//
//	func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }
//
//	func TestStore(t *testing.T) {
//		pool, err := pgxpool.New(t.Context(), postgrestest.URL(t))
//
// The tests of one binary share a server, which starts on first use. Without PostgreSQL they fail.
package postgrestest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/plumbing/postgres"
)

const timeout = 2 * time.Minute

var (
	// inMain shows that Main runs the tests, and so that the server will be stopped.
	inMain atomic.Bool
	// databases counts those made so far, to give each a name of its own.
	databases atomic.Int64

	startOnce = sync.OnceValue(start)
	dir       string
	server    *postgres.Server
)

// Main runs the tests, then removes the server and its data. It returns the exit code.
func Main(m *testing.M) int {
	inMain.Store(true)
	code := m.Run()
	var err error
	if server != nil {
		err = server.Stop()
	}
	err = errors.Join(err, os.RemoveAll(dir))
	if err != nil {
		fmt.Fprintln(os.Stderr, "postgrestest:", err)
		return 1
	}
	return code
}

// URL creates an empty database, which is dropped when the test ends, and returns its URL.
func URL(t testing.TB) string {
	t.Helper()
	ensureStarted(t)
	name := fmt.Sprintf("test_%d", databases.Add(1))
	if err := execute("CREATE DATABASE " + name); err != nil {
		t.Fatalf("postgrestest: create a database: %v", err)
	}
	t.Cleanup(func() {
		if err := execute("DROP DATABASE IF EXISTS " + name + " WITH (FORCE)"); err != nil {
			t.Errorf("postgrestest: drop %s: %v", name, err)
		}
	})
	address, err := url.Parse(server.URL())
	if err != nil {
		t.Fatalf("postgrestest: %v", err)
	}
	address.Path = "/" + name
	return address.String()
}

// Bin returns the path of one of PostgreSQL's programs, such as initdb.
func Bin(t testing.TB, name string) string {
	t.Helper()
	ensureStarted(t)
	return server.Bin(name)
}

func ensureStarted(t testing.TB) {
	t.Helper()
	if !inMain.Load() {
		t.Fatal("postgrestest: add func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }")
	}
	if err := startOnce(); err != nil {
		t.Fatalf("postgrestest: %v", err)
	}
}

func start() (err error) {
	dir, err = os.MkdirTemp("", "qpacer-test-")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	server, err = postgres.Start(ctx, dir,
		postgres.Setting("fsync", "off"),
		postgres.Setting("full_page_writes", "off"),
		postgres.Setting("max_connections", "500"))
	return err
}

func execute(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, server.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
