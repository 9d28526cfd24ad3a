package intent

import (
	"context"

	"qpacer/control/fleet"
	"qpacer/control/query"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// DeleteHost forgets a host that is not connected, with its devices. That also frees what budgets
// were charged for it.
func (in *Intent) DeleteHost(ctx context.Context, w Write, name string) error {
	return in.write(ctx, w, store.LockFleet, func(before *fleet.Snapshot, tx *store.Tx) error {
		h, err := query.FindHost(before, name)
		if err != nil {
			return err
		}
		if h.Connected() {
			return wire.Conflict.Errorf("host %q is connected: stop its agent first", name)
		}
		tx.Delete(record.DeviceKey{Host: name})
		store.Audit(tx, "host.delete", "hosts/"+name, new(query.ShowHost(h)), nil)
		return nil
	})
}

// DeleteDevice forgets a device that is not connected, and frees what budgets were charged for its QPs.
func (in *Intent) DeleteDevice(ctx context.Context, w Write, key record.DeviceKey) error {
	return in.write(ctx, w, store.LockFleet, func(before *fleet.Snapshot, tx *store.Tx) error {
		d, err := query.FindDevice(before, key)
		if err != nil {
			return err
		}
		if d.Host.Live(d.Device) {
			return wire.Conflict.Errorf("device %s/%s is connected: stop its host's agent first", key.Host, key.Name)
		}
		tx.Delete(key)
		tx.SetGrantRecords(before.Discharge(d.Host, d.Device))
		store.Audit(tx, "device.delete", query.DeviceResource(key), new(d.Show()), nil)
		return nil
	})
}
