package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/rdma"
	"qpacer/wire"
)

// frozenWarnings name the budgets that cannot give the planned raises yet. Call it after the last prediction.
func (p *planner) frozenWarnings() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(p.raising)) {
		if p.after.FrozenBy(p.raising[name]) > 0 {
			warnings = append(warnings, fmt.Sprintf("policy %q can raise no grant until every host that it selects has reported since the "+
				"database was restored, so its QPs may get less than planned. Drain those that are off.", name))
		}
	}
	return warnings
}

// budgetPlans sums up each budget that changes, and warns of labels that its QPs lack.
func (p *planner) budgetPlans() (plans []wire.BudgetPlan, warnings []string) {
	tallies := map[string]*budgetTally{}
	for name, s := range p.subjects {
		if s.Terms != nil && p.changed[name] {
			tallies[name] = &budgetTally{terms: s.Terms, sharers: map[string]bool{}}
		}
	}

	warnings = p.frozenWarnings()
	if len(tallies) == 0 {
		return nil, warnings
	}

	forecast := p.forecastOf(p.will, reachedDevices)
	for _, m := range forecast.members {
		share := rdma.Kbps(m.allotment().Share)
		for _, draw := range m.shapers.route.Draws {
			if t := tallies[draw.Terms.Name]; t != nil {
				t.addQPs(draw, share, m.qps*len(m.devices))
			}
		}
	}

	for pool, shares := range forecast.Pools {
		if t := tallies[pool.Budget]; t != nil {
			t.addPool(shares, forecast.absences[pool])
		}
	}

	statuses := p.before.Survey()
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		t := tallies[name]
		if t.QPs == 0 {
			continue
		}
		t.Policy = name
		t.OvercommitKbps = &t.overcommit
		if old := p.before.Policy(name); old != nil && old.Terms != nil {
			t.UsedKbps = statuses.Status(old.Policy).UsedKbps
		}
		plans = append(plans, t.BudgetPlan)
		warnings = append(warnings, t.warnings()...)
	}
	return plans, warnings
}

// budgetTally gathers the plan of one budget, and what its warnings need.
type budgetTally struct {
	wire.BudgetPlan
	terms *budget.Terms
	// overcommit is by how much the pools' limits may exceed the budget, from any cause.
	overcommit rdma.Kbps
	// away is the charge of the hosts that are away.
	away rdma.Kbps
	// pooled is set if some QP has the label that per names.
	pooled bool
	// sharers are the QPs' values of the label that share_by names.
	sharers map[string]bool
}

func (t *budgetTally) addQPs(draw budget.Draw, share rdma.Kbps, qps int) {
	t.QPs += qps
	t.MinShareKbps = min(cmp.Or(t.MinShareKbps, share), share)
	t.MaxShareKbps = max(t.MaxShareKbps, share)
	t.pooled = t.pooled || draw.Value != ""
	t.sharers[draw.Sharer] = true
}

func (t *budgetTally) addPool(shares rdma.Kbps, absent fleet.Absent) {
	t.Pools++
	t.BudgetKbps = min(t.BudgetKbps+t.terms.Rate, rdma.MaxRate)
	t.GrantedKbps = min(t.GrantedKbps+shares+absent.Charged, rdma.MaxRate)
	t.away += absent.Charged
	t.overcommit += max(shares+absent.MayHold, t.terms.Rate) - t.terms.Rate
}

func (t *budgetTally) warnings() (warnings []string) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf("policy %q ", t.Policy)+fmt.Sprintf(format, args...))
	}

	if t.terms.Per != "" && !t.pooled {
		warn("has no QP with the label %q, so all share one pool: check per.", t.terms.Per)
	}

	entitled := slices.Sorted(maps.Keys(t.terms.Entitlements))
	absent := slices.DeleteFunc(entitled, func(value string) bool { return t.sharers[value] })
	noneHasLabel := len(t.sharers) == 1 && t.sharers[""]
	if t.terms.ShareBy != "" && noneHasLabel {
		warn("has no QP with the label %q, so all count as one value: check share_by.", t.terms.ShareBy)
	} else if len(absent) > 0 {
		warn("has no QP now for %d of its shares, such as %s=%s. Those are lent to the others.", len(absent), t.terms.ShareBy, absent[0])
	}

	if t.away > reserves(t.terms.Rate) {
		warn("keeps %s for hosts that cannot be reached. Drain those that are off to get it back.", t.away.Rounded())
	}
	return warnings
}

// reserves is about what the hosts with no QPs hold of a pool. So little is not worth a warning.
func reserves(rate rdma.Kbps) rdma.Kbps { return rate / 100 }
