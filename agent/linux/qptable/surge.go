package qptable

import (
	"time"

	"qpacer/agent/linux/kernel"
)

// surgeInterval is how often the ports' packets are counted. On mlx5 each count costs two firmware commands for each port.
// A QP's sequence numbers wrap after 16.8 million packets, and 400 Gbps of full packets is 12 million a second. So one count
// a second comes in time.
const surgeInterval = time.Second

// surge notices when a device's ports carry many more packets than they did at its last listing. Some QP has sped up then,
// and must be listed before its sequence numbers wrap, since its traffic is measured by how far they move between listings.
type surge struct {
	at      time.Time
	packets float64
	// pace is the packets a second between the last two counts, and listedPace what it was at the last listing.
	pace, listedPace float64
	// extra is the packets since that listing, beyond those of listedPace. It is never below 0, or a lull would hide a later surge.
	extra float64
}

func (s *surge) due(now time.Time) bool { return now.Sub(s.at) >= surgeInterval }

// count takes the ports' packets so far, and reports whether the QPs should be listed.
func (s *surge) count(packets float64, now time.Time) bool {
	if !s.at.IsZero() {
		seconds := now.Sub(s.at).Seconds()
		s.pace = max(packets-s.packets, 0) / seconds // a counter may have been reset
		s.extra = max(s.extra+(s.pace-s.listedPace)*seconds, 0)
	}
	s.at = now
	s.packets = packets
	return s.extra >= kernel.PSNs/2 // if they are all one QP's, it is halfway to wrapping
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
