package qptable

import (
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

const (
	// headerBytes is what RoCEv2 over IPv4 adds to a packet, as docs/reference/traffic.md counts it.
	headerBytes = 58
	// maxRewind is how far a retransmission may set a sequence number back.
	maxRewind = 1 << 16
	// rereadAfter is how many packets a QP is expected to pass before it is read again: a quarter of a wrap.
	rereadAfter = kernel.PSNs / 4
	// sizingWindow is the least time that packets are sized over. bnxt_re's counters move once a second.
	sizingWindow = 5 * time.Second
)

// Duplex is an amount in each direction.
type Duplex struct{ Tx, Rx float64 }

func (d Duplex) plus(o Duplex) Duplex  { return Duplex{d.Tx + o.Tx, d.Rx + o.Rx} }
func (d Duplex) minus(o Duplex) Duplex { return Duplex{d.Tx - o.Tx, d.Rx - o.Rx} }

// packetMeter counts one QP's packets by its sequence numbers, which rise by one for each.
type packetMeter struct {
	last kernel.Reading
	at   time.Time
	// pace is the faster direction's packets a second, between the last two readings.
	pace float64
	// sent is all the packets that it has been seen to send.
	sent uint64
	// unsized are the packets that have been counted, and not yet turned into bytes.
	unsized Duplex
	bytes   Duplex
	// untaken are the packets that have yet to go into evidence.
	untaken Duplex
}

// read takes the next reading, and reports whether the numbers have moved.
func (m *packetMeter) read(now kernel.Reading, at time.Time) (moved bool) {
	if at.Before(m.at) { // a listing that began before the last reading
		return false
	}
	// An owner chooses the first numbers: the one for receiving on entering RTR, and the other on entering RTS.
	var step Duplex
	if m.last.State == rdma.RTS && now.State == rdma.RTS {
		step.Tx, now.SendPSN = progress(m.last.SendPSN, now.SendPSN)
	}
	if receiving(m.last.State) && receiving(now.State) {
		step.Rx, now.ReceivePSN = progress(m.last.ReceivePSN, now.ReceivePSN)
	}
	m.pace = max(step.Tx, step.Rx) / max(at.Sub(m.at), time.Millisecond).Seconds()
	m.last = now
	m.at = at
	m.sent += uint64(step.Tx)
	m.unsized = m.unsized.plus(step)
	m.untaken = m.untaken.plus(step)
	return step != Duplex{}
}

// receiving reports whether a QP in this state is connected, and so takes packets in.
func receiving(state rdma.QPState) bool { return state == rdma.RTR || state == rdma.RTS }

// progress returns the new packets, and the highest number that has been reached.
func progress(from, to uint32) (packets float64, reached uint32) {
	if advance(to, from) <= maxRewind {
		return 0, from
	}
	return float64(advance(from, to)), to
}

// mayWrap reports whether the QP is so fast that its numbers could wrap unseen if it were not read now.
func (m *packetMeter) mayWrap(now time.Time) bool {
	return m.pace*now.Sub(m.at).Seconds() >= rereadAfter
}

// addBytes turns the counted packets into bytes, at so many for each.
func (m *packetMeter) addBytes(size Duplex) {
	m.bytes = m.bytes.plus(Duplex{m.unsized.Tx * size.Tx, m.unsized.Rx * size.Rx})
	m.unsized = Duplex{}
}

// sizer finds the mean size of a device's packets. They are taken to be full, unless the ports' own
// byte counters show that they cannot have been.
type sizer struct {
	// fill is the share of a full packet that the last window showed, or zero before there is one.
	fill Duplex
	// The window that is open: when it began, the ports' bytes then, and the QPs' packets since.
	since     time.Time
	portBytes Duplex
	packets   Duplex
}

// needsPorts reports whether size would use the ports' bytes. On mlx5, each reading of those is a firmware command.
func (s *sizer) needsPorts(packets Duplex, now time.Time) bool {
	windowEnds := s.since.IsZero() || now.Sub(s.since) >= sizingWindow
	lacksFirstSize := s.fill == Duplex{} && packets != Duplex{}
	return windowEnds || lacksFirstSize
}

// size takes the packets of all QPs since the last call, and the ports' bytes so far, or zero if the
// device counts none. It returns the bytes for each of those packets.
func (s *sizer) size(packets, portBytes Duplex, mtu int, now time.Time) Duplex {
	full := float64(mtu + headerBytes)
	if s.since.IsZero() {
		s.since = now
		s.portBytes = portBytes
	}
	s.packets = s.packets.plus(packets)
	fill := s.fill
	windowEnds := now.Sub(s.since) >= sizingWindow
	if windowEnds || fill == (Duplex{}) {
		ifFull := Duplex{s.packets.Tx * full, s.packets.Rx * full}
		fill = filling(ifFull, portBytes.minus(s.portBytes))
	}

	if windowEnds {
		wasIdle := s.packets == Duplex{}
		*s = sizer{since: now, portBytes: portBytes}
		if !wasIdle { // an idle window says nothing of the traffic to come
			s.fill = fill
		}
	}
	return Duplex{max(full*fill.Tx, headerBytes), max(full*fill.Rx, headerBytes)}
}

// filling compares the bytes that full packets would make with those that the ports carried.
func filling(ifFull, carried Duplex) Duplex {
	// A READ's data moves the reader's send number and the responder's receive number. So what the
	// ports carried one way beyond all that the QPs explain counts for the other way.
	share := func(ifFull, carried, reads float64) float64 {
		if carried <= 0 || ifFull == 0 { // no counter, or one that is stuck or was reset
			return 1
		}
		return min((carried+max(reads, 0))/ifFull, 1)
	}
	return Duplex{share(ifFull.Tx, carried.Tx, carried.Rx-ifFull.Rx), share(ifFull.Rx, carried.Rx, carried.Tx-ifFull.Tx)}
}

// PathMTU is the largest payload that fits a RoCE packet into an interface's MTU (Linux, iboe_get_mtu).
func PathMTU(interfaceMTU int) int {
	const allHeaders = 96
	mtu := 4096
	for mtu > 256 && mtu > interfaceMTU-allHeaders {
		mtu /= 2
	}
	return mtu
}
