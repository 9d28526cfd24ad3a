package intent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/control/query"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// Declare creates or replaces a device that has no agent. Its labels, if it gives any, become the operator's.
func (in *Intent) Declare(ctx context.Context, w Write, host string, description rdma.Device) (device wire.Device, created bool, err error) {
	description, err = checkDeclared(description)
	if err != nil {
		return device, false, err
	}
	key := record.DeviceKey{Host: host, Name: description.Name}
	err = in.write(ctx, w, store.LockFleet, func(before *fleet.Snapshot, tx *store.Tx) error {
		d := newDeclaration(before, tx, host, rdma.Declared)
		old := d.host.Device(key.Name)
		if old != nil && d.host.Live(old) {
			return wire.Conflict.Errorf("device %s/%s is connected, and its agent describes it: use PATCH for its labels, or declare another name", host, key.Name)
		}
		if err := checkReplaceable(old); err != nil {
			return err
		}
		row := d.row(description)
		row.Description.Labels = nil
		if description.Labels != nil {
			row.Patch = patchOf(description.Labels)
		}
		d.put(row, nil, nil)
		created = old == nil
		device, err = d.finishOne(key.Name)
		return err
	})
	return device, created, err
}

// checkReplaceable refuses to write over a device that may hold limits, which no status would count any
// more. Deleting it is how an operator says that they are gone. The device may be nil.
func checkReplaceable(old *fleet.Device) error {
	if old == nil || !old.MayHoldLimits() {
		return nil
	}
	return wire.Conflict.Errorf("device %s/%s has an agent, and may still hold limits: delete it first if it is gone for good, or use another name", old.Host, old.Name)
}

func patchOf(labels rdma.Labels) (patch rdma.LabelPatch) {
	for key, value := range labels {
		if patch == nil {
			patch = rdma.LabelPatch{}
		}
		patch[key] = &value
	}
	return patch
}

// Amend changes some of the capabilities of a device that has no agent, and any labels with them. edit gets
// a shallow copy of the present ones.
func (in *Intent) Amend(ctx context.Context, w Write, key record.DeviceKey, labels rdma.LabelPatch, edit func(*rdma.Capabilities) error) (device wire.Device, err error) {
	err = in.write(ctx, w, store.LockFleet, func(before *fleet.Snapshot, tx *store.Tx) error {
		old, err := query.FindDevice(before, key)
		if err != nil {
			return err
		}
		if old.Source.HasAgent() {
			return wire.Conflict.Fieldf("capabilities", "device %s/%s is described by its agent: send only labels", key.Host, key.Name)
		}
		row := *old.Device.Device
		if err := edit(&row.Description.Capabilities); err != nil {
			return err
		}
		row.Description, err = checkDeclared(row.Description)
		if err != nil {
			return err
		}
		if labels != nil {
			row.Patch, err = relabel(row.Patch, labels, row.Description.Labels)
			if err != nil {
				return err
			}
		}
		d := newDeclaration(before, tx, key.Host, rdma.Declared)
		d.put(row, nil, nil)
		device, err = d.finishOne(key.Name)
		return err
	})
	return device, err
}

// checkDeclared accepts a description that a person wrote, and returns it with its names in their proper case.
func checkDeclared(description rdma.Device) (rdma.Device, error) {
	description.Driver = rdma.Driver(strings.ToLower(string(description.Driver)))
	if given := description.Capabilities.RateLimit; given != nil {
		if !given.Supported && given.MaxKbps > 0 {
			return description, wire.InvalidRequest.Fieldf("capabilities.rate_limit.supported", "it is false, but max_kbps is not 0: set it to true, or drop the range")
		}
		limit := *given
		limit.QPTypes = slices.Clone(limit.QPTypes)
		for i, qpType := range limit.QPTypes {
			limit.QPTypes[i] = rdma.QPType(strings.ToUpper(string(qpType)))
		}
		description.Capabilities.RateLimit = &limit
	}
	if err := description.Check(); err != nil {
		return description, wire.InvalidRequest.Wrap(err)
	}
	return description, nil
}

// declaration gathers the changes to one host's devices that have no agent.
type declaration struct {
	before *fleet.Snapshot
	tx     *store.Tx
	source rdma.Source
	// host is nil if it is new.
	host    *fleet.Host
	parts   store.Observation
	removed int
}

func newDeclaration(before *fleet.Snapshot, tx *store.Tx, host string, source rdma.Source) *declaration {
	return &declaration{before: before, tx: tx, source: source, host: before.Host(host), parts: store.Observation{Lease: store.Lease{Host: host}}}
}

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
	if old != nil && old.Source == row.Source && sameJSON(old.Description, row.Description) && sameJSON(old.Patch, row.Patch) && qps == nil && ledger == nil {
		return
	}
	// A new device starts empty too: a replica that has yet to see its namesake's deletion still has that one's QPs.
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

func (d *declaration) finishOne(name string) (wire.Device, error) {
	devices, plan, err := d.finish([]string{name})
	if err != nil {
		return wire.Device{}, err
	}
	devices[0].Plan = plan
	return devices[0], nil
}

// finish writes and audits what has changed, and returns the named devices with their plan.
func (d *declaration) finish(names []string) ([]wire.Device, *wire.Plan, error) {
	row := record.Host{Name: d.parts.Host}
	if d.host != nil {
		row = d.host.Host
	}
	after := preview(d.before, &record.Delta{Hosts: []record.Host{row}, Devices: d.parts.Devices, QPs: d.parts.QPs, Rosters: d.parts.Rosters})
	h := after.Host(row.Name)
	if len(h.Devices)-d.removed > stream.MaxDevicesPerHost {
		return nil, nil, wire.InvalidRequest.Errorf("a host can have %d devices at most: use another host", stream.MaxDevicesPerHost)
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
	draft := plan.ForDevices(d.before, after, row.Name, names)
	draft.Complete() // devices with no agent have no traffic to change
	return devices, draft.Plan, nil
}
