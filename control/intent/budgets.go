package intent

import (
	"context"
	"time"

	"qpacer/control/auth"
	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/plumbing/loop"
	"qpacer/store"
)

// Hosts' reports gather between rebalances for at least the one, and at most the other.
const (
	rebalancePause        = 20 * time.Millisecond
	longestRebalancePause = 2 * time.Second
)

// KeepRebalancing moves the fleet budgets' grants whenever the fleet changes. Every replica does so: each
// step is stored under the intent lock, only if nothing that bears on it has been written meanwhile, and sent only then.
func (in *Intent) KeepRebalancing(ctx context.Context) {
	var settled *fleet.Snapshot
	for {
		view := in.mirror.Latest()
		started := time.Now()
		next := view.Superseded
		if !view.RebalancesLike(settled) {
			if grantRecords := view.Rebalance(); len(grantRecords) > 0 {
				in.mirror.Attempt(ctx, func(ctx context.Context) error { return in.rebalance(ctx, view.Snapshot, grantRecords) })
				next = nil
			}
		}
		settled = nil
		if next != nil {
			settled = view.Snapshot
		}
		// Over a large fleet this takes a while, and gets about a fifth of a core.
		if !loop.Pause(ctx, min(max(4*time.Since(started), rebalancePause), longestRebalancePause)) {
			return
		}
		if next != nil {
			select {
			case <-next:
			case <-ctx.Done():
			}
		}
	}
}

// rebalance stores a step that was decided without the lock, or if that is too late, decides one under it.
// Hosts go on reporting either way, as the lock does not keep them out.
func (in *Intent) rebalance(ctx context.Context, decidedOn *fleet.Snapshot, grantRecords map[string]*budget.GrantRecord) error {
	return in.write(ctx, Write{Actor: auth.SystemActor}, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		if !before.AdmitsRebalanceOf(decidedOn) {
			grantRecords = before.Rebalance()
		}
		tx.SetGrantRecords(grantRecords)
		return nil
	})
}
