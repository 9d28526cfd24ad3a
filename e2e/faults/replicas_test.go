package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestReplicasShareADatabase(t *testing.T) {
	t.Parallel()
	testReplicas(t, newDatabase(t))
}

func TestReplicasShareADatabaseBehindPgBouncer(t *testing.T) {
	t.Parallel()
	testReplicas(t, pgBouncer(t, newDatabase(t), 2*replicaCount))
}

// Each replica keeps one connection. Whoever holds a lock must need no other, since those that wait for it take the rest.
func TestWritesContendBehindASmallPool(t *testing.T) {
	t.Parallel()
	db := pgBouncer(t, newDatabase(t), 4)
	replicas := []*replica{serveHistory(t, db), serveHistory(t, db), serveHistory(t, db)}
	simulate(t, "one", replicas[0].URL)
	replicas[1].awaitHosts(1)
	var writing errgroup.Group
	for i, r := range replicas {
		writing.Go(func() error { return writeInEveryWay(t.Context(), r, fmt.Sprint("p", i)) })
	}
	testrig.Check(t, writing.Wait())
	replicas[2].enforce(limit("a", rdma.Gbps))
}

// writeInEveryWay makes each kind of write that reads the database as it decides.
func writeInEveryWay(ctx context.Context, r *replica, name string) error {
	for round := range 5 {
		_, putErr := r.PutPolicy(ctx, limit(name, rdma.Kbps(round+1)*rdma.Gbps), client.Options{})
		_, deleteErr := r.DeletePolicy(ctx, name, client.Options{})
		_, rollbackErr := r.Rollback(ctx, name, wire.Rollback{}, client.Options{})
		_, importErr := r.Import(ctx, name, []byte("link mlx5_0/1 rx_write_requests 12 out_of_buffer 7\n"), client.Options{})
		if err := errors.Join(putErr, deleteErr, rollbackErr, importErr); err != nil {
			return err
		}
	}
	return nil
}

const replicaCount = 6

// testReplicas starts many at once on an empty database. Then each in turn writes, and waits for hosts that are on others.
func testReplicas(t *testing.T, db database) {
	var starting errgroup.Group
	replicas := make([]*replica, replicaCount)
	for i := range replicas {
		replicas[i] = newReplica(t, db)
		starting.Go(replicas[i].start)
	}
	testrig.Check(t, starting.Wait())
	hosts := []*host{simulate(t, "one", replicas[0].URL), simulate(t, "two", replicas[1].URL)}
	replicas[2].awaitHosts(len(hosts))

	for i, writer := range replicas {
		rate := rdma.Kbps(i+1) * rdma.Gbps
		writer.enforce(limit("a", rate))
		for _, h := range hosts {
			testrig.Check(t, h.holds("a", rate))
		}
		read, err := replicas[(i+1)%len(replicas)].Policy(t.Context(), "a", 0)
		if err != nil || *read.RateKbps != rate || read.Revision != int64(i+1) {
			t.Fatalf("after write %d, the next replica has %+v (%v)", i+1, read, err)
		}
	}
}

// pgBouncer pools so many connections by transaction. It hands them out in turn, so that they do change hands.
func pgBouncer(t *testing.T, db database, connections int) database {
	program := testtool.Require(t, "pgbouncer")
	dir := t.TempDir()
	address, err := rig.FreeAddress()
	testrig.Check(t, err)
	listenHost, listenPort, _ := net.SplitHostPort(address)
	password, _ := db.User.Password()
	users := filepath.Join(dir, "users")
	config := filepath.Join(dir, "pgbouncer.ini")
	testrig.Check(t, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", db.User.Username(), password), 0o600))
	testrig.Check(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`, db.Hostname(), db.Port(), listenHost, listenPort, users, connections), 0o600))

	pooled := db.through(address)
	bouncer := &rig.Process{Path: program, Args: []string{config}, LogFile: filepath.Join(dir, "log"), Ready: func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, pooled.String())
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}}
	if os.Geteuid() == 0 {
		bouncer.Args = append([]string{"--user", "nobody"}, bouncer.Args...)
	}
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	defer cancel()
	if err := bouncer.Start(ctx); err != nil {
		output, _ := os.ReadFile(bouncer.LogFile)
		t.Fatalf("%v\n%s", err, output)
	}
	t.Cleanup(bouncer.Kill)
	return pooled
}

func TestAHostFailsOver(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(r *replica, fromHost, toDatabase *rig.Proxy){
		"its replica stops":              func(r *replica, _, _ *rig.Proxy) { r.Stop() },
		"its replica goes silent":        func(_ *replica, fromHost, _ *rig.Proxy) { fromHost.Silence() },
		"its replica loses the database": func(_ *replica, _, toDatabase *rig.Proxy) { toDatabase.Cut() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			toDatabase := testrig.Proxy(t, db.Host)
			first := serve(t, db.through(toDatabase.Address()))
			second := serve(t, db)
			toFirst := first.proxy()
			toSecond := second.proxy()
			toSecond.Cut()
			h := simulate(t, "one", toFirst.URL(), toSecond.URL())
			first.awaitHosts(1)
			first.enforce(limit("a", rdma.Gbps))
			defer h.untouched("a")()

			toSecond.Pass()
			fail(first, toFirst, toDatabase)
			second.put(limit("b", 2*rdma.Gbps), 0)
			second.awaitState("b", policy.StateEnforced)
			testrig.Check(t, h.holds("b", 2*rdma.Gbps))
		})
	}
}

func TestAServersRestartSendsNoModify(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	h := simulate(t, "one", server.URL)
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
	defer h.untouched("a")()

	server.Stop()
	h.open("a", rdma.Gbps)
	testrig.Check(t, server.start())
	// The wait covers the host's return, and shows that it has taken in all that the server had to say.
	server.enforce(limit("b", rdma.Gbps))
	if status := server.awaitState("a", policy.StateEnforced); status.QPs.Enforced != 4 {
		t.Errorf("want the 2 old and the 2 new QPs enforced, got %+v", status)
	}
}

func TestRevokingATokenClosesItsStreamOnAnotherReplica(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	first := serve(t, db)
	second := serve(t, db)
	token, err := first.CreateToken(t.Context(), wire.Identity{Name: "rack", Role: wire.Agent, Hosts: "o*"})
	testrig.Check(t, err)
	h := simulateWith(t, "one", daemon.Endpoint{}, daemon.Uplink{Servers: []string{second.URL}, Token: token.Token})
	first.awaitHosts(1)
	first.enforce(limit("a", rdma.Gbps))
	defer h.untouched("a")()

	testrig.Check(t, first.DeleteToken(t.Context(), "rack"))
	first.awaitHosts(0)
	if state := first.put(limit("a", 2*rdma.Gbps), 0).Status.State; state != policy.StateDegraded {
		t.Errorf("with its host shut out, the policy is %s", state)
	}
	if _, err := client.New([]string{second.URL}, token.Token, nil).WhoAmI(t.Context()); !client.Is(err, wire.Unauthenticated) {
		t.Errorf("the revoked token got %v, want 401", err)
	}
}
