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
	// budgets are those that select a device whose agent enforces, sorted by name.
	budgets []*budget.Terms
	// reserves are the fleet pools in which the host keeps a small grant even while it has no QP there.
	reserves []budget.Pool
	// floor is the highest minimum rate among the host's devices.
	floor rdma.Kbps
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
			value, hasLabel := d.Target.Lookup(p.Per)
			pool := budget.Pool{Budget: p.Name, Value: value}
			poolIsKnown := hasLabel || p.Per == "" // otherwise each QP's own label decides
			if p.Terms.Fleet && poolIsKnown && !slices.Contains(h.reserves[first:], pool) {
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
	return found && !h.excused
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

// rebalance works out one step. If it is to be stored with a write, before is the snapshot before that write,
// and written names the write's budgets.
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
		if !h.excused {
			bidder.Budgets = h.budgets
			bidder.Reserves = h.reserves
		}
		fleet.Hosts = append(fleet.Hosts, bidder)
	}
	return fleet.Rebalance(written...)
}

// RebalancesLike reports whether Rebalance would give what it gives for an earlier snapshot, which may be nil.
func (s *Snapshot) RebalancesLike(earlier *Snapshot) bool {
	if earlier == nil || !s.Position.Follows(earlier.Position) {
		return false
	}
	return s.Position.Version == earlier.Position.Version && s.grantChanges == earlier.grantChanges && s.doubts == earlier.doubts
}

// AdmitsRebalanceOf reports whether a step that was decided on an earlier snapshot may still be stored. It may if only
// caps and exemptions have been written since. Those move no grant, so the result is as if the step had come first.
func (s *Snapshot) AdmitsRebalanceOf(earlier *Snapshot) bool {
	now := s.Position
	then := earlier.Position
	onlyPolicies := now.Version-then.Version == now.Revision-then.Revision
	if !now.Follows(then) || !onlyPolicies {
		return false
	}
	return slices.Equal(s.budgets(), earlier.budgets()) && maps.Equal(s.grantRecords, earlier.grantRecords)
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
	wasBudget := func(name string) bool {
		p := before.Policy(name)
		return p != nil && p.IsBudget()
	}
	if len(budgets) == 0 && !slices.ContainsFunc(deleted, wasBudget) {
		return nil
	}
	return s.rebalance(before, budgets)
}

// Discharge returns the host's grant record, by the host's name, as it is once a device is deleted. It returns nil for no change.
func (s *Snapshot) Discharge(h *Host, deleted *Device) map[string]*budget.GrantRecord {
	grantRecord := s.GrantRecord(h.Name)
	// A host that is listening has stopped using a device that it has lost.
	if h.Listening() || len(grantRecord.Accounts) == 0 || !deleted.Source.CanEnforce() {
		return nil
	}

	// remains reports whether another of the host's devices may still draw on a budget.
	remains := func(name string) bool {
		p := s.Policy(name)
		// Where the budget is gone or has been deselected, its selector cannot say which devices hold it.
		onAnyDevice := p == nil || h.Tally[name].Won() > 0 && !h.Desires(name)
		return slices.ContainsFunc(h.Devices, func(d *Device) bool {
			return d != deleted && d.Source.CanEnforce() && (onAnyDevice || p.Selects(&d.Target))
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
				sum.Charged += budget.Away.Charge(&accounts[i], p.Kbps)
				sum.MayHold += accounts[i].Charged
				absences[accounts[i].Pool] = sum
			}
		}
	}
	return absences
}
