package fleet

import (
	"maps"
	"slices"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// These stand for a host that has never bid, or never had a grant, so that no caller meets nil.
var (
	noBid         = &budget.Bid{}
	noGrantRecord = &budget.GrantRecord{}
)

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

// Rebalance moves the fleet budgets' grants one step on, and returns the grant records that change. earlier, unless it is
// nil, is a snapshot whose step has been stored. Only the budgets on which the changes since then bear are looked at.
func (s *Snapshot) Rebalance(earlier *Snapshot) map[string]*budget.GrantRecord {
	return s.rebalance(s, earlier, nil)
}

// rebalance works out one step. If it is to be stored with a write, before is the snapshot before that write,
// and written names the write's budgets.
func (s *Snapshot) rebalance(before, earlier *Snapshot, written []string) map[string]*budget.GrantRecord {
	if !s.hasGrantsToMove() {
		return nil
	}
	fleet := s.budgetFleet(before)
	if earlier != nil {
		fleet.Earlier = earlier.budgetFleet(earlier)
	}
	return fleet.Rebalance(written...)
}

func (s *Snapshot) budgetFleet(before *Snapshot) *budget.Fleet {
	fleet := &budget.Fleet{
		Budgets:     map[string]*budget.Terms{},
		Hosts:       make([]budget.Bidder, 0, len(s.Hosts)),
		DatabaseID:  s.Position.DatabaseID,
		Incarnation: s.Position.Incarnation,
		TenantOf:    policy.TenantOf,
	}
	for _, p := range s.Policies {
		if p.Terms != nil {
			fleet.Budgets[p.Name] = p.Terms
		}
	}

	resolver := s.lazyResolver()
	missed := missedBudgets{}
	members := func(h *Host) []budget.Member {
		if !missed.mayMatch(h) {
			return nil
		}
		return h.members(resolver)
	}
	for _, h := range s.Hosts {
		if len(h.budgets) > 0 || s.needsAttention(s.GrantRecord(h.Name)) {
			fleet.Hosts = append(fleet.Hosts, s.bidder(h, before.Host(h.Name), members))
		}
	}
	return fleet
}

// hasGrantsToMove reports whether there is a fleet budget, or something that one has left behind.
func (s *Snapshot) hasGrantsToMove() bool {
	if slices.ContainsFunc(s.Policies, func(p *Policy) bool { return p.Terms != nil && p.Terms.Fleet }) {
		return true
	}
	for _, grantRecord := range s.grantRecords {
		if s.needsAttention(grantRecord) {
			return true
		}
	}
	return false
}

// needsAttention reports whether a rebalance must look at a grant record even if its host is in no budget.
func (s *Snapshot) needsAttention(grantRecord *budget.GrantRecord) bool {
	return grantRecord.HasCharges() || !grantRecord.Trusted(s.Position.DatabaseID)
}

// bidder describes a host for a rebalance. was is the host before the write, or nil if it was not there.
func (s *Snapshot) bidder(h, was *Host, members func(*Host) []budget.Member) budget.Bidder {
	bidder := budget.Bidder{
		Name:        h.Name,
		Presence:    h.presence(),
		Placement:   h.placement,
		Unheard:     h.Unheard,
		Relabelled:  !h.Current(),
		GrantRecord: s.GrantRecord(h.Name),
		Bid:         h.bid,
		QPs:         h.QPs,
		Floor:       h.floor,
		HasDevice:   h.hasDevice,
		Members:     func() []budget.Member { return members(h) },

		KnowsStandardReserve: h.Level >= rules.ReservesLevel,
		HoldsAllBudgets:      h.holdsAllBudgets(),
	}
	if was != nil {
		bidder.Budgeted = slices.ContainsFunc(was.budgets, func(terms *budget.Terms) bool { return terms.Fleet })
	}
	if !h.excused {
		bidder.Budgets = h.budgets
		bidder.Reserves = h.reserves
	}
	return bidder
}

// RebalancesLike reports whether Rebalance would give what it gives for an earlier snapshot, which may be nil.
func (s *Snapshot) RebalancesLike(earlier *Snapshot) bool {
	if earlier == nil || !s.Position.Follows(earlier.Position) {
		return false
	}
	sameIntent := s.Position.Version == earlier.Position.Version
	sameHosts := s.grantChanges == earlier.grantChanges && s.doubts == earlier.doubts
	return sameIntent && sameHosts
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
	// Whatever else is to move can wait for the next step.
	return s.rebalance(before, before, budgets)
}

// Discharge returns the host's grant record, by the host's name, as it is once a device is deleted. It returns nil for no change.
func (s *Snapshot) Discharge(h *Host, deleted *Device) map[string]*budget.GrantRecord {
	grantRecord := s.GrantRecord(h.Name)
	// A host that is listening has stopped using a device that it has lost.
	if h.Listening() || !grantRecord.HasCharges() || !deleted.Source.CanEnforce() {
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
	lost := membersOf(s.Resolver(), []*Device{deleted})
	wasLast := !slices.ContainsFunc(h.Devices, func(d *Device) bool { return d != deleted && d.Source.CanEnforce() })
	return map[string]*budget.GrantRecord{h.Name: grantRecord.Without(lost, remains, wasLast)}
}

// Absent is what the hosts that are away have of a fleet pool.
type Absent struct {
	// Charged is what they take from the pool, and MayHold what their limits may add up to.
	Charged, MayHold rdma.Kbps
}

// Absences returns an Absent for each fleet pool in which a host that is away has an account or a reserve.
func (s *Snapshot) Absences() map[budget.Pool]Absent {
	absences := s.absentReserves()
	for _, h := range s.Hosts {
		if h.presence() != budget.Away {
			continue
		}
		grantRecord := s.GrantRecord(h.Name)
		accounts := grantRecord.Accounts
		for i := range accounts {
			account := &accounts[i]
			p := s.Policy(account.Pool.Budget)
			if p == nil || p.Scope != policy.ScopeFleet {
				continue
			}
			sum := absences[account.Pool]
			if account.Pool.Value == "" { // the account takes the place of the standard reserve
				standard, _ := p.Terms.StandardReserve(grantRecord.ReserveSplit)
				sum.Charged -= standard
				sum.MayHold -= standard
			}
			sum.Charged += budget.Away.Charge(account, p.Kbps)
			sum.MayHold += account.Charged
			absences[account.Pool] = sum
		}
	}
	return absences
}

// absentReserves is Absences as it would be if no host had an account.
func (s *Snapshot) absentReserves() map[budget.Pool]Absent {
	away := budget.ReserveHolders{}
	for _, h := range s.Hosts {
		if h.presence() == budget.Away {
			away[s.GrantRecord(h.Name).ReserveSplit]++
		}
	}
	absences := map[budget.Pool]Absent{}
	for _, p := range s.Policies {
		if reserves := away.Sum(p.Terms); reserves > 0 {
			absences[budget.Pool{Budget: p.Name}] = Absent{Charged: reserves, MayHold: reserves}
		}
	}
	return absences
}
