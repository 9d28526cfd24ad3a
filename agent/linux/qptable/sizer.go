package qptable

import "time"

const (
	// headerBytes is what RoCEv2 over IPv4 adds to a packet, as docs/reference/traffic.md counts it.
	headerBytes = 58
	// sizingWindow is the least time that packets are sized over. bnxt_re's counters move once a second.
	sizingWindow = 5 * time.Second
)

// sizer finds the mean size of a device's packets. They are taken to be full, unless the ports' own
// byte counters show that they cannot have been.
type sizer struct {
	// fill is the mean packet's size over a full packet's, from 0 to 1, in the last window that had traffic. It is zero until then.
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
	// A READ's data flows against the sequence numbers that it moves: the reader's number for sending moves as the data
	// comes in. So bytes that the ports carried one way, beyond what full packets would explain, are counted for the other way.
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
	const allHeaders = 96 // the room that Linux leaves for the longest RoCE headers, where headerBytes is the usual ones
	mtu := 4096
	for mtu > 256 && mtu > interfaceMTU-allHeaders {
		mtu /= 2
	}
	return mtu
}
