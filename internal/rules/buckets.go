package rules

import (
	"time"

	"qpacer/internal/budget"
	"qpacer/rdma"
)

// CapAlone returns the rate that the QP's caps allow whatever its budgets give it, or 0 if it has none, and when that expires.
func (r *Resolution) CapAlone() (rateKbps uint32, expiry *time.Time) {
	if r.Ceiling >= rdma.MaxQPRate {
		return 0, nil
	}
	carried, limit := r.Carried(budget.Allotment{Share: uint32(r.Ceiling)})
	return limit.RateKbps, r.Expiry(carried.Name)
}

// LastBudgetExpiry is when the QP will draw on no budget any more, or nil if one does not expire.
func (r *Resolution) LastBudgetExpiry() (last *time.Time) {
	for _, v := range r.Drawn {
		expiry := v.Policy.ExpiresAt
		if expiry == nil {
			return nil
		}
		if last == nil || expiry.After(*last) {
			last = expiry
		}
	}
	return last
}
