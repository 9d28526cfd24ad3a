package intent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/control/query"
	"qpacer/internal/rules"
	"qpacer/store"
	"qpacer/wire"
)

// Written is what a write of policies did, or in a dry run would do.
type Written struct {
	// Policies are those in the request, as stored.
	Policies []*rules.Policy
	Deleted  []string
	// Created is for a write of one policy, and is set if that is new.
	Created bool
	Plan    *wire.Plan
	// After is the snapshot that the plan foresaw.
	After *fleet.Snapshot
	// Awaited are the hosts from which the write takes a policy, which may be one of another database.
	// They may hold it without ever having said so.
	Awaited []string
	// PrunedEarlier are the owner's policies that an earlier write removed, and that hosts may still hold.
	PrunedEarlier []string
}

// change is a decided write of policies.
type change struct {
	put    []*rules.Policy
	delete []string
	// action names it in the audit log, if not plainly create, update or delete.
	action string
	// force stores it even if its plan refuses it.
	force bool
	// warnings come before the plan's own.
	warnings []string
}

// decider makes a change of the database as it is under the lock. It may be called more than once for one write.
type decider func(*fleet.Snapshot, *store.Tx) (change, error)

// writePolicies plans and stores a change.
func (in *Intent) writePolicies(ctx context.Context, w Write, decide decider) (*Written, error) {
	written, draft, err := in.planAndStore(ctx, w, decide)
	in.completePlan(ctx, draft) // also that of a refusal

	// Searching the fleet for slips in selectors is costly, so only a dry run does it.
	if err == nil && w.DryRun {
		misses := query.Misses{Snapshot: written.After, Tenant: w.Tenant}
		written.Plan.Warnings = append(written.Plan.Warnings, misses.OfPlan(written.Plan, written.Policies)...)
	}
	return written, err
}

// planAndStore makes attempts at a write, until one has its plan in time.
func (in *Intent) planAndStore(ctx context.Context, w Write, decide decider) (written *Written, draft *plan.Draft, err error) {
	if w.Tenant != "" && !w.DryRun {
		leave, err := acquire(ctx, in.tenantsWriting)
		if err != nil {
			return nil, nil, err
		}
		defer leave()
	}
	ended := make(chan struct{})
	defer close(ended)

	planning := planning{patience: in.planPatience, hasNoLock: w.DryRun}
	attempt := func(before *fleet.Snapshot, tx *store.Tx) error {
		c, err := decide(before, tx)
		if err != nil {
			return err
		}
		p, err := c.propose(before, tx.Revision, w)
		if err != nil {
			return err
		}
		foreseen, err := planning.foresightFor(p)
		if err != nil {
			if p.changesBudget() {
				in.budgetWriteEnded = ended
			}
			return err
		}
		written, draft, err = foreseen.carryOut(tx, w, in.allowances)
		return err
	}

	for {
		err := in.write(ctx, w, store.LockIntent, attempt)
		if !errors.Is(err, errSteppedAside) {
			return written, draft, err
		}
		if err := await(ctx, planning.ready); err != nil {
			return nil, nil, err
		}
	}
}

// proposal is a change that has passed the checks which need no plan.
type proposal struct {
	change
	// after lacks the grants that go with the change.
	before, after *fleet.Snapshot
	written       *Written
	// changed are those of the policies to put that differ from the stored ones.
	changed  []*rules.Policy
	takeover takeover
}

// propose sets a change against the snapshot on which it was decided. revision is the one that its policies get.
func (c change) propose(before *fleet.Snapshot, revision int64, w Write) (p *proposal, err error) {
	if err := c.confine(w.Tenant); err != nil {
		return nil, err
	}
	p = &proposal{change: c, before: before}
	p.written, p.changed = c.compareWith(before, revision)
	p.after = before.WithPolicies(p.changed, c.delete)
	if err := checkQuotas(before, p.after); err != nil {
		return nil, err
	}
	p.takeover, p.after, err = takeOver(before, p.after, w)
	return p, err
}

func (p *proposal) changesBudget() bool {
	wasBudget := func(name string) bool { return p.before.Policy(name).IsBudget() }
	return slices.ContainsFunc(p.changed, (*rules.Policy).IsBudget) || slices.ContainsFunc(p.delete, wasBudget)
}

