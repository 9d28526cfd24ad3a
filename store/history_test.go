package store

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/stream"
	"qpacer/wire"
)

var (
	retention = history.For(history.RetentionDefault)
	always    = history.Span{To: 1 << 42}
)

// sending is the totals of a host on which each subject has sent 1,000 bytes a second for so long.
func sending(host string, clock, ago time.Duration, subjects ...stream.Subject) HostTotals {
	totals := &stream.Totals{ID: "a", Clock: clock, Interval: 10 * time.Second}
	for _, subject := range subjects {
		totals.Lines = append(totals.Lines, stream.Total{Subject: subject, TxBytes: uint64(clock.Milliseconds()), Measured: stream.Stint{Time: clock}})
	}
	return HostTotals{host, totals, time.Now().Add(-ago)}
}

func recordUsage(t *testing.T, s *Store, hosts ...HostTotals) {
	t.Helper()
	if n, err := s.RecordUsage(t.Context(), hosts, retention, 0); err != nil || n != len(hosts) {
		t.Errorf("recorded %d of %d: %v", n, len(hosts), err)
	}
}

func wantUsage(t *testing.T, s *Store, filter SeriesFilter, want string) {
	t.Helper()
	sums, err := s.SumUsage(t.Context(), filter, history.Span{To: always.To.Floor(history.Daily.Width())}, 0, 10)
	check(t, err)
	if got := fmt.Sprint(column(sums, func(sum SeriesSum) string { return fmt.Sprintf("%s=%.0f", sum.Value, sum.Bytes()) })); got != want {
		t.Errorf("%+v gives %s, want %s", filter, got, want)
	}
}

func TestReplicasThatRecordTheSameTotalsCountThemOnce(t *testing.T) {
	s := migrated(t)
	exec(t, s, `INSERT INTO policy_revisions VALUES ('cap', 1, '{}', now(), 'admin')`)
	a := []stream.Subject{{Tenant: "a"}, {Tenant: "a", Policy: "cap"}}
	b := []stream.Subject{{Tenant: "b"}, {Tenant: "b", Policy: "cap"}, {Tenant: "b", Policy: "foreign"}}
	var replicas sync.WaitGroup
	for range 3 {
		replicas.Go(func() {
			for n := range 5 {
				clock := time.Duration(n+1) * 10 * time.Second
				ago := time.Duration(4-n) * 10 * time.Second
				recordUsage(t, s, sending("h1", clock, ago, a...), sending("h2", clock, ago, slices.Concat(a, b)...))
			}
		})
	}
	replicas.Wait()
	wantUsage(t, s, SeriesFilter{By: wire.ByTenant}, "[a=100000 b=50000]")
	wantUsage(t, s, SeriesFilter{By: wire.ByPolicy}, "[cap=150000]")
	wantUsage(t, s, SeriesFilter{By: wire.ByTenant, Tenant: new("b")}, "[b=50000]")
	wantUsage(t, s, SeriesFilter{By: wire.ByPolicy, Tenant: new("b")}, "[cap=50000]")
	wantUsage(t, s, SeriesFilter{By: wire.ByTenant, Policy: "cap"}, "[a=100000 b=50000]")
	wantUsage(t, s, SeriesFilter{By: wire.ByPolicy, Tenant: new("")}, "[]")

	exec(t, s, `UPDATE usage_bookmarks SET bookmarks = 'damaged' WHERE host = 'h1'`)
	for _, clock := range []time.Duration{60 * time.Second, 70 * time.Second} {
		recordUsage(t, s, sending("h1", clock, 0, a...), sending("h2", clock, 0, b...))
	}
	wantUsage(t, s, SeriesFilter{By: wire.ByTenant}, "[a=110000 b=70000]")
}

// ranFor makes it as if a replica had been running for so long.
func ranFor(t *testing.T, s *Store, age time.Duration) {
	hour := history.Hourly.Width()
	exec(t, s, fmt.Sprintf(`INSERT INTO history_hours SELECT generate_series(%d, %d, %d) ON CONFLICT DO NOTHING`,
		history.At(time.Now().Add(-age)).Floor(hour), history.At(time.Now()), hour))
}

