package core

import (
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// admitTenants looks again at where tenants' policies must stand back, if anything that bears on that has changed.
func (d *device) admitTenants() {
	if d.due.has(dueAdmission) && d.resolver.HasTenants() {
		qps := 0
		for _, q := range d.qps {
			if q.resolution.TakesSlot {
				qps++
			}
		}
		d.slots.crowded = rules.Crowded(d.description, qps)
		for _, q := range d.qps {
			d.admit(q)
		}
	}
	d.due.remove(dueAdmission)
}

// admit has the policies of a QP's tenant stand back, or return, if the QP now calls for that.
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

// admitted returns the variant of a resolution that suits the QP as it is now.
func (q *qp) admitted(r *rules.Resolution, crowded bool) *rules.Resolution {
	r = r.Whole()
	switch {
	case q.tenantRefusal == noTableEntry, crowded && r.NeedsSpareSlot(q.inForce().RateKbps != 0):
		return r.Barred(rules.NoSpareSlot)
	case q.refusal != notRefused && q.refusal != noShaper:
		return r.Barred(policy.Outcome{Status: policy.Rejected, Reason: policy.OperatorFailing})
	case q.tenantRefusal != notRefused:
		return r.Barred(refusalOutcomes[q.tenantRefusal])
	}
	return r
}

// retryRewritten forgets the refusals that a change of policies makes worth trying again, and reports
// whether the change bears on the QP. A tenant's does not retry what an operator's limit was refused.
func (q *qp) retryRewritten(last, next *rules.Resolution) (rewritten bool) {
	if last == nil {
		return true
	}
	// With the tenant's policies barred, only the operators' are compared.
	if !sameGovernors(last.Barred(rules.NoSpareSlot), next.Barred(rules.NoSpareSlot)) {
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

// within is a limit that the QP is known to keep while a change for its tenant has not been made, or zero.
func (c *condition) within(d *device) rdma.Limit {
	limit := c.inForce()
	if !c.byTenant() || limit.RateKbps == 0 {
		return rdma.Limit{}
	}
	mayHaveNone := c.isUnsure() && c.cause != tenantChange
	shaping := c.traits().Active(c.state) && c.strikes != maxStrikes
	if mayHaveNone || !shaping || d.listings.blind() {
		return rdma.Limit{}
	}
	limit.RateKbps = max(limit.RateKbps, c.highest)
	return limit
}
