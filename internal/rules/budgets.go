package rules

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

// termsOf returns what a normalised spec says of sharing, or nil if it is no budget.
func termsOf(spec policy.Spec) *budget.Terms {
	if spec.Scope == policy.ScopeQP {
		return nil
	}
	terms := &budget.Terms{
		Name: spec.Name, Rate: *spec.RateKbps, Fleet: spec.Scope == policy.ScopeFleet, Per: spec.Per, ShareBy: spec.ShareBy,
		OfTenant: policy.TenantOf(spec.Name) != "", Entitlements: make(map[string]budget.Entitlement, len(spec.Shares)),
	}
	terms.Everywhere = terms.Fleet && spec.Per == "" && spec.DeviceSelector == ""
	for value, share := range spec.Shares {
		terms.Entitlements[value] = budget.Entitlement{Weight: *share.Weight, Guarantee: share.GuaranteeKbps()}
	}

	// Hosts and servers of different releases must agree on the shape, so the way in which it is made must never change.
	shape := fnv.New64a()
	_, _ = fmt.Fprintf(shape, "%q %q %q %q %q %d", spec.Scope, spec.DeviceSelector, spec.QPSelector, spec.Per, spec.ShareBy, spec.Priority)
	terms.Shape = max(shape.Sum64(), 1)
	return terms
}

// Exempts reports whether an exemption of higher priority takes the QP out of a budget.
func (r *Resolution) Exempts(p *Policy) bool {
	if len(r.Caps) == 0 || p.Tenant != "" {
		return false
	}
	winner := &r.Caps[0]
	return winner.Policy.IsExemption() && winner.Reason != policy.AgentOutdated && winner.Policy.Priority > p.Priority
}

// draw finds the budgets that the QP draws on, and the burst that goes with its share.
func (r *Resolution) draw() {
	for i := range r.Budgets {
		if v := &r.Budgets[i]; !v.Status.Refused() && !r.Exempts(v.Policy) {
			r.Drawn = append(r.Drawn, v)
		}
	}
	if len(r.Drawn) > budget.MaxDraws {
		r.refuseExcessBudgets()
	}

	// The first budget that shapes bursts decides them, and otherwise the cap does.
	if r.capped() {
		r.burst = r.Cap.Limit
	}
	for _, v := range slices.Backward(r.Drawn) {
		if v.Policy.ShapesBursts() {
			r.burst = v.Limit
		}
	}
	for _, v := range r.Drawn {
		r.drawnNames = append(r.drawnNames, v.Policy.Name)
	}
}

// refuseExcessBudgets keeps Drawn to budget.MaxDraws. The last to be written are left out, so that a new budget is refused
// and displaces none. A tenant's budgets get the places that the operators' leave.
func (r *Resolution) refuseExcessBudgets() {
	byAge := slices.SortedStableFunc(slices.Values(r.Drawn), func(a, b *Verdict) int {
		return cmp.Or(cmp.Compare(a.Policy.Tenant, b.Policy.Tenant), cmp.Compare(a.Policy.Revision, b.Policy.Revision))
	})
	for _, v := range byAge[budget.MaxDraws:] {
		v.Outcome = policy.Outcome{Status: policy.Rejected, Reason: policy.TooManyBudgets}
	}
	r.Drawn = slices.DeleteFunc(r.Drawn, func(v *Verdict) bool { return v.Status.Refused() })
}

// Route returns what the QP draws on, on one device.
func (r *Resolution) Route(device *Target) *budget.Route {
	value := func(key string) string { return valueOf(key, device, &r.class) }
	route := &budget.Route{Device: device.Name, Draws: make([]budget.Draw, len(r.Drawn))}
	if r.Traits.Slots == TableEntries {
		route.TableSlots = device.Capabilities.Slots()
	}
	for i, v := range r.Drawn {
		route.Draws[i] = budget.Draw{Terms: v.Policy.Terms, Value: value(v.Policy.Per), Sharer: value(v.Policy.ShareBy)}
	}
	return route
}

// CanShareRoute reports whether a route that Route gave for one of a host's devices serves another too. It does where
// the pools and sharers are the same, and nothing on it belongs to one device.
func (r *Resolution) CanShareRoute(route *budget.Route, other *Target) bool {
	differs := func(draw budget.Draw) bool {
		return !draw.Terms.Fleet ||
			draw.Value != valueOf(draw.Terms.Per, other, &r.class) ||
			draw.Sharer != valueOf(draw.Terms.ShareBy, other, &r.class)
	}
	return r.Traits.Slots != TableEntries && !slices.ContainsFunc(route.Draws, differs)
}

// RoutesAlike reports whether like QPs on two of the resolver's devices, on one host, take part in budgets as one.
// They do not where a device has pools of its own.
func (d *DeviceResolver) RoutesAlike(a, b *Target) bool {
	differ := func(key string) bool {
		ours, placed := a.Lookup(key)
		theirs, alsoPlaced := b.Lookup(key)
		return ours != theirs || placed != alsoPlaced
	}
	return !slices.ContainsFunc(d.budgets, func(p *Policy) bool {
		return !p.Terms.Fleet || differ(p.Per) || differ(p.ShareBy)
	})
}

// Claim returns what a QP may ask of its budgets, given the limit that its application set, or 0.
func (r *Resolution) Claim(application, want rdma.Kbps) budget.Claim {
	claim := budget.Claim{Floor: r.Floor, Want: want, Ceiling: max(r.Ceiling, r.Floor)}
	if application != 0 {
		claim.Ceiling = max(min(r.Ceiling, application), r.Floor)
	}
	return claim
}

// Idle is the allotment of a QP that takes no part in its budgets, as it cannot send. Its goal is still a limit.
func (r *Resolution) Idle() budget.Allotment { return budget.Allotment{Share: uint32(r.Floor)} }

// shortfall says why one of the QP's budgets does not hold although the QP has its share, or is Enforced.
func shortfall(allotment budget.Allotment, place int) policy.Outcome {
	switch {
	case allotment.Overflowed.Has(place):
		return policy.Outcome{Status: policy.Rejected, Reason: policy.TooManyPools}
	case allotment.TooSmall.Has(place):
		return policy.Outcome{Status: policy.Rejected, Reason: policy.BudgetTooSmall}
	case allotment.Ungranted.Has(place):
		return policy.Outcome{Status: policy.Pending, Reason: policy.AwaitingRoom}
	}
	return policy.Outcome{Status: policy.Enforced}
}
