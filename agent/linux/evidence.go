package linux

import (
	"math"

	"qpacer/agent/core"
	"qpacer/agent/linux/qptable"
)

// portCounts are what a device's ports have carried.
type portCounts struct{ sentBytes, sentPackets, receivedBytes, receivedPackets float64 }

func (d *Device) readPorts() portCounts {
	return portCounts{
		sentBytes:       d.dir.total(sentBytes),
		sentPackets:     d.dir.total(sentPackets),
		receivedBytes:   d.dir.total(receivedBytes),
		receivedPackets: d.dir.total(receivedPackets),
	}
}

// since returns what has been carried since an earlier count. If any counter was reset, the others prove nothing, and all are 0.
func (c portCounts) since(earlier portCounts) portCounts {
	c.sentBytes -= earlier.sentBytes
	c.sentPackets -= earlier.sentPackets
	c.receivedBytes -= earlier.receivedBytes
	c.receivedPackets -= earlier.receivedPackets
	if min(c.sentBytes, c.sentPackets, c.receivedBytes, c.receivedPackets) < 0 {
		return portCounts{}
	}
	return c
}

// Evidence returns what has been counted since the last call, as of the last listing. It is nil unless the device may hold a limit.
func (d *Device) Evidence() *core.Evidence {
	earlier := d.lastPorts
	d.lastPorts = nil
	connected := ask(d, (*qptable.Table).HasConnectedQP)
	if !connected || !d.enforces() {
		return nil
	}

	ports := d.readPorts()
	d.lastPorts = &ports
	evidence := ask(d, (*qptable.Table).TakePackets)
	if earlier == nil {
		return nil
	}

	carried := ports.since(*earlier)
	if carried.sentPackets == 0 { // only that count shows the traffic of QPs that were never listed
		carried = portCounts{}
	}
	evidence.PortBytes = uint64(carried.sentBytes)
	evidence.PortPackets = uint64(carried.sentPackets)
	evidence.ReceivedBytes = uint64(carried.receivedBytes)
	evidence.ReceivedPackets = uint64(carried.receivedPackets)
	evidence.MTU = uint64(d.largestMTU())
	return evidence
}

// largestMTU is the most payload that a packet can have on any of the device's ports.
func (d *Device) largestMTU() int {
	if len(d.dir.ports()) > 1 { // only the first port's MTU is read
		return qptable.PathMTU(math.MaxInt32)
	}
	return d.dir.mtu()
}
