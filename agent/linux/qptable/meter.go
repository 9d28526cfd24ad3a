package qptable

import (
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

const (
	// maxRewind is how far a retransmission may set a sequence number back.
	maxRewind = 1 << 16
	// rereadAfter is how many packets a QP is expected to pass before it is read again: a quarter of a wrap.
	rereadAfter = kernel.PSNs / 4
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
