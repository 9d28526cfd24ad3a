package fleet

import (
	"slices"
	"sync"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// membership is a host's members. They are worked out when they are first needed, as most hosts' bids are up to date.
type membership struct {
	once    sync.Once
	members []budget.Member
}

// members lists the host's QPs that should draw on budgets, or that did when last reported. The server goes by these where it
// cannot use the host's bid.
func (h *Host) members(resolver func() *rules.Resolver) []budget.Member {
	h.membership.once.Do(func() { h.membership.members = membersOf(resolver(), h.Devices) })
	return h.membership.members
}

// missedBudgets spares a rebalance the members of most hosts while a new budget is on its way to all of them. It has the budgets
// that bids have missed, by the set that a host should have and the shapes that it has reported.
type missedBudgets map[setAndShapes][]*Policy

type setAndShapes struct {
	set    *PolicySet
	shapes *stream.List
}

// fewMissedBudgets is so few budgets that trying each on each class of QPs costs less than resolving those.
const fewMissedBudgets = 8

// mayMatch reports whether some of the host's QPs may be in a budget for which its bid does not speak.
func (m missedBudgets) mayMatch(h *Host) bool {
	if !h.bidIsFresh() || h.Shapes == nil || h.unreadableBid != "" {
		return true
	}
	key := setAndShapes{h.PolicySet, h.Shapes}
	missed, known := m[key]
	if !known {
		for _, p := range h.Desired {
			if p.Terms != nil && !h.bidsUnder(p.Terms) {
				missed = append(missed, p)
			}
		}
		m[key] = missed
	}

	matchesAClass := func(p *Policy) bool {
		return slices.ContainsFunc(h.Classes, func(class rdma.Class) bool { return p.Matches(&class) })
	}
	return len(missed) > fewMissedBudgets || slices.ContainsFunc(missed, matchesAClass)
}

// membersOf lists the members on some devices of one host.
func membersOf(resolver *rules.Resolver, devices []*Device) (members []budget.Member) {
	for like, resolver := range runsUnder(resolver, devices) {
		d := like[0]
		if !d.Source.CanEnforce() {
			continue
		}

		resolve := d.Resolving(resolver)
		routes := map[*rules.Resolution]*budget.Route{}
		for i := range d.Table.Groups {
			group := &d.Table.Groups[i]
			r := resolve(group)
			inBudget := len(r.Drawn)+len(group.Shaper.Budgets) > 0
			canHaveShare := r.Traits.Active(group.State) && group.Shaper.Reason != policy.NoShaper
			if !inBudget || !canHaveShare {
				continue
			}
			if group.Pacer && len(r.Drawn) > 0 {
				continue // these QPs are in shared shapers, which follow below
			}
			if routes[r] == nil {
				routes[r] = r.Route(&d.Target)
			}
			members = append(members, budget.Member{
				Route: routes[r],
				Drew:  group.Shaper.Budgets,
				Claim: r.Claim(group.Shaper.ApplicationKbps, budget.Hungry),
				QPs:   uint32(len(like) * group.QPNs.Len()),
				Limit: limitOf(&group.Shaper),
			})
		}

		if !d.hasPacedQPs() {
			continue
		}
		for shapers := range d.Shapers(resolver) {
			if shapers.Shared {
				member := d.sharedMember(shapers)
				for range like {
					members = append(members, member)
				}
			}
		}
	}
	return members
}

// limitOf is what a QP adds to a sum of limits, or 0 if it has none or only one that was lifted.
func limitOf(shaper *policy.Shaper) rdma.Kbps {
	if shaper.AppliedPolicy == "" && shaper.ApplicationKbps == 0 {
		return 0
	}
	return shaper.PartKbps()
}

// sharedMember sums up the QPs of one shared shaper. The member drew on a budget, or had a limit, only if all its QPs did.
func (d *Device) sharedMember(shaper Shapers) budget.Member {
	first := &d.Table.Groups[shaper.Parts[0].Group]
	member := budget.Member{Route: shaper.Route, Claim: shaper.Claim, Shared: true, Drew: slices.Clone(first.Shaper.Budgets)}
	var limits rdma.Kbps
	limited := true
	for _, part := range shaper.Parts {
		reported := &d.Table.Groups[part.Group].Shaper
		member.QPs += uint32(part.QPNs.Len())
		member.Drew = slices.DeleteFunc(member.Drew, func(name string) bool { return !slices.Contains(reported.Budgets, name) })
		limits += limitOf(reported) * rdma.Kbps(part.QPNs.Len())
		limited = limited && limitOf(reported) != 0
	}

	if limited {
		member.Limit = limits / rdma.Kbps(member.QPs)
	}
	return member
}
