package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// Vouches reports whether what is stored of the host can be taken for what it holds now.
func (h *Host) Vouches() bool {
	return h.Connected() && h.ContestedSince == nil && !h.damaged && !h.unrecorded
}

// Unplaced reports whether the stored labels or devices of a host with an agent cannot be read. Then
// nobody knows which policies select it, so it is sent none, and counts in the status of all.
func (h *Host) Unplaced() bool { return h.unplaced }

// Fault says why some stored part of the host, apart from its devices, cannot be read, or is "".
func (h *Host) Fault() string { return cmp.Or(h.Unreadable, h.unreadableBid) }

// Fault says why some stored part of the device cannot be read, or is "".
func (d *Device) Fault() string { return cmp.Or(d.Unreadable, d.unreadableTable, d.unreadableRoster) }

// checkDevice marks as unreadable a stored device that is valid JSON, but has values that this release does not accept.
func checkDevice(row record.Device) record.Device {
	if err := row.Description.Capabilities.RateLimit.Check(); err != nil {
		row.Unreadable = fmt.Sprintf("description: %v", err)
		row.Description = rdma.Device{}
	}
	if !row.Source.HasAgent() && !agentless(row.Source) {
		row.Unreadable = fmt.Sprintf("source: %.40q is not one that this release knows", row.Source)
	}
	if row.Unreadable != "" {
		row.Description.Name = row.Name
		row.Description.Driver = cmp.Or(row.Description.Driver, rdma.UnknownDriver)
	}
	return row
}

// agentless is not the opposite of Source.HasAgent: a source that this release does not know is neither.
func agentless(source rdma.Source) bool { return source == rdma.Imported || source == rdma.Declared }

// assess works out how far the host's reports can be trusted, and whether its absence matters.
func (h *Host) assess() {
	h.unplaced = h.Unreadable != "" && h.HasAgent()
	h.damaged = h.Fault() != "" || h.Oversized != ""
	for _, d := range h.Devices {
		if !agentless(d.Source) {
			h.unplaced = h.unplaced || d.Unreadable != ""
			h.damaged = h.damaged || d.Fault() != ""
		}
	}
	h.excused = !h.Connected() && !h.damaged && !slices.ContainsFunc(h.Devices, (*Device).couldLimit)
}

// MayHoldLimits reports whether the device's record stands for limits that an agent may have set.
func (d *Device) MayHoldLimits() bool {
	return !agentless(d.Source) && (d.Source.CanEnforce() || d.Fault() != "" || d.couldLimit())
}

// anyCap is a policy that a device can enforce if it can enforce any. couldLimit tries it on each type of QP.
var anyCap, _ = rules.Compile(policy.Spec{Name: "any", MatchAll: true, Rate: "1Gbps", Clamp: true}, 0)

// couldLimit reports whether the device's agent has a limit on some QP, or could set one.
func (d *Device) couldLimit() bool {
	if !d.Source.HasAgent() {
		return false
	}
	if slices.ContainsFunc(d.Table.Groups, func(g stream.QPGroup) bool { return g.Shaper.AppliedPolicy != "" }) {
		return true
	}
	resolver := rules.NewResolver([]*rules.Policy{anyCap}).For(&d.Target)
	limitsType := func(t rdma.QPType) bool { return resolver.Resolve(rdma.Class{Type: t}).Cap != nil }
	limitsGroup := func(g stream.QPGroup) bool { return resolver.Resolve(g.Class).Cap != nil }
	return slices.ContainsFunc(rdma.QPTypes, limitsType) || slices.ContainsFunc(d.Table.Groups, limitsGroup)
}
