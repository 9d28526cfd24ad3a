package fleet

import "slices"

// News returns the hosts whose streams have something to act on since an earlier snapshot. A database's first
// policy is news to every host, as none has been told anything until then.
func (s *Snapshot) News(before *Snapshot) map[string]bool {
	if before.Position.Revision == 0 && s.Position.Revision > 0 {
		before = &Snapshot{}
	}

	news := map[string]bool{}
	earlier := before.Hosts
	for _, h := range s.Hosts {
		// Snapshots share the hosts that have not changed, so most need no look at their names.
		for len(earlier) > 0 && earlier[0] != h && earlier[0].Name < h.Name {
			earlier = earlier[1:]
		}
		if len(earlier) == 0 || earlier[0] != h && earlier[0].Name != h.Name {
			news[h.Name] = true
			continue
		}
		if old := earlier[0]; old != h && h.hasNewsSince(old) {
			news[h.Name] = true
		}
		earlier = earlier[1:]
	}

	if s.Position.Version == before.Position.Version {
		return news // grants move only with a write of intent
	}
	for host, grantRecord := range s.grantRecords {
		if grantRecord.Serial != before.GrantRecord(host).Serial {
			news[host] = true
		}
	}
	return news
}

// Deselected returns the hosts that one of these policies selected in an earlier snapshot of the same
// hosts, and no longer does.
func (s *Snapshot) Deselected(before *Snapshot, policies []string) (hosts []string) {
	selectsAsBefore := func(name string) bool {
		old := before.Policy(name)
		next := s.Policy(name)
		return old == nil || next != nil && next.DeviceSelector == old.DeviceSelector
	}
	policies = slices.DeleteFunc(slices.Clone(policies), selectsAsBefore)

	for i, h := range s.Hosts {
		old := before.Hosts[i]
		deselected := func(name string) bool { return old.Desires(name) && !h.Desires(name) }
		if old != h && slices.ContainsFunc(policies, deselected) {
			hosts = append(hosts, h.Name)
		}
	}
	return hosts
}

// hasNewsSince reports whether the host's policies, its right to be sent them, or its lease have changed.
func (h *Host) hasNewsSince(old *Host) bool {
	samePolicies := old.DesiredDigest == h.DesiredDigest && old.placement == h.placement
	sameObstacles := old.unplaced == h.unplaced && old.Foreign == h.Foreign
	return !samePolicies || !sameObstacles || old.Connection != h.Connection
}
