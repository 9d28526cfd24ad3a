// Package hostlink serves the hosts' streams. It stores their reports, pushes their policies and keeps their leases.
//
//	Link -> inbox -> reader -> batcher -> PostgreSQL -> mirror -> pusher -> Link
//
// Each stream has a goroutine that only receives, so that pings are answered however far behind the rest is. Its reader
// and its pusher are tasks, which run on a workQueue when there is something to do. A batcher stores many hosts' reports
// in one transaction. Both keep what waits in a priorityQueue, so a change to a few hosts passes a fleet-wide change.
//
// Start with [Server.Serve]. A Server is safe for concurrent use, except where a method says otherwise.
package hostlink

import (
	"context"
	"log/slog"
	"runtime"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/mirror"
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

// streamsAtOnce is how many streams are read at once, and how many pushed to. It fills a batch while the last is being
// stored. The other streams wait as no more than the reports that they sent.
const streamsAtOnce = 2 * maxBatchHosts

// Server serves the streams of the hosts that are connected to this replica, and keeps their leases.
type Server struct {
	store      *store.Store
	mirror     *mirror.Mirror
	takeTotals TotalsSink
	timing     Timing
	log        *slog.Logger

	// reading runs the streams' readers, and pushing their pushers. Both mostly wait for the database.
	reading, pushing *workQueue
	// computing runs the steps of those that keep a processor busy. If hundreds computed at once, every other
	// goroutine would wait for them all: the mirror, the renewal of leases, and a write that holds a lock.
	computing *workQueue
	// reports stores what snapshots follow, and samples stores the measurements.
	reports, samples *batcher

	sessions    sessions
	differences differences
	traffic     reportedTraffic
	// renewedFor has, by connection, when each host had last been heard at its last renewal. It belongs to RenewLeases.
	renewedFor map[string]time.Time

	// draining ends when the replica starts to shut down. open then waits for the streams to end.
	draining context.Context
	drain    context.CancelFunc
	open     gate
}

// New returns a Server, which stores nothing until StoreReports and StoreSamples run.
func New(db *store.Store, m *mirror.Mirror, takeTotals TotalsSink, timing Timing, log *slog.Logger) *Server {
	s := &Server{store: db, mirror: m, takeTotals: takeTotals, timing: timing, log: log}
	s.traffic.byConnection = map[string]map[string]stream.Traffic{}
	s.draining, s.drain = context.WithCancel(context.Background())

	s.reading = newWorkQueue(streamsAtOnce)
	s.pushing = newWorkQueue(streamsAtOnce)
	s.computing = newWorkQueue(4 * runtime.GOMAXPROCS(0))

	// A batch is of many streams, so only the loss of the database cancels it.
	writeReports := func(batch []*store.Observation) (map[string]bool, error) { return s.observe(m.Latest().Epoch, batch) }
	writeSamples := func(batch []*store.Observation) (map[string]bool, error) { return db.Sample(m.Latest().Epoch, batch) }
	neverAwaited := func() bool { return false }
	s.reports = newBatcher(writeReports, m.Awaited)
	s.samples = newBatcher(writeSamples, neverAwaited)
	return s
}

// Lease is the silence after which a host counts as cut off.
func (s *Server) Lease() time.Duration { return s.timing.Lease }

// StoreReports stores what snapshots follow, until ctx ends.
func (s *Server) StoreReports(ctx context.Context) { s.reports.run(ctx) }

// StoreSamples stores the hosts' measurements, until ctx ends.
func (s *Server) StoreSamples(ctx context.Context) { s.samples.run(ctx) }

// NoteWaiter says that a request has begun to wait for hosts, so that reports which are being held back are stored now.
func (s *Server) NoteWaiter() { s.reports.reconsiderPause() }

// NoteSnapshot has the hosts told of what a new snapshot changes for them.
func (s *Server) NoteSnapshot(before, after *fleet.Snapshot) {
	s.sessions.requestPushes(before, after)
	if before.Position.Tokens != after.Position.Tokens {
		s.sessions.endRevoked(after)
	}
}

// Drain ends every stream and refuses new ones. It returns once their leases are given up.
func (s *Server) Drain() {
	s.drain()
	s.open.close()
}
