package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/control/query"
	"qpacer/policy"
	"qpacer/wire"
)

// MaxWait is the longest that a request may wait for hosts.
const MaxWait = 5 * time.Minute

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

// until returns the first snapshot, from this one on, in which no report is awaited on the named policies or from the
// named hosts. If the time runs out or the database goes back in time, it returns the last snapshot before that.
// A tenant waits for hosts that it does not see too, as its next QP may be on one of them.
func (w *Waiter) until(ctx context.Context, snapshot *fleet.Snapshot, names, hosts []string) *fleet.Snapshot {
	if w.wait == 0 {
		return snapshot
	}
	ctx, cancel := context.WithTimeout(ctx, w.wait)
	defer cancel()
	revision := snapshot.Position.Revision
	// The wait for a lost host ends with time alone, which brings no new snapshot.
	recheck := time.NewTicker(w.replica.timing.Sweep)
	defer recheck.Stop()

	for {
		view := w.replica.Mirror.Latest()
		if !view.Position.Follows(snapshot.Position) {
			return snapshot
		}
		snapshot = view.Snapshot

		// A host may be on its way back if it was lost within a lease, or this replica has only just found its database.
		rejoining := time.Since(view.EpochBegan) < w.replica.timing.Rejoin
		recent := func(t time.Time) bool { return rejoining || view.Now.Sub(t).Abs() < w.replica.timing.Lease }
		survey := snapshot.Survey()
		for len(names) > 0 && !survey.Awaits(names[0], recent) {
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
	return query.ShowPolicy(snapshot.SeenBy(w.tenant).Survey(), p.Policy), nil
}

// Holders returns the hosts that may still hold a policy's limit where it no longer applies.
func (w *Waiter) Holders(ctx context.Context, snapshot *fleet.Snapshot, name string) []wire.Holder {
	return w.until(ctx, snapshot, []string{name}, nil).SeenBy(w.tenant).Holders(name)
}

// Answer reports on a write. It cannot fail, as the write is stored whatever happens now.
func (w *Waiter) Answer(ctx context.Context, written *intent.Written, dryRun bool) wire.Applied {
	answer := wire.Applied{Policies: []wire.Policy{}, Deleted: written.Deleted, Plan: written.Plan}
	if dryRun {
		for _, p := range written.Policies {
			answer.Policies = append(answer.Policies, wire.Policy{Spec: p.Spec})
		}
		return answer
	}

	removed := slices.Concat(written.Deleted, written.PrunedEarlier)
	snapshot := w.untilConfirmed(ctx, written, removed).SeenBy(w.tenant)
	for _, name := range removed {
		if room := wire.MaxPageSize - len(answer.Holders); room > 0 {
			holders := snapshot.Holders(name)
			answer.Holders = append(answer.Holders, holders[:min(len(holders), room)]...)
		}
	}

	survey := snapshot.Survey()
	for _, p := range written.Policies {
		present := snapshot.Policy(p.Name)
		isStillStored := present != nil && present.Revision == p.Revision && present.Equal(p.Spec)
		if isStillStored {
			answer.Policies = append(answer.Policies, query.ShowPolicy(survey, p))
			continue
		}

		// The status at hand is another revision's, and must not vouch for this one.
		unconfirmed := wire.Policy{Spec: p.Spec, Revision: p.Revision, Status: &wire.PolicyStatus{State: policy.StateConverging}}
		answer.Policies = append(answer.Policies, unconfirmed)
		warning := fmt.Sprintf("policy %q was changed, deleted or expired before the hosts confirmed this revision.", p.Name)
		answer.Plan.Warnings = append(answer.Plan.Warnings, warning)
	}
	return answer
}

// untilConfirmed waits for the hosts to report on a write. If the database is away, it returns what the plan foresaw.
func (w *Waiter) untilConfirmed(ctx context.Context, written *intent.Written, removed []string) *fleet.Snapshot {
	snapshot, err := w.replica.Mirror.Fresh(ctx)
	if err != nil {
		return written.After
	}
	written.After = nil // it would keep every host's last report in memory beside the next

	names := slices.Clone(removed)
	for _, p := range written.Policies {
		names = append(names, p.Name)
	}
	return w.until(ctx, snapshot, names, written.Awaited)
}
