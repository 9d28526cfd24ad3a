package intent

import (
	"cmp"

	"qpacer/control/fleet"
	"qpacer/control/query"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// declaration gathers the changes to one host's devices that have no agent.
type declaration struct {
	before *fleet.Snapshot
	tx     *store.Tx
	source rdma.Source
	// host is nil if it is new.
	host *fleet.Host
	// parts are the rows to store, and removed counts the devices that are deleted with them.
	parts   store.Observation
	removed int
}

func newDeclaration(before *fleet.Snapshot, tx *store.Tx, host string, source rdma.Source) *declaration {
	return &declaration{before: before, tx: tx, source: source, host: before.Host(host), parts: store.Observation{Lease: store.Lease{Host: host}}}
}

// row returns a device's new row, which keeps the operator's labels.
func (d *declaration) row(description rdma.Device) record.Device {
	row := record.Device{DeviceKey: record.DeviceKey{Host: d.parts.Host, Name: description.Name}, Source: d.source, Description: description, ObservedAt: d.tx.Now}
	if old := d.host.Device(description.Name); old != nil {
		row.Patch = old.Patch
	}
	return row
}

// remove deletes a device that lives on under another name.
func (d *declaration) remove(old *fleet.Device) {
	d.removed++
	d.tx.Delete(old.DeviceKey)
	store.Audit(d.tx, "device.delete", query.DeviceResource(old.DeviceKey), new(query.Located{Host: d.host, Device: old}.Show()), nil)
}

// put takes in a device, with its QPs and counters if those change. One that changes nothing is dropped.
func (d *declaration) put(row record.Device, qps []byte, ledger *rdma.Ledger) {
	old := d.host.Device(row.Name)
	if qps == nil && ledger == nil && isStoredAs(old, row) {
		return
	}

	// A replaced card starts with no QPs or counters. So does a new device, explicitly, because a replica
	// that has yet to see the deletion of an earlier one of that name would give it that one's QPs.
	if old == nil || row.Description.Replaces(old.Description) {
		if qps == nil {
			qps = stream.Encode(stream.QPTable{})
		}
		ledger = cmp.Or(ledger, &rdma.Ledger{})
	}

	d.parts.Devices = append(d.parts.Devices, row)
	d.parts.Traffic = append(d.parts.Traffic, record.Blob{DeviceKey: row.DeviceKey})
	if qps != nil {
		d.parts.QPs = append(d.parts.QPs, record.Blob{DeviceKey: row.DeviceKey, Data: qps})
		d.parts.Rosters = append(d.parts.Rosters, record.Blob{DeviceKey: row.DeviceKey, Data: stream.Encode(stream.Roster{})})
	}
	if ledger != nil {
		d.parts.Counters = append(d.parts.Counters, record.EncodeLedger(row.DeviceKey, *ledger))
	}
}

// isStoredAs reports whether a stored device, which may be nil, already says what a row says.
func isStoredAs(old *fleet.Device, row record.Device) bool {
	if old == nil || old.Source != row.Source {
		return false
	}
	return sameJSON(old.Description, row.Description) && sameJSON(old.Patch, row.Patch)
}

// finishOne is finish for one device.
func (d *declaration) finishOne(name string) (wire.Device, deviceChange, error) {
	devices, changed, err := d.finish([]string{name})
	if err != nil {
		return wire.Device{}, changed, err
	}
	return devices[0], changed, nil
}

// finish writes and audits what has changed, and returns the named devices with what their plan needs.
func (d *declaration) finish(names []string) ([]wire.Device, deviceChange, error) {
	row := record.Host{Name: d.parts.Host}
	if d.host != nil {
		row = d.host.Host
	}
	after := preview(d.before, &record.Delta{Hosts: []record.Host{row}, Devices: d.parts.Devices, QPs: d.parts.QPs, Rosters: d.parts.Rosters})
	h := after.Host(row.Name)
	if len(h.Devices)-d.removed > stream.MaxDevicesPerHost {
		return nil, deviceChange{}, wire.InvalidRequest.Errorf("a host can have %d devices at most: use another host", stream.MaxDevicesPerHost)
	}

	if len(d.parts.Devices) > 0 {
		d.tx.Declare(&d.parts)
	}
	action := map[rdma.Source]string{rdma.Declared: "device.declare", rdma.Imported: "device.import"}[d.source]
	for _, changed := range d.parts.Devices {
		var was *wire.Device
		var patch rdma.LabelPatch
		if old := d.host.Device(changed.Name); old != nil {
			was = new(query.Located{Host: d.host, Device: old}.Show())
			patch = old.Patch
		}
		if !sameJSON(patch, changed.Patch) {
			d.tx.SetLabels(changed.DeviceKey, changed.Patch)
		}
		store.Audit(d.tx, action, query.DeviceResource(changed.DeviceKey), was, new(query.Located{Host: h, Device: h.Device(changed.Name)}.Show()))
	}

	devices := make([]wire.Device, len(names))
	for i, name := range names {
		devices[i] = query.Located{Host: h, Device: h.Device(name)}.Show()
	}
	return devices, deviceChange{d.before, after, row.Name, names}, nil
}
