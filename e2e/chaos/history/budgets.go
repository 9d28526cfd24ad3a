package history

import (
	"fmt"
	"slices"

	"qpacer/policy"
	"qpacer/rdma"
)

// pool names the QPs that share an amount. The device is "" for a fleet budget.
type pool struct{ policy, device string }

func (p pool) String() string {
	if p.device == "" {
		return p.policy
	}
	return p.policy + " on " + p.device
}

// sum is a pool's limits: all of them, and those that are at their device's minimum.
type sum struct {
	all, minimums rdma.Kbps
	// counted is how much of each shared shaper is in all.
	counted map[string]rdma.Kbps
}

// add counts the QPs of a shared shaper only until they reach its rate.
func (s *sum) add(qp QP, devices map[string]Range) {
	limit := qp.Kbps
	if id := qp.Shared.ID; id != "" {
		if s.counted == nil {
			s.counted = map[string]rdma.Kbps{}
		}
		limit = min(limit, qp.Shared.Kbps-s.counted[id])
		s.counted[id] += limit
	}
	s.all += limit
	if qp.Kbps == devices[qp.Device].Min {
		s.minimums += limit
	}
}

// addUp sums the limits of the QPs under budgets, by pool.
func addUp(qps []QP, scopeOf func(string) policy.Scope, devices map[string]Range) map[pool]sum {
	sums := map[pool]sum{}
	for _, qp := range qps {
		key := pool{policy: qp.Policy}
		scope := scopeOf(qp.Policy)
		if scope != policy.ScopeDevice && scope != policy.ScopeFleet {
			continue
		}
		if scope == policy.ScopeDevice {
			key.device = qp.Device
		}
		s := sums[key]
		s.add(qp, devices)
		sums[key] = s
	}
	return sums
}

// budgets checks that in each snapshot a budget's limits add up to no more than its rate. A lowered
// rate binds once it has been called enforced. Only QPs at their device's minimum may go over.
func (h *History) budgets(of population, lines map[string]*timeline) Result {
	result := Result{Check: of.budgetCheck}
	var shared, tight, overcommitted int
	summed := map[string]bool{}
	for _, snapshot := range h.Snapshots {
		promised := slices.DeleteFunc(slices.Clone(of.qps(snapshot)), func(qp QP) bool { return h.unpromised(qp, lines[qp.Policy], snapshot.Span) })
		sums := addUp(promised, func(name string) policy.Scope { return h.Scopes[name] }, h.Devices)
		for key, limits := range sums {
			window := lines[key.policy].window(snapshot.Span)
			if len(window) == 0 || hasDelete(window) {
				continue
			}
			var budget rdma.Kbps
			for _, commit := range window {
				budget = max(budget, commit.Kbps)
			}
			result.Examined++
			summed[key.policy] = true
			if len(limits.counted) > 0 {
				shared++
			}
			switch {
			case limits.all-limits.minimums > budget:
				result.violated("the limits of %s added up to %s at %s, above its %s", key, limits.all, snapshot.Span, budget)
			case limits.all > budget:
				overcommitted++
			case limits.all >= budget*99/100:
				tight++
			}
		}
	}
	result.Summary = fmt.Sprintf("%d sums of %d budgets in %d snapshots, %d of them with a shared shaper; %d within 1%% of the budget, %d over it by minimums only",
		result.Examined, len(summed), len(h.Snapshots), shared, tight, overcommitted)
	return result
}
