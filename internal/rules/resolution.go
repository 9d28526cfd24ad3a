package rules

import (
	"slices"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

// Resolution is what the policies say of one class of QPs on one device. It is never changed once made.
type Resolution struct {
	// Caps and Budgets are the matching policies of each kind, by precedence. The first cap wins. Every budget holds.
	// Caps are the operators' only, and a tenant's budgets come after theirs.
	Caps, Budgets []Verdict
	// TenantCaps are the tenant's, the lowest first. TenantCap is the one of them that lowers the QP's limit, or nil.
	TenantCaps []Verdict
	TenantCap  *Verdict
	// Cap is the best cap or exemption that the device can honour, or nil.
	Cap *Verdict
	// Drawn are the budgets that the QP draws on: those that the device can honour, and that no exemption outranks.
	Drawn      []*Verdict
	drawnNames []string
	// class has only the labels that some policy looks at.
	class rdma.Class
	// burst is what goes with a share: that of the first drawn budget that has one, or else the cap's.
	burst rdma.Limit
	// Floor and Ceiling bound the QP's share of its budgets: the device's range, under the QP's own cap.
	Floor, Ceiling rdma.Kbps
	maxKbps        rdma.Kbps
	// Traits are those of what would limit the QP: its driver, or the pacer.
	Traits *Traits
	// Unreachable is set where the agent cannot get at the QP, and OwnLimitUnknown where it cannot see the application's limit.
	Unreachable, OwnLimitUnknown bool
	// TakesSlot is set where a limit on the QP would use one of the device's shapers or rate-table entries.
	TakesSlot bool
	// operatorsLimit is set where an operator's policy limits the QP.
	operatorsLimit bool
	// keepsOldLimit is set where operators' policies match, but all are refused. The QP then keeps the limit that it has.
	keepsOldLimit bool
	// variants is nil unless a tenant's policy lowers the limit, or would if it were not barred.
	variants *variants
}

func newResolution(class rdma.Class, caps, tenantCaps, budgets []Verdict, pacing pacing) *Resolution {
	r := &Resolution{
		Caps:            caps,
		TenantCaps:      tenantCaps,
		Budgets:         budgets,
		Cap:             best(caps),
		class:           class,
		Floor:           pacing.min,
		Ceiling:         pacing.max,
		maxKbps:         pacing.max,
		Traits:          pacing.traits,
		Unreachable:     pacing.unreachable,
		OwnLimitUnknown: pacing.hidesOwnLimits,
	}
	if r.capped() {
		r.Ceiling = r.Cap.Limit.Rate()
	}
	r.draw()
	r.TakesSlot = r.Traits.Slots != NoSlots && pacing.paces(class.Type) && !class.Kernel

	// The operators' budgets come before the tenant's, so the first of a list shows whether it has any of theirs.
	drawsOnOperators := len(r.Drawn) > 0 && r.Drawn[0].Policy.Tenant == ""
	matchesOperators := len(caps) > 0 || len(budgets) > 0 && budgets[0].Policy.Tenant == ""
	r.operatorsLimit = r.capped() || drawsOnOperators
	r.keepsOldLimit = matchesOperators && r.Cap == nil && !r.operatorsLimit

	r.lowerByTenant()
	return r
}

// Class returns the QPs' class, with only the labels that some policy looks at.
func (r *Resolution) Class() *rdma.Class { return &r.class }

// capped reports whether an operator's cap, and not an exemption, holds for the QP.
func (r *Resolution) capped() bool { return r.Cap != nil && r.Cap.Status == policy.Enforced }

// best returns the first verdict that is no refusal, or nil.
func best(verdicts []Verdict) *Verdict {
	if i := slices.IndexFunc(verdicts, func(v Verdict) bool { return !v.Status.Refused() }); i >= 0 {
		return &verdicts[i]
	}
	return nil
}

// Named returns the matching policy of that name, or nil.
func (r *Resolution) Named(name string) *Policy {
	for _, verdicts := range [...][]Verdict{r.Caps, r.TenantCaps, r.Budgets} {
		if i := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Policy.Name == name }); i >= 0 {
			return verdicts[i].Policy
		}
	}
	return nil
}

// Wins reports whether the named policy is the winner among the caps, or a budget from which the QP is not exempt.
func (r *Resolution) Wins(name string) bool {
	if i := slices.IndexFunc(r.TenantCaps, func(v Verdict) bool { return v.Policy.Name == name }); i >= 0 {
		return r.tenantCapWins(&r.TenantCaps[i])
	}
	return len(r.Caps) > 0 && r.Caps[0].Policy.Name == name ||
		slices.ContainsFunc(r.Budgets, func(v Verdict) bool { return v.Policy.Name == name && !r.Exempts(v.Policy) })
}

// binding returns the budget that gives the QP least, or nil.
func (r *Resolution) binding(allotment budget.Allotment) *Policy {
	if len(r.Drawn) == 0 {
		return nil
	}
	return r.Drawn[min(int(allotment.Binding), len(r.Drawn)-1)].Policy
}

// Carried returns the policy whose limit the QP should carry, given what it gets of its budgets, and
// that limit. It is nil where the QP should carry none.
func (r *Resolution) Carried(allotment budget.Allotment) (*Policy, rdma.Limit) {
	limit := r.burst
	atCeiling := len(r.Drawn) == 0 || rdma.Kbps(allotment.Share) >= r.Ceiling
	switch {
	case r.TenantCap != nil && atCeiling:
		limit.RateKbps = r.TenantCap.Limit.RateKbps
		return r.TenantCap.Policy, limit
	case r.capped() && atCeiling:
		return r.Cap.Policy, r.Cap.Limit
	case len(r.Drawn) == 0:
		return nil, rdma.Limit{}
	}
	limit.RateKbps = allotment.Share
	return r.binding(allotment), limit
}
