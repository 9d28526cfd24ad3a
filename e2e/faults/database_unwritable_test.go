package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// These tests give the servers a database that answers reads, and fails or holds up writes.

// An outage stops some of a database's writes, and returns how to mend that.
type outage func(*testing.T, database, *replica) (mend func())

// fullDisk refuses writes to some tables as PostgreSQL does when it cannot extend their files.
func fullDisk(tables ...string) outage {
	return func(t *testing.T, db database, _ *replica) func() {
		runSQL(t, db.String(), `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$`)
		for _, table := range tables {
			runSQL(t, db.String(), `CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON `+table+` FOR EACH ROW EXECUTE FUNCTION no_room()`)
		}
		return func() {
			for _, table := range tables {
				runSQL(t, db.String(), `DROP TRIGGER no_room ON `+table)
			}
		}
	}
}

// lostStandby makes commits wait for a standby that is not there. The one that it sends holds the fleet's lock meanwhile.
func lostStandby(t *testing.T, db database, server *replica) func() {
	mend := db.loseStandby(t)
	go func() {
		_, _ = server.LabelHost(t.Context(), "one", rdma.LabelPatch{"rack": new("r1")}, client.Options{})
	}()
	db.awaitValue(t, `SELECT (count(*) > 0)::text FROM pg_stat_activity, clock WHERE wait_event = 'SyncRep' AND backend_xid = clock.xmax`, "true")
	return mend
}

// loseStandby needs a database that has its cluster to itself.
func (db database) loseStandby(t *testing.T) (mend func()) {
	require := func(standbys string) {
		runSQL(t, db.String(), fmt.Sprintf(`ALTER SYSTEM SET synchronous_standby_names = '%s'`, standbys))
		runSQL(t, db.String(), `SELECT pg_reload_conf()`)
		db.awaitValue(t, `SHOW synchronous_standby_names`, standbys)
		runSQL(t, db.String(), `CHECKPOINT`) // commits go by what the checkpointer has read of the setting
	}
	require("gone")
	return func() { require("") }
}

func (db database) awaitValue(t *testing.T, query, want string) {
	t.Helper()
	await.Until(t, func() error {
		conn, err := pgx.Connect(t.Context(), db.String())
		if err != nil {
			return err
		}
		defer conn.Close(t.Context())
		var got string
		if err := conn.QueryRow(t.Context(), query).Scan(&got); err != nil || got == want {
			return err
		}
		return fmt.Errorf("%s gives %q, want %q", query, got, want)
	})
}

func TestAStatusNeedsNoWriteToStopVouching(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]outage{
		"a full disk":                  fullDisk("clock", "hosts", "device_qps"),
		"a full disk, for hosts' rows": fullDisk("hosts"),
		"a lost synchronous standby":   lostStandby,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := listing(t, startNode(t, t.TempDir()))
			holder := serve(t, db)
			other := serve(t, db)
			h := simulate(t, "one", holder.URL)
			holder.awaitHosts(1)
			holder.enforce(limit("a", rdma.Gbps))

			mend := begin(t, db, other)
			h.stop()
			stopped := time.Now()
			holder.awaitState("a", policy.StateDegraded)
			other.awaitState("a", policy.StateDegraded)
			// It takes 3 s to give up on a write, and 30 s for PostgreSQL to be asked to.
			if took := time.Since(stopped); took > 20*time.Second {
				t.Errorf("a host that had gone vouched for %s", took)
			}
			holder.awaitProbe("/readyz", http.StatusServiceUnavailable)
			other.awaitFinding("", wire.DatabaseUnwritable, true)
			// A replica that starts meanwhile is not fooled either.
			if late, err := serve(t, db).Policy(t.Context(), "a", 0); err != nil || late.Status.State != policy.StateDegraded {
				t.Errorf("a new replica says %+v (%v)", late.Status, err)
			}

			mend()
			holder.awaitProbe("/readyz", http.StatusOK)
			other.awaitFinding("", wire.DatabaseUnwritable, false)
			other.awaitHosts(0)
			h = simulate(t, "one", holder.URL)
			other.awaitState("a", policy.StateEnforced)
			testrig.Check(t, h.holds("a", rdma.Gbps))
		})
	}
}

func (r *replica) awaitProbe(path string, want int) {
	r.t.Helper()
	await.Until(r.t, func() error {
		if got := r.probe(path); got != want {
			return fmt.Errorf("%s answers %d, want %d", path, got, want)
		}
		return nil
	})
}

// The host stays connected and its lease is renewed, so only its replica knows that what is stored is out of date.
func TestAHostWhoseNewsCannotBeStoredStopsVouching(t *testing.T) {
	t.Parallel()
	db := listing(t, startNode(t, t.TempDir()))
	holder := serve(t, db)
	other := serve(t, db)
	h := simulate(t, "one", holder.URL)
	holder.awaitHosts(1)
	holder.enforce(limit("a", rdma.Gbps))

	mend := lostStandby(t, db, other)
	testrig.Check(t, h.Inject(t.Context(), "one", bnxt, "command_timeout"))
	testrig.Check(t, h.Inject(t.Context(), "one", bnxt, "firmware_reset"))
	reset := time.Now()
	if status := other.awaitState("a", policy.StateDegraded); status.Hosts.Unverified != 1 || time.Since(reset) > 25*time.Second {
		t.Errorf("after %s the status is %+v", time.Since(reset), status)
	}

	mend()
	testrig.Check(t, h.ClearFaults(t.Context(), "one", bnxt))
	other.awaitState("a", policy.StateEnforced)
	testrig.Check(t, h.holds("a", rdma.Gbps))
}

func TestNoAnswerRestsOnAWriteThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	writes := map[string]func(context.Context, *replica) error{
		"a policy": func(ctx context.Context, r *replica) error {
			_, err := r.PutPolicy(ctx, limit("b", rdma.Gbps), client.Options{})
			return err
		},
		"a delete": func(ctx context.Context, r *replica) error {
			_, err := r.DeletePolicy(ctx, "a", client.Options{})
			return err
		},
	}
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := startNode(t, t.TempDir())
			db := listing(t, primary)
			server := serve(t, db)
			server.put(limit("a", rdma.Gbps), 0)
			mend := db.loseStandby(t)
			expectNoAnswer := func(when string) {
				t.Helper()
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				if err := write(ctx, server); !errors.Is(err, context.DeadlineExceeded) && !client.Is(err, wire.Unavailable) {
					t.Fatalf("%s, the answer was %v", when, err)
				}
			}

			expectNoAnswer("at first")
			expectNoAnswer("repeated")
			policies, err := server.Policies(t.Context(), "", client.Page{})
			testrig.Check(t, err)
			if len(policies.Items) != 1 || !slices.ContainsFunc(policies.Items, func(p wire.Policy) bool { return p.Name == "a" }) {
				t.Errorf("a read shows what a failover would lose: %+v", policies.Items)
			}
			// PostgreSQL now shows the commit, though no standby has it.
			testrig.Check(t, primary.Restart(t.Context()))
			server.awaitProbe("/readyz", http.StatusOK)
			await.Until(t, func() error {
				_, err := server.Policies(t.Context(), "", client.Page{})
				return err
			})
			expectNoAnswer("repeated after a restart")

			mend()
			await.Until(t, func() error {
				if err := write(t.Context(), server); !client.Is(err, wire.NotFound) {
					return err
				}
				return nil
			})
		})
	}
}
