package linux

import (
	"qpacer/agent/core"
	"qpacer/agent/linux/qptable"
	"qpacer/rdma"
)

// Bytes appends estimates of what the QPs have sent and received since they were first seen. It leaves out the QPs
// whose driver may not count, and all of them if it is asked too often.
func (d *Device) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	freshness := ask(d, (*qptable.Table).PlanBytes)
	if freshness == qptable.TooOld {
		return into
	}
	if freshness == qptable.ListFirst {
		if err := d.list(); err != nil {
			return into
		}
	}
	return ask(d, func(t *qptable.Table) []rdma.QPBytes { return t.Bytes(into) })
}

// Ended returns the estimates of the QPs that have gone since the last call, as of their last listing.
func (d *Device) Ended() []core.Ended { return ask(d, (*qptable.Table).TakeEnded) }

// Packets returns how many packets a QP had sent at its last reading, since it was first seen.
func (d *Device) Packets(key core.Key) (sent uint64, known bool) {
	d.update(func(t *qptable.Table) { sent, known = t.SentPackets(key) })
	return sent, known
}

// sizePackets has the packets that have been counted turned into bytes. The caller holds d.listing.
func (d *Device) sizePackets() {
	needs := ask(d, (*qptable.Table).PlanSizing)
	if needs == qptable.NeedsNothing {
		return
	}
	var portBytes *qptable.Duplex
	if needs == qptable.NeedsPortBytes {
		portBytes = &qptable.Duplex{Tx: d.dir.total(sentBytes), Rx: d.dir.total(receivedBytes)}
	}
	mtu := d.dir.mtu()
	d.update(func(t *qptable.Table) { t.SizePackets(mtu, portBytes) })
}
