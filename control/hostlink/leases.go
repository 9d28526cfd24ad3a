package hostlink

import (
	"context"
	"slices"
	"time"

	"qpacer/control/mirror"
	"qpacer/store"
)

// renewalChunk bounds how many hosts' rows a renewal keeps from their reports at once.
const renewalChunk = 500

// RenewLeases extends those of the hosts that are heard from, and ends the streams of those that are not.
func (s *Server) RenewLeases(ctx context.Context) error {
	for sessions := range slices.Chunk(s.sessions.all(), renewalChunk) {
		var leases []store.Heard
		heard := make(map[string]time.Time, len(sessions))
		for _, ss := range sessions {
			if at := ss.link.LastHeard(); time.Since(at) > s.timing.Lease {
				ss.end(errSilent)
			} else if at.After(ss.renewedFor) {
				leases = append(leases, store.Heard{Lease: ss.Lease, Ago: time.Since(at)})
				heard[ss.Connection] = at
			}
		}
		if len(leases) == 0 {
			continue
		}
		renewed, err := s.store.Renew(ctx, leases)
		if err != nil {
			return err
		}
		for _, ss := range sessions {
			if renewed[ss.Connection] {
				ss.renewedFor = heard[ss.Connection]
			}
		}
	}
	return nil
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

func (s *Server) releaseOwed(ctx context.Context, owed *mirror.WriteHealth) error {
	leases := owed.OwedReleases()
	if len(leases) == 0 {
		return nil
	}
	view, err := s.mirror.FreshView(ctx)
	if err != nil {
		return err
	}
	// Most were never stored, if hosts keep trying a database that cannot write.
	var stored []*store.Observation
	for _, lease := range leases {
		if h := view.Stored.Host(lease.Host); h != nil && h.Connection == lease.Connection {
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
