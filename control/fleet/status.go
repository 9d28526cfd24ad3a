package fleet

import (
	"slices"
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
	_, held := slices.BinarySearch(h.held, name)
	inEarlierSet := held && !h.Current()
	return (inEarlierSet || h.Restored) && h.HasAgent()
}

// Status sums up what the hosts have reported of a policy.
func (s *Snapshot) Status(p *rules.Policy) *wire.PolicyStatus {
	status := &wire.PolicyStatus{}
	if p.Terms != nil {
		status.BudgetStatus = s.budgetStatus(p.Terms)
	}

	settling := s.settling(p)
	resolver := s.lazyResolver()
	for _, h := range s.Hosts {
		if h.Drained() {
			if h.Involves(p.Name) {
				status.Hosts.Maintenance++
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
			status.Hosts.Disconnected++
		case !h.Vouches() || h.Withheld():
			status.Hosts.Unverified++
		case !h.settled(p, resolver) || settling[h]:
			status.Hosts.Waiting++
		default:
			status.Hosts.Acknowledged++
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
func (s *Snapshot) Awaits(name string, recent func(time.Time) bool) bool {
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

	if p != nil {
		for h := range s.settling(p.Policy) {
			if h.Involves(name) {
				return true
			}
		}
	}
	return false
}
