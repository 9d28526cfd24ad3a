// Package mirror follows the database, and publishes a snapshot of it.
//
// An epoch is a time in which the database stays in reach and only moves forward. It ends when a poll fails, or finds that
// the database has gone back in time. The hosts' streams and all work in progress end with it. The next good poll begins another.
//
// Start with [Mirror.Run] in poll.go. A Mirror is safe for concurrent use.
package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/wire"
)

// View is a snapshot as the mirror published it.
type View struct {
	// Snapshot is Stored, except that hosts whose leases are in doubt vouch for nothing. Answers come from it.
	*fleet.Snapshot
	// Stored has just what the rows say.
	Stored *fleet.Snapshot
	review
	// Now is the database's time at the last poll.
	Now time.Time
	// Epoch ends when the database is lost, or turns out to have gone back in time. EpochBegan is by this process's clock.
	Epoch      context.Context
	EpochBegan time.Time
	// Writes follows how this replica's writes have fared in the epoch.
	Writes *WriteHealth
	// Superseded is closed when there is a newer snapshot.
	Superseded chan struct{}
}

// hasEnded reports whether the view's epoch is over.
func (v *View) hasEnded() bool { return v.Epoch.Err() != nil }

// round is one poll. All who asked before it began share its result.
type round struct {
	done chan struct{}
	view *View
	err  error
}

// Mirror keeps a snapshot in step with the database. It learns of other replicas' writes by polling one
// row, so there are no notifications to lose.
type Mirror struct {
	timing Timing
	store  *store.Store
	log    *slog.Logger
	// published is told of each new snapshot.
	published func(before, after *fleet.Snapshot)
	// waiters counts the requests that wait for hosts.
	waiters atomic.Int32
	// Decoder is the replica's one decoder of QP tables. The hosts' streams use it too.
	Decoder *stream.Decoder

	current atomic.Pointer[View]
	// laterSchema is the answer to every request while a later release's schema is what stops the polls.
	laterSchema atomic.Pointer[wire.Problem]
	// nudged wakes Run for a poll.
	nudged chan struct{}
	// mu guards next, which is the poll that has yet to begin.
	mu   sync.Mutex
	next *round

	// The rest belongs to Run.
	endEpoch context.CancelFunc
	reviewer *reviewer
	// emptySince is when the database was found to need migrating, or zero.
	emptySince time.Time
	// loggedCause is the last reason given for the database's being away.
	loggedCause string
	loggedAt    time.Time
}

// New returns a mirror with an empty snapshot. Once it runs, it calls published with each new snapshot.
func New(db *store.Store, timing Timing, log *slog.Logger, published func(before, after *fleet.Snapshot)) *Mirror {
	m := &Mirror{store: db, timing: timing, log: log, published: published, nudged: make(chan struct{}, 1), next: &round{done: make(chan struct{})}}
	m.Decoder = stream.NewDecoder()
	m.reviewer = &reviewer{store: db, timing: timing}
	empty := &fleet.Snapshot{}
	first := &View{Snapshot: empty, Stored: empty, Superseded: make(chan struct{})}
	m.beginEpoch(first)
	m.current.Store(first)
	return m
}

func (m *Mirror) beginEpoch(v *View) {
	v.EpochBegan = time.Now()
	v.Writes = newWriteHealth(m.timing.Overdue)
	v.Epoch, m.endEpoch = context.WithCancel(context.Background())
}

// Latest returns what the mirror has, without asking the database.
func (m *Mirror) Latest() *View { return m.current.Load() }

// PollNow asks for a poll now.
func (m *Mirror) PollNow() { loop.Wake(m.nudged) }

// PollIfAwaited is PollNow, while a request waits for hosts.
func (m *Mirror) PollIfAwaited() {
	if m.Awaited() {
		m.PollNow()
	}
}

// Awaited reports whether a request waits for hosts.
func (m *Mirror) Awaited() bool { return m.waiters.Load() > 0 }

// Fresh returns the result of a poll that begins after the call. While the database is away it fails at once.
func (m *Mirror) Fresh(ctx context.Context) (*fleet.Snapshot, error) {
	view, err := m.FreshView(ctx)
	if err != nil {
		return nil, err
	}
	return view.Snapshot, nil
}

// FreshView is Fresh, and returns the whole view.
func (m *Mirror) FreshView(ctx context.Context) (*View, error) {
	if m.Latest().hasEnded() {
		if later := m.laterSchema.Load(); later != nil {
			return nil, later
		}
		return nil, store.ErrUnavailable
	}

	m.mu.Lock()
	r := m.next
	m.mu.Unlock()
	m.PollNow()

	timeout := time.NewTimer(m.timing.Fresh)
	defer timeout.Stop()
	if m.Latest().Position.Incarnation == "" {
		timeout.Stop() // the first reading takes as long as the database is large, and each of its queries is bounded
	}
	select {
	case <-r.done:
		return r.view, r.err
	case <-timeout.C:
		return nil, fmt.Errorf("%w: reading its changes has taken over %s", store.ErrUnavailable, m.timing.Fresh)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// WhileAvailable returns a context that also ends if the replica loses the database, so that nothing
// is left waiting on one that has gone silent.
func (m *Mirror) WhileAvailable(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.Latest().Epoch, func() { cancel(store.ErrUnavailable) })
	return ctx, func() { stop(); cancel(nil) }
}

// Attempt does one round of a loop's work if the database is there, and logs a failure under the loop's name.
func (m *Mirror) Attempt(ctx context.Context, chore func(context.Context) error) {
	if m.Latest().hasEnded() {
		return
	}
	ctx, cancel := m.WhileAvailable(ctx)
	defer cancel()
	if err := chore(ctx); err != nil && ctx.Err() == nil {
		name, _ := pprof.Label(ctx, LoopLabel)
		m.log.Warn("could not "+name+": trying again", "error", err)
	}
}

// AwaitHosts returns the first snapshot in which these hosts are connected and have reported.
func (m *Mirror) AwaitHosts(ctx context.Context, names []string) (*fleet.Snapshot, error) {
	for {
		view := m.Latest()
		if !slices.ContainsFunc(names, view.awaitsHost) {
			return view.Snapshot, nil
		}
		select {
		case <-view.Superseded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitsHost reports whether a host has yet to connect, or to report on its present policies.
func (v *View) awaitsHost(name string) bool {
	h := v.Host(name)
	if h == nil || !h.Connected() || h.Digest == nil {
		return true
	}
	// A database that has never held a policy pushes nothing to be reported on.
	return v.Position.Revision > 0 && !h.Current()
}

// LoopLabel is the profiling label that holds the name of a background loop.
const LoopLabel = "loop"

// AddWaiter notes that a request waits for hosts, until the matching RemoveWaiter.
func (m *Mirror) AddWaiter() { m.waiters.Add(1) }

// RemoveWaiter undoes AddWaiter.
func (m *Mirror) RemoveWaiter() { m.waiters.Add(-1) }
