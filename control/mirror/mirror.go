package mirror

import (
	"context"
	"errors"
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
	"qpacer/store/record"
	"qpacer/wire"
)

// causeInterval keeps a cause whose wording changes with each poll from flooding the log.
const causeInterval = 2 * time.Second

// View is a snapshot as the mirror published it.
type View struct {
	// Snapshot is stored with the review's doubts taken in.
	*fleet.Snapshot
	Stored *fleet.Snapshot
	review
	// now is the database's time at the last poll, and since our own when it was last found.
	Now, EpochBegan time.Time
	// epoch ends when the database is lost, or turns out to have gone back in time.
	Epoch context.Context
	// WriteHealth are the epoch's.
	Writes *WriteHealth
	// superseded is closed when there is a newer snapshot.
	Superseded chan struct{}
}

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
	nudged      chan struct{}
	mu          sync.Mutex
	next        *round

	// The rest belongs to run.
	endEpoch   context.CancelFunc
	reviewer   *reviewer
	emptySince time.Time
	// loggedCause is the last reason given for the database's being away.
	loggedCause string
	loggedAt    time.Time
}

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

func (m *Mirror) Awaited() bool { return m.waiters.Load() > 0 }

// Fresh returns the result of a poll that begins after the call. While the database is away it fails at once.
func (m *Mirror) Fresh(ctx context.Context) (*fleet.Snapshot, error) {
	view, err := m.FreshView(ctx)
	if err != nil {
		return nil, err
	}
	return view.Snapshot, nil
}

func (m *Mirror) FreshView(ctx context.Context) (*View, error) {
	if m.Latest().Epoch.Err() != nil {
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
	if m.Latest().Epoch.Err() != nil {
		return
	}
	ctx, cancel := m.WhileAvailable(ctx)
	defer cancel()
	if err := chore(ctx); err != nil && ctx.Err() == nil {
		name, _ := pprof.Label(ctx, LoopLabel)
		m.log.Warn("could not "+name+": trying again", "error", err)
	}
}

func (m *Mirror) Run(ctx context.Context) {
	defer func() { m.endEpoch() }()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.nudged:
		case <-timer.C:
		}
		m.mu.Lock()
		r := m.next
		m.next = &round{done: make(chan struct{})}
		m.mu.Unlock()
		r.view, r.err = m.poll(ctx)
		if r.err != nil && ctx.Err() == nil {
			r.err = m.lose(ctx, r.err)
		}
		close(r.done)
		switch {
		case r.err != nil:
			timer.Reset(m.timing.AwayPoll)
		case m.Awaited():
			timer.Reset(m.timing.AwaitedPoll)
		default:
			timer.Reset(m.timing.Poll)
		}
	}
}

func (m *Mirror) poll(ctx context.Context) (*View, error) {
	old := m.Latest()
	position, now, err := m.store.Position(ctx)
	if err != nil {
		return nil, err
	}
	next := *old
	next.Now = now
	if !position.Follows(old.Position) {
		if old.Position.Incarnation != "" {
			m.log.Warn("the database was restarted or restored: reading it all again, and closing the hosts' streams")
			m.endEpoch()
		}
		next.Stored = &fleet.Snapshot{Position: record.Position{Incarnation: position.Incarnation}}
	}
	if err := m.attend(ctx, old); err != nil {
		return nil, err
	}
	if old.Epoch.Err() != nil {
		m.reviewer = &reviewer{store: m.store, timing: m.timing}
	}
	if m.reviewer.due() {
		next.review, err = m.reviewer.review(ctx, now)
		if err != nil {
			return nil, err
		}
		// A lease that was swept just before the review is in no doubt, so the snapshot must have its end.
		position, _, err = m.store.Position(ctx)
		if err != nil {
			return nil, err
		}
	}
	next.Stored, err = m.catchUp(ctx, next.Stored, position)
	if err != nil {
		return nil, err
	}
	if next.Stored != old.Stored || next.LeaseDoubts != old.LeaseDoubts {
		next.Snapshot = next.Stored.Doubting(next.LeaseDoubts)
	}
	if old.Epoch.Err() != nil {
		m.log.Info("the database is available")
		m.beginEpoch(&next)
	}
	m.emptySince = time.Time{}
	m.publish(old, &next)
	return &next, nil
}

