// Package hostlink serves the hosts' streams.
package hostlink

import (
	"context"
	"log/slog"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/mirror"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/wire"
)

// ErrDraining ends the streams of a replica that is shutting down.
var ErrDraining = wire.Unavailable.Errorf("this server is shutting down: try again, or try another")

// Timing holds the time-outs that a Server goes by. control.Timing explains each.
type Timing struct {
	Lease, Release time.Duration
}

// TotalsSink takes in a host's running totals of usage, with the time at which they arrived. It must not block.
type TotalsSink func(host string, totals *stream.Totals, arrived time.Time)

// Server serves the streams of the hosts that are connected to this replica, and keeps their leases.
type Server struct {
	store            *store.Store
	log              *slog.Logger
	timing           Timing
	mirror           *mirror.Mirror
	takeTotals       TotalsSink
	reports, samples *recorder
	readers, pushers *crew
	traffic          reportedTraffic
	sessions         sessions
	draining         context.Context
	drain            context.CancelFunc
}

// New returns a Server, which stores nothing until StoreReports and StoreSamples run.
func New(db *store.Store, m *mirror.Mirror, takeTotals TotalsSink, timing Timing, log *slog.Logger) *Server {
	s := &Server{store: db, mirror: m, takeTotals: takeTotals, timing: timing, log: log, readers: newCrew(), pushers: newCrew()}
	s.traffic.byConnection = map[string]map[string]stream.Traffic{}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.samples = newRecorder(m, func() bool { return false }, db.Sample)
	s.reports = newRecorder(m, m.Awaited, s.observe)
	return s
}

// Lease is the silence after which a host counts as cut off.
func (s *Server) Lease() time.Duration { return s.timing.Lease }

// StoreReports stores what snapshots follow, until ctx ends.
func (s *Server) StoreReports(ctx context.Context) { s.reports.run(ctx) }

// StoreSamples stores the hosts' measurements, until ctx ends.
func (s *Server) StoreSamples(ctx context.Context) { s.samples.run(ctx) }

// NoteWaiter says that a request has begun to wait for hosts, so that reports which are being held back are stored now.
func (s *Server) NoteWaiter() { loop.Wake(s.reports.hurried) }

// NoteSnapshot has the hosts told of what a new snapshot changes for them.
func (s *Server) NoteSnapshot(before, after *fleet.Snapshot) { s.sessions.wake(before, after) }

// Drain ends every stream and refuses new ones. It returns once their leases are given up.
func (s *Server) Drain() {
	s.drain()
	s.sessions.open.close()
}
