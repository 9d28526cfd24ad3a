package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/store"
)

// renewalChunk bounds how many hosts' rows a renewal keeps from their reports at once.
const renewalChunk = 500

// renewLeases extends those of the hosts that are heard from, and ends the streams of those that are not.
func (hs *Hosts) renewLeases(ctx context.Context) error {
	for sessions := range slices.Chunk(hs.sessions.all(), renewalChunk) {
		var leases []store.Heard
		heard := make(map[string]time.Time, len(sessions))
		for _, ss := range sessions {
			if at := ss.link.LastHeard(); time.Since(at) > hs.timing.Lease {
				ss.end(errSilent)
			} else if at.After(ss.renewedFor) {
				leases = append(leases, store.Heard{Lease: ss.Lease, Ago: time.Since(at)})
				heard[ss.Connection] = at
			}
		}
		if len(leases) == 0 {
			continue
		}
		renewed, err := hs.store.Renew(ctx, leases)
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

// sweepLeases stores the end of the leases that have lapsed, whichever replica holds them, and of those that
// this one could not give up when their streams ended.
func (hs *Hosts) sweepLeases(ctx context.Context) error {
	view := hs.mirror.latest()
	if view.sweep != nil {
		err := view.arrears.watch(func() error { return hs.store.SweepLeases(ctx, *view.sweep) })
		if err != nil {
			return err
		}
	}
	return hs.releaseOwed(ctx, view.arrears)
}

func (hs *Hosts) releaseOwed(ctx context.Context, owed *arrears) error {
	leases := owed.owedReleases()
	if len(leases) == 0 {
		return nil
	}
	view, err := hs.mirror.freshView(ctx)
	if err != nil {
		return err
	}
	// Most were never stored, if hosts keep trying a database that cannot write.
	var stored []*store.Observation
	for _, lease := range leases {
		if h := view.stored.Host(lease.Host); h != nil && h.Connection == lease.Connection {
			stored = append(stored, &store.Observation{Lease: lease, Release: true})
		} else {
			owed.released(lease)
		}
	}
	for batch := range slices.Chunk(stored, maxBatchHosts) {
		if _, err := hs.observe(ctx, batch); err != nil {
			return err
		}
		for _, o := range batch {
			owed.released(o.Lease)
		}
	}
	return nil
}

// observe stores what snapshots follow, and returns the hosts for which the lease held.
func (hs *Hosts) observe(ctx context.Context, batch []*store.Observation) (held map[string]bool, err error) {
	defer hs.mirror.hurry()
	err = hs.mirror.latest().arrears.watch(func() error {
		held, err = hs.store.Observe(ctx, batch, hs.timing.Lease)
		return err
	})
	return held, err
}

// NoteOutdated raises agent_outdated for a host, which may be nil, whose agent was refused for its protocol.
func (hs *Hosts) NoteOutdated(ctx context.Context, name string, known *fleet.Host) error {
	if known != nil && !known.Connected() && known.OutdatedSince != nil {
		return nil // it tries every second or two
	}
	if err := hs.reports.record(ctx, &store.Observation{Lease: store.Lease{Host: name}, Outdated: true}, false); !errors.Is(err, errFenced) {
		return err
	}
	return nil
}
