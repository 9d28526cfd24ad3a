package core

import (
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// Evidence is what a real device has counted in a report interval.
//
// A device counts bytes only for its ports. For a QP it counts packets, so a QP's rate is an estimate, and proves nothing.
// But no packet is larger than the MTU allows, which bounds what all other QPs can have sent. The rest of the ports'
// bytes must be this QP's, and if even those are more than its limit allows, the card has ignored the limit.
type Evidence struct {
	// PortBytes and PortPackets have left by the ports. Each is 0 if its counter is missing or has not moved.
	PortBytes, PortPackets uint64
	// ReceivedBytes and ReceivedPackets have come in by the ports.
	ReceivedBytes, ReceivedPackets uint64
	// MTU is the most payload that a packet can have.
	MTU uint64
	QPs map[Key]Packets
	// EndedPackets is the packets, in both directions, of the QPs that have gone during the interval.
	EndedPackets uint64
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

// provenOver returns the QPs that the evidence proves to have sent more than their hardware limits allow. The evidence
// was gathered in at most interval. Where it proves that only of several QPs together, all of them are returned.
func (l qpList) provenOver(e *Evidence, interval time.Duration) map[*qp]bool {
	if e == nil {
		return nil
	}
	all := float64(e.EndedPackets)
	for _, packets := range e.QPs {
		all += float64(packets.Sent + packets.Received)
	}

	proven := map[*qp]bool{}
	var rest suspects
	for _, q := range l {
		if q.meter.loosest == 0 || q.traits().Mechanism != policy.Hardware {
			continue
		}
		packets := e.QPs[q.key()]
		one := suspects{qps: []*qp{q}, sent: float64(packets.Sent), received: float64(packets.Received), allowed: q.allowedBytes(interval + counterLag)}
		switch {
		case one.sent*float64(e.MTU) <= one.allowed: // within its limit, even if every packet was full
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
	// All but one packet of a READ's answer are full, and the request makes up for that one. So the bytes that came in
	// bound how many steps of the sending number were answers to READs. The other steps are packets that have left.
	byBytes := s.sent - float64(e.ReceivedBytes)/leastMTU
	return max(byPackets, byBytes, 0)
}

// allowedBytes is the most that a QP's limit in this interval lets it send in the given time.
func (q *qp) allowedBytes(span time.Duration) float64 {
	return float64(rdma.Kbps(q.meter.loosest).BytesPerSecond())*span.Seconds()*tolerance + float64(q.Limit.MaxBurstBytes) + slackBytes
}
