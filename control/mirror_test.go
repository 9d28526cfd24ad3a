package control

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/stream"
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

// replica runs a replica on a database of its own.
func replica(t *testing.T) *Replica {
	db, err := store.Open(t.Context(), postgrestest.URL(t))
	check(t, err)
	t.Cleanup(db.Close)
	check(t, db.Migrate(t.Context()))
	s := New(db, Timing{}, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	_, err = s.Mirror.Fresh(t.Context())
	check(t, err)
	return s
}

func TestADeviceMadeAgainBetweenTwoPollsHasNoOldQPs(t *testing.T) {
	s := replica(t)
	ctx := t.Context()
	other := newMirror(s.store, s.timing, s.log, func(_, _ *fleet.Snapshot) {})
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
	_, err := s.Intent.Import(ctx, Write{}, "h", []rdma.Inventory{{Device: device, QPs: qps}}, func(rdma.Driver, []rdma.QP) {})
	check(t, err)
	expectQPs(1)
	check(t, s.Intent.DeleteHost(ctx, Write{}, "h"))
	_, _, err = s.Intent.Declare(ctx, Write{}, "h", device)
	check(t, err)
	expectQPs(0)
}

// oneReport is a link that sends a report, and then fails.
type oneReport struct{ report *stream.Report }

func (l *oneReport) Receive() (io.Reader, error) {
	report := l.report
	if report == nil {
		return nil, io.EOF
	}
	l.report = nil
	return bytes.NewReader(stream.Encode(report)), nil
}

func (*oneReport) Close(error)                              {}
func (*oneReport) Send(context.Context, *stream.Push) error { return nil }
func (*oneReport) LastHeard() time.Time                     { return time.Now() }

func TestAReportThatIsNotStoredLeavesNothingInMemory(t *testing.T) {
	s := replica(t)
	good := stream.DeviceReport{Name: "a", Description: &rdma.Device{Name: "a", Driver: rdma.Mlx5}, QPs: stream.Encode(stream.QPTable{})}
	report := &stream.Report{Hello: &stream.Hello{Agent: "x", Source: rdma.Simulated, Level: 1}, Held: &[]string{}, Devices: []stream.DeviceReport{good, {Name: "b"}}}
	if err := s.Hosts.Serve(Caller{}, "h", &oneReport{report}); !errors.Is(err, ErrBadReport) {
		t.Fatalf("the stream ended with %v", err)
	}
	if n := len(s.Mirror.tables.tables.offered) + len(s.Mirror.tables.rosters.offered); n > 0 {
		t.Errorf("%d tables are kept", n)
	}
}
