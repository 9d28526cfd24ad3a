package devicesim

import (
	"math"

	"qpacer/rdma"
)

const bytesPerKbit = 125

// limit is the shaper's rate in bytes a second.
func (q *qp) limit() float64 { return float64(q.Shaper.RateKbps) * bytesPerKbit }

// txRate is the bytes a second that count against the QP's limit: its requests, and its READ responses.
func (q *qp) txRate() float64 {
	var rate float64
	if q.pace != 0 {
		rate = q.pace * q.traffic.request.bytes
	}
	if peer := q.peer; peer != nil && peer.pace != 0 {
		rate += peer.pace * peer.traffic.responseBytes
	}
	return rate
}

// allowance is the most that txRate may be for now. It is infinite with no limit, during a burst and while shapers leak.
func (q *qp) allowance() float64 {
	if q.Shaper.RateKbps == 0 || q.tokens >= 1 || q.device.leaking {
		return math.Inf(1)
	}
	return q.limit()
}

// restrain makes a new limit hold at once, with nothing saved for a burst. The QP speeds up only when the paces are next set.
func (q *qp) restrain() {
	q.tokens = 0
	rate := q.txRate()
	allowed := q.allowance()
	if rate <= allowed {
		return
	}

	q.pace *= allowed / rate
	peer := q.peer
	peerIsReading := peer != nil && peer.pace != 0 && peer.traffic.responseBytes > 0
	if peerIsReading {
		peer.pace *= allowed / rate
	}
}

// halt stops the QP and its peer until the paces are next set.
func (q *qp) halt() {
	q.pace = 0
	if q.peer != nil {
		q.peer.pace = 0
	}
}

// soloPace is the pace that demand and shapers allow the QP's messages if the peer sends none.
func (q *qp) soloPace() float64 {
	traffic := q.traffic
	peer := q.peer
	if traffic == nil || q.State != rdma.RTS || q.ownerIsStopped() {
		return 0
	}
	getsNoAcks := peer != nil && reliable(q.Type) && !peer.receives()
	if getsNoAcks {
		return 0
	}

	offered := traffic.offered
	if q.inJob() {
		offered = min(offered, q.step.allowed)
	}
	if offered == 0 {
		return 0
	}

	pace := min(offered, q.allowance()/traffic.request.bytes, q.pacerPace())
	if peer != nil && traffic.responseBytes > 0 {
		pace = min(pace, peer.allowance()/traffic.responseBytes)
	}
	return pace
}

// ownerIsStopped looks at the length first, as nearly every device has no stopped process.
func (q *qp) ownerIsStopped() bool {
	return len(q.device.stopped) > 0 && q.device.stopped[q.Comm] != nil
}

// shapedPace is soloPace with the peer's traffic taken into account. A shaper serves both its QP's own requests and
// the responses to the peer's READs, so the two compete.
func (q *qp) shapedPace() float64 {
	pace := q.soloPace()
	peer := q.peer
	if pace == 0 || peer == nil || peer.traffic == nil {
		return pace
	}

	peerPace := peer.soloPace()
	forRequests := fairPart(q.allowance(), peerPace*peer.traffic.responseBytes)
	pace = min(pace, forRequests/q.traffic.request.bytes)
	if q.traffic.responseBytes > 0 {
		forResponses := fairPart(peer.allowance(), peerPace*peer.traffic.request.bytes)
		pace = min(pace, forResponses/q.traffic.responseBytes)
	}
	return pace
}

// fairPart is what a flow gets of an allowance that it shares with a rival flow: half, or all that the rival leaves.
func fairPart(allowance, rival float64) float64 { return max(allowance/2, allowance-rival) }
