package linux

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

// duplex is an amount in each direction.
type duplex struct{ tx, rx float64 }

func (d duplex) plus(o duplex) duplex  { return duplex{d.tx + o.tx, d.rx + o.rx} }
func (d duplex) minus(o duplex) duplex { return duplex{d.tx - o.tx, d.rx - o.rx} }

// odometer counts one QP's packets by its sequence numbers, which rise by one for each.
type odometer struct {
	last kernel.Reading
	at   time.Time
	// pace is the faster direction's packets a second, between the last two readings.
	pace float64
	// sent is all the packets that it has been seen to send.
	sent uint64
	// packets have been counted, and not yet turned into bytes.
	packets duplex
	bytes   duplex
	// unwitnessed are the packets that have yet to go into evidence.
	unwitnessed duplex
}

// read takes the next reading, and reports whether the numbers have moved.
func (o *odometer) read(now kernel.Reading, at time.Time) (moved bool) {
	if at.Before(o.at) { // a listing that began before the last reading
		return false
	}
	// An owner chooses the first numbers: the one for receiving on entering RTR, and the other on entering RTS.
	var step duplex
	if o.last.State == rdma.RTS && now.State == rdma.RTS {
		step.tx, now.SendPSN = progress(o.last.SendPSN, now.SendPSN)
	}
	if receiving(o.last.State) && receiving(now.State) {
		step.rx, now.ReceivePSN = progress(o.last.ReceivePSN, now.ReceivePSN)
	}
	o.pace = max(step.tx, step.rx) / max(at.Sub(o.at), time.Millisecond).Seconds()
	o.last, o.at, o.packets, o.sent = now, at, o.packets.plus(step), o.sent+uint64(step.tx)
	o.unwitnessed = o.unwitnessed.plus(step)
	return step != duplex{}
}

func receiving(state rdma.QPState) bool { return state == rdma.RTR || state == rdma.RTS }

// progress returns the new packets, and the highest number that has been reached.
func progress(from, to uint32) (packets float64, reached uint32) {
	if advance(to, from) <= maxRewind {
		return 0, from
	}
	return float64(advance(from, to)), to
}

// due reports whether the QP is so fast that its numbers could wrap unseen if it were not read now.
func (o *odometer) due(now time.Time) bool { return o.pace*now.Sub(o.at).Seconds() >= rereadAfter }

// settle turns the counted packets into bytes.
func (o *odometer) settle(size duplex) {
	o.bytes = o.bytes.plus(duplex{o.packets.tx * size.tx, o.packets.rx * size.rx})
	o.packets = duplex{}
}

// sizer finds the mean size of a device's packets. They are taken to be full, unless the ports' own
// byte counters show that they cannot have been.
type sizer struct {
	// fill is the share of a full packet that the last window showed, or zero before there is one.
	fill duplex
	// The window that is open: when it began, the ports' bytes then, and the QPs' packets since.
	since     time.Time
	portBytes duplex
	packets   duplex
}

// needsPorts reports whether size would use the ports' bytes. On mlx5, each reading of those is a firmware command.
func (s *sizer) needsPorts(packets duplex, now time.Time) bool {
	windowEnds := s.since.IsZero() || now.Sub(s.since) >= sizingWindow
	return windowEnds || s.fill == duplex{} && packets != duplex{}
}

// size takes the packets of all QPs since the last call, and the ports' bytes so far, or zero if the
// device counts none. It returns the bytes for each of those packets.
func (s *sizer) size(packets, portBytes duplex, mtu int, now time.Time) duplex {
	full := float64(mtu + headerBytes)
	if s.since.IsZero() {
		s.since = now
		s.portBytes = portBytes
	}
	s.packets = s.packets.plus(packets)
	fill := s.fill
	if closes := now.Sub(s.since) >= sizingWindow; closes || fill == (duplex{}) {
		fill = filling(duplex{s.packets.tx * full, s.packets.rx * full}, portBytes.minus(s.portBytes))
		if closes {
			idle := s.packets == duplex{} // which says nothing of the traffic to come
			*s = (sizer{since: now, portBytes: portBytes})
			if !idle {
				s.fill = fill
			}
		}
	}
	return duplex{max(full*fill.tx, headerBytes), max(full*fill.rx, headerBytes)}
}

// filling compares the bytes that full packets would make with those that the ports carried.
func filling(ifFull, carried duplex) duplex {
	// A READ's data moves the reader's send number and the responder's receive number. So what the
	// ports carried one way beyond all that the QPs explain counts for the other way.
	share := func(ifFull, carried, reads float64) float64 {
		if carried <= 0 || ifFull == 0 { // no counter, or one that is stuck or was reset
			return 1
		}
		return min((carried+max(reads, 0))/ifFull, 1)
	}
	return duplex{share(ifFull.tx, carried.tx, carried.rx-ifFull.rx), share(ifFull.rx, carried.rx, carried.tx-ifFull.tx)}
}

// pathMTU is the largest payload that fits a RoCE packet into an interface's MTU (Linux, iboe_get_mtu).
func pathMTU(interfaceMTU int) int {
	const allHeaders = 96
	mtu := 4096
	for mtu > 256 && mtu > interfaceMTU-allHeaders {
		mtu /= 2
	}
	return mtu
}
