package faults

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres"
	"qpacer/rdma"
)

// These tests give the server databases that are set up otherwise than by default.

func runSQL(t *testing.T, url, sql string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	testrig.Check(t, err)
	_, err = conn.Exec(t.Context(), sql)
	testrig.Check(t, errors.Join(err, conn.Close(t.Context())))
}

func TestTheDatabasesDefaultIsolationDoesNotMatter(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"repeatable read", "serializable"} {
		db := newDatabase(t)
		testrig.Check(t, administer(fmt.Sprintf("ALTER DATABASE %s SET default_transaction_isolation = '%s'", db.name(), level)))
		replicas := []*replica{newReplica(t, db), newReplica(t, db), newReplica(t, db)}
		var starting, writing errgroup.Group
		for _, r := range replicas {
			starting.Go(r.start)
		}
		testrig.Check(t, starting.Wait())
		simulate(t, "one", replicas[0].URL)
		for i := range 40 {
			writing.Go(func() error {
				_, err := replicas[i%len(replicas)].PutPolicy(t.Context(), limit("a", rdma.Kbps(1+i)*rdma.Gbps), client.Options{})
				return err
			})
		}
		testrig.Check(t, writing.Wait())
	}
}

func TestTheRightsInTheManualAreEnough(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	role := db.name() + "_role"
	runSQL(t, db.String(), fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'plain';
REVOKE ALL ON DATABASE %[2]s FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC;
GRANT CONNECT ON DATABASE %[2]s TO %[1]s; GRANT USAGE, CREATE ON SCHEMA public TO %[1]s`, role, db.name()))
	db.User = url.UserPassword(role, "plain")
	server := serve(t, db)
	simulate(t, "one", server.URL)
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
}

func TestTooOldAPostgreSQLIsRefusedByName(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	runSQL(t, db.String(), `CREATE FUNCTION public.current_setting(text) RETURNS text LANGUAGE sql AS
$$SELECT CASE $1 WHEN 'server_version_num' THEN '120022' ELSE pg_catalog.current_setting($1) END$$;
ALTER DATABASE `+db.name()+` SET search_path = public, pg_catalog`)
	if err := newReplica(t, db).start(); err == nil || !strings.Contains(err.Error(), "PostgreSQL 12, and qpacer needs 13") {
		t.Errorf("got %v", err)
	}
}

// node is a cluster of its own, which can be made a standby.
type node struct {
	*postgres.Server
	dir string
}

func startNode(t *testing.T, dir string) node {
	server, err := postgres.Start(t.Context(), dir, postgres.Setting("fsync", "off"))
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, server.Stop()) })
	return node{server, dir}
}

func markAsStandby(t *testing.T, dir string) {
	signal := filepath.Join(dir, "pgdata", "standby.signal")
	testrig.Check(t, errors.Join(os.WriteFile(signal, nil, 0o600), os.Chmod(signal, 0o666))) // PostgreSQL may run as another user
}

// listing is a URL that names the nodes in order.
func listing(t *testing.T, nodes ...node) database {
	var address *url.URL
	var hosts []string
	for _, n := range nodes {
		var err error
		address, err = url.Parse(n.URL())
		testrig.Check(t, err)
		hosts = append(hosts, address.Query().Get("host"))
	}
	address.RawQuery = url.Values{"host": {strings.Join(hosts, ",")}, "port": {address.Query().Get("port")}}.Encode()
	return database{*address}
}

func TestAReplicaFindsThePrimary(t *testing.T) {
	t.Parallel()
	first := startNode(t, t.TempDir())
	server := serve(t, listing(t, first))
	server.put(limit("a", rdma.Gbps), 0)
	server.Stop()
	testrig.Check(t, first.Crash())
	copied := t.TempDir()
	testrig.Check(t, exec.CommandContext(t.Context(), "cp", "-a", filepath.Join(first.dir, "pgdata"), copied).Run())
	testrig.Check(t, first.Restart(t.Context()))
	markAsStandby(t, copied)
	second := startNode(t, copied)

	standbyFirst := serve(t, listing(t, second, first))
	primaryFirst := serve(t, listing(t, first, second))
	standbyFirst.put(limit("b", rdma.Gbps), 0)

	// The old primary is back as a standby before the other is promoted.
	markAsStandby(t, first.dir)
	testrig.Check(t, first.Restart(t.Context()))
	runSQL(t, second.URL(), "SELECT pg_promote()")
	for _, r := range []*replica{primaryFirst, standbyFirst} {
		await.Until(t, func() error {
			_, err := r.PutPolicy(t.Context(), limit("a", 2*rdma.Gbps), client.Options{})
			return err
		})
	}
}
