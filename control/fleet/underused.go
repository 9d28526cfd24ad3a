package fleet

import (
	"qpacer/internal/budget"
	"qpacer/rdma"
)

// UnderusedBudgets names the budgets with a pool that is less than half used while it holds back the bursts of two
// or more QPs. Each such QP has a shaper of its own, so none can use what the others leave. Tenants' own budgets
// are left out, as they are not the operator's to change.
func (v *Survey) UnderusedBudgets() (names []string) {
	s := v.snapshot
	pausing := map[string]bool{}
	for _, h := range s.Hosts {
		if !h.Listening() {
			continue
		}
		for _, use := range h.bid.Uses {
			if use.Pausing > 0 {
				pausing[use.Pool.Budget] = true
			}
		}
	}

	for _, p := range s.Policies {
		isOperatorsBudget := p.Terms != nil && p.Tenant == ""
		if isOperatorsBudget && pausing[p.Name] && s.underused(p.Terms, v.hostsFor(p.Name)) {
			names = append(names, p.Name)
		}
	}
	return names
}

// poolUse is what hosts report of one pool.
type poolUse struct {
	// pausing counts the QPs whose bursts their limits hold back.
	pausing int
	sent    rdma.Kbps
	// unknown is set where some QPs are not measured, and so may be using the rest.
	unknown bool
}

func (s *Snapshot) underused(terms *budget.Terms, hosts []standIn) bool {
	pools := map[poolID]poolUse{}
	resolver := s.lazyResolver()
	for _, h := range hosts {
		if h.Drained() {
			continue
		}
		stakes, _ := s.stakesOf(h.Host, terms, resolver)
		for _, st := range stakes {
			pool := pools[st.poolID()]
			for _, use := range st.uses {
				pool.pausing += int(use.Pausing)
				pool.sent = min(pool.sent+use.Sent, rdma.MaxRate)
				pool.unknown = pool.unknown || use.Unmeasured > 0 || !h.Listening()
			}
			pools[st.poolID()] = pool
		}
	}

	for _, pool := range pools {
		if pool.pausing >= 2 && !pool.unknown && pool.sent < terms.Rate/2 {
			return true
		}
	}
	return false
}
