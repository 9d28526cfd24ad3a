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

// The bounds of the pause between two rebalances, in which hosts' reports gather.
const (
	shortestRebalancePause = 20 * time.Millisecond
	longestRebalancePause  = 2 * time.Second
)

// KeepRebalancing moves the fleet budgets' grants whenever the fleet changes. Every replica does so.
// That is safe because each step is checked and stored under the intent lock, and hosts are sent only what is stored.
func (in *Intent) KeepRebalancing(ctx context.Context) {
	// settled is the last snapshot, if it had no grant to move, and otherwise nil.
	var settled *fleet.Snapshot
	for {
		view := in.mirror.Latest()
		started := time.Now()
		var grantRecords map[string]*budget.GrantRecord
		if !view.RebalancesLike(settled) {
			grantRecords = view.Rebalance()
		}
		settled = view.Snapshot
		if len(grantRecords) > 0 {
			in.mirror.Attempt(ctx, func(ctx context.Context) error { return in.rebalance(ctx, view.Snapshot, grantRecords) })
			settled = nil
		}

		// Over a large fleet a rebalance takes a while. Pausing four times as long keeps it to a fifth of a core.
		pause := min(max(4*time.Since(started), shortestRebalancePause), longestRebalancePause)
		if !loop.Pause(ctx, pause) {
			return
		}
		if settled != nil {
			select {
			case <-view.Superseded:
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