// attend shows the other replicas that this one lives, and whether it is in arrears.
func (m *Mirror) attend(ctx context.Context, v *View) error {
	if err := m.store.Attend(ctx); err != nil {
		return err
	}
	var cause error
	if v.Epoch.Err() == nil {
		cause = v.Writes.Trouble()
	}
	changed, err := m.store.ShowUnwritable(ctx, cause != nil)
	if changed && cause != nil {
		m.log.Error("the database cannot write: this server's hosts vouch for nothing until it can", "error", cause)
	} else if changed {
		m.log.Info("the database can write again")
	}
	return err
}

// catchUp brings a stored snapshot to a position, or past it.
func (m *Mirror) catchUp(ctx context.Context, stored *fleet.Snapshot, position record.Position) (*fleet.Snapshot, error) {
	if position == stored.Position {
		return stored, nil
	}
	changes, err := m.store.Delta(ctx, stored.Position, position)
	if err != nil {
		return nil, err
	}
	if !changes.Position.Follows(stored.Position) {
		return nil, fmt.Errorf("%w: it was restarted or restored while it was being read", store.ErrUnavailable)
	}
	return stored.Apply(changes, m.Decoder), nil
}

func (m *Mirror) publish(old, next *View) {
	if next.Snapshot == old.Snapshot {
		m.current.Store(next)
		return
	}
	next.Superseded = make(chan struct{})
	m.current.Store(next)
	close(old.Superseded)
	m.published(old.Snapshot, next.Snapshot)
}

// lose ends the epoch, which closes the hosts' streams: they may have better luck with another replica.
// It returns the error for those who wait.
func (m *Mirror) lose(ctx context.Context, cause error) error {
	var later *wire.Problem
	if errors.Is(cause, store.ErrLaterSchema) {
		later = wire.Unavailable.Errorf("this server has stopped serving, since %v", store.ErrLaterSchema)
	}
	if was := m.laterSchema.Swap(later); later != nil && was == nil {
		m.log.Error("stopped serving: upgrade this server", "error", cause)
	}
	if m.Latest().Epoch.Err() == nil {
		m.log.Error("lost the database: closing the hosts' streams, and answering 503 until it is back", "error", cause)
		m.endEpoch()
		m.store.Reconnect()
		m.loggedCause = cause.Error()
		m.loggedAt = time.Now()
	} else if cause.Error() != m.loggedCause && time.Since(m.loggedAt) > causeInterval {
		m.log.Error("the database is still away", "error", cause)
		m.loggedCause = cause.Error()
		m.loggedAt = time.Now()
	}
	switch {
	case later != nil:
		return later
	case !store.NeedsMigrating(cause):
	case m.emptySince.IsZero():
		m.emptySince = time.Now()
	case time.Since(m.emptySince) > m.timing.Remigrate:
		m.emptySince = time.Time{}
		m.log.Warn("the database is empty, or has an earlier schema: migrating it", "error", m.store.Migrate(ctx))
	}
	return cause
}

// AwaitHosts returns the first snapshot in which these hosts are connected and have reported.
func (m *Mirror) AwaitHosts(ctx context.Context, names []string) (*fleet.Snapshot, error) {
	for {
		view := m.Latest()
		if !slices.ContainsFunc(names, func(name string) bool {
			h := view.Host(name)
			return h == nil || !h.Connected() || h.Digest == nil || view.Position.Revision > 0 && !h.Current()
		}) {
			return view.Snapshot, nil
		}
		select {
		case <-view.Superseded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// LoopLabel is the profiling label that holds the name of a background loop.
const LoopLabel = "loop"

// AddWaiter notes that a request waits for hosts, until the matching RemoveWaiter.
func (m *Mirror) AddWaiter() { m.waiters.Add(1) }

// RemoveWaiter undoes AddWaiter.
func (m *Mirror) RemoveWaiter() { m.waiters.Add(-1) }
