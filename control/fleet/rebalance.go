package fleet

import (
	"qpacer/policy"
	"qpacer/rdma"
)

// Rebalance returns a fleet budget's next accounts. A host is judged by the demand that it reported,
// unless afresh is set or it has reported none: then all its QPs are taken to be busy.
func (s *Snapshot) Rebalance(p *policy.Policy, afresh bool, serial int64) policy.Accounts {
	resolver := s.lazyResolver()
	var bidders []policy.Bidder
	for _, h := range s.Hosts {
		desired := h.Desires(p.Name)
		bidder := policy.Bidder{Host: h.Name, Listening: desired && h.Connected(), Released: !desired && h.Current()}
		use := h.Use(p.Name)
		if use != nil {
			bidder.Held, bidder.Claims = use.Held, use.Claims
		}
		if bidder.Listening && (afresh || use == nil || use.Held.Serial == 0 && len(use.Claims) == 0) {
			bidder.Claims = h.busyClaims(p, resolver())
		}
		bidders = append(bidders, bidder)
	}
	return policy.Rebalance(p.Kbps, s.Accounts[p.Name], bidders, serial)
}

func (h *Host) busyClaims(budget *policy.Policy, resolver *policy.Resolver) (claims []policy.Claim) {
	for _, d := range h.Devices {
		traits, resolved := policy.TraitsOf(d.Description.Driver), resolver.For(&d.Target)
		for i := range d.Table.Groups {
			group := &d.Table.Groups[i]
			if r := resolved.Resolve(group.Class); r.Budget != nil && r.Budget.Policy.Name == budget.Name && traits.Active(group.State) {
				claim := r.Claim(policy.Holding{Application: rdma.Limit{RateKbps: uint32(group.Shaper.ApplicationKbps)}}, policy.Hungry)
				claim.QPs = uint32(group.QPNs.Len())
				claims = append(claims, claim)
			}
		}
	}
	return policy.Fold(claims)
}
