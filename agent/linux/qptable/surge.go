package qptable

import (
	"time"

	"qpacer/agent/linux/kernel"
)

// surgeInterval is how often the ports' packets are counted, which on mlx5 is two firmware commands for each. It finds a QP
// of 16 million packets a second before its sequence numbers wrap. That is 400 Gbps of full packets, and a third more.
const surgeInterval = time.Second

// surge notices when a device's ports carry many more packets than they did at its last listing. Some QP has sped up then,
// and must be found before its sequence numbers wrap.
type surge struct {
	at      time.Time
	packets float64
	// pace is the packets a second between the last two counts, and listedPace what it was at the last listing.
	pace, listedPace float64
	// extra is the packets since that listing, beyond those of listedPace.
	extra float64
}

func (s *surge) due(now time.Time) bool { return now.Sub(s.at) >= surgeInterval }

// count takes the ports' packets so far, and reports whether the QPs should be listed.
func (s *surge) count(packets float64, now time.Time) bool {
	if !s.at.IsZero() {
		seconds := now.Sub(s.at).Seconds()
		s.pace = max(packets-s.packets, 0) / seconds // a counter may have been reset
		s.extra += (s.pace - s.listedPace) * seconds
	}
	s.at = now
	s.packets = packets
	return s.extra >= kernel.PSNs/2
}

func (s *surge) listed() {
	s.listedPace = s.pace
	s.extra = 0
}

// PortPacketsDue reports whether the caller should read the ports' packets now, for RecordPortPackets.
func (t *Table) PortPacketsDue() bool {
	if !t.HasConnectedQP() {
		t.traffic.surge = surge{}
		return false
	}
	return t.traffic.surge.due(t.now)
}

// RecordPortPackets takes the ports' packets so far, in both directions, and reports whether the QPs should be listed.
func (t *Table) RecordPortPackets(packets float64) bool { return t.traffic.surge.count(packets, t.now) }
