package devicesim

import (
	"math"
	"time"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// qp is a queue pair with its traffic. A process holds millions, so every field counts.
type qp struct {
	hw.QP
	modifies uint32
	// birth tells it from an earlier QP of its device with the same number.
	birth uint16
	// congested is set while a full link holds its messages back.
	congested bool
	device    *Device
	traffic   *pattern
	// peer.peer is this QP, peer.since equals since, and both devices are in one segment.
	peer *qp
	// pace is the messages a second that it has sent from since on. It is 0 without traffic.
	pace  float64
	since time.Duration
	// tx, rx and unshaped are bytes up to since, without ACKs.
	tx, rx, unshaped hw.Count
	// tokens is the bytes that it may send above its rate: 0 <= tokens <= Shaper.MaxBurstBytes.
	tokens float64
	// step is nil unless its traffic steps, or once did.
	step *stepper
	// pacer is nil until the pacer is given something for the QP.
	pacer *paced
}

// cnpsPerSecond is how often a congested flow is notified: DCQCN's usual once in 50 µs.
const cnpsPerSecond = 20_000

// advance counts what the QP and its peer have sent up to now.
func (q *qp) advance(now time.Duration) {
	if now == q.since {
		return
	}
	seconds := float64(now-q.since) * 1e-9
	q.since = now
	q.run(seconds)
	if q.peer != nil {
		q.peer.since = now
		q.peer.run(seconds)
	}
}

func (q *qp) run(seconds float64) {
	if burst := q.Shaper.MaxBurstBytes; burst != 0 {
		q.tokens = max(0, min(float64(burst), q.tokens+(q.limit()-q.txRate())*seconds))
	}
	if q.pace == 0 {
		return
	}
	messages := q.pace * seconds
	if q.inJob() {
		messages = min(messages, q.step.left)
		q.step.left -= messages
	}
	q.send(messages)
	if q.congested {
		packets := messages * max(q.traffic.request.packets, q.traffic.reply.packets)
		q.notify(hw.Count(min(seconds*cnpsPerSecond, packets)))
	}
}

// send counts messages at both ends.
func (q *qp) send(messages float64) {
	traffic := q.traffic
	own := q.totals()
	q.sent(messages * traffic.request.bytes)
	q.fetch(messages * traffic.responseBytes)
	traffic.request.count(&own.Tx, messages)
	traffic.reply.count(&own.Rx, messages)
	if q.peer != nil {
		q.peer.answer(traffic, messages)
	}
}

// answer takes the peer's messages and replies to them.
func (q *qp) answer(traffic *pattern, messages float64) {
	own := q.totals()
	if !q.receives() {
		own.Drops += hw.Count(messages * traffic.request.packets)
		return
	}
	q.rx += hw.Count(messages * traffic.request.bytes)
	q.serve(messages * traffic.responseBytes)
	traffic.request.count(&own.Rx, messages)
	traffic.reply.count(&own.Tx, messages)
}

// notify counts congestion notifications, which go from the end that gets the data to the end that sends it.
func (q *qp) notify(cnps hw.Count) {
	sender := q
	receiver := q.peer
	if q.traffic.responseBytes > 0 {
		sender, receiver = receiver, sender
	}
	if sender != nil {
		sender.totals().Rx.CNPs += cnps
	}
	if receiver != nil {
		receiver.totals().Tx.CNPs += cnps
	}
}

func (q *qp) sent(bytes float64) {
	q.tx += hw.Count(bytes)
	if q.heldTo().RateKbps == 0 {
		q.unshaped += hw.Count(bytes)
	}
}

// active reports whether the QP is sending, or will be when its step comes round.
func (q *qp) active() bool { return q.pace > 0 || q.inJob() && q.State == rdma.RTS }

func (q *qp) totals() *hw.Totals { return &q.device.meter.Functions[q.Function] }

func (q *qp) receives() bool {
	return q.State != rdma.Reset && q.State != rdma.Init && q.State != rdma.Err
}

// limit is the shaper's rate in bytes a second.
func (q *qp) limit() float64 { return float64(q.Shaper.RateKbps) * bytesPerKbit }

const bytesPerKbit = 125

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

// allowance is the most that txRate may be for now.
func (q *qp) allowance() float64 {
	if q.Shaper.RateKbps == 0 || q.tokens >= 1 || q.device.leaking {
		return math.Inf(1)
	}
	return q.limit()
}

// restrain makes a new limit hold at once, with an empty bucket. Speeding up waits for the next sharing.
func (q *qp) restrain() {
	q.tokens = 0
	if rate, allowed := q.txRate(), q.allowance(); rate > allowed {
		q.pace *= allowed / rate
		if peer := q.peer; peer != nil && peer.pace != 0 && peer.traffic.responseBytes > 0 {
			peer.pace *= allowed / rate
		}
	}
}

// halt stops both ends until the next sharing.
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
	if traffic == nil || q.State != rdma.RTS || len(q.device.stopped) > 0 && q.device.stopped[q.Comm] != nil || peer != nil && reliable(q.Type) && !peer.receives() {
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

// shapedPace is soloPace where a shaper may serve both a QP's own requests and its responses to
// the peer's READs. Each gets half, or what the other leaves.
func (q *qp) shapedPace() float64 {
	pace := q.soloPace()
	peer := q.peer
	if pace == 0 || peer == nil || peer.traffic == nil {
		return pace
	}
	left := func(allowance, taken float64) float64 { return max(allowance/2, allowance-taken) }
	peerPace := peer.soloPace()
	pace = min(pace, left(q.allowance(), peerPace*peer.traffic.responseBytes)/q.traffic.request.bytes)
	if q.traffic.responseBytes > 0 {
		pace = min(pace, left(peer.allowance(), peerPace*peer.traffic.request.bytes)/q.traffic.responseBytes)
	}
	return pace
}
