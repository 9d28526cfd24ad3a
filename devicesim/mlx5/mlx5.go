// Package mlx5 simulates NVIDIA's mlx5: packet pacing through a shared rate table, rates that are
// stored until RTS, and the counters of legacy and switchdev mode.
package mlx5

import (
	"slices"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// Driver is one mlx5 device. In its QPs, Programmed is the rate-table entry held.
type Driver struct {
	pacing rdma.RateLimit
	// table counts the QPs on each entry. len(table) <= *pacing.Slots.
	table    map[rdma.Limit]int
	counters counterLayout
	meter    *hw.Meter
}

// New returns a device with the given counter capabilities. It is in switchdev mode if the meter
// has virtual functions, whose representors have counters if vportCounters is set.
func New(pacing rdma.RateLimit, counterCaps []string, vportCounters bool, meter *hw.Meter) *Driver {
	return &Driver{pacing: pacing, table: map[rdma.Limit]int{}, counters: layOut(counterCaps, vportCounters), meter: meter}
}

// Create implements hw.Driver. A QP takes no table entry until it is given a rate.
func (d *Driver) Create(*hw.QP) error { return nil }

// Transition implements hw.Driver, in the order of mlx5_ib_modify_qp.
func (d *Driver) Transition(qp *hw.QP, to rdma.QPState, rate *uint32) error {
	if !hw.CanMove(qp.State, to) || to == rdma.SQD {
		return rdma.EINVAL
	}
	limit := qp.Requested
	if rate != nil {
		if !d.takesRate(qp) {
			return rdma.EOPNOTSUPP
		}
		limit = rdma.Limit{RateKbps: *rate}
	}
	switch {
	case to == rdma.Reset || to == rdma.Err:
		d.release(qp)
		limit = rdma.Limit{}
	case to == rdma.RTS && (qp.State == rdma.RTR || qp.State == rdma.RTS):
		if err := d.apply(qp, limit); err != nil {
			return err
		}
	}
	qp.State = to
	qp.Requested = limit
	return nil
}

// SetRate implements hw.Driver. Outside RTS the limit is stored unchecked, and can fail a later transition.
func (d *Driver) SetRate(qp *hw.QP, limit rdma.Limit) error {
	tuned := limit.MaxBurstBytes != 0 || limit.TypicalPacketBytes != 0
	if tuned && (limit.RateKbps == 0 || !*d.pacing.Burst) {
		return rdma.EINVAL
	}
	if !d.takesRate(qp) {
		return rdma.EOPNOTSUPP
	}
	if qp.State == rdma.RTS {
		if err := d.apply(qp, limit); err != nil {
			return err
		}
	}
	qp.Requested = limit
	return nil
}

// takesRate is the driver's check of the type, which a raw packet QP passes on any firmware.
func (d *Driver) takesRate(qp *hw.QP) bool {
	return qp.Type == rdma.RawPacket || slices.Contains(d.pacing.QPTypes, qp.Type)
}

// apply moves the QP to a limit's table entry. It takes the new entry before it gives up the old.
func (d *Driver) apply(qp *hw.QP, limit rdma.Limit) error {
	switch {
	case limit == qp.Programmed:
		return nil
	case limit.RateKbps == 0:
		d.release(qp)
		return nil
	case !slices.Contains(d.pacing.QPTypes, qp.Type):
		return rdma.EOPNOTSUPP
	case limit.Rate() < d.pacing.MinKbps || limit.Rate() > d.pacing.MaxKbps:
		return rdma.EINVAL
	case uint32(len(d.table)) == *d.pacing.Slots && d.table[limit] == 0:
		return rdma.ENOSPC
	}
	d.table[limit]++
	d.release(qp)
	qp.Shaper = limit
	qp.Programmed = limit
	return nil
}

// release gives up the QP's table entry, which is freed if no other QP holds it.
func (d *Driver) release(qp *hw.QP) {
	if users := d.table[qp.Programmed]; users > 1 {
		d.table[qp.Programmed] = users - 1
	} else {
		delete(d.table, qp.Programmed)
	}
	qp.Shaper = rdma.Limit{}
	qp.Programmed = rdma.Limit{}
}

// Destroy implements hw.Driver.
func (d *Driver) Destroy(qp *hw.QP) error {
	d.release(qp)
	return nil
}

// ResetFirmware implements hw.Driver. The driver keeps its table and each QP's entry, so it takes
// the same limit sent again for no change.
func (d *Driver) ResetFirmware([]*hw.QP) {}
