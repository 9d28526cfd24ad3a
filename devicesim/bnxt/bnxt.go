// Package bnxt simulates Broadcom's bnxt_re: rate limits on RC QPs from a finite pool of shapers,
// their debugfs read-back, and the statistics block that firmware writes by DMA.
package bnxt

import (
	"fmt"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// Driver is one bnxt_re device. In its QPs, Programmed is what debugfs shows.
type Driver struct {
	pacing      rdma.RateLimit
	freeShapers uint32
	stats       statsBlock
	meter       *hw.Meter
}

// New returns a device whose firmware expects a statistics block of statsBytes.
func New(pacing rdma.RateLimit, statsBytes int, meter *hw.Meter) *Driver {
	return &Driver{pacing: pacing, freeShapers: *pacing.Slots, stats: newStatsBlock(statsBytes), meter: meter}
}

// Create implements hw.Driver. A QP takes no shaper until it is given a rate.
func (d *Driver) Create(*hw.QP) error { return nil }

// Transition implements hw.Driver, in the order of bnxt_re_modify_qp.
func (d *Driver) Transition(qp *hw.QP, to rdma.QPState, rate *uint32) error {
	if !hw.CanMove(qp.State, to) {
		return rdma.EINVAL
	}
	if rate != nil {
		isConnected := qp.State == rdma.RTR || qp.State == rdma.RTS
		takesRate := to == rdma.RTR || (to == rdma.RTS && isConnected)
		if !takesRate || qp.Type != rdma.RC {
			return rdma.EINVAL
		}
		if err := d.shape(qp, *rate); err != nil {
			return err
		}
	}
	if to == rdma.Reset {
		d.release(qp)
	}
	qp.State = to
	return nil
}

// SetRate implements hw.Driver. The provider's checks come first, and all give EINVAL.
func (d *Driver) SetRate(qp *hw.QP, limit rdma.Limit) error {
	plainRate := limit.RateKbps != 0 && limit.MaxBurstBytes == 0 && limit.TypicalPacketBytes == 0
	isConnected := qp.State == rdma.RTR || qp.State == rdma.RTS
	if !plainRate || !d.pacing.Supported || !isConnected {
		return rdma.EINVAL
	}
	return d.shape(qp, limit.RateKbps)
}

// shape passes a rate to firmware, which reports success even when it has no shaper left.
func (d *Driver) shape(qp *hw.QP, rate uint32) error {
	if qp.Type != rdma.RC || !d.pacing.Supported {
		return rdma.EOPNOTSUPP
	}
	if rate == 0 || rdma.Kbps(rate) < d.pacing.MinKbps || rdma.Kbps(rate) > d.pacing.MaxKbps {
		return rdma.EINVAL
	}
	if qp.Shaper.RateKbps == 0 {
		if d.freeShapers == 0 {
			qp.Programmed = rdma.Limit{}
			return nil
		}
		d.freeShapers--
	}
	qp.Shaper.RateKbps = rate
	qp.Programmed.RateKbps = rate
	return nil
}

// release frees the QP's shaper. The driver is not told, so debugfs goes on showing it.
func (d *Driver) release(qp *hw.QP) {
	if qp.Shaper.RateKbps != 0 {
		d.freeShapers++
		qp.Shaper = rdma.Limit{}
	}
}

// Destroy implements hw.Driver.
func (d *Driver) Destroy(qp *hw.QP) error {
	d.release(qp)
	return nil
}

// ResetFirmware implements hw.Driver.
func (d *Driver) ResetFirmware(qps []*hw.QP) {
	d.freeShapers = *d.pacing.Slots
	clear(d.stats.memory)
	for _, qp := range qps {
		qp.Programmed = rdma.Limit{}
	}
}

// Shaper is what debugfs says of the QP's shaper.
func Shaper(qp *hw.QP) rdma.ShaperState {
	return rdma.ShaperState{Allocated: qp.Programmed.RateKbps != 0, RateKbps: qp.Programmed.RateKbps}
}

// ackTimeout is the exponent that applications commonly give an RC QP.
const ackTimeout = 14

// Debugfs is the text of /sys/kernel/debug/bnxt_re/<PCI address>/QPs/0x<QPN>.
func Debugfs(qp *hw.QP, remoteQPN uint32) string {
	transport := string(qp.Type)
	state := string(qp.State)
	allocated := 0
	if qp.Type == rdma.RawPacket {
		transport = "RAW_ETHERTYPE"
	}
	switch qp.State { // the driver has its own names for two states
	case rdma.Reset:
		state = "RST"
	case rdma.SQE:
		state = "SQER"
	}
	if Shaper(qp).Allocated {
		allocated = 1
	}
	return fmt.Sprintf("QPN\t\t: %d\ntransport\t: %s\nstate\t\t: %s\nmtu\t\t: %d\ntimeout\t\t: %d\n"+
		"remote QPN\t: %d\nshaper allocated : %d\nrate limit\t: %d kbps\n",
		qp.QPN, transport, state, qp.MTU, ackTimeout, remoteQPN, allocated,
		int32(qp.Programmed.RateKbps)) // the kernel prints it signed
}
