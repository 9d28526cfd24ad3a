package query

import (
	"cmp"
	"fmt"
	"slices"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/wire"
)

// candidates lists the policies that match a group of QPs, each with why it won or lost.
func candidates(snapshot *fleet.Snapshot, tenant string, d Located, group *stream.QPGroup) []wire.Candidate {
	resolution := d.Resolving(snapshot.Resolver().For(&d.Target))(group)
	reported := slices.Collect(group.Standings)
	origin := originOf(&group.Shaper, &d.Description)
	list := []wire.Candidate{}
	draws := resolution.Route(&d.Target).Draws

	// Each list has one kind of policy, with the one that ranks first at its head.
	for _, ranked := range [][]rules.Verdict{resolution.Caps, resolution.TenantCaps, resolution.Budgets} {
		for _, verdict := range ranked {
			p := verdict.Policy
			c := wire.Candidate{Priority: p.Priority, Rate: p.Rate, Scope: p.Scope, Per: p.Per, ShareBy: p.ShareBy, Won: resolution.Wins(p.Name)}
			c.Policy = p.Name
			c.Status = policy.Overridden

			at := slices.IndexFunc(reported, func(s policy.Standing) bool { return s.Policy == p.Name })
			isUnconfirmed := at < 0 || d.Source.HasAgent() && !d.Host.Current()
			switch {
			case !c.Won:
				c.Why = "lost: " + whyLost(p, ranked[0].Policy, resolution, &group.Shaper)
			case isUnconfirmed:
				c.Status = policy.Pending
				c.Why = verdictOn(p, ranked, &policy.Shaper{}, noLimit) + "; the host has yet to confirm it"
			default:
				c.Outcome = reported[at].Outcome
				c.Binds = origin == fromBudget && p.Name == group.Shaper.Budget
				c.Why = verdictOn(p, ranked, &group.Shaper, origin) + "; " + plan.Describe(c.Outcome, group.Shaper.Mechanism, p, d.Description, plan.Is)
			}

			// A tenant is not shown the status of an operator's budget, which sums up other tenants' traffic too.
			maySeeStatus := tenant == "" || p.Tenant == tenant
			if p.IsBudget() && maySeeStatus {
				c.Budget = snapshot.Status(p).BudgetStatus
			}
			if i := slices.IndexFunc(draws, func(draw budget.Draw) bool { return draw.Terms == p.Terms }); i >= 0 {
				c.Pool = draws[i].Value
				c.Share = draws[i].Sharer
				c.Why += place(draws[i])
			}
			list = append(list, c)
		}
	}
	return list
}

// verdictOn says what part a policy that has not lost plays, by the QP's shaper if that is known.
func verdictOn(p *rules.Policy, ranked []rules.Verdict, shaper *policy.Shaper, origin limitOrigin) string {
	switch {
	case !p.IsBudget() && p.Tenant != "":
		return "applies, as a tenant's cap does where it is the lowest"
	case !p.IsBudget() && policy.TenantOf(shaper.AppliedPolicy) != "":
		return fmt.Sprintf("won, %s, but the tenant's own %q is lower", whyWon(ranked), shaper.AppliedPolicy)
	case !p.IsBudget():
		return "won, " + whyWon(ranked)
	case !slices.Contains(shaper.Budgets, p.Name) || origin == noLimit || origin == fromLifting:
		return "applies, as every budget that matches does"
	case origin == fromApplication:
		return "holds too, but has room for all that the application's own limit allows"
	case origin == fromDevice:
		return "holds too, but has room for all that the device's maximum allows"
	case origin == fromCap:
		return fmt.Sprintf("holds too, but the cap %q is lower", shaper.AppliedPolicy)
	case shaper.Budget != p.Name && p.ShareBy != "":
		return fmt.Sprintf("holds too, and its weights and guarantees divide what its QPs get of %q, which binds", shaper.Budget)
	case shaper.Budget != p.Name:
		return fmt.Sprintf("holds too, but %q gives the QP less", shaper.Budget)
	case len(shaper.Budgets) == 1:
		return "binds, as the QP's only budget"
	}
	return fmt.Sprintf("binds, as it gives the QP least of its %d budgets", len(shaper.Budgets))
}

// place says where in a budget a QP is, if it has more than one place.
func place(draw budget.Draw) (text string) {
	label := func(key, value string) string {
		if value == "" {
			return "QPs with no " + key
		}
		return key + "=" + value
	}
	if draw.Terms.Per != "" {
		text += "; its pool is that of " + label(draw.Terms.Per, draw.Value)
	}
	if draw.Terms.ShareBy != "" {
		text += "; its share is that of " + label(draw.Terms.ShareBy, draw.Sharer)
	}
	return text
}

func whyWon(ranked []rules.Verdict) string {
	winner := ranked[0].Policy
	switch {
	case len(ranked) == 1:
		return "as the only cap that matches"
	case winner.Priority != ranked[1].Policy.Priority:
		return "with the highest priority"
	case winner.Kbps != ranked[1].Policy.Kbps:
		return "with the lowest rate at its priority"
	}
	return "with the first name at its priority and rate"
}

func whyLost(p, winner *rules.Policy, resolution *rules.Resolution, shaper *policy.Shaper) (why string) {
	switch {
	case p.Tenant != "":
		why = fmt.Sprintf("%q is as low or lower, and a tenant's policy can only lower a limit", cmp.Or(resolution.TenantCap, resolution.Cap).Policy.Name)
	case p.IsBudget():
		why = fmt.Sprintf("the exemption %q has a higher priority", resolution.Caps[0].Policy.Name)
	case winner.Priority != p.Priority:
		why = fmt.Sprintf("%q has a higher priority, %d against %d", winner.Name, winner.Priority, p.Priority)
	case winner.Kbps != p.Kbps:
		why = fmt.Sprintf("%q has the same priority and a lower rate, %s against %s", winner.Name, winner.Rate, p.Rate)
	default:
		why = fmt.Sprintf("%q has the same priority and rate, and comes first by name", winner.Name)
	}
	if shaper.AppliedPolicy == p.Name {
		why += "; the QP carries its limit all the same, as the winner's is not in force"
	}
	return why
}