// carryOut gathers a write's statements in tx, unless it is refused. One that its plan refuses has a draft too.
func (f *foresight) carryOut(tx *store.Tx, w Write, allowed *allowances) (*Written, *plan.Draft, error) {
	p := f.of
	draft := f.draft
	warnings := slices.Concat(p.warnings, lostExpiries(p.before, p.changed), p.takeover.warnings())
	draft.Warnings = slices.Insert(draft.Warnings, 0, warnings...)
	if refusal := p.takeover.refusal; refusal != nil {
		draft.Accepted = false
		refusal.Plan = draft.Plan
		return nil, draft, refusal
	}
	// A dry run gets no error, and is told of a refusal by its plan.
	accepted := f.refusal == nil || p.force
	if !accepted && !w.DryRun {
		return nil, draft, f.refusal
	}
	draft.Accepted = accepted
	if w.Tenant != "" && !w.DryRun {
		if err := allowed.spend(w.Tenant, p.changed, time.Now()); err != nil {
			return nil, nil, err
		}
	}

	tx.Trimmable = w.Tenant != "" || p.action == string(wire.PolicyExpired)
	tx.SetGrantRecords(f.grantRecords)
	p.storePolicies(tx, p.before, p.after, p.changed)
	deselected := p.after.Deselected(p.before, slices.Concat(p.putNames(), p.delete))
	tx.Touch(deselected...)
	p.takeover.store(tx)

	written := p.written
	written.Plan = draft.Plan
	written.After = p.after.WithGrantRecords(f.grantRecords)
	written.Awaited = slices.Concat(deselected, p.takeover.adopted)
	return written, draft, nil
}

// compareWith finds the policies that differ from the stored ones, and gives them the new revision. The others keep theirs.
func (c change) compareWith(before *fleet.Snapshot, revision int64) (written *Written, changed []*rules.Policy) {
	written = &Written{Deleted: append([]string{}, c.delete...)}
	for _, p := range c.put {
		old := before.Policy(p.Name)
		if old != nil && old.Equal(p.Spec) {
			p = old.Policy
		} else {
			p = p.At(revision)
			changed = append(changed, p)
			written.Created = old == nil
		}
		written.Policies = append(written.Policies, p)
	}
	return written, changed
}

func (c change) putNames() (names []string) {
	for _, p := range c.put {
		names = append(names, p.Name)
	}
	return names
}

// lostExpiries warns of each policy that was to expire and no longer does, as leaving out a ttl is easily overlooked.
func lostExpiries(before *fleet.Snapshot, changed []*rules.Policy) (warnings []string) {
	for _, p := range changed {
		old := before.Policy(p.Name)
		if old != nil && old.ExpiresAt != nil && p.ExpiresAt == nil {
			warnings = append(warnings, fmt.Sprintf("policy %q was to expire at %s, and now never does.", p.Name, old.ExpiresAt.Format(time.RFC3339)))
		}
	}
	return warnings
}

// storePolicies gathers the puts and deletes, each with its audit record.
func (c change) storePolicies(tx *store.Tx, before, after *fleet.Snapshot, changed []*rules.Policy) {
	for _, p := range changed {
		old := before.Policy(p.Name)
		action := "policy.create"
		if old != nil {
			action = "policy.update"
		}
		tx.PutPolicy(p)
		c.audit(tx, action, old, after.Policy(p.Name))
	}
	for _, name := range c.delete {
		tx.DeletePolicy(name)
		c.audit(tx, "policy.delete", before.Policy(name), nil)
	}
}

// audit records the change to one policy. before is nil for a new one, and after for one that is deleted.
func (c change) audit(tx *store.Tx, action string, before, after *fleet.Policy) {
	name := cmp.Or(before, after).Name
	store.Audit(tx, cmp.Or(c.action, action), "policies/"+name, forAudit(before), forAudit(after))
}

func forAudit(p *fleet.Policy) *wire.Policy {
	if p == nil {
		return nil
	}
	return &wire.Policy{Spec: p.Spec, Revision: p.Revision}
}
