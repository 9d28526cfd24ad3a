package devicesim

import (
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
	// peer is the QP that it is connected to, or nil. Then peer.peer is this QP, peer.since equals since, and both
	// devices are in one segment.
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

// run counts what the QP sends in so many seconds at its pace.
func (q *qp) run(seconds float64) {
	if burst := q.Shaper.MaxBurstBytes; burst != 0 {
		saved := (q.limit() - q.txRate()) * seconds
		q.tokens = max(0, min(float64(burst), q.tokens+saved))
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
	q.addTx(messages * traffic.request.bytes)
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
		sender = q.peer // the data of a READ comes from the peer
		receiver = q
	}
	if sender != nil {
		sender.totals().Rx.CNPs += cnps
	}
	if receiver != nil {
		receiver.totals().Tx.CNPs += cnps
	}
}

// addTx counts bytes that the QP has sent.
func (q *qp) addTx(bytes float64) {
	q.tx += hw.Count(bytes)
	if q.heldTo().RateKbps == 0 {
		q.unshaped += hw.Count(bytes)
	}
}

// active reports whether the QP is sending, or will be in the next step of its job.
func (q *qp) active() bool { return q.pace > 0 || q.inJob() && q.State == rdma.RTS }

// totals are the counts of the PCI function that holds the QP.
func (q *qp) totals() *hw.Totals { return &q.device.meter.Functions[q.Function] }

// receives reports whether the QP's state lets it take packets.
func (q *qp) receives() bool {
	return q.State != rdma.Reset && q.State != rdma.Init && q.State != rdma.Err
}
