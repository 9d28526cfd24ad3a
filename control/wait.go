package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	// MaxWait is the longest that a request may wait for hosts.
	MaxWait = 5 * time.Minute
	// MaxWaiters is how many requests may wait on one replica, besides the tenants'.
	MaxWaiters = 1000
)

// Waiter holds one request's answer until the hosts have reported.
type Waiter struct {
	replica *Replica
	tenant  string
	wait    time.Duration
}

// Waiter reserves a place for a request that may wait so long. Take it before the write, so that a
// refusal stores nothing, and Close it after.
func (r *Replica) Waiter(tenant string, wait time.Duration) (*Waiter, error) {
	if wait > 0 {
		if err := r.waiting.enter(tenant); err != nil {
			return nil, err
		}
		r.Mirror.waiters.Add(1)
		loop.Wake(r.Hosts.reports.hurried)
	}
	return &Waiter{r, tenant, wait}, nil
}

// Close gives up the place.
func (w *Waiter) Close() {
	if w.wait > 0 {
		w.replica.Mirror.waiters.Add(-1)
		w.replica.waiting.leave(w.tenant)
	}
}

// until returns the first snapshot, from this one on, in which no report on these policies or from these
// hosts is awaited; or the last, if the time runs out. Time alone can end the wait for a lost host.
// A tenant waits for hosts that it does not see too, as its next QP may be on one of them.
func (w *Waiter) until(ctx context.Context, snapshot *fleet.Snapshot, names, hosts []string) *fleet.Snapshot {
	if w.wait == 0 {
		return snapshot
	}
	ctx, cancel := context.WithTimeout(ctx, w.wait)
	defer cancel()
	revision := snapshot.Position.Revision
	recheck := time.NewTicker(w.replica.timing.Sweep)
	defer recheck.Stop()
	for {
		view := w.replica.Mirror.latest()
		if !view.Position.Follows(snapshot.Position) {
			return snapshot
		}
		snapshot = view.Snapshot
		rejoining := time.Since(view.since) < w.replica.timing.Rejoin
		recent := func(t time.Time) bool { return rejoining || view.now.Sub(t).Abs() < w.replica.timing.Lease }
		for len(names) > 0 && !snapshot.Awaits(names[0], recent) {
			names = names[1:]
		}
		for len(hosts) > 0 && !snapshot.Host(hosts[0]).Lags(revision) {
			hosts = hosts[1:]
		}
		if len(names)+len(hosts) == 0 {
			return snapshot
		}
		select {
		case <-view.superseded:
		case <-recheck.C:
		case <-ctx.Done():
			return snapshot
		case <-w.replica.draining.Done():
			return snapshot
		}
	}
}

// Policy returns a policy with its status.
func (w *Waiter) Policy(ctx context.Context, snapshot *fleet.Snapshot, name string) (wire.Policy, error) {
	if snapshot.Policy(name) != nil {
		snapshot = w.until(ctx, snapshot, []string{name}, nil)
	}
	p := snapshot.Policy(name)
	if p == nil {
		return wire.Policy{}, NoPolicy(name)
	}
	return ShowPolicy(snapshot.SeenBy(w.tenant), p.Policy), nil
}

// Holders returns the hosts that may still hold a policy's limit where it no longer applies.
func (w *Waiter) Holders(ctx context.Context, snapshot *fleet.Snapshot, name string) []wire.Holder {
	return w.until(ctx, snapshot, []string{name}, nil).SeenBy(w.tenant).Holders(name)
}

// ShowPolicy returns one of a snapshot's policies with its status.
func ShowPolicy(snapshot *fleet.Snapshot, p *rules.Policy) wire.Policy {
	return wire.Policy{Spec: p.Spec, Revision: p.Revision, Status: snapshot.Status(p)}
}

// Answer reports on a write. It cannot fail, as the write is stored whatever happens now.
func (w *Waiter) Answer(ctx context.Context, written *Written, dryRun bool) wire.Applied {
	answer := wire.Applied{Policies: []wire.Policy{}, Deleted: written.Deleted, Plan: written.Plan}
	removed := slices.Concat(written.Deleted, written.prunedEarlier)
	names := slices.Clone(removed)
	for _, p := range written.Policies {
		answer.Policies = append(answer.Policies, wire.Policy{Spec: p.Spec})
		names = append(names, p.Name)
	}
	if dryRun {
		return answer
	}
	snapshot, err := w.replica.Mirror.Fresh(ctx)
	if err == nil {
		written.after = nil // it would keep every host's last report alive beside the next
		snapshot = w.until(ctx, snapshot, names, written.awaited)
	} else {
		snapshot = written.after
	}
	snapshot = snapshot.SeenBy(w.tenant)
	for _, name := range removed {
		if room := wire.MaxPageSize - len(answer.Holders); room > 0 {
			holders := snapshot.Holders(name)
			answer.Holders = append(answer.Holders, holders[:min(len(holders), room)]...)
		}
	}
	for i, p := range written.Policies {
		if present := snapshot.Policy(p.Name); present != nil && present.Revision == p.Revision && present.Equal(p.Spec) {
			answer.Policies[i] = ShowPolicy(snapshot, p)
			continue
		}
		// The status at hand is another revision's, and must not vouch for this one.
		answer.Policies[i] = wire.Policy{Spec: p.Spec, Revision: p.Revision, Status: &wire.PolicyStatus{State: policy.StateConverging}}
		answer.Plan.Warnings = append(answer.Plan.Warnings, fmt.Sprintf("policy %q was changed, deleted or expired before the hosts confirmed this revision.", p.Name))
	}
	return answer
}

// AwaitHosts returns the first snapshot in which these hosts are connected and have reported.
func (m *Mirror) AwaitHosts(ctx context.Context, names []string) (*fleet.Snapshot, error) {
	for {
		view := m.latest()
		if !slices.ContainsFunc(names, func(name string) bool {
			h := view.Host(name)
			return h == nil || !h.Connected() || h.Digest == nil || view.Position.Revision > 0 && !h.Current()
		}) {
			return view.Snapshot, nil
		}
		select {
		case <-view.superseded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
