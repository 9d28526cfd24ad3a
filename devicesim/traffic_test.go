package devicesim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"qpacer/devicesim"
	"qpacer/rdma"
)

// These are the rows of the table in docs/reference/traffic.md.
func TestWhatOneMessageCounts(t *testing.T) {
	for _, c := range []struct {
		qpType             rdma.QPType
		op                 string
		size, mtu          uint32
		ownBytes, peerSent uint64
	}{
		{rdma.RC, "send", 64, 4096, 122, 0},
		{rdma.RC, "send", 61, 4096, 122, 0},
		{rdma.RC, "send", 1 << 20, 4096, 1_063_424, 0},
		{rdma.RC, "write", 64, 4096, 138, 0},
		{rdma.RC, "write", 1 << 20, 4096, 1_063_440, 0},
		{rdma.RC, "write", 1 << 20, 1024, 1_107_984, 0},
		{rdma.RC, "read", 64, 4096, 74, 126},
		{rdma.RC, "read", 1 << 20, 4096, 74, 1_063_432},
		{rdma.UD, "send", 1024, 4096, 1090, 0},
		{rdma.RawPacket, "send", 1400, 4096, 1414, 0},
	} {
		r := newRig(t)
		attributes := ofType(c.qpType)
		attributes.MTU = c.mtu
		const messages = 125 // at one kbps for each byte of a message
		q := r.qpIn(rdma.RTS, r.device(devicesim.BnxtP7), attributes, offer(c.op, rdma.Kbps(c.size).String(), c.size))
		peer := r.qpIn(rdma.RTS, r.device(devicesim.BnxtP7), attributes, nil)
		r.connect(q, peer)
		r.now += time.Second
		own := q.view()
		other := peer.view()
		if own.TxBytes != messages*c.ownBytes || other.TxBytes != messages*c.peerSent || own.RxBytes != other.TxBytes || other.RxBytes != own.TxBytes {
			t.Errorf("%+v: sent %d and got %d; the peer sent %d and got %d", c, own.TxBytes, own.RxBytes, other.TxBytes, other.RxBytes)
		}
	}
}

func TestRatesAreDecimalAndDoNotOverflow(t *testing.T) {
	for rate, want := range map[rdma.Kbps]uint64{10_000: 1_250_000, 40_960_000: 5_120_000_000} {
		r := newRig(t)
		q := r.qp(r.device(devicesim.BnxtP7), rdma.RC, offer("write", "300Gbps", 1<<20))
		r.must(q.limit(rate))
		r.now += time.Second
		if got := q.Device.Bytes(nil); len(got) != 1 || got[0] != (rdma.QPBytes{QPN: q.QPN, Tx: want, Birth: got[0].Birth, ReadsKnown: true}) {
			t.Errorf("at %s it sent %+v in a second, want %d", rate, got, want)
		}
	}
}

func TestEachChangeCountsFromItsOwnMoment(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7, link(8*rdma.Gbps))
	a := r.qp(d, rdma.RC, offer("write", "9Gbps", 4096))
	b := r.qp(d, rdma.RC, offer("write", "9Gbps", 4096))
	r.now += time.Second // 4 and 4
	r.must(a.limit(rdma.Gbps))
	r.now += time.Second // 1 and 7
	r.must(b.limit(2 * rdma.Gbps))
	r.now += time.Second // 1 and 2
	r.must(a.limit(3 * rdma.Gbps))
	r.now += time.Second // 3 and 2
	const gigabit = 125_000_000
	first := a.view()
	second := b.view()
	if first.TxBytes != 9*gigabit || first.UnshapedBytes != 4*gigabit || second.TxBytes != 15*gigabit || second.UnshapedBytes != 11*gigabit {
		t.Errorf("sent %d (%d unshaped) and %d (%d unshaped)", first.TxBytes, first.UnshapedBytes, second.TxBytes, second.UnshapedBytes)
	}
}

func TestInRealTimeAnEarlierChangeDoesNotDateALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, fabric: devicesim.NewFabric(nil)}
		q := r.qp(r.device(devicesim.BnxtP7), rdma.RC, offer("write", "9Gbps", 4096))
		for _, rate := range []rdma.Kbps{8000, 16_000, 32_000} {
			r.must(q.limit(rate))
			time.Sleep(time.Second) // on the bubble's clock
		}
		if got := q.view().TxBytes; got != 7_000_000 {
			t.Errorf("it sent %d bytes", got)
		}
	})
}

func TestReadsAreLimitedAtTheResponder(t *testing.T) {
	r := newRig(t)
	reader := r.qp(r.device(devicesim.BnxtP7), rdma.RC, offer("read", "10Gbps", 1<<20))
	source := r.qpIn(rdma.Init, r.device(devicesim.BnxtP7), ofType(rdma.RC), nil)
	r.connect(reader, source)
	r.sends([]testQP{reader, source}, 0, 0)

	r.must(source.move(rdma.RTR))
	r.must(reader.limit(8 * rdma.Mbps))
	r.sends([]testQP{reader, source}, 706, 10_141_678)
	r.must(source.limit(rdma.Gbps))
	r.sends([]testQP{reader, source}, 70, rdma.Gbps)

	r.must(source.Device.DestroyQP(source.QPN))
	r.sends([]testQP{reader}, 706)
	if peer := reader.view().Peer; peer != nil {
		t.Errorf("its peer is still %+v", peer)
	}
}

