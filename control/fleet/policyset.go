package fleet

import (
	"slices"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
)

// PolicySet is the policies that select a host, with all that follows from them alone. Most policies select every host, so a
// snapshot has few distinct sets, and hosts share them.
type PolicySet struct {
	// Desired are the policies that select one of the agent's devices, by name.
	Desired []*Policy
	// WillExpire is set if one of them has an end.
	WillExpire bool
	// sum is the sum of their hashes.
	sum hash
	// qpKeys are the keys of the QP labels that they look at, in order.
	qpKeys []string
	// level is the highest that one of them needs of an agent.
	level rules.Level

	// allBudgets are those of them that are budgets, and shapes is what a host reports once it holds them all.
	allBudgets []*budget.Terms
	shapes     *stream.List
	// placedBudgets are those budgets for which a host's devices decide whether it is in them, or in which pools.
	placedBudgets []*Policy
}

var noPolicies = &PolicySet{}

func newPolicySet(policies []*Policy, sum hash) *PolicySet {
	set := &PolicySet{Desired: policies, sum: sum}
	compiled := make([]*rules.Policy, len(policies))
	var shapes []string
	for i, p := range policies {
		compiled[i] = p.Policy
		set.level = max(set.level, p.Level)
		set.WillExpire = set.WillExpire || p.ExpiresAt != nil
		if p.Terms == nil {
			continue
		}
		set.allBudgets = append(set.allBudgets, p.Terms)
		shapes = append(shapes, stream.ShapeEntry(p.Terms))
		if p.DeviceSelector != "" || p.Terms.Fleet && p.Per != "" {
			set.placedBudgets = append(set.placedBudgets, p)
		}
	}
	set.qpKeys = rules.QPKeys(slices.Values(compiled))
	set.shapes = stream.ListOf(shapes...)
	return set
}

// policySets are the distinct sets of one snapshot, by their sums.
type policySets map[hash]*PolicySet

// of returns the set of some of the snapshot's policies, which are in the order of their names.
func (sets policySets) of(policies []*Policy) *PolicySet {
	sum := sumOf(policies)
	if sets[sum] == nil {
		sets[sum] = newPolicySet(policies, sum)
	}
	return sets[sum]
}

func sumOf(policies []*Policy) (sum hash) {
	for _, p := range policies {
		sum = sum.plus(p.hash)
	}
	return sum
}

// selection finds the sets of hosts whose labels or devices have changed.
type selection struct {
	// everywhere are the policies with no device selector, and common is their set. placed are the others.
	everywhere, placed []*Policy
	common             *PolicySet
	sets               policySets
}

func (s *Snapshot) newSelection() *selection {
	selection := &selection{sets: policySets{}}
	for _, h := range s.Hosts {
		selection.sets[h.sum] = h.PolicySet
	}
	selection.everywhere, selection.placed = splitByReach(s.Policies)
	selection.common = selection.sets.of(selection.everywhere)
	return selection
}

// splitByReach returns the policies that select every device, and those that may select some.
func splitByReach(policies []*Policy) (everywhere, placed []*Policy) {
	for _, p := range policies {
		switch {
		case p.Unreadable != "":
		case p.DeviceSelector == "":
			everywhere = append(everywhere, p)
		default:
			placed = append(placed, p)
		}
	}
	return everywhere, placed
}

func (s *selection) setFor(h *Host) *PolicySet {
	if !h.hasAgentDevice {
		return noPolicies
	}
	own := h.selecting(s.placed)
	if known := s.sets[s.common.sum.plus(sumOf(own))]; known != nil {
		return known
	}
	return s.sets.of(replace(s.everywhere, nil, own))
}

// revision finds the hosts' sets after a write of policies.
type revision struct {
	// removed are the policies that go. everywhere and placed are those that come, as splitByReach gives them.
	removed, everywhere, placed []*Policy
	// revised has what has become of each set so far, and sets has the results by their sums.
	revised map[setChange]*PolicySet
	sets    policySets
}

// setChange is a host's set, and the sum of the placed policies that it gains.
type setChange struct {
	from  *PolicySet
	gains hash
}

func newRevision(removed, added []*Policy) *revision {
	r := &revision{removed: removed, revised: map[setChange]*PolicySet{}, sets: policySets{}}
	r.everywhere, r.placed = splitByReach(added)
	return r
}

// setFor returns the host's own set if the write leaves that as it is.
func (r *revision) setFor(h *Host) *PolicySet {
	if !h.hasAgentDevice {
		return h.PolicySet
	}
	gains := h.selecting(r.placed)
	change := setChange{h.PolicySet, sumOf(gains)}
	if r.revised[change] != nil {
		return r.revised[change]
	}

	set := h.PolicySet
	arriving := replace(r.everywhere, nil, gains)
	loses := slices.ContainsFunc(r.removed, func(p *Policy) bool { return h.Desires(p.Name) })
	if len(arriving) > 0 || loses {
		set = r.sets.of(replace(h.Desired, r.removed, arriving))
	}
	r.revised[change] = set
	return set
}

// selecting returns those of the policies that select one of the agent's devices.
func (h *Host) selecting(policies []*Policy) (selecting []*Policy) {
	for _, p := range policies {
		selects := func(d *Device) bool { return d.Source.HasAgent() && p.Selects(&d.Target) }
		if p.MaySelect(h.Name) && slices.ContainsFunc(h.Devices, selects) {
			selecting = append(selecting, p)
		}
	}
	return selecting
}
