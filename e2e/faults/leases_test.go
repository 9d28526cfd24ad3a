package faults

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/jackc/pgx/v5"

	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// serveWithLongLeases is for a test that must not pass because a lease has run out.
func serveWithLongLeases(t *testing.T, db database) *replica {
	r := newReplica(t, db)
	r.config.Timing.Lease = 10 * await.Patience
	testrig.Check(t, r.start())
	return r
}

func TestADeadReplicasLeasesDieWithIt(t *testing.T) {
	t.Parallel()
	for name, survivor := range map[string]bool{"and is started again": false, "and another lives on": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			toDatabase := testrig.Proxy(t, db.Host)
			doomed := serveWithLongLeases(t, db.through(toDatabase.Address()))
			h := simulate(t, "one", doomed.URL)
			doomed.awaitHosts(1)
			doomed.enforce(limit("a", rdma.Gbps))
			var next *replica
			if survivor {
				next = serveWithLongLeases(t, db)
			}

			// To PostgreSQL this is a kill -9: the connections break, and no lease is given up.
			toDatabase.Cut()
			h.stop()
			if !survivor {
				db.awaitNoClients(t)
				next = serveWithLongLeases(t, db)
				next.expectState("a", policy.StateDegraded)
			}
			next.awaitState("a", policy.StateDegraded)
			h = simulate(t, "one", next.URL)
			next.awaitState("a", policy.StateEnforced)
			testrig.Check(t, h.holds("a", rdma.Gbps))
		})
	}
}

func TestAnAgentWithItsStateTakesItsNameBackFromASilentStream(t *testing.T) {
	t.Parallel()
	server := serveWithLongLeases(t, newDatabase(t))
	state := t.TempDir()
	for rate := rdma.Gbps; rate <= 3*rdma.Gbps; rate += rdma.Gbps {
		link := server.proxy()
		h := simulateWith(t, "one", daemon.Endpoint{}, daemon.Uplink{Servers: []string{link.URL()}, Token: adminToken, StateDir: state})
		server.awaitHosts(1)
		server.enforce(limit("a", rate))
		testrig.Check(t, h.holds("a", rate))
		link.Silence()
		h.stop()
	}
}

func TestAStepOfTheDatabasesClockDoesNotLengthenALease(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	watcher := serve(t, db)
	// This is the row that a frozen replica leaves, once the clock has been stepped back by an hour.
	frozen := serveWithLongLeases(t, db)
	greet(t, frozen, "one")
	watcher.awaitConnected("one", true)
	db.exec(t, `UPDATE hosts SET last_seen = now() + interval '1 hour'`)
	watcher.awaitConnected("one", false)
}

func TestAContestedHostVouchesForNothing(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	first := serve(t, db)
	second := serve(t, db)
	holder := simulate(t, "one", first.URL)
	first.awaitHosts(1)
	first.enforce(limit("a", rdma.Gbps))
	rival := simulate(t, "one", second.URL)
	first.awaitFinding("one", wire.DuplicateHost, true)

	second.expectState("a", policy.StateDegraded)
	testrig.Check(t, holder.holds("a", rdma.Gbps))
	testrig.Check(t, rival.holds("a", 0))

	rival.stop()
	first.awaitFinding("one", wire.DuplicateHost, false)
	first.awaitState("a", policy.StateEnforced)
}

func TestAnAgentOfAnEarlierProtocolIsRefused(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	defer cancel()
	//nolint:bodyclose // Dial closes it.
	_, answer, err := websocket.Dial(ctx, server.URL+stream.Path("one"), &websocket.DialOptions{
		HTTPHeader: http.Header{"Authorization": {"Bearer " + adminToken}}, Subprotocols: []string{"qpacer.v1"},
	})
	if err == nil || answer.StatusCode != http.StatusBadRequest {
		t.Fatalf("got %v", err)
	}
}

func TestAHostHearsTheDatabasesTimeWhileAPolicyCanExpire(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	brief := limit("a", rdma.Gbps)
	brief.TTL = "30m"
	server.put(brief, 0)
	h := greet(t, server, "one")
	first := h.push()
	next := h.push()
	if left := first.Policies[0].ExpiresAt.Sub(first.Now); left > 30*time.Minute || left < 30*time.Minute-await.Patience {
		t.Errorf("the policy arrives with %s to live", left)
	}
	if !next.OnlyTime() || !next.Now.After(first.Now) {
		t.Errorf("after a push at %s comes %+v", first.Now, next)
	}
}

func TestABacklogCostsNoLiveHostItsLease(t *testing.T) {
	t.Parallel()
	db, server, h := oneLimitedHost(t)
	conn, err := pgx.Connect(t.Context(), db.String())
	testrig.Check(t, err)
	defer conn.Close(t.Context())
	holding, err := conn.Begin(t.Context())
	testrig.Check(t, err)
	_, err = holding.Exec(t.Context(), `UPDATE clock SET tick = tick`)
	testrig.Check(t, err)
	h.open("a", rdma.Gbps) // its report now waits for the fleet's lock

	await.Until(t, func() error {
		var renewedFor time.Duration
		if err := holding.QueryRow(t.Context(), `SELECT last_seen - now() FROM hosts`).Scan(&renewedFor); err != nil || renewedFor > brisk.Lease {
			return err
		}
		return fmt.Errorf("the lease has been renewed for %s of the backlog", renewedFor)
	})
	testrig.Check(t, holding.Rollback(t.Context()))
	server.enforce(limit("a", 2*rdma.Gbps))
	var streams int
	testrig.Check(t, conn.QueryRow(t.Context(), `SELECT attempt FROM hosts`).Scan(&streams))
	if streams != 1 {
		t.Errorf("the host has had %d streams", streams)
	}
}
