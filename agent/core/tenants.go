package core

import (
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// room follows whether a device has slots to spare for tenants' limits.
type room struct {
	crowded bool
	// readmit is set once a QP has come or gone, or has gained or lost a slot.
	readmit bool
}

// admitTenants looks again at where tenants' policies must stand back.
func (d *device) admitTenants() {
	if d.readmit && d.resolver.HasTenants() {
		qps := 0
		for _, q := range d.qps {
			if q.resolution.TakesSlot {
				qps++
			}
		}
		d.crowded = rules.Crowded(d.description, qps)
		for _, q := range d.qps {
			d.admit(q)
		}
	}
	d.readmit = false
}

func (d *device) admit(q *qp) {
	if next := d.admitted(q, q.resolution); next != q.resolution {
		d.sharesStale = d.sharesStale || len(q.resolution.Drawn)+len(next.Drawn) > 0
		if !samePayers(q.resolution, next) {
			d.regovern(q)
		}
		d.govern(q, next)
		d.allStale = true
		d.revision++
	}
}

// admitted returns the variant of a resolution that suits the QP as it is now.
func (d *device) admitted(q *qp, r *rules.Resolution) *rules.Resolution {
	switch r = r.Whole(); {
	case q.tenantRefusal == noTableEntry, d.crowded && r.NeedsSpareSlot(q.inForce().RateKbps != 0):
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
	if last, next := last.Barred(rules.NoSpareSlot), next.Barred(rules.NoSpareSlot); !sameGovernors(last, next) {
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
	if !c.byTenant() || limit.RateKbps == 0 || c.isUnsure() && !c.bounded || d.blind() || !c.traits().Active(c.state) || c.strikes == maxStrikes {
		return rdma.Limit{}
	}
	limit.RateKbps = max(limit.RateKbps, c.highest)
	return limit
}
