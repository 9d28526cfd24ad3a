package fleet

import (
	"slices"
	"strings"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
)

// WithPolicies returns the snapshot as it would be after some policies were written and others deleted.
func (s *Snapshot) WithPolicies(written []*rules.Policy, deleted []string) *Snapshot {
	added := make([]*Policy, len(written))
	for i, p := range written {
		added[i] = newPolicy(p)
	}
	return s.withPolicies(added, deleted)
}

func newPolicy(p *rules.Policy) *Policy {
	pushed := stream.PolicyOf(p)
	return &Policy{Policy: p, Pushed: pushed.Sealed(), hash: hashOf(pushed)}
}

// withPolicies copies only the hosts that the change bears on. An added policy replaces any with the same name.
func (s *Snapshot) withPolicies(added []*Policy, deleted []string) *Snapshot {
	if len(added)+len(deleted) == 0 {
		return s
	}

	// removed are the revisions that go, whether they are deleted or replaced.
	var removed []*Policy
	outgoing := slices.Clone(deleted)
	for _, p := range added {
		outgoing = append(outgoing, p.Name)
	}
	for _, name := range outgoing {
		if old := s.Policy(name); old != nil {
			removed = append(removed, old)
		}
	}
	slices.SortFunc(added, byName)
	slices.SortFunc(removed, byName)

	next := *s
	next.Policies = replace(s.Policies, removed, added)
	next.Hosts = slices.Clone(s.Hosts)

	resolver := next.lazyResolver()
	revision := newRevision(removed, added)
	for i, h := range next.Hosts {
		// No agent reports on unenforced QPs, so those are resolved again here after every change.
		set := revision.setFor(h)
		if set == h.PolicySet && !h.hasUnenforcedQPs {
			continue
		}

		revised := *h
		revised.setPolicies(set)
		if h.hasUnenforcedQPs || hasNewKey(revised.qpKeys, h.qpKeys) {
			revised.Devices = slices.Clone(h.Devices)
			revised.count(resolver)
		}
		next.Hosts[i] = &revised
	}
	return &next
}

func byName(a, b *Policy) int { return strings.Compare(a.Name, b.Name) }

// replace returns policies without the removed ones and with the added ones. All the lists are sorted by name.
func replace(policies, removed, added []*Policy) []*Policy {
	merged := make([]*Policy, 0, len(policies)+len(added))
	for _, p := range policies {
		for ; len(added) > 0 && added[0].Name <= p.Name; added = added[1:] {
			merged = append(merged, added[0])
		}
		for len(removed) > 0 && removed[0].Name < p.Name {
			removed = removed[1:]
		}
		if len(removed) == 0 || removed[0] != p {
			merged = append(merged, p)
		}
	}
	return append(merged, added...)
}

// hasNewKey reports whether keys has one that the sorted list before lacks.
func hasNewKey(keys, before []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, had := slices.BinarySearch(before, key)
		return !had
	})
}
