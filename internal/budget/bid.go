package budget

import (
	"cmp"
	"maps"
	"slices"
)

// This file sums up a host's division for the server.

// emptyBid is that of a host with no QP in any pool.
func (h *Host) emptyBid() Bid {
	bid := Bid{Serial: h.Grants.Serial, ReserveSplit: h.Grants.ReserveSplit}
	for _, grant := range h.Grants.Pools {
		bid.Granted = append(bid.Granted, Grant{Pool: grant.Pool, Kbps: grant.Kbps})
	}
	return bid
}

func (d *hostDivision) bid() Bid {
	bid := d.host.emptyBid()
	uses := slices.SortedFunc(maps.Values(d.uses), func(a, b *Use) int { return a.compare(*b) })
	indexOf := make(map[*Use]int, len(uses))
	for i, use := range uses {
		indexOf[use] = i
		bid.Uses = append(bid.Uses, *use)
	}

	bid.Flows = mergeEqualFlows(d.bidFlows(indexOf))
	return bid
}

// bidFlows returns the flows that the server needs to know. indexOf has each use's index in the bid.
func (d *hostDivision) bidFlows(indexOf map[*Use]int) (flows []Flow) {
	// A device's own pools bear on the fleet's, through any QP that draws on both. So all the flows of such a device count.
	hasFleetPool := map[string]bool{}
	for _, r := range d.routes {
		if slices.ContainsFunc(r.Draws, func(draw Draw) bool { return draw.Terms.Fleet }) {
			hasFleetPool[r.Device] = true
		}
	}

	for _, r := range d.routes {
		if !hasFleetPool[r.Device] {
			continue
		}
		uses := make([]int, len(r.uses))
		for i, use := range r.uses {
			uses[i] = indexOf[use]
		}
		slices.Sort(uses)
		for _, key := range r.flowKeys {
			flows = append(flows, Flow{Claim: key.Claim, QPs: uint32(r.flows[key].qps), Uses: uses})
		}
	}
	return flows
}

// mergeEqualFlows puts flows in a fixed order, and joins those with the same uses and claim.
func mergeEqualFlows(flows []Flow) (merged []Flow) {
	slices.SortFunc(flows, compareFlows)
	for _, flow := range flows {
		last := len(merged) - 1
		if last >= 0 && compareFlows(merged[last], flow) == 0 {
			merged[last].QPs += flow.QPs
		} else {
			merged = append(merged, flow)
		}
	}
	return merged
}

func compareFlows(a, b Flow) int {
	return cmp.Or(
		slices.Compare(a.Uses, b.Uses),
		cmp.Compare(a.Claim.Want, b.Claim.Want),
		cmp.Compare(a.Claim.Floor, b.Claim.Floor),
		cmp.Compare(a.Claim.Ceiling, b.Claim.Ceiling),
	)
}
