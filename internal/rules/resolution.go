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
	// operatorsLimit is set where an operator's policy limits the QP, and keepsOldLimit where all that match are refused.
	operatorsLimit, keepsOldLimit bool
	// variants is nil unless a tenant's policy lowers the limit, or would if it were not barred.
	variants *variants
}

func newResolution(class rdma.Class, caps, tenantCaps, budgets []Verdict, pacing pacing) *Resolution {
	r := &Resolution{Caps: caps, TenantCaps: tenantCaps, Budgets: budgets, Cap: best(caps), class: class, Floor: pacing.min, Ceiling: pacing.max, maxKbps: pacing.max}
	r.Traits = pacing.traits
	r.Unreachable = pacing.unreachable
	r.OwnLimitUnknown = pacing.hidesOwnLimits
	if r.capped() {
		r.Ceiling = r.Cap.Limit.Rate()
	}
	r.draw()
	r.TakesSlot = r.Traits.Slots != NoSlots && pacing.types&typeBit(class.Type) != 0 && !class.Kernel
	r.operatorsLimit = r.capped() || len(r.Drawn) > 0 && r.Drawn[0].Policy.Tenant == ""
	r.keepsOldLimit = r.Cap == nil && !r.operatorsLimit && (len(caps) > 0 || len(budgets) > 0 && budgets[0].Policy.Tenant == "")
	r.lowerByTenant()
	return r
}

// Class returns the QPs' class, with only the labels that some policy looks at.
func (r *Resolution) Class() *rdma.Class { return &r.class }

func (r *Resolution) capped() bool { return r.Cap != nil && r.Cap.Status == policy.Enforced }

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
	switch atCeiling := len(r.Drawn) == 0 || rdma.Kbps(allotment.Share) >= r.Ceiling; {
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

// Result is what came of giving a QP the limit that it should carry, or of lifting one.
type Result struct {
	// Outcome is Enforced if the QP is as it should be, and otherwise says why not.
	policy.Outcome
	budget.Allotment
	// Within, unless it is zero, is a limit that the QP is known to keep although a change for its tenant has not been made.
	Within rdma.Limit
}

// The policy with the highest of these claims gives the QP its own status.
const (
	claimLost = iota
	claimWins
	claimCarried
	claimRefused
)

// Report says how each matching policy fares. The QP's own status, in a Shaper that lacks only what
// is applied, is that of a winner that cannot be enforced, or else that of the winner that binds.
func (r *Resolution) Report(result Result) (shaper policy.Shaper, others []policy.Standing) {
	carried, _ := r.Carried(result.Allotment)
	shaper.Status = policy.Unmanaged
	rank := claimLost
	note := func(v *Verdict, wins bool) {
		standing := policy.Standing{Policy: v.Policy.Name, Outcome: policy.Outcome{Status: policy.Overridden}}
		if wins {
			standing.Outcome = v.given(result, v.Policy == carried, slices.Index(r.Drawn, v))
			if outcome, holds := r.despiteTenant(v, result); holds {
				standing.Outcome = outcome
			}
		}
		claim := claimWins
		switch {
		case !wins:
			claim = claimLost
		case standing.Status.Refused() && (v.Status.Refused() || v.Policy == carried), result.Status == policy.Enforced && standing.Reason == policy.TooManyPools:
			claim = claimRefused
		case v.Policy == carried:
			claim = claimCarried
		}
		if claim > rank {
			rank = claim
			standing, shaper.Standing = shaper.Standing, standing // the one displaced goes among the others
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
