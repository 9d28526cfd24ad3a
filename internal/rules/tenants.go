package rules

import (
	"cmp"
	"slices"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// A tenant's policies match only its own QPs, and come after the operators'. They take no part in the
// contest among caps, so the operators' policies decide a QP's limit as if there were no others, and a
// tenant's caps and budgets can then only lower it. Wherever that could cost an operator's limit,
// the tenant's policies stand back, and are rejected with the reason.

// reaches reports whether the policy may apply to QPs of the class, whatever its selector says.
func (p *Policy) reaches(class *rdma.Class) bool { return p.Tenant == "" || class.Tenant() == p.Tenant }

// resolveTenant adds a tenant's matching policies to what the operators' say.
func (r *Resolution) resolveTenant(policies []*Policy, pacing pacing) *Resolution {
	// Where an operator's limit has replaced the application's unseen one already, the tenant's cannot do that harm.
	judging := pacing
	judging.hidesOwnLimits = pacing.hidesOwnLimits && !r.operatorsLimit

	// build resolves with the tenant's policies in force, or with each of them refused with an outcome that is not zero.
	build := func(standBack policy.Outcome) *Resolution {
		var caps []Verdict
		budgets := slices.Clone(r.Budgets)
		for _, p := range policies {
			v := judging.judge(p, r.class)
			if standBack.Status != "" && !v.Status.Refused() {
				v = Verdict{Policy: p, Outcome: standBack}
			}
			if p.IsBudget() {
				budgets = append(budgets, v)
			} else {
				caps = append(caps, v)
			}
		}
		slices.SortStableFunc(caps, func(a, b Verdict) int { return cmp.Compare(a.Policy.Kbps, b.Policy.Kbps) })
		return newResolution(r.class, r.Caps, caps, budgets, pacing)
	}
	if r.keepsOldLimit {
		// The QP keeps an operator's old limit because a change was refused. The tenant's limit would replace that, and the
		// QP would have none once the tenant's policy went.
		return build(policy.Outcome{Status: policy.Rejected, Reason: policy.OperatorFailing})
	}
	whole := build(policy.Outcome{})
	if whole.TenantLowers() {
		whole.variants = &variants{whole: whole, build: build, barred: map[policy.Outcome]*Resolution{}}
	}
	return whole
}

// variants are one resolution with the tenant's policies in force, and those in which they stand back.
type variants struct {
	whole  *Resolution
	barred map[policy.Outcome]*Resolution
	build  func(standBack policy.Outcome) *Resolution
}

// lowerByTenant finds the tenant's cap that holds, if one is below the operator's.
func (r *Resolution) lowerByTenant() {
	lowest := best(r.TenantCaps)
	if lowest != nil && (!r.capped() || lowest.Limit.Rate() < r.Ceiling) {
		r.TenantCap = lowest
		r.Ceiling = lowest.Limit.Rate()
	}
	if !r.TenantLowers() || !r.capped() {
		return
	}

	// Without the tenant the QP would have its cap's burst at times, so it gets no larger one now.
	capBurst := r.Cap.Limit.MaxBurstBytes
	exceedsCapBurst := r.burst.MaxBurstBytes == 0 || r.burst.MaxBurstBytes > capBurst
	if capBurst != 0 && exceedsCapBurst {
		r.burst = r.Cap.Limit
	}
}

// TenantLowers reports whether a tenant's policy has a say in the QP's limit.
func (r *Resolution) TenantLowers() bool {
	// The tenant's budgets come last.
	return r.TenantCap != nil || len(r.Drawn) > 0 && r.Drawn[len(r.Drawn)-1].Policy.Tenant != ""
}

// tenantCapWins reports whether a tenant's cap holds, or should and cannot. Otherwise a lower cap does its work.
func (r *Resolution) tenantCapWins(v *Verdict) bool {
	if v == r.TenantCap {
		return true
	}
	noCapHolds := !r.capped() && r.TenantCap == nil
	wouldBeLowest := v.Policy.Kbps < r.Ceiling || noCapHolds
	return v.Status.Refused() && wouldBeLowest
}

// Whole returns the resolution as the resolver gave it, before Barred.
func (r *Resolution) Whole() *Resolution {
	if r.variants == nil {
		return r
	}
	return r.variants.whole
}

// Barred returns the resolution in which the tenant's policies stand back, and have this outcome. Like the
// resolver that it came from, it is not safe for concurrent use.
func (r *Resolution) Barred(why policy.Outcome) *Resolution {
	v := r.variants
	if v == nil {
		return r
	}
	if v.barred[why] == nil {
		v.barred[why] = v.build(why)
		v.barred[why].variants = v
	}
	return v.barred[why]
}

// Crowded reports whether a device with so many QPs that TakesSlot has no slots to spare for tenants. It
// has some while those QPs could not use half of them, whatever their limits. That depends on no policy,
// so no tenant's write can take a slot from an operator's limit, or from another tenant's.
func Crowded(device *rdma.Device, qps int) bool {
	limit := device.Capabilities.RateLimit
	return limit == nil || limit.Slots == nil || 2*qps >= int(*limit.Slots)
}

// NeedsSpareSlot reports whether the tenant's limit would take a slot that the QP would otherwise leave
// free. limited says that the QP has a limit of some kind now, and so a shaper.
func (r *Resolution) NeedsSpareSlot(limited bool) bool {
	if r.variants == nil || !r.TakesSlot {
		return false
	}
	// A new rate always takes a table entry, but a QP needs only one shaper however many policies limit it.
	hasShaperAnyway := limited || r.operatorsLimit
	return r.Traits.Slots == TableEntries || !hasShaperAnyway
}

// NoSpareSlot is the outcome of a tenant's policy that NeedsSpareSlot on a device that is Crowded.
var NoSpareSlot = policy.Outcome{Status: policy.Rejected, Reason: policy.SlotsReserved}

// Expiry returns when the named policy's limit should end if no agent is there to end it, or nil for
// never. A tenant's outlasts the operators' limits that it stands in for.
func (r *Resolution) Expiry(name string) *time.Time {
	p := r.Named(name)
	if p == nil {
		return nil
	}
	expiry := p.ExpiresAt
	if p.Tenant == "" || expiry == nil {
		return expiry
	}

	holding := slices.Clone(r.Drawn)
	if r.capped() {
		holding = append(holding, r.Cap)
	}
	for _, v := range holding {
		if v.Policy.Tenant != "" {
			continue
		}
		other := v.Policy.ExpiresAt
		if other == nil {
			return nil
		}
		if other.After(*expiry) {
			expiry = other
		}
	}
	return expiry
}

// despiteTenant gives an operator's cap or exemption the outcome that it would have, had the tenant's limit not failed.
// It reports whether that outcome holds: a cap's does if the QP is known to keep a limit within the cap.
func (r *Resolution) despiteTenant(v *Verdict, result Result) (policy.Outcome, bool) {
	if v != r.Cap || result.Status == policy.Enforced {
		return policy.Outcome{}, false
	}
	if v.Status == policy.Exempt {
		return v.Outcome, r.TenantLowers() || result.Within.RateKbps != 0
	}
	within := result.Within
	within.RateKbps = max(within.RateKbps, v.Limit.RateKbps)
	return v.Outcome, result.Within.RateKbps != 0 && within == v.Limit
}
