package mirror

import (
	"context"
	"fmt"
	"time"

	"qpacer/control/fleet"
	"qpacer/store"
	"qpacer/store/record"
)

// Run polls the database until ctx ends.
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

// poll brings the view up to date, and publishes it.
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

	if old.hasEnded() {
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

	if old.hasEnded() {
		m.log.Info("the database is available")
		m.beginEpoch(&next)
	}
	m.emptySince = time.Time{}
	m.publish(old, &next)
	return &next, nil
}

// attend shows the other replicas that this one lives, and whether it can store what its hosts report.
func (m *Mirror) attend(ctx context.Context, v *View) error {
	if err := m.store.Attend(ctx); err != nil {
		return err
	}
	var cause error
	if !v.hasEnded() {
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

// publish makes a view the latest. Only a new snapshot wakes those who wait.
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