func TestOldHistoryGoesByWholePartitions(t *testing.T) {
	s := migrated(t)
	const day = 24 * time.Hour
	recordUsage(t, s, sending("gone", 10*time.Second, 60*day, stream.Subject{Tenant: "old"}), sending("here", 10*time.Second, 0, stream.Subject{Tenant: "new"}))
	batch := &pgx.Batch{}
	old := history.At(time.Now().Add(-60 * day))
	eventTable.prepare(batch, new([]string), old)
	stepTables[history.TenSeconds].prepare(batch, new([]string), history.At(time.Now().Add(-2*day)))
	check(t, s.control.SendBatch(t.Context(), batch).Close())
	ranFor(t, s, 60*day)
	partitions := func(retention time.Duration) []string {
		check(t, s.SetRetention(t.Context(), history.For(retention)))
		check(t, s.DropOldHistory(t.Context()))
		names, err := read(t.Context(), s, "", pgx.RowTo[string], partitionsQuery, column(append(stepTables[:], eventTable), func(p partitioned) string { return p.name }))
		check(t, err)
		return names
	}

	kept := partitions(90 * day)
	if slices.Contains(kept, stepTables[history.TenSeconds].holding(history.At(time.Now().Add(-2*day)))) || !slices.Contains(kept, eventTable.holding(old)) {
		t.Errorf("90 days keep %v", kept)
	}

	wantUsage(t, s, SeriesFilter{}, "[new=10000 old=10000]")
	if left := partitions(30 * day); len(left) > len(kept)-4 || slices.Contains(left, eventTable.holding(old)) {
		t.Errorf("of %v, 30 days keep %v", kept, left)
	}
	wantUsage(t, s, SeriesFilter{}, "[new=10000]")
}

func TestReplicasThatSeeTheSameChangeRecordItOnce(t *testing.T) {
	s := migrated(t)
	exec(t, s, `INSERT INTO audit (time, actor, action, resource, after) VALUES
		(now(), 'admin', 'policy.create', 'policies/a:p', '{}'), (now(), 'admin', 'policy.create', 'policies/q', '{}'), (now(), 'admin', 'token.create', 'tokens/t', '{}')`)
	sightings := []history.Sighting{
		{Topic: history.Topic{Host: "h", Finding: wire.HostDisconnected}, State: history.Raised}, {Topic: history.Topic{Policy: "a:p"}, State: "enforced", Tenant: "a"},
	}

	earlier := position(t, s)
	exec(t, s, `UPDATE clock SET tick = tick + 1`)
	seenAt := position(t, s)
	var replicas sync.WaitGroup
	for range 4 {
		replicas.Go(func() {
			if _, err := s.RecordEvents(t.Context(), seenAt, sightings); err != nil {
				t.Error(err)
			}
		})
	}

	replicas.Wait()
	if _, err := s.RecordEvents(t.Context(), earlier, nil); !errors.Is(err, ErrOutdated) {
		t.Errorf("a replica that had seen less got %v", err)
	}

	for want, filter := range map[string]EventFilter{
		"[policy.state a:p finding.raised h policy.create q policy.create a:p]": {},
		"[policy.state a:p policy.create a:p]":                                  {Tenant: "a"},
		"[policy.create q]":                                                     {Policy: "q"},
		"[finding.raised h]":                                                    {Host: "h"},
	} {
		var got []string
		filter.Span = always
		filter.Kinds = wire.EventKinds
		for before := (EventPlace{Time: math.MaxInt64}); ; {
			page, err := s.Events(t.Context(), filter, before, 1)
			check(t, err)
			if len(page) == 0 {
				break
			}
			got = append(got, string(page[0].Event.Kind), page[0].Event.Policy+page[0].Event.Host)
			before = page[0].EventPlace
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v gives %v", filter, got)
		}
	}
}

// BenchmarkRecordUsage is one of the two writes of each report interval, for 1,000 hosts of 8 tenants each, and 200 with a cap each.
func BenchmarkRecordUsage(b *testing.B) {
	s, err := Open(b.Context(), postgrestest.URL(b))
	if err == nil {
		defer s.Close()
		err = s.Migrate(b.Context())
	}

	if err == nil {
		_, err = s.control.Exec(b.Context(), `INSERT INTO policy_revisions SELECT 't' || n, 1, '{}', now(), '' FROM generate_series(100, 299) n`)
	}
	for round := 0; err == nil && b.Loop(); round++ {
		b.StopTimer()
		hosts := make([]HostTotals, 500)
		for i := range hosts {
			var subjects []stream.Subject
			for device := range 8 {
				name := fmt.Sprint("t", 100+(i*8+device)%200)
				subjects = append(subjects, stream.Subject{Tenant: name}, stream.Subject{Tenant: name, Policy: name})
			}
			clock := time.Duration(round+1) * 10 * time.Second
			hosts[i] = sending(fmt.Sprint("h", i), clock, time.Hour-clock+time.Duration(i)*10*time.Millisecond, subjects...)
		}
		b.StartTimer()
		_, err = s.RecordUsage(b.Context(), hosts, retention, 0)
	}
	if err != nil {
		b.Fatal(err)
	}
}
