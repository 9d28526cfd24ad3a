package core

import (
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// Evidence is what a real device has counted in a report interval.
//
// It counts bytes only for its ports, and packets for each QP, so a QP's rate is an estimate. But no packet is larger than
// full. So the ports' bytes, less a full packet for each packet of all other QPs, are the least that a QP has sent.
type Evidence struct {
	// PortBytes and PortPackets have left by the ports. Each is 0 if its counter is missing or has not moved.
	PortBytes, PortPackets uint64
	// ReceivedBytes and ReceivedPackets have come in by the ports.
	ReceivedBytes, ReceivedPackets uint64
	// MTU is the most payload that a packet can have.
	MTU uint64
	QPs map[Key]Packets
	// OfEnded is the packets, in both directions, of the QPs that have gone.
	OfEnded uint64
}

// Packets is how far a QP's two sequence numbers have moved.
type Packets struct{ Sent, Received uint64 }

const (
	// maxHeaderBytes covers RoCE over IPv6 and a VLAN. Cards differ in whether a limit counts headers, so none count here.
	maxHeaderBytes = 128
	// leastMTU is the payload of a full packet on a QP that has the smallest path MTU.
	leastMTU = 256
	// counterLag is how old the ports' counts can be. bnxt_re's move once a second.
	counterLag = time.Second
)

// suspects are some QPs that would have broken their limits if their packets were full.
type suspects struct {
	qps            []*qp
	sent, received float64
	// allowed is the bytes that their limits let them send.
	allowed float64
}

func (s *suspects) add(other suspects) {
	s.qps = append(s.qps, other.qps...)
	s.sent += other.sent
	s.received += other.received
	s.allowed += other.allowed
}

// provenOver returns the QPs whose hardware limits the evidence shows not to hold, over at most so long. Where it shows that
// only of several QPs together, it returns them all.
func (l qpList) provenOver(e *Evidence, within time.Duration) map[*qp]bool {
	if e == nil {
		return nil
	}
	all := float64(e.OfEnded)
	for _, packets := range e.QPs {
		all += float64(packets.Sent + packets.Received)
	}

	proven := map[*qp]bool{}
	var rest suspects
	for _, q := range l {
		if q.meter.peak == 0 || q.traits().Mechanism != policy.Hardware {
			continue
		}
		packets := e.QPs[q.key()]
		one := suspects{qps: []*qp{q}, sent: float64(packets.Sent), received: float64(packets.Received), allowed: q.allowedBytes(within + counterLag)}
		switch {
		case one.sent*float64(e.MTU) <= one.allowed:
		case e.PortBytes == 0: // no news, so what was found before stands
			proven[q] = q.strikes == maxStrikes
		case e.leastSent(one, all) > one.allowed:
			proven[q] = true
		default:
			rest.add(one)
		}
	}
	if e.leastSent(rest, all) > rest.allowed {
		for _, q := range rest.qps {
			proven[q] = true
		}
	}
	return proven
}

// leastSent is the least payload that some QPs have sent. all is the packets of every QP, in both directions.
func (e *Evidence) leastSent(s suspects, all float64) float64 {
	// A QP that answers a READ sends the data, and moves its number for receiving.
	ofOtherQPs := all - s.sent - s.received
	// This also has retransmissions, and the packets of QPs that were never listed.
	ofAnyOthers := float64(e.PortPackets) - e.leastPacketsSent(s)
	others := max(ofOtherQPs, ofAnyOthers) * float64(e.MTU+maxHeaderBytes)

	// Each packet that they received may have had an ACK.
	ownHeaders := (s.sent + s.received) * maxHeaderBytes
	return float64(e.PortBytes) - others - ownHeaders
}

// leastPacketsSent is the fewest packets that some QPs have put on the wire. That can be far fewer than their numbers for
// sending show, because a READ moves that number for each packet that comes in with its answer.
func (e *Evidence) leastPacketsSent(s suspects) float64 {
	// Each step of either number is a packet that has left or a packet that has come in.
	byPackets := s.sent + s.received - float64(e.ReceivedPackets)
	if e.ReceivedBytes == 0 {
		return max(byPackets, 0)
	}
	// A READ's request stands for one packet of its answer, and the others are full. So ACKs explain few READs.
	byBytes := s.sent - float64(e.ReceivedBytes)/leastMTU
	return max(byPackets, byBytes, 0)
}

// allowedBytes is the most that a QP's limit in this interval lets it send in so long.
func (q *qp) allowedBytes(within time.Duration) float64 {
	return float64(rdma.Kbps(q.meter.peak).BytesPerSecond())*within.Seconds()*tolerance + float64(q.Limit.MaxBurstBytes) + slackBytes
}
