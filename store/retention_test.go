package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
)

func TestAnUpgradeKeepsALongerHistoryThatNoFlagAsksFor(t *testing.T) {
	const day, lastWithoutRetention = 24 * time.Hour, 8
	for age, want := range map[time.Duration]time.Duration{0: history.RetentionDefault, 92 * day: history.RetentionDefault, 200 * day: 201 * day} {
		t.Run(age.String(), func(t *testing.T) {
			s := migrated(t)
			check(t, s.migrate(t.Context(), func(m *migrate.Migrate) error { return m.Migrate(lastWithoutRetention) }))
			for _, at := range []history.Millis{history.At(time.Now().Add(-age)), history.At(time.Now())} {
				partitions, err := read(t.Context(), s, "", pgx.RowTo[string], partitionsQuery, []string{eventTable.name})
				check(t, err)
				batch := &pgx.Batch{}
				eventTable.prepare(batch, &partitions, at)
				check(t, s.control.SendBatch(t.Context(), batch).Close())
				exec(t, s, fmt.Sprintf(`INSERT INTO events VALUES (%d, nextval('event_ids'), '', '', '', '', '', '', '')`, at))
			}
			check(t, s.Migrate(t.Context()))
			if got, err := s.Retention(t.Context()); err != nil || got != history.For(want) {
				t.Errorf("the retention is %d ms (%v), want %s", got, err, want)
			}

			// The hours before the upgrade count, so a shorter retention takes effect at once.
			check(t, s.SetRetention(t.Context(), history.For(30*day)))
			check(t, s.DropOldHistory(t.Context()))
			left, err := read(t.Context(), s, "", pgx.RowTo[int64], `SELECT id FROM events`)
			check(t, err)
			if (len(left) == 2) != (age == 0) || len(left) == 0 {
				t.Errorf("30 days keep the events %v", left)
			}
		})
	}
}
