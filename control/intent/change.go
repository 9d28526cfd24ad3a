package intent

import (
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
	Created  bool
	Plan     *wire.Plan
	// After is the snapshot that the plan foresaw.
	After *fleet.Snapshot
	// Awaited are the hosts that lost one of the policies, or another database's. They may hold it without ever having said so.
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
	// Only a dry run, which is there to be read, pays for the search.
	if err == nil && w.DryRun {
		misses := query.Misses{Snapshot: written.After, Tenant: w.Tenant}
		written.Plan.Warnings = append(written.Plan.Warnings, misses.OfPlan(written.Plan, written.Policies)...)
	}
	return written, err
}

func (c change) carryOut(before *fleet.Snapshot, tx *store.Tx, w Write, allowed *allowances) (*Written, *plan.Draft, error) {
	if err := c.confine(w.Tenant); err != nil {
		return nil, nil, err
	}
	written := &Written{Deleted: append([]string{}, c.delete...)}
	var names []string
	var changed []*rules.Policy
	for _, p := range c.put {
		if old := before.Policy(p.Name); old != nil && old.Equal(p.Spec) {
			p = old.Policy
		} else {
			p = p.At(tx.Revision)
			changed = append(changed, p)
			written.Created = old == nil
			if old != nil && old.ExpiresAt != nil && p.ExpiresAt == nil {
				c.warnings = append(c.warnings, fmt.Sprintf("policy %q was to expire at %s, and now never does.", p.Name, old.ExpiresAt.Format(time.RFC3339)))
			}
		}
		names = append(names, p.Name)
		written.Policies = append(written.Policies, p)
	}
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
	planned, refusal := plan.ForPolicies(before, after, names, c.delete)
	planned.Warnings = slices.Insert(planned.Warnings, 0, append(c.warnings, takeover.warnings()...)...)
	if takeover.refusal != nil {
		planned.Accepted = false
		takeover.refusal.Plan = planned.Plan
		return nil, planned, takeover.refusal
	}
	// A dry run is told of the refusal by its plan.
	if refusal != nil && !w.DryRun && !c.force {
		return nil, planned, refusal
	}
	if w.Tenant != "" && !w.DryRun {
		if err := allowed.spend(w.Tenant, changed, time.Now()); err != nil {
			return nil, nil, err
		}
	}
	tx.Trimmable = w.Tenant != "" || c.action == string(wire.PolicyExpired)
	planned.Accepted = refusal == nil || c.force
	written.Plan = planned.Plan
	written.After = after
	tx.SetGrantRecords(grantRecords)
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
	written.Awaited = after.Deselected(before, slices.Concat(names, c.delete))
	tx.Touch(written.Awaited...)
	takeover.store(tx)
	written.Awaited = append(written.Awaited, takeover.adopted...)
	return written, planned, nil
}

func (c change) audit(tx *store.Tx, action string, before, after *fleet.Policy) {
	var name string
	content := func(p *fleet.Policy) *wire.Policy {
		if p == nil {
			return nil
		}
		name = p.Name
		return &wire.Policy{Spec: p.Spec, Revision: p.Revision}
	}
	was := content(before)
	is := content(after)
	if c.action != "" {
		action = c.action
	}
	store.Audit(tx, action, "policies/"+name, was, is)
}
