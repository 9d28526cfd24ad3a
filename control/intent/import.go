package intent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"qpacer/control/fleet"
	"qpacer/control/query"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/wire"
)

// Import stores what a real host's tools said of its devices, over what earlier imports said. nameTypes
// gives QPs the types that only their driver's name can tell.
func (in *Intent) Import(ctx context.Context, w Write, host string, found []rdma.Inventory, nameTypes func(rdma.Driver, []rdma.QP)) (imported wire.Imported, err error) {
	var changed deviceChange
	err = in.write(ctx, w, store.LockFleet, func(before *fleet.Snapshot, tx *store.Tx) error {
		d := newDeclaration(before, tx, host, rdma.Imported)
		if d.host != nil && d.host.Connected() {
			return wire.Conflict.Errorf("host %q is connected, and its agent describes it: import under another name", host)
		}
		ledgers, err := tx.Ledgers(ctx, []string{host})
		if err != nil {
			return err
		}

		var names, warnings []string
		for _, inventory := range found {
			names = append(names, inventory.Device.Name)
		}
		earlier := earlierRecords(d.host, found)
		for _, inventory := range found {
			ledger := &rdma.Ledger{}
			name := inventory.Device.Name
			old := earlier[name]
			if err := cmp.Or(checkReplaceable(old), checkReplaceable(d.host.Device(name))); err != nil {
				return err
			}
			if old != nil {
				inventory.Device = inventory.Device.Over(old.Description)
				ledger = query.LedgerOf(ledgers, old.Name)
				if old.Name != name {
					warnings = append(warnings, fmt.Sprintf("%s is now named %s, and keeps its labels: check the policies that select it by name", old.Name, name))
				}
				if !slices.Contains(names, old.Name) {
					d.remove(old)
				}
			}
			nameTypes(inventory.Device.Driver, inventory.QPs)
			if err := d.putInventory(inventory, old, ledger); err != nil {
				return wire.InvalidRequest.Errorf("device %.80q: %v", name, err)
			}
		}

		imported.Warnings = warnings
		imported.Devices, changed, err = d.finish(names)
		return err
	})
	if err == nil {
		imported.Plan = in.planFor(ctx, changed)
	}
	return imported, err
}

// earlierRecords finds the stored device that is the same card as each found one, by the found one's name.
// A card that udev or a new kernel has renamed is known by its GUID, unless several devices share that.
func earlierRecords(host *fleet.Host, found []rdma.Inventory) map[string]*fleet.Device {
	earlier := map[string]*fleet.Device{}
	if host == nil {
		return earlier
	}
	for _, inventory := range found {
		now := inventory.Device
		stored := slices.DeleteFunc(slices.Clone(host.Devices), func(d *fleet.Device) bool { return !isSameCard(now, d.Description) })
		sharesGUID := slices.ContainsFunc(found, func(other rdma.Inventory) bool {
			return other.Device.Name != now.Name && isSameCard(now, other.Device)
		})
		namesake := host.Device(now.Name)
		if len(stored) == 1 && !sharesGUID {
			earlier[now.Name] = stored[0]
		} else if namesake != nil && !now.Replaces(namesake.Description) {
			earlier[now.Name] = namesake
		}
	}
	return earlier
}

// isSameCard reports whether two descriptions have one GUID, and nothing else tells them apart.
func isSameCard(a, b rdma.Device) bool {
	sameGUID := a.NodeGUID != "" && b.NodeGUID != "" && !a.Replaces(b)
	sameDriver := a.Driver == b.Driver || a.Driver == rdma.UnknownDriver || b.Driver == rdma.UnknownDriver
	return sameGUID && sameDriver && !differInPlanes(a, b)
}

// differInPlanes tells a multi-plane InfiniBand card from its device for the subnet manager, which has the
// card's GUID and a port for each plane.
func differInPlanes(a, b rdma.Device) bool {
	if a.Capabilities.LinkLayer != "InfiniBand" || a.Capabilities.Ports == nil || b.Capabilities.Ports == nil {
		return false
	}
	return *a.Capabilities.Ports != *b.Capabilities.Ports
}

// putInventory takes in a device over its earlier record, which may be nil, and its ledger.
func (d *declaration) putInventory(inventory rdma.Inventory, old *fleet.Device, stored *rdma.Ledger) error {
	if err := inventory.Device.Check(); err != nil {
		return err
	}
	row := d.row(inventory.Device)
	var qps []byte
	var ledger *rdma.Ledger
	if old != nil && old.Name != row.Name { // what the text leaves out moves to the new name
		row.Patch = old.Patch
		qps = stream.Encode(tableOf(listed(old)))
		ledger = stored
	}

	if inventory.QPs != nil {
		encoded := stream.Encode(tableOf(inventory.QPs))
		table, err := stream.DecodeQPTable(encoded)
		if err != nil {
			return err
		}
		unchanged := old != nil && sameJSON(listed(old), listed(&fleet.Device{Table: table}))
		if !unchanged {
			qps = encoded
		}
	}

	if inventory.Counters != nil {
		merged := &rdma.Ledger{}
		reading := overlay(stored.Totals(), *inventory.Counters).Pack("")
		if err := reading.Names.Check(); err != nil {
			return err
		}
		merged.Record(inventory.Device.Driver, reading, 0)
		if !sameJSON(merged.Totals(), stored.Totals()) {
			ledger = merged
		}
	}
	d.put(row, qps, ledger)
	return nil
}

// tableOf folds listed QPs into groups.
func tableOf(qps []rdma.QP) *stream.QPTable {
	table := &stream.QPTable{Peers: map[uint32]rdma.Peer{}}
	groups := map[rdma.QP]int{}
	for _, qp := range slices.SortedFunc(slices.Values(qps), func(a, b rdma.QP) int { return cmp.Compare(a.QPN, b.QPN) }) {
		kind := rdma.QP{Class: qp.Class, State: qp.State, Owner: qp.Owner}
		at, known := groups[kind]
		if !known {
			at = len(table.Groups)
			groups[kind] = len(table.Groups)
			table.Groups = append(table.Groups, stream.QPGroup{Class: qp.Class, Owner: qp.Owner, State: qp.State})
			table.Groups[at].Shaper.Status = policy.Unmanaged
		}
		table.Groups[at].QPNs = table.Groups[at].QPNs.Append(qp.QPN)
		if qp.Peer != nil {
			table.Peers[qp.QPN] = *qp.Peer
		}
	}
	return table
}

// listed returns each of a device's QPs.
func listed(d *fleet.Device) (qps []rdma.QP) {
	for _, run := range d.Table.Runs(func(*stream.QPGroup) bool { return true }) {
		for i := range run.Count {
			qps = append(qps, d.QP(run.Group, run.First+i))
		}
	}
	return qps
}

// overlay sets new readings among old ones, so that those which the new text lacks are kept.
func overlay(old, reading rdma.Counters) rdma.Counters {
	maps.Copy(old.Device, reading.Device)
	for _, port := range reading.Ports {
		if i := slices.IndexFunc(old.Ports, func(p rdma.PortCounters) bool { return p.Port == port.Port }); i >= 0 {
			maps.Copy(old.Ports[i].Counters, port.Counters)
		} else {
			old.Ports = append(old.Ports, port)
		}
	}
	return old
}
