package faults

import (
	"fmt"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/testrig"
	"qpacer/rdma"
	"qpacer/wire"
)

const day = 24 * time.Hour

// withSteppedClock returns a new database whose clock is off by as much as step was last given.
func withSteppedClock(t *testing.T) (db database, step func(time.Duration)) {
	db = newDatabase(t)
	runSQL(t, db.String(), `CREATE TABLE step AS SELECT interval '0' AS by;
CREATE FUNCTION public.now() RETURNS timestamptz LANGUAGE sql STABLE AS 'SELECT pg_catalog.now() + by FROM step';
CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_catalog.clock_timestamp() + by FROM step';
ALTER DATABASE `+db.name()+` SET search_path = public, pg_catalog`)
	return db, func(by time.Duration) {
		runSQL(t, db.String(), fmt.Sprintf(`UPDATE step SET by = '%d seconds'`, int64(by.Seconds())))
	}
}

// servePruning starts a replica that drops old history many times a second. A retention of 0 is a flag left out.
func servePruning(t *testing.T, db database, retention time.Duration) *replica {
	r := newReplica(t, db)
	r.config.Timing.Usage = 200 * time.Millisecond
	r.config.Timing.Events = 50 * time.Millisecond
	r.config.Timing.Prune = 50 * time.Millisecond
	r.config.Timing.Retention = retention
	testrig.Check(t, r.start())
	return r
}

// recordSomeHistory runs a host for a moment, and returns what tenant a is known to have sent.
func (r *replica) recordSomeHistory() uint64 {
	h := simulate(r.t, "one", r.URL)
	defer h.stop()
	r.awaitHosts(1)
	r.enforce(limit("a", rdma.Gbps))
	r.awaitEvent(client.EventFilter{Kind: "policy.state"})
	return r.awaitSeries(client.HistoryQuery{Tenant: new("a")}, func(s wire.Series) bool { return s.TxBytes > 0 }).TxBytes
}

// awaitPruning returns once a round of dropping old history has run from its start to its end.
func (db database) awaitPruning(t *testing.T) {
	runSQL(t, db.String(), `CREATE TABLE rounds ();
CREATE FUNCTION count_round() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO rounds DEFAULT VALUES; RETURN NULL; END$$;
CREATE TRIGGER count_round AFTER DELETE ON usage_bookmarks EXECUTE FUNCTION count_round()`)
	db.awaitValue(t, `SELECT (count(*) > 1)::text FROM rounds`, "true")
}

func TestAStepOfTheDatabasesClockDropsNoHistory(t *testing.T) {
	t.Parallel()
	for _, by := range []time.Duration{120 * day, -120 * day} {
		t.Run(by.String(), func(t *testing.T) {
			t.Parallel()
			db, step := withSteppedClock(t)
			r := servePruning(t, db, 0)
			sent := r.recordSomeHistory()

			step(by)
			r.recordSomeHistoryOf("later")
			step(max(by, 0))
			db.awaitPruning(t)
			step(0)

			if series, err := r.series(client.HistoryQuery{Tenant: new("a")}); err != nil || series.TxBytes < sent {
				t.Errorf("of %d bytes, %d are left (%v)", sent, series.TxBytes, err)
			}
			lastHour := client.Period{From: time.Now().Add(-time.Hour), To: time.Now()}
			if events, err := r.Events(t.Context(), client.EventFilter{Kind: "policy.state", Period: lastHour}, client.Page{}); err != nil || len(events.Items) == 0 {
				t.Errorf("no event is left (%v)", err)
			}
		})
	}
}

// recordSomeHistoryOf runs another host until its bytes are in the history, whatever the database's time.
func (r *replica) recordSomeHistoryOf(name string) {
	h := simulate(r.t, name, r.URL)
	r.awaitSeries(client.HistoryQuery{Tenant: new("a")}, func(s wire.Series) bool { return s.TxBytes > 0 })
	h.stop()
	r.Stop() // which stores the last totals
	testrig.Check(r.t, r.start())
}

func TestAReplicaWithoutTheFlagKeepsTheLongerHistory(t *testing.T) {
	t.Parallel()
	db, step := withSteppedClock(t)
	step(-200 * day)
	flagged := servePruning(t, db, 365*day)
	sent := flagged.recordSomeHistory()
	flagged.Stop()
	step(0)

	plain := servePruning(t, db, 0)
	db.awaitPruning(t)
	if series, err := plain.series(client.HistoryQuery{Tenant: new("a"), Period: client.Period{From: time.Now().Add(-300 * day)}}); err != nil || series.TxBytes < sent {
		t.Errorf("of %d bytes, %d are left (%v)", sent, series.TxBytes, err)
	}
}
