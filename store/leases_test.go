package store

import (
	"testing"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"qpacer/internal/stream"
	"qpacer/store/record"
)

func sweep(t *testing.T, s *Store, cutoffs Cutoffs) Mark {
	t.Helper()
	cutoffs.Lease = stream.LeaseDefault
	review, err := s.ReviewLeases(t.Context(), cutoffs)
	check(t, err)
	if review.NeedsSweep {
		check(t, s.SweepLeases(t.Context(), cutoffs))
	}
	return review.Mark
}

func renews(t *testing.T, s *Store, connection string) bool {
	t.Helper()
	renewed, err := s.Renew(t.Context(), []Heard{{Lease: Lease{"h", connection}}})
	check(t, err)
	return renewed[connection]
}

func theHost(t *testing.T, s *Store) record.Host { return changes(t, s, record.Position{}).Hosts[0] }

func TestAMarkJudgesALeaseWhateverTheClockSays(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	mark := sweep(t, s, Cutoffs{})
	renews(t, s, "c")
	exec(t, s, `UPDATE hosts SET last_seen = now() - interval '1 hour'`)
	mark = sweep(t, s, Cutoffs{Holders: mark})
	if theHost(t, s).Connection == "" {
		t.Fatal("a step forwards ended a lease that was renewed")
	}
	sweep(t, s, Cutoffs{Holders: mark})
	if theHost(t, s).Connection != "" {
		t.Error("the lease of a silent host goes on")
	}
}

func TestRenewalsAndSamplesWaitForNoWrite(t *testing.T) {
	s := migrated(t)
	key := record.DeviceKey{Host: "h", Name: "d"}
	claim(t, s, "c", "a", 1)
	observe(t, s, deviceReport("c", key.Name, ""))
	sample := func(connection, rates string) bool {
		held, err := s.Sample(t.Context(), []*Observation{{Lease: Lease{"h", connection}, Samples: Samples{Traffic: []record.Blob{{DeviceKey: key, Data: []byte(rates)}}}}})
		check(t, err)
		return held["h"]
	}

	check(t, s.Write(t.Context(), "test", LockFleet, func(*Tx) error {
		if !renews(t, s, "c") || !sample("c", "twelve bytes") || sample("displaced", "other twelve") {
			t.Error("under the fleet's lock, the holder could not write, or another could")
		}
		return nil
	}))
	if traffic, err := s.Traffic(t.Context(), []record.DeviceKey{key}); err != nil || len(traffic) != 1 || string(traffic[0].Data) != "twelve bytes" {
		t.Errorf("got %q, %v", traffic, err)
	}

	writing, err := s.reads.Begin(t.Context())
	check(t, err)
	defer writing.Rollback(t.Context())
	_, err = writing.Exec(t.Context(), `UPDATE hosts SET oversized = 'p'`)
	check(t, err)
	if renews(t, s, "c") {
		t.Error("a row that is being written was renewed")
	}
}

func TestANewReplicaEndsALeaseFromTheFuture(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	exec(t, s, `UPDATE hosts SET last_seen = now() + interval '1 hour'`)
	sweep(t, s, Cutoffs{})
	if theHost(t, s).Connection != "" {
		t.Error("it goes on")
	}
}

func TestANameIsFreeAtOnceIfItsReplicaHasGone(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c1", "a", 1)
	if claim(t, s, "c2", "b", 1) || theHost(t, s).ContestedSince == nil {
		t.Fatal("a rival got the name, or did not contest it")
	}
	exec(t, s, `UPDATE hosts SET replica = -1`)
	if !claim(t, s, "c3", "b", 2) || theHost(t, s).ContestedSince != nil {
		t.Error("the successor was refused, or is contested")
	}
}

func TestPresenceHoldsUpNoVacuum(t *testing.T) {
	s := migrated(t)
	holds, err := read(t.Context(), s, "list sessions", pgx.RowTo[bool], `
		SELECT backend_xmin IS NOT NULL OR backend_xid IS NOT NULL FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`)
	if err != nil || len(holds) != 1 || holds[0] {
		t.Errorf("got %v, %v", holds, err)
	}
}

func TestAnEarlierSchemaIsMigratedUnderARunningReplica(t *testing.T) {
	s := migrated(t)
	check(t, s.migrate(t.Context(), func(m *migrate.Migrate) error { return m.Migrate(1) }))
	if _, _, err := s.Position(t.Context()); !NeedsMigrating(err) {
		t.Errorf("got %v", err)
	}
}

func TestAReportRenewsTheLeaseOfAHostThatWasJustHeard(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	for _, ago := range []time.Duration{0, time.Minute} {
		mark := sweep(t, s, Cutoffs{})
		report := deviceReport("c", "d", "")
		report.Heard = time.Now().Add(-ago)
		observe(t, s, report)
		sweep(t, s, Cutoffs{Holders: mark})
		if (theHost(t, s).Connection != "") != (ago == 0) {
			t.Errorf("after a report that waited %s, the lease is %q", ago, theHost(t, s).Connection)
		}
	}
}

func TestAWriteThatWaitedForTheLockAgesNoLease(t *testing.T) {
	report := deviceReport("c", "d", "")
	for name, waiting := range map[string]*Observation{
		"a report": &report,
		"a claim":  {Lease: Lease{"h", "later"}, Hello: &stream.Hello{Agent: "a", Attempt: 2}},
		"a rival":  {Lease: Lease{"h", "rival"}, Hello: &stream.Hello{Agent: "b", Attempt: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := migrated(t)
			claim(t, s, "c", "a", 1)
			var writing errgroup.Group
			var mark Mark
			var renewed time.Time
			check(t, s.Write(t.Context(), "test", LockFleet, func(*Tx) error {
				waiting.Heard = time.Now()
				writing.Go(func() error {
					_, err := s.Observe(t.Context(), []*Observation{waiting}, stream.LeaseDefault)
					return err
				})
				awaitBlocked(t, s, 1)
				renews(t, s, "c")
				mark = sweep(t, s, Cutoffs{})
				renews(t, s, "c")
				renewed = *theHost(t, s).LastSeen
				return nil
			}))
			check(t, writing.Wait())
			sweep(t, s, Cutoffs{Holders: mark, Rivals: mark})
			if h := theHost(t, s); h.Connection == "" || h.LastSeen.Before(renewed) || (h.ContestedSince != nil) != (name == "a rival") {
				t.Errorf("renewed at %s, the lease is %q, last seen at %s and contested since %v", renewed, h.Connection, h.LastSeen, h.ContestedSince)
			}
		})
	}
}
