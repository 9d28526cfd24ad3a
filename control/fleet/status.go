package fleet

import (
	"time"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/wire"
)

// Involves reports whether the named policy selects the host, or has been sent to it and may still be held.
// A host whose labels cannot be read may be selected by any policy.
func (h *Host) Involves(name string) bool { return h.unplaced || h.Desires(name) || h.holds(name) }

// holds reports whether the host may have the named policy from a set that is no longer its present one,
// or from one that a restore has made the database forget.
func (h *Host) holds(name string) bool {
	inEarlierSet := !h.Current() && h.MayHold.Has(name)
	return (inEarlierSet || h.Restored) && h.HasAgent()
}

// Status sums up what the hosts have reported of a policy.
// For many policies, a Survey is quicker.
func (s *Snapshot) Status(p *rules.Policy) *wire.PolicyStatus {
	return s.status(p, s.everyHost())
}

func (s *Snapshot) status(p *rules.Policy, hosts []standIn) *wire.PolicyStatus {
	status := &wire.PolicyStatus{}
	if p.Terms != nil {
		status.BudgetStatus = s.budgetStatus(p.Terms, hosts)
	}

	settling := s.settling(p, hosts)
	resolver := s.lazyResolver()
	for _, h := range hosts {
		if h.Drained() {
			if h.Involves(p.Name) {
				status.Hosts.Maintenance += h.hosts
			}
			continue
		}
		status.LingeringQPs += h.lingering[p.Name]
		if !h.Involves(p.Name) {
			continue
		}
		status.QPs.Add(h.countsOf(p))
		switch {
		case h.excused:
			// It could hold no limit, so nobody waits for it.
		case !h.Connected():
			status.Hosts.Disconnected += h.hosts
		case !h.Vouches() || h.Withheld():
			status.Hosts.Unverified += h.hosts
		case !h.settled(p, resolver) || settling[h.Host]:
			status.Hosts.Waiting += h.hosts
		default:
			status.Hosts.Acknowledged += h.hosts
		}
	}

	if stored := s.Policy(p.Name); stored != nil {
		status.Unreadable = stored.Unreadable
	}
	status.State = p.State(status.QPs, status.Hosts)
	overcommitted := status.BudgetStatus != nil && status.OvercommitKbps != nil && *status.OvercommitKbps > 0
	// Lingering limits and an overcommit are expected while a change is on its way.
	lastingFault := (status.LingeringQPs > 0 || overcommitted) && status.State != policy.StateConverging
	if status.Unreadable != "" || lastingFault {
		status.State = policy.StateDegraded
	}
	return status
}

// Awaits reports whether a report on the named policy, which may have been deleted, is still to be expected.
// It may come from a connected host, from a host that was lost recently and may be failing over, or from a
// host whose name was contested recently, perhaps by its own agent after a restart.
func (v *Survey) Awaits(name string, recent func(time.Time) bool) bool {
	return v.snapshot.awaitsReport(name, recent) || v.awaitsGrants(name)
}

func (s *Snapshot) awaitsReport(name string, recent func(time.Time) bool) bool {
	p := s.Policy(name)
	resolver := s.lazyResolver()
	for _, h := range s.Hosts {
		var expected bool
		if h.Connected() {
			behind := h.Behind() && (!h.Desires(name) || !h.settled(p.Policy, resolver))
			justContested := h.ContestedSince != nil && recent(*h.ContestedSince)
			expected = behind || h.unrecorded || justContested
		} else {
			justLost := h.LastSeen != nil && recent(*h.LastSeen)
			expected = justLost && !h.excused && !h.Maintenance
		}
		if expected && h.Involves(name) {
			return true
		}
	}
	return false
}

func (v *Survey) awaitsGrants(name string) bool {
	p := v.snapshot.Policy(name)
	if p == nil || p.Terms == nil {
		return false
	}
	for h := range v.snapshot.settling(p.Policy, v.hostsFor(name)) {
		if h.Involves(name) {
			return true
		}
	}
	return false
}
