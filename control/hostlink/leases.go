package hostlink

import (
	"context"
	"errors"
	"slices"
	"time"

	"qpacer/control/mirror"
	"qpacer/store"
)

// renewalChunk is how many leases one statement renews. It locks their hosts' rows, so their reports wait meanwhile.
const renewalChunk = 500

// RenewLeases extends the leases of the hosts that are heard from, and ends the streams of those that are not.
// Only one goroutine may call it.
func (s *Server) RenewLeases(ctx context.Context) error {
	sessions := s.sessions.all()
	s.forgetRenewalsExcept(sessions)
	for chunk := range slices.Chunk(sessions, renewalChunk) {
		if err := s.renew(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) forgetRenewalsExcept(sessions []*session) {
	kept := make(map[string]time.Time, len(sessions))
	for _, ss := range sessions {
		kept[ss.Connection] = s.renewedFor[ss.Connection]
	}
	s.renewedFor = kept
}

func (s *Server) renew(ctx context.Context, sessions []*session) error {
	var due []store.Heard
	heardAt := make(map[string]time.Time, len(sessions))
	for _, ss := range sessions {
		lastHeard := ss.link.LastHeard()
		silence := time.Since(lastHeard)
		switch {
		case silence > s.timing.Lease:
			ss.end(errSilent)
		case lastHeard.After(s.renewedFor[ss.Connection]):
			due = append(due, store.Heard{Lease: ss.Lease, Ago: silence})
			heardAt[ss.Connection] = lastHeard
		}
	}
	if len(due) == 0 {
		return nil
	}

	renewed, err := s.store.Renew(ctx, due)
	if err != nil {
		return err
	}
	for connection, at := range heardAt {
		if renewed[connection] {
			s.renewedFor[connection] = at
		}
	}
	return nil
}

// release gives up the lease of a stream that has ended, so that the host shows as cut off at once.
// If that fails, SweepLeases tries again, and none of the replica's hosts vouches meanwhile.
func (s *Server) release(ctx context.Context, ss *session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timing.Release)
	defer cancel()
	observation := &store.Observation{Lease: ss.Lease, Release: true}
	err := s.reports.store(ctx, observation, routine)
	if err != nil && !errors.Is(err, errFenced) {
		ss.writes.OweRelease(ss.Lease)
	}
}

// SweepLeases stores the end of the leases that have lapsed, whichever replica holds them, and of those that
// this one could not give up when their streams ended.
func (s *Server) SweepLeases(ctx context.Context) error {
	view := s.mirror.Latest()
	if view.Sweep != nil {
		err := view.Writes.Watch(func() error { return s.store.SweepLeases(ctx, *view.Sweep) })
		if err != nil {
			return err
		}
	}
	return s.releaseOwed(ctx, view.Writes)
}

// releaseOwed tries again to give up the leases that release could not.
func (s *Server) releaseOwed(ctx context.Context, owed *mirror.WriteHealth) error {
	leases := owed.OwedReleases()
	if len(leases) == 0 {
		return nil
	}
	view, err := s.mirror.FreshView(ctx)
	if err != nil {
		return err
	}
	// While hosts keep trying a database that cannot write, most of these leases were never stored, and need no write.
	var stored []*store.Observation
	for _, lease := range leases {
		h := view.Stored.Host(lease.Host)
		if h != nil && h.Connection == lease.Connection {
			stored = append(stored, &store.Observation{Lease: lease, Release: true})
		} else {
			owed.Released(lease)
		}
	}

	for batch := range slices.Chunk(stored, maxBatchHosts) {
		if _, err := s.observe(ctx, batch); err != nil {
			return err
		}
		for _, o := range batch {
			owed.Released(o.Lease)
		}
	}
	return nil
}

// observe stores what snapshots follow, and returns the hosts for which the lease held.
func (s *Server) observe(ctx context.Context, batch []*store.Observation) (held map[string]bool, err error) {
	defer s.mirror.PollIfAwaited()
	err = s.mirror.Latest().Writes.Watch(func() error {
		held, err = s.store.Observe(ctx, batch, s.timing.Lease)
		return err
	})
	return held, err
}
