package intent

import (
	"context"
	"time"

	"qpacer/control/auth"
	"qpacer/control/fleet"
	"qpacer/control/mirror"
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
	// done is the last snapshot that had no grant to move or whose step was stored. A step looks at the changes since.
	var done *fleet.Snapshot
	// dropped is set if the last step gave way to another write. The next then does not.
	dropped := false
	for {
		view := in.afterFleetWideWrite(ctx)
		started := time.Now()
		var grantRecords map[string]*budget.GrantRecord
		if !view.RebalancesLike(settled) {
			grantRecords = view.Rebalance(done)
		}
		settled = view.Snapshot
		mayDrop := !dropped
		dropped = false
		if len(grantRecords) == 0 {
			done = view.Snapshot
		} else {
			in.mirror.Attempt(ctx, func(ctx context.Context) (err error) {
				dropped, err = in.rebalance(ctx, view.Snapshot, grantRecords, mayDrop)
				if err == nil && !dropped {
					done = view.Snapshot
				}
				return err
			})
			settled = nil
		}

		// Over a large fleet a rebalance takes a while. Pausing four times as long keeps it to a fifth of a core.
		pause := min(max(4*time.Since(started), shortestRebalancePause), longestRebalancePause)
		if dropped {
			pause = shortestRebalancePause
		}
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

// longestWaitForHosts bounds how long a step waits for the hosts to confirm a write.
const longestWaitForHosts = 500 * time.Millisecond

// afterFleetWideWrite returns the latest view, once most hosts have confirmed what has been written. A step before that would
// rest on bids that are about to change, and its grants would hold up the confirmations.
func (in *Intent) afterFleetWideWrite(ctx context.Context) *mirror.View {
	ctx, cancel := context.WithTimeout(ctx, longestWaitForHosts)
	defer cancel()
	for {
		view := in.mirror.Latest()
		if !view.ManyHostsBehind() || await(ctx, view.Superseded) != nil {
			return view
		}
	}
}

// rebalance stores a step that was decided without the lock. If that is too late, it decides one under the lock, which
// keeps no host from reporting but makes every write wait. So a step that may be dropped is dropped instead. It also
// gives way to a write that is planning a budget, whose first grants it would outdate.
func (in *Intent) rebalance(ctx context.Context, decidedOn *fleet.Snapshot, grantRecords map[string]*budget.GrantRecord, mayDrop bool) (dropped bool, err error) {
	var budgetWriteEnded chan struct{}
	err = in.write(ctx, Write{Actor: auth.SystemActor}, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		budgetWriteEnded = in.budgetWriteEnded
		tooLate := !before.AdmitsRebalanceOf(decidedOn)
		dropped = mayDrop && (tooLate || !isClosed(budgetWriteEnded))
		if dropped {
			return nil
		}
		if tooLate {
			grantRecords = before.Rebalance(nil)
		}
		tx.SetGrantRecords(grantRecords)
		return nil
	})
	if err != nil || !dropped {
		return false, err
	}

	// The next step must begin from a snapshot that has the write.
	if err := await(ctx, budgetWriteEnded); err != nil {
		return true, err
	}
	_, err = in.mirror.Fresh(ctx)
	return true, err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
