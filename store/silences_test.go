package store

import (
	"testing"
	"time"

	"qpacer/internal/history"
	"qpacer/internal/stream"
)

func TestAHostsSilenceEndsWhenItIsDeleted(t *testing.T) {
	s := migrated(t)
	exec(t, s, `INSERT INTO hosts (name, tick) VALUES ('kept', 0)`)
	for _, host := range []string{"deleted", "idle", "kept"} {
		last := sending(host, time.Minute, time.Hour, stream.Subject{Tenant: "a"})
		last.Totals.Lines[0].Measured.Ongoing = host != "idle"
		recordUsage(t, s, last)
	}

	for range 2 {
		check(t, s.TidySilences(t.Context()))
	}
	silences, err := s.UncountedSilences(t.Context(), always, history.At(time.Now()))
	check(t, err)
	if len(silences) != 2 || silences[0].Host != "deleted" || silences[0].Ongoing || !silences[1].Ongoing || len(silences[0].Series) != 1 {
		t.Errorf("got %+v", silences)
	}
}
