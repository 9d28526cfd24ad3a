package rules

import (
	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

// Setting is a limit on a QP, and why it is there.
type Setting struct {
	// Policy names the policy that it serves. It is "" for an application's own limit, and for a lifted one.
	Policy string
	Limit  rdma.Limit
	// Lifted is set for a shaper at the device's maximum, which is as near to none as it gets.
	Lifted bool
}

// Holding is the setting that a QP has so far.
type Holding struct {
	Setting
	// Application is the limit that the QP's owner last asked for.
	Application rdma.Limit
}

// Goal returns the setting that a QP should have, given what it gets of its budgets. A policy is a cap, so an
// application's lower limit stays.
func (r *Resolution) Goal(has Holding, allotment budget.Allotment) Setting {
	if carried, limit := r.Carried(allotment); carried != nil {
		return has.cappedBy(carried, limit)
	}
	// A winner that the QP cannot carry is a refused change, which keeps the old limit.
	if r.keepsOldLimit && (r.Wins(has.Policy) || has.ofTenant()) {
		return has.Setting
	}
	return r.lifted(has)
}

// Fallback returns the setting for a QP whose goal does not fit the rate table: its old limit if that
// is the winner's, or else that of the best matching policy that fits.
func (r *Resolution) Fallback(has Holding, table *RateTable) Setting {
	if r.Wins(has.Policy) && !has.ofTenant() {
		return has.Setting
	}
	for i := range r.Caps {
		verdict := &r.Caps[i]
		if verdict.Status == policy.Exempt {
			return r.lifted(has)
		}
		goal := has.cappedBy(verdict.Policy, verdict.Limit)
		if verdict.Status == policy.Enforced && table.Admits(Move{From: has.Limit, To: goal.Limit, QPs: 1}) {
			return goal
		}
	}
	if r.Named(has.Policy) != nil || has.ofTenant() && r.operatorsLimit {
		return has.Setting
	}
	return r.lifted(has)
}

// ofTenant reports whether the limit is a tenant's, which may have stood in for an operator's.
func (s Setting) ofTenant() bool { return policy.TenantOf(s.Policy) != "" }

// cappedBy returns the setting under a policy's limit: that limit, or the application's own if that is lower.
func (h Holding) cappedBy(p *Policy, limit rdma.Limit) Setting {
	own := h.Application
	// No share is above the application's limit, so one that equals it is not the budget's doing.
	asLowAsShare := p.IsBudget() && own.RateKbps == limit.RateKbps
	if own.RateKbps != 0 && (own.RateKbps < limit.RateKbps || asLowAsShare) {
		return Setting{Limit: own}
	}
	return Setting{Limit: limit, Policy: p.Name}
}

// lifted returns the setting for a QP that no policy limits any more: its application's own limit, or none.
func (r *Resolution) lifted(has Holding) Setting {
	switch {
	case has.Policy == "":
		return has.Setting
	case has.Application.RateKbps == 0 && r.Traits.LiftsToMax:
		return r.Lifted()
	}
	return Setting{Limit: has.Application}
}

// Lifted is the setting that stands for no limit where the driver cannot remove one.
func (r *Resolution) Lifted() Setting {
	return Setting{Limit: rdma.Limit{RateKbps: uint32(r.maxKbps)}, Lifted: true}
}

// Reached is the outcome for a QP that has its goal.
func (s Setting) Reached() policy.Outcome {
	switch {
	case s.Lifted:
		return policy.Outcome{Status: policy.Enforced, Reason: policy.LiftedToMax}
	case s.Policy == "" && s.Limit.RateKbps != 0:
		return policy.Outcome{Status: policy.Enforced, Reason: policy.ApplicationLower}
	}
	return policy.Outcome{Status: policy.Enforced}
}
