package fleet

import (
	"cmp"
	"maps"
	"slices"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// derive works out the host's labels and policies anew.
func (h *Host) derive(selection *selection) {
	h.Labels = h.Patch.Over(h.OwnLabels)
	h.Overrides = stream.Overrides{Host: h.Patch, Devices: map[string]rdma.LabelPatch{}}
	for _, d := range h.Devices {
		if len(d.Patch) > 0 {
			h.Overrides.Devices[d.Name] = d.Patch
		}
	}

	for i, d := range h.Devices {
		relabelled := *d
		relabelled.Target = h.Overrides.Target(h.Name, h.Labels, d.Source, &d.Description)
		relabelled.Target.Level = h.Level
		h.Devices[i] = &relabelled
	}

	h.hasAgentDevice = slices.ContainsFunc(h.Devices, func(d *Device) bool { return d.Source.HasAgent() })
	h.setPlacement()
	h.setOwnHash()
	h.setFloor()
	h.setPolicies(selection.setFor(h))
}

// setPolicies gives the host its policies, and works out what follows from them.
func (h *Host) setPolicies(set *PolicySet) {
	h.PolicySet = set
	h.membership = &membership{}
	h.setDigest()
	h.setBudgets()
}

// unenforced reports whether nothing enforces on the device, so that its QPs' statuses are worked out here.
func (h *Host) unenforced(d *Device) bool { return h.excused || !d.Source.HasAgent() }

// count adds up the host's QPs. It replaces items of h.Devices, so no other snapshot may share that slice.
func (h *Host) count(resolver func() *rules.Resolver) {
	h.Tally = make(map[string]policy.Counts, len(h.Tally))
	h.lingering = nil
	h.QPs = 0
	h.statuses = 0
	h.hasUnenforcedQPs = false

	classes := make([]rdma.Class, 0, 32)
	var lastTable *stream.QPTable
	for i, d := range h.Devices {
		d = d.Unfolded(h.qpKeys)
		if h.unenforced(d) {
			d = new(*d)
			d.Table = withShapers(d.Table, resolver().For(&d.Target))
		}

		qps := 0
		for j := range d.Table.Groups {
			group := &d.Table.Groups[j]
			n := group.QPNs.Len()
			qps += n
			h.statuses |= statusBit(group.Shaper.Status)
			if d.Table != lastTable {
				classes = append(classes, group.Class)
			}
			if d.Source.HasAgent() {
				h.tally(group, n)
			}
		}

		lastTable = d.Table
		if d.QPs != qps {
			d = new(*d)
			d.QPs = qps
		}
		h.Devices[i] = d
		h.QPs += qps
		if qps > 0 && h.unenforced(d) {
			h.hasUnenforcedQPs = true
		}
	}
	h.setClasses(classes)
}

// setClasses keeps one of each run of equal classes, once they are sorted, and notes their tenants.
func (h *Host) setClasses(classes []rdma.Class) {
	slices.SortFunc(classes, func(a, b rdma.Class) int { return cmp.Or(cmp.Compare(a.Labels, b.Labels), cmp.Compare(a.Type, b.Type)) })
	h.Classes = slices.Clone(slices.Compact(classes))
	h.tenants = nil
	h.membership = &membership{}
	for i := range h.Classes {
		h.noteTenant(h.Classes[i].Tenant())
	}
}

// ReportedPolicies yields the names of those that match some QP as the agent has reported it, or whose limit lingers on one.
func (h *Host) ReportedPolicies(yield func(string) bool) {
	for name := range h.Tally {
		if !yield(name) {
			return
		}
	}
	maps.Keys(h.lingering)(yield)
}

// tally counts a group's QPs under each policy that matches them, or whose limit lingers on them.
func (h *Host) tally(group *stream.QPGroup, qps int) {
	for standing := range group.Standings {
		counts := h.Tally[standing.Policy]
		counts.Count(standing.Outcome, qps)
		h.Tally[standing.Policy] = counts
	}
	if lingers(group) {
		if h.lingering == nil {
			h.lingering = map[string]int{}
		}
		h.lingering[group.Shaper.AppliedPolicy] += qps
	}
}

// withShapers returns a copy of a table on which nothing enforces. Each group in the copy says which policies
// match it and what they ask for, and has no limit applied.
func withShapers(table *stream.QPTable, resolver *rules.DeviceResolver) *stream.QPTable {
	resolved := &stream.QPTable{Groups: slices.Clone(table.Groups), Peers: table.Peers}
	for i := range resolved.Groups {
		group := &resolved.Groups[i]
		asIfEnforced := rules.Result{Outcome: policy.Outcome{Status: policy.Enforced}}
		shaper, others := resolver.Resolve(group.Class).Report(asIfEnforced)
		group.Others = others
		group.Shaper.Standing = shaper.Standing
		group.Shaper.RequestedKbps = shaper.RequestedKbps
	}
	return resolved
}
