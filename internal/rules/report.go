package rules

import (
	"slices"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

// This file turns a resolution and the device's answer into the status of each matching policy.

// Result is what came of giving a QP the limit that it should carry, or of lifting one.
type Result struct {
	// Outcome is Enforced if the QP is as it should be, and otherwise says why not.
	policy.Outcome
	budget.Allotment
	// Within, unless it is zero, is a limit that the QP is known to keep although a change for its tenant has not been made.
	Within rdma.Limit
}

// rank decides which matching policy gives the QP its own status: the first of those with the highest rank.
type rank uint8

const (
	// rankOverridden is a policy that has lost to another.
	rankOverridden rank = iota
	// rankWinner is a policy that has won.
	rankWinner
	// rankCarried is the winner whose limit the QP carries.
	rankCarried
	// rankRefused is a winner that cannot be enforced.
	rankRefused
)

// Report says how each matching policy fares. The QP's own status, in a Shaper that lacks only what
// is applied, is that of a winner that cannot be enforced, or else that of the winner that binds.
func (r *Resolution) Report(result Result) (shaper policy.Shaper, others []policy.Standing) {
	carried, _ := r.Carried(result.Allotment)
	shaper.Status = policy.Unmanaged
	highest := rankOverridden
	note := func(v *Verdict, wins bool) {
		standing := policy.Standing{Policy: v.Policy.Name, Outcome: policy.Outcome{Status: policy.Overridden}}
		ranked := rankOverridden
		if wins {
			standing.Outcome, ranked = r.judgeWinner(v, result, v.Policy == carried)
		}
		if ranked > highest {
			highest = ranked
			standing, shaper.Standing = shaper.Standing, standing // the displaced policy goes among the others
			shaper.RequestedKbps = v.Policy.Kbps
			if slices.Contains(r.Drawn, v) {
				shaper.RequestedKbps = rdma.Kbps(result.Share)
			}
		}
		if standing.Policy != "" {
			others = append(others, standing)
		}
	}

	for i := range r.Caps {
		note(&r.Caps[i], i == 0)
	}
	for i := range r.TenantCaps {
		note(&r.TenantCaps[i], r.tenantCapWins(&r.TenantCaps[i]))
	}
	for i := range r.Budgets {
		note(&r.Budgets[i], !r.Exempts(r.Budgets[i].Policy))
	}

	if binding := r.binding(result.Allotment); binding != nil {
		shaper.Budget = binding.Name
		shaper.Budgets = r.drawnNames
	}
	if shaper.Status == policy.Unmanaged && result.Reason != policy.ApplicationLower {
		shaper.Reason = result.Reason // what is left of a policy's limit, and why
	}
	return shaper, others
}

// judgeWinner returns a winner's outcome and rank. carried says that the QP should carry its limit.
func (r *Resolution) judgeWinner(v *Verdict, result Result, carried bool) (policy.Outcome, rank) {
	outcome := v.given(result, carried, slices.Index(r.Drawn, v))
	if despite, holds := r.despiteTenant(v, result); holds {
		outcome = despite
	}

	// A device's refusal shows in every winner's outcome, but it is the fault only of the winner whose limit was sent.
	causedRefusal := outcome.Status.Refused() && (v.Status.Refused() || carried)
	overflowed := result.Status == policy.Enforced && outcome.Reason == policy.TooManyPools
	switch {
	case causedRefusal || overflowed:
		return outcome, rankRefused
	case carried:
		return outcome, rankCarried
	}
	return outcome, rankWinner
}

// given is a winner's outcome, once the device has had its say. place is where a budget is among those drawn on, or -1.
func (v *Verdict) given(result Result, carried bool, place int) policy.Outcome {
	switch {
	case v.Status.Refused():
		return v.Outcome
	case v.Status == policy.Exempt && result.Reason == policy.LiftedToMax:
		return policy.Outcome{Status: policy.Exempt, Reason: policy.LiftedToMax}
	case v.Status == policy.Exempt && (result.Status == policy.Enforced || result.Share > 0):
		return v.Outcome
	case result.Status != policy.Enforced:
		return result.Outcome
	case place >= 0 && shortfall(result.Allotment, place).Status != policy.Enforced:
		return shortfall(result.Allotment, place)
	case carried && result.Reason == policy.ApplicationLower:
		return result.Outcome
	}
	return v.Outcome
}
