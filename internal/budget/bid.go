package budget

import (
	"cmp"
	"maps"
	"slices"
)

// emptyBid is that of a host with no QP in any pool.
func (h *Host) emptyBid() Bid {
	bid := Bid{Serial: h.Grants.Serial}
	for _, grant := range h.Grants.Pools {
		bid.Granted = append(bid.Granted, Grant{Pool: grant.Pool, Kbps: grant.Kbps})
	}
	return bid
}

// bid sums up the division for the server.
func (d *hostDivision) bid(budgets []*Terms) Bid {
	bid := d.host.emptyBid()
	bid.Shapes = make(map[string]uint64, len(budgets))
	for _, terms := range budgets {
		bid.Shapes[terms.Name] = terms.Shape
	}
	places := make(map[*Use]int, len(d.uses))
	for i, use := range slices.SortedFunc(maps.Values(d.uses), func(a, b *Use) int { return a.compare(*b) }) {
		places[use], bid.Uses = i, append(bid.Uses, *use)
	}
	// A device's own pools bear on the fleet's, through any QP that draws on both.
	inFleet := map[string]bool{}
	for _, l := range d.lanes {
		if slices.ContainsFunc(l.Draws, func(draw Draw) bool { return draw.Terms.Fleet }) {
			inFleet[l.Device] = true
		}
	}
	for _, l := range d.lanes {
		if !inFleet[l.Device] {
			continue
		}
		uses := make([]int, len(l.uses))
		for i, use := range l.uses {
			uses[i] = places[use]
		}
		slices.Sort(uses)
		for _, key := range l.ordered {
			bid.Flows = append(bid.Flows, Flow{Claim: key.Claim, QPs: uint32(l.flows[key].qps), Uses: uses})
		}
	}
	bid.Flows = fold(bid.Flows)
	return bid
}

// fold puts flows in a fixed order, and makes equal ones one.
func fold(flows []Flow) (folded []Flow) {
	order := func(a, b Flow) int {
		return cmp.Or(slices.Compare(a.Uses, b.Uses),
			cmp.Compare(a.Claim.Want, b.Claim.Want), cmp.Compare(a.Claim.Floor, b.Claim.Floor), cmp.Compare(a.Claim.Ceiling, b.Claim.Ceiling))
	}
	slices.SortFunc(flows, order)
	for _, flow := range flows {
		if n := len(folded); n > 0 && order(folded[n-1], flow) == 0 {
			folded[n-1].QPs += flow.QPs
		} else {
			folded = append(folded, flow)
		}
	}
	return folded
}
