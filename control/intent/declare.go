package intent

import (
	"context"
	"slices"
	"strings"

	"qpacer/control/fleet"
	"qpacer/control/query"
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
	var changed deviceChange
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
		device, changed, err = d.finishOne(key.Name)
		return err
	})
	if err == nil {
		device.Plan = in.planFor(ctx, changed)
	}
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
	var changed deviceChange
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
		device, changed, err = d.finishOne(key.Name)
		return err
	})
	if err == nil {
		device.Plan = in.planFor(ctx, changed)
	}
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
