package core

import (
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// This file keeps tenants' policies from harming the operators' limits.
//
// On each QP, the tenant's policies are either admitted or barred. Admitted policies help to set the QP's limit. Barred
// ones stand back: the operators' policies alone set the limit, and the tenant's report why they were left out. A QP's
// resolution has a variant for each case: Whole is with the tenant admitted, and Barred is with it barred.
//
// The tenant is barred where the device has refused a limit, or has no slot to spare. A slot is one of the device's
// hardware shapers or rate-table entries, of which it has only so many.

// admitTenants admits or bars the tenant of every QP afresh, if anything that bears on that has changed.
func (d *device) admitTenants() {
	if d.due.has(dueAdmission) && d.resolver.HasTenants() {
		slotTakers := 0
		for _, q := range d.qps {
			if q.resolution.TakesSlot {
				slotTakers++
			}
		}
		d.slots.crowded = rules.Crowded(d.description, slotTakers)
		for _, q := range d.qps {
			d.admit(q)
		}
	}
	d.due.remove(dueAdmission)
}

// admit admits or bars the tenant of one QP. If that is a change, it schedules the work that follows from it.
func (d *device) admit(q *qp) {
	next := q.admitted(q.resolution, d.slots.crowded)
	if next == q.resolution {
		return
	}

	if len(q.resolution.Drawn) > 0 || len(next.Drawn) > 0 {
		d.due.add(dueSharing)
	}
	if !samePayers(q.resolution, next) {
		d.freezeTally(q)
	}
	d.govern(q, next)
	d.due.add(dueAllQPs)
	d.revision++
}

// admitted returns the variant of a resolution that suits the QP now: whole, or with the tenant barred.
// crowded says that the device has no slot to spare for tenants.
func (q *qp) admitted(r *rules.Resolution, crowded bool) *rules.Resolution {
	r = r.Whole()
	hasLimit := q.inForce().RateKbps != 0
	lacksSlot := q.tenantRefusal == noTableEntry || crowded && r.NeedsSpareSlot(hasLimit)
	// A QP that gets no shaper can take no limit, whoever sets it. Barring the tenant would gain nothing there,
	// and would hide the true reason from the tenant.
	operatorsLimitRefused := q.refusal != notRefused && q.refusal != noShaper

	switch {
	case lacksSlot:
		return r.Barred(rules.NoSpareSlot)
	case operatorsLimitRefused:
		return r.Barred(policy.Outcome{Status: policy.Rejected, Reason: policy.OperatorFailing})
	case q.tenantRefusal != notRefused:
		return r.Barred(refusalOutcomes[q.tenantRefusal])
	}
	return r
}

// retryRewritten reports whether the policies that govern the QP differ between two resolutions. If so, it forgets
// the device's refusals, so that the limit is tried again. A change to an operator's policy clears both refusal and
// tenantRefusal. A change to a tenant's policy clears only tenantRefusal.
func (q *qp) retryRewritten(last, next *rules.Resolution) (rewritten bool) {
	if last == nil {
		return true
	}

	// Barring the tenant leaves only the operators' policies to compare. Any reason for barring would do.
	anyReason := rules.NoSpareSlot
	if !sameGovernors(last.Barred(anyReason), next.Barred(anyReason)) {
		q.refusal = notRefused
		rewritten = true // an operator who rewrites a policy expects it to be tried again
	}
	if !sameGovernors(last.Whole(), next.Whole()) {
		q.tenantRefusal = notRefused
		rewritten = true
	}
	return rewritten
}

// byTenant reports whether a tenant's policy has a say in the QP's limit, or set the one that it has.
func (c *condition) byTenant() bool {
	return c.resolution.TenantLowers() || policy.TenantOf(c.Policy) != ""
}

// assuredLimit returns a limit that the QP is sure to stay within, even while a change to its tenant's limit is pending
// or has failed. An operator's cap that is no lower can then still be reported as enforced. The result is zero if no
// tenant is involved, or if nothing is sure.
func (c *condition) assuredLimit(d *device) rdma.Limit {
	limit := c.inForce()
	if !c.byTenant() || limit.RateKbps == 0 {
		return rdma.Limit{}
	}

	// A tenant's change only replaces a limit with another. After any other doubt, the QP may have no limit.
	mayHaveNone := c.isUnsure() && c.cause != tenantChange
	// A strike is an interval in which the QP was measured to get past its limit.
	escapesLimit := c.strikes == maxStrikes
	shaping := c.traits().Active(c.state) && !escapesLimit
	if mayHaveNone || !shaping || d.listings.blind() {
		return rdma.Limit{}
	}

	// The hardware may have taken any rate that was sent and not confirmed. c.highest is the highest of those.
	limit.RateKbps = max(limit.RateKbps, c.highest)
	return limit
}
