// Package control is the server's work: it follows the database, serves the hosts' streams, and
// decides each write.
//
// Replicas share nothing but PostgreSQL. Each keeps a fleet.Snapshot of it, which every request first
// brings up to date, so a read sees all that any replica has acknowledged. Errors that a client should
// see are *wire.Problem.
package control

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/loop"
	"qpacer/store"
	"qpacer/wire"
)

// Service is one replica.
type Service struct {
	store    *store.Store
	log      *slog.Logger
	mirror   *mirror
	recorder *recorder
	sessions sessions
	// writing admits one write at a time, so that the others hold no connection while they queue.
	writing chan struct{}
	// draining ends when the replica starts to shut down.
	draining context.Context
	drain    context.CancelFunc
}

// New returns a replica over a migrated database. It does nothing until Run.
func New(db *store.Store, log *slog.Logger) *Service {
	s := &Service{store: db, log: log, writing: make(chan struct{}, 1)}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.mirror = newMirror(db, log, s.sessions.wake)
	s.recorder = newRecorder(db, s.mirror)
	return s
}

// Run does the replica's background work until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { s.mirror.run(ctx) })
	wg.Go(func() { s.recorder.run(ctx) })
	wg.Go(func() { s.rebalanceBudgets(ctx) })
	wg.Go(func() { s.every(ctx, renewInterval, s.renewLeases) })
	wg.Go(func() { s.every(ctx, sweepInterval, s.store.ExpireLeases) })
	wg.Go(func() { s.every(ctx, time.Second, s.store.EvictStalled) })
	wg.Go(func() { s.every(ctx, sweepInterval, s.expirePolicies) })
	wg.Wait()
}

// Drain closes the hosts' streams, so that they fail over, and ends the requests that wait. It returns
// once the leases are given up. Other requests are served until Run's context ends.
func (s *Service) Drain() {
	s.drain()
	s.sessions.open.close()
}

var errDraining = wire.Unavailable.Errorf("this server is shutting down: try again, or try another")

// Ready returns nil if the replica can serve.
func (s *Service) Ready(ctx context.Context) error {
	if s.draining.Err() != nil {
		return errDraining
	}
	_, err := s.mirror.fresh(ctx)
	return err
}

// Snapshot returns the database as of some moment during the call.
func (s *Service) Snapshot(ctx context.Context) (*fleet.Snapshot, error) { return s.mirror.fresh(ctx) }

// WhileAvailable returns a context that also ends if the replica loses the database, so that nothing
// is left waiting on one that has gone silent.
func (s *Service) WhileAvailable(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.mirror.latest().epoch, func() { cancel(store.ErrUnavailable) })
	return ctx, func() { stop(); cancel(nil) }
}

const sweepInterval = 250 * time.Millisecond

// every repeats a chore while the database is there.
func (s *Service) every(ctx context.Context, interval time.Duration, chore func(context.Context) error) {
	for loop.Pause(ctx, interval) {
		s.attempt(ctx, chore)
	}
}

func (s *Service) attempt(ctx context.Context, chore func(context.Context) error) {
	if s.mirror.latest().epoch.Err() != nil {
		return
	}
	ctx, cancel := s.WhileAvailable(ctx)
	defer cancel()
	if err := chore(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn("background work failed, and will be tried again", "error", err)
	}
}

// Write says who makes a change, and whether to store it.
type Write struct {
	Actor  string
	DryRun bool
}

// write calls decide with the database as it is under the lock. A dry run takes no lock, and what it
// gathers is dropped.
func (s *Service) write(ctx context.Context, w Write, lock store.Lock, decide func(*fleet.Snapshot, *store.Tx) error) error {
	if w.DryRun {
		view := s.mirror.latest()
		return decide(view.Snapshot, &store.Tx{Revision: view.Position.Revision + 1, Version: view.Position.Version + 1, Now: view.now})
	}
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer s.mirror.nudge()
	return s.store.Write(ctx, w.Actor, lock, func(tx *store.Tx) error {
		before, err := s.mirror.fresh(ctx)
		if err != nil {
			return err
		}
		return decide(before, tx)
	})
}
