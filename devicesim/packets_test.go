package devicesim_test

import (
	"math"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/rdma"
)

// packetQueue is one QP in a slow model that sends packet by packet. It shares no code with the simulator.
type packetQueue struct {
	// sizes are the packets of one message, and a message is posted every period.
	sizes  []float64
	period float64
	// rate is in bytes a second, and 0 for no limit. tokens are as of filled.
	rate, burst, tokens, filled float64

	message, packet int
	sent            float64
	// turn orders the queues that wait for the link: the one that has had the least of it goes first.
	turn float64
}

func packetSizes(qpType rdma.QPType, op string, message, mtu int) (sizes []float64) {
	for left := message; left > 0; left -= mtu {
		size := min(left, mtu) + 58
		first := left == message
		last := left <= mtu
		switch {
		case qpType == rdma.RawPacket:
			size += 14 - 58
		case op == "write" && first:
			size += 16
		case op == "read" && (first || last):
			size += 4
		}
		sizes = append(sizes, float64(size))
	}
	return sizes
}

// ready is when the queue has a packet, and the tokens for it.
func (q *packetQueue) ready() float64 {
	posted := float64(q.message+1) * q.period
	if q.rate == 0 {
		return posted
	}
	return max(posted, q.filled+(q.sizes[q.packet]-q.tokens)/q.rate)
}

func (q *packetQueue) send(now float64) float64 {
	size := q.sizes[q.packet]
	// Beyond its burst, the bucket holds the few packets that can be waiting for the link.
	q.tokens = min(q.burst+3*q.sizes[0], q.tokens+(now-q.filled)*q.rate) - size
	q.filled = now
	q.sent += size
	q.packet++
	if q.packet == len(q.sizes) {
		q.message = q.message + 1
		q.packet = 0
	}
	return size
}

// runPackets sends for a second, and on to the end of the next packet. It returns that time.
func runPackets(queues []*packetQueue, link float64) (now float64) {
	var turn float64
	for {
		var next *packetQueue
		wake := math.Inf(1)
		for _, q := range queues {
			if at := q.ready(); at > now {
				wake = min(wake, at)
				q.turn = max(q.turn, turn)
			} else if next == nil || q.turn < next.turn {
				next = q
			}
		}
		if next == nil {
			now = wake
			continue
		}
		size := next.send(now)
		turn = next.turn
		next.turn += size
		now += size / link
		if now >= 1 {
			return now
		}
	}
}

type flow struct {
	op           string
	message, mtu int
	offer, limit rdma.Kbps
	burst        uint32
}

// compare runs flows that leave by one link through both models, and returns the worst relative difference.
func compare(t *testing.T, model string, qpType rdma.QPType, speed rdma.Kbps, flows ...flow) (worst float64) {
	t.Helper()
	r := newRig(t)
	d := r.device(model, link(speed))
	var queues []*packetQueue
	var senders, requesters []testQP
	for _, f := range flows {
		attributes := ofType(qpType)
		attributes.MTU = uint32(f.mtu)
		sender := r.qpIn(rdma.RTS, d, attributes, nil)
		requester := sender
		if f.op == "read" {
			requester = r.qpIn(rdma.RTS, r.device(model), attributes, nil)
			r.connect(requester, sender)
		}
		if f.limit != 0 {
			r.must(d.SetLimit(sender.QPN, rdma.Limit{RateKbps: uint32(f.limit), MaxBurstBytes: f.burst}))
		}
		senders = append(senders, sender)
		requesters = append(requesters, requester)
		queues = append(queues, &packetQueue{
			sizes: packetSizes(qpType, f.op, f.message, f.mtu), period: float64(f.message) / (float64(f.offer) * 125),
			rate: float64(f.limit) * 125, burst: float64(f.burst), tokens: float64(f.burst),
		})
	}
	r.now += time.Hour // fills the buckets
	for i, f := range flows {
		r.must(requesters[i].Device.SetTraffic(requesters[i].QPN, offer(f.op, f.offer.String(), uint32(f.message))))
	}
	r.now += time.Duration(runPackets(queues, float64(speed)*125) * 1e9)
	for i, q := range queues {
		got := float64(senders[i].view().TxBytes)
		worst = max(worst, math.Abs(got-q.sent)/q.sent)
		if math.Abs(got-q.sent) > q.sent/1000 {
			t.Errorf("%+v: %.0f bytes, but %.0f packet by packet", flows[i], got, q.sent)
		}
	}
	return worst
}

func TestFlowAgreesWithPackets(t *testing.T) {
	t.Parallel()
	const flood = 390 * rdma.Gbps
	var worst float64
	for _, limit := range []rdma.Kbps{8 * rdma.Mbps, 100 * rdma.Mbps, 2500 * rdma.Mbps, 100 * rdma.Gbps} {
		flows := []flow{{"write", 1 << 20, 4096, flood, limit, 0}}
		if limit < 100*rdma.Gbps {
			flows = append(flows, flow{"read", 65536, 1024, flood, limit, 0}, flow{"send", 512, 4096, flood, limit, 0},
				flow{"write", 6000, 4096, limit * 2, limit, 0}, flow{"send", 1024, 4096, limit / 2, limit, 0})
		}
		for _, f := range flows {
			worst = max(worst, compare(t, devicesim.BnxtP7, rdma.RC, 400*rdma.Gbps, f))
		}
		worst = max(worst, compare(t, devicesim.Mlx5CX7, rdma.RawPacket, 200*rdma.Gbps, flow{"send", 4096, 4096, flood, limit, 4 << 20}))
	}
	worst = max(worst, compare(t, devicesim.BnxtP7, rdma.RC, 10*rdma.Gbps,
		flow{"write", 1 << 20, 4096, flood, 0, 0}, flow{"send", 1024, 1024, flood, 0, 0}, flow{"read", 65536, 4096, flood, 5 * rdma.Gbps, 0},
		flow{"write", 8192, 4096, flood, 500 * rdma.Mbps, 0}, flow{"send", 4096, 4096, rdma.Gbps, 0, 0}))
	t.Logf("the worst difference is %.4f%%", 100*worst)
}
