package fleet

import (
	"slices"
	"strings"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// Involves reports whether the named policy selects the host, or did when the host last reported.
func (h *Host) Involves(name string) bool {
	if desired := h.Desires(name); desired || h.Current() || !h.HasAgent() {
		return desired
	}
	return slices.Contains(strings.Split(h.Held, ","), name)
}

// Status sums up what the hosts have reported of a policy.
func (s *Snapshot) Status(p *policy.Policy) *wire.PolicyStatus {
	status := &wire.PolicyStatus{}
	var settling func(*Host) bool
	if p.IsBudget() {
		status.BudgetStatus = s.budgetStatus(p)
		settling = s.settling(p)
	}
	for _, h := range s.Hosts {
		if !h.Involves(p.Name) {
			continue
		}
		status.QPs.Add(h.Tally[p.Name])
		switch {
		case !h.Connected():
			status.Hosts.Disconnected++
		case !h.Current() || settling != nil && settling(h):
			status.Hosts.Waiting++
		default:
			status.Hosts.Acknowledged++
		}
	}
	status.State = p.State(status.QPs, status.Hosts)
	return status
}

// Awaits reports whether a report on the named policy, which may have been deleted, is still to be
// expected: from a connected host, or from one that was lost after cutoff and may be failing over.
func (s *Snapshot) Awaits(name string, cutoff time.Time) bool {
	var settling func(*Host) bool
	if p := s.Policy(name); p != nil {
		settling = s.settling(p.Policy)
	}
	for _, h := range s.Hosts {
		unsettled := !h.Current() || settling != nil && settling(h)
		if !h.Connected() {
			unsettled = h.LastSeen != nil && h.LastSeen.After(cutoff)
		}
		if unsettled && h.Involves(name) {
			return true
		}
	}
	return false
}

// settling returns a test for the hosts of a fleet budget whose grant is about to change for a reason
// other than demand: it is more than a lowered budget allows, or less than their QPs' minimums
// although those fit. It is nil for any other policy.
func (s *Snapshot) settling(p *policy.Policy) func(*Host) bool {
	if p.Scope != policy.ScopeFleet {
		return nil
	}
	var held, floors, unreachable rdma.Kbps
	for _, h := range s.Hosts {
		if use := h.Use(p.Name); !h.Connected() || !h.Desires(p.Name) {
			unreachable += s.Accounts[p.Name][h.Name].Charged
		} else if use != nil {
			held, floors = held+use.Held.Kbps, floors+policy.Floors(use.Claims)
		}
	}
	available := p.Kbps - min(p.Kbps, unreachable)
	return func(h *Host) bool {
		use := h.Use(p.Name)
		if use == nil || h.Tally[p.Name].Failing > 0 {
			return false
		}
		return held > available && use.Held != s.Accounts[p.Name][h.Name].Grant ||
			floors <= available && policy.Floors(use.Claims) > use.Held.Kbps
	}
}

func (s *Snapshot) budgetStatus(p *policy.Policy) *wire.BudgetStatus {
	status := &wire.BudgetStatus{}
	var mayHold rdma.Kbps
	for _, grant := range s.HostGrants(p) {
		status.UsedKbps += grant.UsedKbps
		if p.Scope == policy.ScopeFleet {
			status.GrantedKbps += grant.ChargedKbps
			mayHold += max(grant.ChargedKbps, grant.InForceKbps)
			continue
		}
		status.BudgetKbps += grant.GrantedKbps
		status.GrantedKbps += grant.InForceKbps
		status.OvercommitKbps += s.Host(grant.Host).Use(p.Name).Overcommit
	}
	if p.Scope == policy.ScopeFleet {
		status.BudgetKbps, status.OvercommitKbps = p.Kbps, mayHold-min(mayHold, p.Kbps)
	}
	return status
}

// HostGrants returns each host's part of a budget.
func (s *Snapshot) HostGrants(p *policy.Policy) (grants []wire.HostGrant) {
	for _, h := range s.Hosts {
		use := h.Use(p.Name)
		account, granted := s.Accounts[p.Name][h.Name]
		if use == nil && !granted {
			continue
		}
		grant := wire.HostGrant{Host: h.Name, Connected: h.Connected(), GrantedKbps: account.Kbps, ChargedKbps: account.Charged}
		if use != nil {
			grant.QPs, grant.InForceKbps, grant.UsedKbps = int(use.QPs), use.InForce, use.Used
			if p.Scope == policy.ScopeDevice {
				grant.GrantedKbps, grant.ChargedKbps = use.Allowed, use.Allowed
			} else if use.Held == account.Grant { // confirmed, though the next rebalance has yet to book it
				grant.ChargedKbps = account.Kbps
			}
		}
		grants = append(grants, grant)
	}
	return grants
}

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
