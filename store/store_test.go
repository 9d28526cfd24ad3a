package store

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/jackc/pgx/v5"

	"qpacer/e2e/await"
	"qpacer/internal/budget"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), url)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func migrated(t *testing.T) *Store {
	t.Helper()
	t.Parallel()
	s := open(t, postgrestest.URL(t))
	check(t, s.Migrate(t.Context()))
	position(t, s) // as a replica does before anything else
	check(t, s.Attend(t.Context()))
	return s
}

func exec(t *testing.T, s *Store, sql string) {
	t.Helper()
	_, err := s.control.Exec(t.Context(), sql)
	check(t, err)
}

func position(t *testing.T, s *Store) record.Position {
	t.Helper()
	at, _, err := s.Position(t.Context())
	check(t, err)
	return at
}

func changes(t *testing.T, s *Store, since record.Position) *record.Delta {
	t.Helper()
	// Passing since for what was seen makes it find out for itself that there is more to ask for.
	c, err := s.Delta(t.Context(), since, since)
	check(t, err)
	return c
}

func observe(t *testing.T, s *Store, o Observation) bool {
	t.Helper()
	held, err := s.Observe(t.Context(), []*Observation{&o}, stream.LeaseDefault)
	check(t, err)
	return held[o.Host]
}

func claim(t *testing.T, s *Store, connection, agent string, attempt int64) bool {
	t.Helper()
	return observe(t, s, Observation{Lease: Lease{"h", connection}, Hello: &stream.Hello{Agent: agent, Attempt: attempt}})
}

func deviceReport(connection, name, qps string) Observation {
	key := record.DeviceKey{Host: "h", Name: name}
	return Observation{
		Lease: Lease{"h", connection}, Ack: &Ack{Digest: "d"},
		Devices: []record.Device{{DeviceKey: key, Source: rdma.Simulated}}, QPs: []record.Blob{{DeviceKey: key, Data: []byte(qps)}},
	}
}

