package fleet

import (
	"iter"
	"slices"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// Device is a device with its QPs.
type Device struct {
	*record.Device
	Target rules.Target
	// Table is never nil, and may be shared with other devices. Its shapers are as the agent reported them, or on a
	// device with no agent say that nothing enforces. Its groups have every label that the host's policies look at,
	// and the roster has the other labels.
	Table  *stream.QPTable
	roster *stream.Roster
	QPs    int

	// These say why the stored table or roster cannot be read, or are "".
	unreadableTable, unreadableRoster string
}

// ReportedQPs returns a device's table and roster, if the same need not be stored again, and otherwise nil. They must be stored
// again in two cases: an operator could delete the device meanwhile, or some replica may have put its own statuses in
// place of the agent's, as it does while a host is excused.
func (h *Host) ReportedQPs(d *Device) (*stream.QPTable, *stream.Roster) {
	if !h.Live(d) || !d.couldLimit() {
		return nil, nil
	}
	return d.Table, d.roster
}

// QP returns one of a group's QPs.
func (d *Device) QP(group *stream.QPGroup, qpn uint32) rdma.QP {
	return d.roster.Complete(d.Table.QP(group, qpn))
}

// Unfolded returns the device with its groups split by the roster's labels under these keys, which must be sorted.
// It returns the same device if the roster has no such label.
func (d *Device) Unfolded(keys []string) *Device {
	if table := d.roster.Unfold(d.Table, keys); table != d.Table {
		d = new(*d)
		d.Table = table
	}
	return d
}

// SlotsUsed is how many of the device's shapers or rate-table entries are taken.
func (d *Device) SlotsUsed() int { return SlotsUsed(d.Description.Driver, d.Table) }

// SlotsUsed is how many shapers or rate-table entries these QPs take. Limits that differ only in
// their burst count as one entry, as reports leave bursts out.
func SlotsUsed(driver rdma.Driver, table *stream.QPTable) int {
	qps := 0
	rates := map[rdma.Kbps]bool{}
	for i := range table.Groups {
		group := &table.Groups[i]
		limitedInHardware := group.Shaper.AppliedKbps != 0 && group.Shaper.Mechanism != policy.Software
		if limitedInHardware {
			qps += group.QPNs.Len()
			rates[group.Shaper.AppliedKbps] = true
		}
	}
	return rules.TraitsOf(driver).Slots.Used(qps, len(rates))
}

// Resolving returns a function that resolves the device's groups as its agent does. Unlike the bare resolver,
// it bars tenants' policies from a device that has no slots to spare.
func (d *Device) Resolving(resolver *rules.DeviceResolver) func(*stream.QPGroup) *rules.Resolution {
	slotsWanted := 0
	if resolver.HasTenants() {
		slotsWanted = d.qpsTakingSlots(resolver)
	}
	crowded := rules.Crowded(&d.Description, slotsWanted)
	return func(group *stream.QPGroup) *rules.Resolution {
		r := resolver.Resolve(group.Class)
		if crowded && r.NeedsSpareSlot(group.Shaper.AppliedKbps != 0) {
			return r.Barred(rules.NoSpareSlot)
		}
		return r
	}
}

func (d *Device) qpsTakingSlots(resolver *rules.DeviceResolver) (qps int) {
	for i := range d.Table.Groups {
		group := &d.Table.Groups[i]
		if resolver.Resolve(group.Class).TakesSlot {
			qps += group.QPNs.Len()
		}
	}
	return qps
}

// ByProcess yields runs of some of the device's QPs, each with its owner's process ID.
func (d *Device) ByProcess(qpns stream.QPNs) iter.Seq2[uint32, stream.QPNs] {
	return d.roster.ByProcess(qpns)
}

// hasPacedQPs reports whether some of the device's QPs may share a shaper.
func (d *Device) hasPacedQPs() bool {
	return slices.ContainsFunc(d.Table.Groups, func(group stream.QPGroup) bool { return group.Pacer })
}
