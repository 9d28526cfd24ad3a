package control

import (
	"log/slog"
	"os"
	"sync"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/postgres/postgrestest"
	"qpacer/rdma"
	"qpacer/store"
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replica runs a service on a database of its own.
func replica(t *testing.T) *Service {
	db, err := store.Open(t.Context(), postgrestest.URL(t))
	check(t, err)
	t.Cleanup(db.Close)
	check(t, db.Migrate(t.Context()))
	s := New(db, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	_, err = s.Snapshot(t.Context())
	check(t, err)
	return s
}

func TestADeviceMadeAgainBetweenTwoPollsHasNoOldQPs(t *testing.T) {
	s, ctx := replica(t), t.Context()
	other := newMirror(s.store, s.log, func(_, _ *fleet.Snapshot) {})
	expectQPs := func(want int) {
		t.Helper()
		snapshot, err := other.poll(ctx)
		check(t, err)
		if got := snapshot.Size().QPs; got != want {
			t.Fatalf("the other replica sees %d QPs, want %d", got, want)
		}
	}
	device := rdma.Device{Name: "d", Driver: rdma.Mlx5}
	qps := []rdma.QP{{QPN: 2, Class: rdma.Class{Type: rdma.RC}, State: rdma.RTS}}
	_, err := s.Import(ctx, Write{}, "h", []rdma.Inventory{{Device: device, QPs: qps}}, func(rdma.Driver, []rdma.QP) {})
	check(t, err)
	expectQPs(1)
	check(t, s.DeleteHost(ctx, Write{}, "h"))
	_, _, err = s.Declare(ctx, Write{}, "h", device)
	check(t, err)
	expectQPs(0)
}