// awaitBlocked returns once so many sessions wait for a lock.
func awaitBlocked(t *testing.T, s *Store, sessions int) {
	t.Helper()
	await.Until(t, func() error {
		pids, err := read(t.Context(), s, "list waiters", pgx.RowTo[int], `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
		check(t, err)
		if len(pids) < sessions {
			return fmt.Errorf("%d sessions wait for a lock, want %d", len(pids), sessions)
		}
		return nil
	})
}

func TestMigratesUpAndDown(t *testing.T) {
	s := migrated(t)
	tables := func() []string {
		names, err := read(t.Context(), s, "list tables", pgx.RowTo[string], `SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'schema_migrations'`)
		check(t, err)
		return names
	}

	up := len(tables())
	check(t, s.migrate(t.Context(), (*migrate.Migrate).Down))
	if left := tables(); up == 0 || len(left) > 0 {
		t.Fatalf("up made %d tables, and down left %v", up, left)
	}

	if _, _, err := s.Position(t.Context()); !NeedsMigrating(err) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("with no schema: %v", err)
	}
	check(t, s.Migrate(t.Context()))
	if again := len(tables()); again != up {
		t.Errorf("%d tables the second time, want %d", again, up)
	}
}

func TestReplicasMigrateAtOnce(t *testing.T) {
	t.Parallel()
	url := postgrestest.URL(t)
	var wg sync.WaitGroup
	for range 6 {
		s := open(t, url)
		wg.Go(func() {
			if err := s.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestALaterReleasesSchemaIsRefused(t *testing.T) {
	s := migrated(t)
	exec(t, s, `UPDATE schema_migrations SET version = 9999`)
	if err := s.Migrate(t.Context()); err == nil || !strings.Contains(err.Error(), "later release") || errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestABadURLDoesNotQuoteItsPassword(t *testing.T) {
	for _, url := range []string{"postgres://u:hunter2@[bad/db", "postgres://u:hunter2%zz@h/db", "password=hunter2 port=x"} {
		if _, err := Open(t.Context(), url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestWhoGetsTheLease(t *testing.T) {
	s := migrated(t)
	for _, step := range []struct {
		what, connection, agent string
		attempt                 int64
		want                    bool
	}{
		{"a new host", "c1", "a", 1, true},
		{"another agent", "c2", "b", 1, false},
		{"the same agent, failing over", "c3", "a", 3, true},
		{"its earlier stream, held up on the way", "c4", "a", 2, false},
	} {
		if got := claim(t, s, step.connection, step.agent, step.attempt); got != step.want {
			t.Fatalf("%s: got the lease = %v", step.what, got)
		}
	}

	if observe(t, s, deviceReport("c1", "d", "stale")) || len(changes(t, s, record.Position{}).Devices) > 0 {
		t.Error("a displaced stream could write")
	}
	if renews(t, s, "c1") {
		t.Error("a displaced stream renewed")
	}

	sweep(t, s, Cutoffs{})
	if !observe(t, s, deviceReport("c3", "d", "fresh")) {
		t.Error("the holder could not write")
	}

	exec(t, s, `UPDATE hosts SET last_seen = now() - interval '16 seconds'`)
	before := position(t, s)
	sweep(t, s, Cutoffs{})
	if hosts := changes(t, s, before).Hosts; len(hosts) != 1 || hosts[0].Connection != "" || !claim(t, s, "c5", "b", 2) {
		t.Errorf("a lapsed lease was not ended, or not handed on: %+v", hosts)
	}
}

func TestChangesHasOnlyWhatChanged(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	observe(t, s, deviceReport("c", "first", "1"))
	before := position(t, s)
	rates := Samples{Traffic: []record.Blob{{DeviceKey: record.DeviceKey{Host: "h", Name: "first"}, Data: []byte("rates")}}}
	_, err := s.Sample(t.Context(), []*Observation{{Lease: Lease{"h", "c"}, Samples: rates}})
	check(t, err)
	if at := position(t, s); at != before {
		t.Errorf("a sample moved the position from %+v to %+v", before, at)
	}

	observe(t, s, deviceReport("c", "second", "2"))
	c := changes(t, s, before)
	if len(c.Devices) != 1 || len(c.QPs) != 1 || string(c.QPs[0].Data) != "2" || c.Policies != nil || c.Remaining != nil {
		t.Errorf("got %+v", c)
	}

	check(t, s.Write(t.Context(), "test", LockIntent, func(tx *Tx) error { tx.SetGrantRecords(map[string]*budget.GrantRecord{"h": {Serial: 1}}); return nil }))
	c = changes(t, s, c.Position)
	if len(c.GrantRecords) != 1 || c.Policies != nil || c.Tokens != nil {
		t.Errorf("after a rebalance, got %+v", c)
	}

	check(t, s.Write(t.Context(), "test", LockFleet, func(tx *Tx) error { tx.Delete(record.DeviceKey{Host: "h", Name: "first"}); return nil }))
	if remaining := changes(t, s, c.Position).Remaining; len(remaining) != 2 {
		t.Errorf("the host and one device remain, but got %v", remaining)
	}
}

func TestAWriteIsAllOrNothing(t *testing.T) {
	s := migrated(t)
	p, err := rules.Compile(policy.Spec{Name: "p", MatchAll: true, Rate: "1Gbps"}, 1)
	check(t, err)
	before := position(t, s)
	err = s.Write(t.Context(), "test", LockIntent, func(tx *Tx) error {
		tx.PutPolicy(p)
		Audit(tx, "policy.create", "policies/p", nil, &p.Spec)
		tx.PutPolicy(p) // the revision exists by now
		return nil
	})
	records, _ := s.AuditRecords(t.Context(), AuditFilter{Span: history.Span{To: 1 << 42}}, 100, 10)
	if err == nil || errors.Is(err, ErrUnavailable) || position(t, s) != before || len(records.Items) > 0 {
		t.Errorf("got %v, and %d audit records", err, len(records.Items))
	}
}

func TestACrashOrARestoreIsNoticed(t *testing.T) {
	s := migrated(t)
	for what, sql := range map[string]string{
		"a crash empties unlogged tables": `DELETE FROM incarnation`,
		"a restore makes tables anew":     `CREATE TABLE c AS TABLE clock; DROP TABLE clock; ALTER TABLE c RENAME TO clock`,
	} {
		claim(t, s, "c", what, 1)
		before := position(t, s)
		exec(t, s, sql)
		if position(t, s).Follows(before) {
			t.Errorf("%s, which went unnoticed", what)
		}
		if hosts := changes(t, s, record.Position{}).Hosts; len(hosts) != 1 || hosts[0].Connection != "" {
			t.Errorf("%s, and a lease outlived that: %+v", what, hosts)
		}
	}
}

func TestAWriteCanReadWhileEveryLoopWaitsForItsLock(t *testing.T) {
	s := migrated(t)
	ctx := t.Context()
	claim(t, s, "c", "a", 1)
	exec(t, s, `UPDATE hosts SET last_seen = now() - interval '1 hour'`)
	var loops sync.WaitGroup
	defer loops.Wait()
	check(t, s.Write(ctx, "test", LockFleet, func(*Tx) error {
		loops.Go(func() { _, _ = s.Observe(ctx, nil, stream.LeaseDefault) })
		loops.Go(func() { _ = s.SweepLeases(ctx, Cutoffs{Lease: stream.LeaseDefault}) })
		awaitBlocked(t, s, 2)
		_, _, err := s.Position(ctx)
		return err
	}))
}

// The fleet's lock has the shorter of the two time-outs that free a lock from a frozen replica.
func TestADecisionMayOutlastTheLocksTimeout(t *testing.T) {
	s := migrated(t)
	check(t, s.Write(t.Context(), "a", LockFleet, func(tx *Tx) error {
		time.Sleep(5 * time.Second)
		tx.DeleteToken("none")
		return nil
	}))
}
