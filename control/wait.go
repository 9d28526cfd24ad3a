package control

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/control/query"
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
		r.Mirror.AddWaiter()
		r.Hosts.NoteWaiter()
	}
	return &Waiter{r, tenant, wait}, nil
}

// Close gives up the place.
func (w *Waiter) Close() {
	if w.wait > 0 {
		w.replica.Mirror.RemoveWaiter()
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
		view := w.replica.Mirror.Latest()
		if !view.Position.Follows(snapshot.Position) {
			return snapshot
		}
		snapshot = view.Snapshot
		rejoining := time.Since(view.EpochBegan) < w.replica.timing.Rejoin
		recent := func(t time.Time) bool { return rejoining || view.Now.Sub(t).Abs() < w.replica.timing.Lease }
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
		case <-view.Superseded:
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
		return wire.Policy{}, intent.NoPolicy(name)
	}
	return query.ShowPolicy(snapshot.SeenBy(w.tenant), p.Policy), nil
}

// Holders returns the hosts that may still hold a policy's limit where it no longer applies.
func (w *Waiter) Holders(ctx context.Context, snapshot *fleet.Snapshot, name string) []wire.Holder {
	return w.until(ctx, snapshot, []string{name}, nil).SeenBy(w.tenant).Holders(name)
}

// Answer reports on a write. It cannot fail, as the write is stored whatever happens now.
func (w *Waiter) Answer(ctx context.Context, written *intent.Written, dryRun bool) wire.Applied {
	answer := wire.Applied{Policies: []wire.Policy{}, Deleted: written.Deleted, Plan: written.Plan}
	removed := slices.Concat(written.Deleted, written.PrunedEarlier)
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
		written.After = nil // it would keep every host's last report alive beside the next
		snapshot = w.until(ctx, snapshot, names, written.Awaited)
	} else {
		snapshot = written.After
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
			answer.Policies[i] = query.ShowPolicy(snapshot, p)
			continue
		}
		// The status at hand is another revision's, and must not vouch for this one.
		answer.Policies[i] = wire.Policy{Spec: p.Spec, Revision: p.Revision, Status: &wire.PolicyStatus{State: policy.StateConverging}}
		answer.Plan.Warnings = append(answer.Plan.Warnings, fmt.Sprintf("policy %q was changed, deleted or expired before the hosts confirmed this revision.", p.Name))
	}
	return answer
}

// Tenants' waiting requests count apart from MaxWaiters.
const (
	MaxWaitersPerTenant = 20
	maxTenantWaiters    = 1000
)

// waitingRoom counts one replica's waiting requests.
type waitingRoom struct {
	mu       sync.Mutex
	byTenant map[string]int
	all      int
}

func (w *waitingRoom) enter(tenant string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	const advice = "try again, or poll without wait"
	switch n := w.byTenant[tenant]; {
	case tenant == "" && n >= MaxWaiters, tenant != "" && n >= MaxWaitersPerTenant:
		return wire.RateLimited.Fieldf("wait", "%d requests are waiting already: %s", n, advice)
	case tenant != "" && w.all-w.byTenant[""] >= maxTenantWaiters:
		return wire.RateLimited.Fieldf("wait", "the server has no room for one more waiting request: %s", advice)
	case w.byTenant == nil:
		w.byTenant = map[string]int{}
	}
	w.byTenant[tenant]++
	w.all++
	return nil
}

func (w *waitingRoom) leave(tenant string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all--
	w.byTenant[tenant]--
	if w.byTenant[tenant] == 0 {
		delete(w.byTenant, tenant)
	}
}
