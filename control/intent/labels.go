package intent

import (
	"context"
	"errors"
	"maps"

	"qpacer/control/fleet"
	"qpacer/control/query"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// PatchHost changes a host's labels or maintenance, and returns it with the plan for its devices.
func (in *Intent) PatchHost(ctx context.Context, w Write, name string, change wire.HostChange) (host wire.Host, err error) {
	var changed deviceChange
	err = in.write(ctx, w, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		h, err := query.FindHost(before, name)
		if err != nil {
			return err
		}
		row := h.Host
		if change.Maintenance != nil {
			row.Maintenance = *change.Maintenance
		}
		// A change that has neither field is refused by relabel, for its lack of labels.
		if change.Labels != nil || change.Maintenance == nil {
			row.Patch, err = relabel(row.Patch, change.Labels, row.OwnLabels)
			if err != nil {
				return err
			}
			row.Generation = tx.Version
		}

		after := preview(before, &record.Delta{Hosts: []record.Host{row}})
		host = query.ShowHost(after.Host(name))
		if !sameJSON(h.Patch, row.Patch) {
			tx.SetLabels(record.DeviceKey{Host: name}, row.Patch)
			store.Audit(tx, "host.label", "hosts/"+name, new(query.ShowHost(h)), &host)
		}
		if row.Maintenance != h.Maintenance {
			action := "host.undrain"
			if row.Maintenance {
				action = "host.drain"
			}
			tx.SetMaintenance(name, row.Maintenance)
			tx.SetGrantRecords(after.Rebalance(nil))
			store.Audit(tx, action, "hosts/"+name, new(query.ShowHost(h)), &host)
		}

		names := make([]string, len(h.Devices))
		for i, d := range h.Devices {
			names[i] = d.Name
		}
		changed = deviceChange{before, after, name, names}
		return nil
	})
	if err == nil {
		host.Plan = in.planFor(ctx, changed)
	}
	return host, err
}

// LabelDevice changes a device's labels, and returns it with its plan.
func (in *Intent) LabelDevice(ctx context.Context, w Write, key record.DeviceKey, change rdma.LabelPatch) (device wire.Device, err error) {
	var changed deviceChange
	err = in.write(ctx, w, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		d, err := query.FindDevice(before, key)
		if err != nil {
			return err
		}
		row := *d.Device.Device
		row.Patch, err = relabel(row.Patch, change, row.Description.Labels)
		if err != nil {
			return err
		}
		after := preview(before, &record.Delta{Hosts: []record.Host{d.Host.Host}, Devices: []record.Device{row}})
		labelled, _ := query.FindDevice(after, key)
		device = labelled.Show()
		if !sameJSON(d.Patch, row.Patch) {
			tx.SetLabels(key, row.Patch)
			store.Audit(tx, "device.label", query.DeviceResource(key), new(d.Show()), &device)
		}
		changed = deviceChange{before, after, key.Host, []string{key.Name}}
		return nil
	})
	if err == nil {
		device.Plan = in.planFor(ctx, changed)
	}
	return device, err
}

// preview returns the snapshot as it would be with some rows of the fleet changed.
func preview(before *fleet.Snapshot, rows *record.Delta) *fleet.Snapshot {
	rows.Position = before.Position
	return before.Apply(rows, nil)
}

// relabel merges a change into the operator's labels. own are the labels that the host or device gives itself.
// A null is kept only where it hides one of those.
func relabel(patch, change rdma.LabelPatch, own rdma.Labels) (rdma.LabelPatch, error) {
	if err := checkLabelChange(change); err != nil {
		return nil, wire.InvalidRequest.Fieldf("labels", "%v", err)
	}
	merged := rdma.LabelPatch{}
	maps.Copy(merged, patch)
	maps.Copy(merged, change)
	maps.DeleteFunc(merged, func(key string, value *string) bool {
		_, hides := own[key]
		return value == nil && !hides
	})
	if err := merged.Over(own).Check(); err != nil {
		return nil, wire.InvalidRequest.Fieldf("labels", "%v", err)
	}
	if len(merged) == 0 {
		return nil, nil
	}
	return merged, nil
}

func checkLabelChange(change rdma.LabelPatch) error {
	if change == nil {
		return errors.New(`give an object, such as {"rack": "r1", "spare": null}`)
	}
	for key := range change {
		if err := (rdma.Labels{key: ""}).Check(); err != nil {
			return err
		}
	}
	return nil
}
