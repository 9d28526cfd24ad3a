package fleet

import (
	"maps"
	"slices"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

var (
	noBid         = &budget.Bid{}
	noGrantRecord = &budget.GrantRecord{}
)

// bidding is what a host may ask for. It follows from the host's policies and devices, and not from its bid.
type bidding struct {
	// budgets are those that select a device whose agent enforces, by name.
	budgets  []*budget.Terms
	reserves []budget.Pool
	floor    rdma.Kbps
}

func (h *Host) setBidding() {
	h.bidding = bidding{floor: 1}
	for _, d := range h.Devices {
		if limit := d.Description.Capabilities.RateLimit; limit != nil {
			h.floor = max(h.floor, limit.MinKbps)
		}
	}
	for _, p := range h.Desired {
		if p.Terms == nil {
			continue
		}
		selected := false
		first := len(h.reserves)
		for _, d := range h.Devices {
			if !d.Source.CanEnforce() || !p.Selects(&d.Target) {
				continue
			}
			selected = true
			value, placed := d.Target.Lookup(p.Per)
			if pool := (budget.Pool{Budget: p.Name, Value: value}); p.Terms.Fleet && (placed || p.Per == "") && !slices.Contains(h.reserves[first:], pool) {
				h.reserves = append(h.reserves, pool)
			}
			if p.Per == "" {
				break
			}
		}
		if selected {
			h.budgets = append(h.budgets, p.Terms)
		}
	}
}

// enforces reports whether the host's word on the named budget counts.
func (h *Host) enforces(name string) bool {
	_, found := find(h.budgets, name, func(terms *budget.Terms) string { return terms.Name })
	return found && !h.bystander
}

func (h *Host) hasDevice(name string) bool { return h.Device(name) != nil }

// Listening reports whether the host's bid is fresh, and grants can reach it.
func (h *Host) Listening() bool { return h.Vouches() && h.Digest != nil && !h.Withheld() }

func (h *Host) presence() budget.Presence {
	switch {
	case h.Listening():
		return budget.Listening
	case h.Drained():
		return budget.Drained
	}
	return budget.Away
}

// GrantRecord returns a host's grants and charges, which may be none.
func (s *Snapshot) GrantRecord(host string) *budget.GrantRecord {
	if grantRecord := s.grantRecords[host]; grantRecord != nil {
		return grantRecord
	}
	return noGrantRecord
}

// recovery says how far the host's grant record can be relied on.
func (s *Snapshot) recovery(h *Host) budget.Recovery {
	return s.GrantRecord(h.Name).Recovery(s.Position.DatabaseID, h.presence(), h.bid)
}

// WithGrantRecords returns the snapshot as it would be with some hosts' grant records replaced.
func (s *Snapshot) WithGrantRecords(changed map[string]*budget.GrantRecord) *Snapshot {
	if len(changed) == 0 {
		return s
	}
	next := *s
	next.grantRecords = make(map[string]*budget.GrantRecord, len(s.grantRecords))
	maps.Copy(next.grantRecords, s.grantRecords)
	maps.Copy(next.grantRecords, changed)
	return &next
}

// Rebalance moves the fleet budgets' grants one step on, and returns the grant records that change.
func (s *Snapshot) Rebalance() map[string]*budget.GrantRecord { return s.rebalance(s, nil) }

// rebalance is the step that is stored with a write of some budgets, which led here from before.
func (s *Snapshot) rebalance(before *Snapshot, written []string) map[string]*budget.GrantRecord {
	fleet := budget.Fleet{Budgets: map[string]*budget.Terms{}, DatabaseID: s.Position.DatabaseID, Incarnation: s.Position.Incarnation, TenantOf: policy.TenantOf}
	needed := false
	for _, p := range s.Policies {
		if p.Terms != nil {
			fleet.Budgets[p.Name] = p.Terms
			needed = needed || p.Terms.Fleet
		}
	}
	for _, grantRecord := range s.grantRecords {
		needed = needed || len(grantRecord.Accounts) > 0 || !grantRecord.Trusted(fleet.DatabaseID)
	}
	if !needed {
		return nil
	}
	resolver := s.lazyResolver()
	for _, h := range s.Hosts {
		grantRecord := s.GrantRecord(h.Name)
		if len(h.budgets)+len(grantRecord.Accounts) == 0 && grantRecord.Trusted(fleet.DatabaseID) {
			continue
		}
		bidder := budget.Bidder{
			Name: h.Name, Presence: h.presence(), Unheard: h.Unheard, Relabelled: !h.Current(),
			GrantRecord: grantRecord, Bid: h.bid, QPs: h.QPs, Floor: h.floor, HasDevice: h.hasDevice,
			Members: func() []budget.Member { return h.members(resolver(), h.Devices) },
		}
		if was := before.Host(h.Name); was != nil {
			bidder.Budgeted = slices.ContainsFunc(was.budgets, func(terms *budget.Terms) bool { return terms.Fleet })
		}
		if !h.bystander {
			bidder.Budgets = h.budgets
			bidder.Reserves = h.reserves
		}
		fleet.Hosts = append(fleet.Hosts, bidder)
	}
	return fleet.Rebalance(written...)
}

// RebalancesLike reports whether Rebalance would give what it gives for an earlier snapshot, which may be nil.
func (s *Snapshot) RebalancesLike(earlier *Snapshot) bool {
	return earlier != nil && s.Position.Follows(earlier.Position) && s.Position.Version == earlier.Position.Version && s.stirred == earlier.stirred && s.doubts == earlier.doubts
}

// AdmitsRebalanceOf reports whether a step that was decided on an earlier snapshot may still be stored. It may if only
// caps and exemptions have been written since. Those move no grant, so the result is as if the step had come first.
func (s *Snapshot) AdmitsRebalanceOf(earlier *Snapshot) bool {
	now := s.Position
	then := earlier.Position
	onlyPolicies := now.Version-then.Version == now.Revision-then.Revision
	return now.Follows(then) && onlyPolicies && slices.Equal(s.budgets(), earlier.budgets()) && maps.Equal(s.grantRecords, earlier.grantRecords)
}

func (s *Snapshot) budgets() []*Policy {
	return slices.DeleteFunc(slices.Clone(s.Policies), func(p *Policy) bool { return !p.IsBudget() })
}

// RebalanceFor is Rebalance for a write of policies that led to this snapshot. Only budgets need one.
func (s *Snapshot) RebalanceFor(before *Snapshot, written []*rules.Policy, deleted []string) map[string]*budget.GrantRecord {
	var budgets []string
	for _, p := range written {
		if p.IsBudget() {
			budgets = append(budgets, p.Name)
		}
	}
	wasBudget := func(name string) bool { p := before.Policy(name); return p != nil && p.IsBudget() }
	if len(budgets) == 0 && !slices.ContainsFunc(deleted, wasBudget) {
		return nil
	}
	return s.rebalance(before, budgets)
}

// members returns the QPs of some of the host's devices that draw on budgets, or were reported to.
func (h *Host) members(resolver *rules.Resolver, devices []*Device) (members []budget.Member) {
	for twins, resolver := range Twins(devices, func(d *Device) *rules.DeviceResolver { return resolver.For(&d.Target) }) {
		d := twins[0]
		if !d.Source.CanEnforce() {
			continue
		}
		resolve := d.Resolving(resolver)
		routes := map[*rules.Resolution]*budget.Route{}
		for i := range d.Table.Groups {
			group := &d.Table.Groups[i]
			r := resolve(group)
			if len(r.Drawn)+len(group.Shaper.Budgets) == 0 || !r.Traits.Active(group.State) || group.Shaper.Reason == policy.NoShaper {
				continue
			}
			if group.Pacer && len(r.Drawn) > 0 {
				continue // it is in a shared shaper
			}
			if routes[r] == nil {
				routes[r] = r.Route(&d.Target)
			}
			member := budget.Member{Route: routes[r], Drew: group.Shaper.Budgets, Claim: r.Claim(group.Shaper.ApplicationKbps, budget.Hungry), QPs: uint32(len(twins) * group.QPNs.Len())}
			member.Limit = limitOf(&group.Shaper)
			members = append(members, member)
		}
		if !d.hasPacedQPs() {
			continue
		}
		for shapers := range d.Shapers(resolver) {
			if shapers.Shared {
				members = append(members, slices.Repeat([]budget.Member{d.sharedMember(shapers)}, len(twins))...)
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

// sharedMember sums up the QPs of one shared shaper. It drew on a budget, or had a limit, only if all of them did.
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

// Discharge returns the grant record that a host has once one of its devices is deleted, if that changes.
func (s *Snapshot) Discharge(h *Host, deleted *Device) map[string]*budget.GrantRecord {
	grantRecord := s.GrantRecord(h.Name)
	// A host that is listening has stopped using a device that it has lost.
	if h.Listening() || len(grantRecord.Accounts) == 0 || !deleted.Source.CanEnforce() {
		return nil
	}
	remains := func(name string) bool {
		p := s.Policy(name)
		return slices.ContainsFunc(h.Devices, func(d *Device) bool {
			return d != deleted && d.Source.CanEnforce() && (p == nil || p.Selects(&d.Target) || h.Tally[name].Won() > 0 && !h.Desires(name))
		})
	}
	return map[string]*budget.GrantRecord{h.Name: grantRecord.Without(h.members(s.Resolver(), []*Device{deleted}), remains)}
}

// Absent is what the hosts that are away have of a fleet pool.
type Absent struct {
	// Charged is what they take from the pool, and MayHold what their limits may add up to.
	Charged, MayHold rdma.Kbps
}

// Absences returns each fleet pool's Absent, where it has one.
func (s *Snapshot) Absences() map[budget.Pool]Absent {
	absences := map[budget.Pool]Absent{}
	for _, h := range s.Hosts {
		if h.presence() != budget.Away {
			continue
		}
		accounts := s.GrantRecord(h.Name).Accounts
		for i := range accounts {
			if p := s.Policy(accounts[i].Pool.Budget); p != nil && p.Scope == policy.ScopeFleet {
				sum := absences[accounts[i].Pool]
				absences[accounts[i].Pool] = Absent{sum.Charged + budget.Away.Charge(&accounts[i], p.Kbps), sum.MayHold + accounts[i].Charged}
			}
		}
	}
	return absences
}
