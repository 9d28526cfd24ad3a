package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/wire"
)

// bytesOf returns all that the history has of a subject.
func bytesOf(t *testing.T, s *Store, subject stream.Subject) (bytes float64) {
	t.Helper()
	filter := SeriesFilter{By: wire.ByTenant, Tenant: &subject.Tenant, Policy: subject.Policy}
	sums, err := s.SumUsage(t.Context(), filter, history.Span{To: always.To.Floor(history.Daily.Width())}, 0, 1)
	check(t, err)
	for _, sum := range sums {
		bytes += sum.Bytes()
	}
	return bytes
}

func TestShortLivedTenantsGiveUpTheirNamesToAHeavyOne(t *testing.T) {
	for _, host := range []string{"h0", "new"} {
		t.Run(host, func(t *testing.T) {
			s := migrated(t)
			exec(t, s, `INSERT INTO policy_revisions VALUES ('cap', 1, '{}', now(), 'admin')`)
			for h := range history.MaxTenants / history.MaxTenantsPerHost {
				var brief []stream.Subject
				for n := range history.MaxTenantsPerHost {
					brief = append(brief, stream.Subject{Tenant: fmt.Sprintf("brief-%d-%03d", h, n)})
				}
				recordUsage(t, s, sending(fmt.Sprint("h", h), time.Second, time.Minute, brief...))
			}

			heavy := []stream.Subject{{Tenant: "heavy"}, {Tenant: "heavy", Policy: "cap"}}
			for _, clock := range []time.Duration{11 * time.Second, 21 * time.Second} {
				recordUsage(t, s, sending(host, clock, 21*time.Second-clock, heavy...))
			}
			for _, subject := range heavy {
				if got := bytesOf(t, s, subject); got != 21_000 {
					t.Errorf("%+v has %.0f of its 21000 bytes", subject, got)
				}
			}
			named, err := s.LifetimeUsage(t.Context())
			check(t, err)
			tenants := slices.DeleteFunc(named, func(u LifetimeUsage) bool { return u.Policy != "" || u.Tenant == wire.OtherTenants })
			if len(tenants) != history.MaxTenants {
				t.Errorf("%d tenants have names", len(tenants))
			}
			all, err := s.SumUsage(t.Context(), SeriesFilter{By: wire.ByTenant}, history.Span{To: always.To.Floor(history.Daily.Width())}, 0, 2000)
			check(t, err)
			if len(all) != history.MaxTenants+1 {
				t.Errorf("the past has %d tenants, and the one that gave way should be among them", len(all))
			}
		})
	}
}

func TestAHostsFirstTotalsWriteNothingIntoADistantPast(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		// Replicas ran from one time ago until another.
		ranFrom, ranUntil time.Duration
		// age is that of the host's count.
		age     time.Duration
		counted bool
	}{
		"from before the database":          {0, 0, 80 * day, false},
		"from days in which it was not met": {85 * day, 0, 80 * day, false},
		"from just before the first server": {0, 0, 50 * time.Minute, true},
		"from after a restored backup":      {85 * day, 3 * day, 2 * day, true},
		"from before that backup":           {85 * day, 3 * day, 4 * day, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := migrated(t)
			ranFor(t, s, c.ranFrom)
			exec(t, s, fmt.Sprintf(`DELETE FROM history_hours WHERE start > %d`, history.At(time.Now().Add(-c.ranUntil))))
			check(t, s.DropOldHistory(t.Context()))

			victim := stream.Subject{Tenant: "victim"}
			recordUsage(t, s, sending("h", c.age, 10*time.Second, victim))
			recordUsage(t, s, sending("h", c.age+10*time.Second, 0, victim))
			want := 10 * time.Second
			if c.counted {
				want += c.age
			}
			if got := bytesOf(t, s, victim); got != float64(want.Milliseconds()) {
				t.Errorf("the history has %.0f bytes, want %d", got, want.Milliseconds())
			}
		})
	}
}

func TestLookingUpOneSeriesFindsWhatAScanOfAllDoes(t *testing.T) {
	s := migrated(t)
	const past = 23 * time.Hour
	// The host tells of a long gap, which gives it steps in every tier. It is believed as the store has been out of use.
	exec(t, s, `INSERT INTO history_hours VALUES (0)`)
	recordUsage(t, s, sending("h", past, 0, stream.Subject{Tenant: "a"}, stream.Subject{Tenant: "b"}))

	random := rand.New(rand.NewPCG(1, 0))
	now := history.At(time.Now())
	for range 20 {
		from := now - history.For(time.Minute) - history.Millis(random.Int64N(int64(history.For(past-time.Hour))))
		span := history.Span{From: from, To: from + history.Millis(random.Int64N(int64(now-from))) + history.For(time.Minute)}
		all, err := s.SumUsage(t.Context(), SeriesFilter{By: wire.ByTenant}, span, 0, 10)
		check(t, err)
		one, err := s.SumUsage(t.Context(), SeriesFilter{By: wire.ByTenant, Tenant: new("a")}, span, 0, 10)
		check(t, err)
		if len(all) != 2 || !slices.Equal(one, all[:1]) {
			t.Fatalf("in %v, a scan finds %+v, and a look-up %+v", span, all, one)
		}
	}
}