func TestAShaperIsSharedByRequestsAndResponses(t *testing.T) {
	r := newRig(t)
	reader := r.qp(r.device(devicesim.BnxtP7), rdma.RC, offer("read", "10Gbps", 1<<20))
	writer := r.qp(r.device(devicesim.BnxtP7), rdma.RC, offer("write", "10Gbps", 1<<20))
	r.connect(reader, writer)
	r.must(writer.limit(2 * rdma.Gbps))
	r.sends([]testQP{reader, writer}, 70, 2*rdma.Gbps) // 70 kbps of requests fetch 1 Gbps
}

func TestSendersShareTheReceiversLink(t *testing.T) {
	r := newRig(t)
	receiver := r.device(devicesim.Mlx5CX5, link(10*rdma.Gbps))
	var senders []testQP
	for range 3 {
		sender := r.qp(r.device(devicesim.BnxtP7), rdma.RC, offer("write", "50Gbps", 1<<20))
		r.connect(sender, r.qp(receiver, rdma.RC, nil))
		senders = append(senders, sender)
	}
	r.must(senders[0].limit(rdma.Gbps))
	r.sends(senders, rdma.Gbps, 4500*rdma.Mbps, 4500*rdma.Mbps)
	wantCounters(t, portCounters(receiver, 1), map[string]uint64{"np_cnp_sent": 40_000, "rp_cnp_handled": 0})
	wantCounters(t, portCounters(senders[0].Device, 1), map[string]uint64{"rp_cnp_handled": 0})
	wantCounters(t, portCounters(senders[1].Device, 1), map[string]uint64{"rp_cnp_handled": 20_000})
}

func TestABurstIsEarnedWhileIdleAndSpentAtLinkSpeed(t *testing.T) {
	r := newRig(t)
	q := r.qp(r.device(devicesim.Mlx5CX5, link(8*rdma.Gbps)), rdma.RawPacket, nil)
	r.must(q.Device.SetLimit(q.QPN, rdma.Limit{RateKbps: 8000, MaxBurstBytes: 2_000_000}))
	r.now += time.Minute
	r.must(q.Device.SetTraffic(q.QPN, offer("send", "50Gbps", 1400)))
	r.now += time.Millisecond
	if got := q.view().TxBytes; got != 1_000_000 {
		t.Errorf("it sent %d bytes in the first millisecond", got)
	}
	r.now += 999 * time.Millisecond
	if got := q.view().TxBytes; got < 3_000_000 || got > 3_000_001 {
		t.Errorf("it sent %d bytes in the first second", got)
	}
	r.sends([]testQP{q}, 8000)
}

// Changes come faster here than links are shared again.
func TestNoLimitOrLinkIsEverExceeded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(t)
	const speed = 50 * rdma.Gbps
	devices := []*devicesim.Device{r.device(devicesim.BnxtP7, link(speed)), r.device(devicesim.BnxtP7, link(speed))}
	var qps []testQP
	for i := range 24 {
		qps = append(qps, r.qp(devices[i%2], rdma.RC, nil))
	}
	var moved float64
	for step := range 3000 {
		switch q := qps[random.IntN(len(qps))]; random.IntN(4) {
		case 0:
			op := []string{"send", "write", "read"}[random.IntN(3)]
			r.must(q.Device.SetTraffic(q.QPN, offer(op, fmt.Sprint(1+random.IntN(30), "Gbps"), 1<<random.IntN(21))))
		case 1:
			_ = r.fabric.Connect(q.Endpoint, qps[random.IntN(len(qps))].Endpoint) // many are taken
		default:
			r.must(q.limit(rdma.Kbps(8000 + random.IntN(10_000_000))))
		}
		before := r.fabric.Snapshot(devices, 0, len(qps), func(rdma.LabelSet) bool { return true })
		elapsed := time.Duration(math.Pow(10, 3+4*random.Float64()))
		r.now += elapsed
		allowed := func(rate rdma.Kbps) float64 { return float64(rate.BytesPerSecond())*elapsed.Seconds() + 24 }
		var tx, rx [2]float64
		for i, after := range r.fabric.Snapshot(devices, 0, len(qps), func(rdma.LabelSet) bool { return true }) {
			sent := float64(after.TxBytes - before[i].TxBytes)
			tx[i/12] = tx[i/12] + sent
			rx[i/12] = rx[i/12] + float64(after.RxBytes-before[i].RxBytes)
			moved = moved + sent
			if after.RateKbps != 0 && sent > allowed(rdma.Kbps(after.RateKbps)) {
				t.Fatalf("step %d: %.0f bytes in %s at %d kbps", step, sent, elapsed, after.RateKbps)
			}
		}
		if most := max(tx[0], tx[1], rx[0], rx[1]); most > allowed(speed) {
			t.Fatalf("step %d: %.0f bytes in %s on one link", step, most, elapsed)
		}
	}
	if full := 2 * float64(speed.BytesPerSecond()) * r.now.Seconds(); moved < full/2 {
		t.Errorf("the links carried only %.0f%% of what they could", 100*moved/full)
	}
}
