package linux

import (
	"math"

	"qpacer/agent/core"
)

// portCounts are what a device's ports have sent so far.
type portCounts struct{ bytes, packets float64 }

// Evidence returns what has been counted since the last call, as of the last listing. It is nil unless the device may hold a limit.
func (d *Device) Evidence() *core.Evidence {
	d.mu.Lock()
	connected := d.hasConnectedQP()
	d.mu.Unlock()
	before := d.witnessed
	d.witnessed = nil
	if !connected || !d.paces() {
		return nil
	}

	now := portCounts{bytes: d.dir.total(sentBytes), packets: d.dir.total(sentPackets)}
	d.witnessed = &now
	qps, ofEnded := d.takePackets()
	if before == nil {
		return nil
	}
	mtu := d.dir.mtu()
	if len(d.dir.ports()) > 1 { // that is only the first port's
		mtu = pathMTU(math.MaxInt32)
	}
	return &core.Evidence{
		// A counter that has been reset says nothing.
		PortBytes:   uint64(max(now.bytes-before.bytes, 0)),
		PortPackets: uint64(max(now.packets-before.packets, 0)),
		MTU:         uint64(mtu),
		QPs:         qps,
		OfEnded:     ofEnded,
	}
}

// takePackets returns the packets of each QP that has had any since the last call, and the sum for those that have gone.
func (d *Device) takePackets() (qps map[core.Key]core.Packets, ofEnded uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ofEnded = uint64(d.unwitnessedOfEnded)
	d.unwitnessedOfEnded = 0
	qps = map[core.Key]core.Packets{}
	for _, q := range d.qps {
		if q.unwitnessed != (duplex{}) {
			qps[core.Key{QPN: q.QPN, Birth: q.birth}] = core.Packets{Sent: uint64(q.unwitnessed.tx), Received: uint64(q.unwitnessed.rx)}
			q.unwitnessed = duplex{}
		}
	}
	return qps, ofEnded
}
