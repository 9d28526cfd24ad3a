package intent

import (
	"cmp"
	"context"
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

// writePolicies plans and stores the change that decide makes of the database as it is under the lock.
func (in *Intent) writePolicies(ctx context.Context, w Write, decide func(*fleet.Snapshot, *store.Tx) (change, error)) (written *Written, err error) {
	var draft *plan.Draft
	err = in.write(ctx, w, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		c, err := decide(before, tx)
		if err == nil {
			written, draft, err = c.carryOut(before, tx, w, in.allowances)
		}
		return err
	})
	in.completePlan(ctx, draft) // also that of a refusal

	// Searching the fleet for slips in selectors is costly, so only a dry run does it.
	if err == nil && w.DryRun {
		misses := query.Misses{Snapshot: written.After, Tenant: w.Tenant}
		written.Plan.Warnings = append(written.Plan.Warnings, misses.OfPlan(written.Plan, written.Policies)...)
	}
	return written, err
}

// carryOut checks and plans a change, and gathers its statements in tx. A change that its plan refuses has a draft too.
func (c change) carryOut(before *fleet.Snapshot, tx *store.Tx, w Write, allowed *allowances) (*Written, *plan.Draft, error) {
	if err := c.confine(w.Tenant); err != nil {
		return nil, nil, err
	}
	written, changed := c.compareWith(before, tx.Revision)
	after := before.WithPolicies(changed, c.delete)
	if err := checkQuotas(before, after); err != nil {
		return nil, nil, err
	}
	takeover, after, err := takeOver(before, after, w)
	if err != nil {
		return nil, nil, err
	}

	// The first grants go out with the policy, so that no QP is dropped to its minimum for want of one.
	grantRecords := after.RebalanceFor(before, changed, c.delete)
	after = after.WithGrantRecords(grantRecords)

	names := c.putNames()
	planned, refusal := plan.ForPolicies(before, after, names, c.delete)
	warnings := slices.Concat(c.warnings, lostExpiries(before, changed), takeover.warnings())
	planned.Warnings = slices.Insert(planned.Warnings, 0, warnings...)
	if takeover.refusal != nil {
		planned.Accepted = false
		takeover.refusal.Plan = planned.Plan
		return nil, planned, takeover.refusal
	}
	// A dry run gets no error, and is told of a refusal by its plan.
	accepted := refusal == nil || c.force
	if !accepted && !w.DryRun {
		return nil, planned, refusal
	}
	planned.Accepted = accepted
	if w.Tenant != "" && !w.DryRun {
		if err := allowed.spend(w.Tenant, changed, time.Now()); err != nil {
			return nil, nil, err
		}
	}

	tx.Trimmable = w.Tenant != "" || c.action == string(wire.PolicyExpired)
	tx.SetGrantRecords(grantRecords)
	c.storePolicies(tx, before, after, changed)
	deselected := after.Deselected(before, slices.Concat(names, c.delete))
	tx.Touch(deselected...)
	takeover.store(tx)

	written.Plan = planned.Plan
	written.After = after
	written.Awaited = slices.Concat(deselected, takeover.adopted)
	return written, planned, nil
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
