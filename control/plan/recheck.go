package plan

import (
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
)

// maxRechecked is the most hosts that StillAccepted plans again. Its caller holds a lock.
const maxRechecked = 100

// StillAccepted reports whether a write whose plan was accepted on an earlier snapshot may follow the writes that
// have been stored since. It plans again only the hosts that both it and they touch, and says no if those are many.
// What hosts have reported since does not count, as no lock keeps that still.
func StillAccepted(earlier, before, after *fleet.Snapshot, written, deleted []string) bool {
	hosts := touchedSince(earlier, before)
	if len(hosts) > maxRechecked {
		own := newPlanner(before, after)
		own.survey(own.addPolicies(slices.Concat(written, deleted)))
		touched := own.touchedHosts()
		hosts = slices.DeleteFunc(hosts, func(name string) bool { return !touched[after.Host(name)] })
	}
	if len(hosts) == 0 {
		return true
	}
	if len(hosts) > maxRechecked {
		return false
	}
	_, refusal := ForPolicies(before.WithOnly(hosts), after.WithOnly(hosts), written, deleted)
	return refusal == nil
}

// touchedSince names, in order, the hosts that operators have changed between two snapshots, and those with a QP that
// a changed policy matches, or did.
func touchedSince(earlier, later *fleet.Snapshot) (names []string) {
	p := newPlanner(earlier, later)
	revisions := slices.Concat(revisionsOnlyIn(earlier, later), revisionsOnlyIn(later, earlier))
	for _, revision := range revisions {
		p.concerned[revision.Name] = true
	}
	change := rules.NewResolver(revisions)
	for _, h := range later.Hosts {
		p.surveyHost(h, revisions, change)
	}

	touched := p.touchedHosts()
	for _, h := range later.Hosts {
		old := earlier.Host(h.Name)
		changedByOperator := old != nil && (old.Relabelled != h.Relabelled || old.Maintenance != h.Maintenance)
		if touched[h] || changedByOperator {
			names = append(names, h.Name)
		}
	}
	return names
}

// revisionsOnlyIn returns the policies of one snapshot that another lacks, or has at a different revision.
func revisionsOnlyIn(one, other *fleet.Snapshot) (revisions []*rules.Policy) {
	for _, p := range one.Policies {
		if namesake := other.Policy(p.Name); namesake == nil || namesake.Revision != p.Revision {
			revisions = append(revisions, p.Policy)
		}
	}
	return revisions
}
