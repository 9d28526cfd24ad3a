package intent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"qpacer/control/plan"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/wire"
)

// A plan for a large fleet can take seconds, and an emergency cap must not wait for it. So a write whose plan is
// slow gives the lock up while the plan goes on. It then takes the lock again, is decided again, and keeps
// the plan if that still stands.

// maxStepsAside bounds how often one write gives the lock up. After that it plans under the lock, so it cannot starve.
const maxStepsAside = 2

// errSteppedAside ends an attempt at a write that has stored nothing, and must be made again.
var errSteppedAside = errors.New("the write has given up the lock")

// foresight is the costly part of a write of policies.
type foresight struct {
	of *proposal
	// grantRecords go out with the policies, so that no QP is dropped to its minimum for want of a first grant.
	grantRecords map[string]*budget.GrantRecord
	draft        *plan.Draft
	refusal      *wire.Problem
}

// foresee only reads snapshots, so it needs no lock.
func (p *proposal) foresee() *foresight {
	f := &foresight{of: p, grantRecords: p.firstGrants()}
	f.draft, f.refusal = plan.ForPolicies(p.before, p.after.WithGrantRecords(f.grantRecords), p.putNames(), p.delete)
	return f
}

func (p *proposal) firstGrants() map[string]*budget.GrantRecord {
	return p.after.RebalanceFor(p.before, p.changed, p.delete)
}

// carriedOverTo returns the foresight for a later proposal of the same write, or nil if its plan no longer stands.
func (f *foresight) carriedOverTo(later *proposal) *foresight {
	earlier := f.of
	if !later.repeats(earlier) {
		return nil
	}
	// A refusal stores nothing, so it may count as having come before the writes since.
	needsAccepting := f.refusal == nil && !later.force
	if needsAccepting && !plan.StillAccepted(earlier.before, later.before, later.after, later.putNames(), later.delete) {
		return nil
	}

	carried := *f
	carried.of = later
	if !later.before.AdmitsRebalanceOf(earlier.before) {
		carried.grantRecords = later.firstGrants()
	}
	return &carried
}

// repeats reports whether a proposal makes the same change as an earlier one, to the same revisions.
func (p *proposal) repeats(earlier *proposal) bool {
	if !p.before.Position.Follows(earlier.before.Position) {
		return false
	}
	samePolicies := slices.EqualFunc(p.put, earlier.put, sameButForExpiry) && slices.Equal(p.delete, earlier.delete)
	if !samePolicies || !slices.Equal(p.takeover.adopted, earlier.takeover.adopted) {
		return false
	}
	rewritten := func(name string) bool { return p.revisionBefore(name) != earlier.revisionBefore(name) }
	return !slices.ContainsFunc(slices.Concat(p.putNames(), p.delete), rewritten)
}

// revisionBefore is 0 for a policy that does not exist before the write.
func (p *proposal) revisionBefore(name string) int64 {
	if old := p.before.Policy(name); old != nil {
		return old.Revision
	}
	return 0
}

// sameButForExpiry allows for a ttl, which runs from the time at which a write is decided.
func sameButForExpiry(a, b *rules.Policy) bool {
	spec := a.Spec
	spec.ExpiresAt = b.ExpiresAt
	return spec.Equal(b.Spec)
}

// planning follows one write's plan through its attempts.
type planning struct {
	// patience is how long a plan may keep the lock.
	patience   time.Duration
	hasNoLock  bool
	stepsAside int
	// result is nil until a plan has been begun. It returns without waiting once ready is closed.
	result func() *foresight
	ready  chan struct{}
}

// foresightFor is called under the lock. It returns errSteppedAside if the plan goes on without that, and the
// caller must then await it before the next attempt.
func (pl *planning) foresightFor(p *proposal) (*foresight, error) {
	if pl.result != nil {
		if carried := pl.result().carriedOverTo(p); carried != nil {
			return carried, nil
		}
	}
	if pl.hasNoLock || pl.stepsAside == maxStepsAside {
		return p.foresee(), nil
	}

	pl.begin(p)
	select {
	case <-pl.ready:
		return pl.result(), nil
	case <-time.After(pl.patience):
		pl.stepsAside++
		return nil, errSteppedAside
	}
}

func (pl *planning) begin(p *proposal) {
	result := sync.OnceValue(p.foresee)
	ready := make(chan struct{})
	go func() {
		defer close(ready)
		// result panics again in the request's goroutine, where that costs only the request.
		defer func() { _ = recover() }()
		result()
	}()
	pl.result = result
	pl.ready = ready
}

// await returns once a channel is closed.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
