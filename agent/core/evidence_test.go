package core

import (
	"slices"
	"testing"
	"time"

	"qpacer/internal/rules"
	"qpacer/rdma"
)

// port adds up what a port and its QPs would count.
type port struct {
	Evidence
	device device
}

const (
	roceHeaders = 58
	ackBytes    = 62
	// limitBytes is what the limited QPs may send in the ten seconds of each case.
	limitKbps, limitBytes = 100_000, 125_000_000
)

// addQP makes a QP, which has the limit if its number is below 100.
func (p *port) addQP(qpn uint32, packets Packets) {
	q := &qp{qpn: qpn}
	q.resolution = &rules.Resolution{Traits: rules.TraitsOf(rdma.BnxtRe)}
	if qpn < 100 {
		q.meter.loosest = limitKbps
	}
	p.device.qps = append(p.device.qps, q)
	p.QPs[q.key()] = packets
}

// transmit puts so many times the limit on the wire, in packets of a payload, and returns how many those are.
func (p *port) transmit(times float64, payload uint64) (packets uint64) {
	packets = uint64(times * limitBytes / float64(payload+roceHeaders))
	p.PortPackets += packets
	p.PortBytes += packets * (payload + roceHeaders)
	return packets
}

// receive has packets of a size come in by the port.
func (p *port) receive(packets, size uint64) {
	p.ReceivedPackets += packets
	p.ReceivedBytes += packets * size
}

func (p *port) send(qpn uint32, times float64, payload uint64) {
	p.addQP(qpn, Packets{Sent: p.transmit(times, payload)})
}

func TestWhatThePortsCountersProve(t *testing.T) {
	for name, c := range map[string]struct {
		traffic func(*port)
		want    []uint32
	}{
		"a QP far over its limit":  {func(p *port) { p.send(1, 49, 4096) }, []uint32{1}},
		"a QP a third over":        {func(p *port) { p.send(1, 1.3, 4096) }, []uint32{1}},
		"over, in smaller packets": {func(p *port) { p.send(1, 49, 512) }, []uint32{1}},
		"over, beside a QP at its limit and one with none": {func(p *port) {
			p.send(1, 49, 4096)
			p.send(2, 1, 4096)
			p.send(100, 500, 4096)
		}, []uint32{1}},
		"over, and receiving as much": {func(p *port) {
			packets := p.transmit(49, 4096)
			p.PortPackets += packets / 16
			p.PortBytes += packets / 16 * ackBytes
			p.receive(packets, 4096+roceHeaders)
			p.receive(packets/16, ackBytes)
			p.addQP(1, Packets{Sent: packets, Received: packets})
		}, []uint32{1}},
		"over, with an ACK for every packet": {func(p *port) {
			p.send(1, 49, 4096)
			p.receive(p.PortPackets, ackBytes)
		}, []uint32{1}},
		"several over, none by enough to tell alone": {func(p *port) {
			for qpn := range uint32(3) {
				p.send(qpn, 5, 1024)
			}
		}, []uint32{0, 1, 2}},
		"over, with no count of the port's packets": {func(p *port) {
			p.send(1, 49, 4096)
			p.PortPackets = 0
		}, []uint32{1}},

		"at the limit":                   {func(p *port) { p.send(1, 1, 4096) }, nil},
		"at a limit that counts payload": {func(p *port) { p.send(1, (64+roceHeaders)/64.0, 64) }, nil},
		"small messages beside bulk": {func(p *port) {
			p.send(1, 1, 64)
			p.send(100, 500, 4096)
		}, nil},
		"small messages beside bulk of a QP that is not listed": {func(p *port) {
			p.send(1, 1, 64)
			p.transmit(500, 4096)
		}, nil},
		"a reader beside bulk": {func(p *port) {
			p.addQP(1, Packets{Sent: 10_000_000})
			p.send(100, 300, 4096)
		}, nil},
		"a reader beside bulk of a QP that is not listed": {func(p *port) {
			p.addQP(1, Packets{Sent: 10_000_000})
			p.receive(10_000_000, 4096+roceHeaders)
			p.transmit(300, 4096)
		}, nil},
		"a reader with the least MTU, beside bulk of a QP that is not listed": {func(p *port) {
			p.addQP(1, Packets{Sent: 10_000_000})
			p.receive(10_000_000, 256+roceHeaders)
			p.transmit(300, 4096)
		}, nil},
		"a reader beside bulk of a QP that has gone": {func(p *port) {
			p.addQP(1, Packets{Sent: 10_000_000})
			p.EndedPackets = p.transmit(300, 4096)
		}, nil},
		"a reader, and on the same card the QP that answers it": {func(p *port) {
			packets := p.transmit(49, 4096)
			p.addQP(1, Packets{Sent: packets})
			p.addQP(100, Packets{Received: packets})
		}, nil},
		"small messages, and many ACKs": {func(p *port) {
			const acks = 100_000_000
			p.addQP(1, Packets{Sent: p.transmit(1, 64), Received: acks})
			p.PortBytes += acks * ackBytes
			p.PortPackets = 0
		}, nil},
		"no count of the port's bytes": {func(p *port) { p.addQP(1, Packets{Sent: 10_000_000}) }, nil},
	} {
		p := &port{Evidence: Evidence{MTU: 4096, QPs: map[Key]Packets{}}}
		c.traffic(p)
		var got []uint32
		for q, proven := range p.device.qps.provenOver(&p.Evidence, 10*time.Second) {
			if proven {
				got = append(got, q.qpn)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
