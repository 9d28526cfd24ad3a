package devicesim_test

import (
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

func underPacer(pid uint32) hw.Attributes {
	return hw.Attributes{Class: rdma.Class{Type: rdma.RC, Pacer: true}, Owner: rdma.Owner{PID: pid}}
}

func (q testQP) birth() uint64 {
	listed, _ := q.Device.Find(q.QPN)
	return listed.Birth
}

// share puts QPs into their processes' first shaper.
func share(rate rdma.Kbps, depth uint32, qps ...testQP) {
	for _, q := range qps {
		q.rig.must(q.Device.Share(q.QPN, q.birth(), rdma.Sharing{Shaper: 1, RateKbps: uint32(rate), DepthBytes: depth}))
	}
}

func (q testQP) waited(want time.Duration) {
	q.rig.t.Helper()
	if got := time.Duration(q.view().WaitedSeconds * 1e9).Round(time.Microsecond); got != want {
		q.rig.t.Errorf("QP %d has waited %s, want %s", q.QPN, got, want)
	}
}

func TestQPsShareAShaperEvenlyWithinTheirOwnCaps(t *testing.T) {
	for _, model := range []string{devicesim.Mlx5CX7, devicesim.BnxtP7} {
		t.Run(model, func(t *testing.T) {
			r := newRig(t)
			d := r.device(model)
			qps := append(r.entry(d, 2, underPacer(1), offer("write", "9Gbps", 1<<20)), r.entry(d, 1, underPacer(1), offer("send", "9Gbps", 64))...)
			qps = append(qps, r.entry(d, 1, underPacer(2), offer("write", "9Gbps", 1<<20))...)
			share(900*rdma.Mbps, 0, qps...)
			r.sends(qps, 300*rdma.Mbps, 300*rdma.Mbps, 300*rdma.Mbps, 900*rdma.Mbps)

			if model == devicesim.BnxtP7 {
				r.must(qps[0].limit(100 * rdma.Mbps))
			} else {
				r.must(d.SetPacerLimit(qps[0].QPN, qps[0].birth(), rdma.Limit{RateKbps: 100_000}))
			}
			r.sends(qps, 100*rdma.Mbps, 400*rdma.Mbps, 400*rdma.Mbps, 900*rdma.Mbps)
			qps[0].holds(100 * rdma.Mbps)
			qps[1].holds(900 * rdma.Mbps)
			qps[0].waited(2 * time.Second)
			capped := qps[0].view()
			other := qps[1].view()
			alone := qps[3].view()
			if capped.ShaperID == "" || capped.ShaperID != other.ShaperID || alone.ShaperID != "" || capped.ShaperKbps != 900_000 || other.UnshapedBytes != 0 {
				t.Errorf("the QPs read %+v, %+v and %+v", capped, other, alone)
			}
		})
	}
}

func TestASharedShaperHasTheLowestRateThatItsQPsWereGiven(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.Mlx5CX7)
	qps := r.entry(d, 3, underPacer(1), offer("write", "9Gbps", 1<<20))
	share(3*rdma.Gbps, 0, qps...)
	share(6*rdma.Gbps, 0, qps[:2]...)
	r.sends(qps, rdma.Gbps, rdma.Gbps, rdma.Gbps)

	// A lower rate holds before the next sharing is due.
	before := qps[0].view().TxBytes
	share(24*rdma.Mbps, 0, qps[2])
	r.now += 5 * time.Microsecond
	if sent := qps[0].view().TxBytes - before; sent != 5 {
		t.Errorf("a third of 24Mbps is %d bytes in 5 µs", sent)
	}

	r.must(qps[2].move(rdma.Reset))
	qps[2].holds(0)
	r.sends(qps, 3*rdma.Gbps, 3*rdma.Gbps, 0)
	r.must(d.DestroyQP(qps[1].QPN))
	r.sends(qps[:1], 6*rdma.Gbps)
	r.must(d.Share(qps[0].QPN, qps[0].birth(), rdma.Sharing{}))
	qps[0].holds(0)

	r.want(d.Share(qps[0].QPN, qps[0].birth()+1, rdma.Sharing{}), rdma.ENOENT)
	plain := r.qp(d, rdma.RC, nil)
	r.want(d.Share(plain.QPN, plain.birth(), rdma.Sharing{}), rdma.ENOENT)
}

func TestEachTurnHasAllOfASharedShaper(t *testing.T) {
	r := newRig(t)
	qps := r.entry(r.device(devicesim.Mlx5CX7), 3, underPacer(1), inTurn(stepsOf(100, "700ms")))
	share(packetPerMs, 0, qps...)
	r.at(150*ms, qps, "1:100 0:50 0:0")
	qps[2].waited(150 * ms)
	r.at(1100*ms, qps, "2:200 1:100 1:100")
	qps[2].waited(400 * ms)
}

func TestASharedShaperSavesUpItsDepth(t *testing.T) {
	r := newRig(t)
	qps := r.entry(r.device(devicesim.Mlx5CX7), 1, underPacer(1), stepsOf(100, "900ms"))
	share(packetPerMs, 45*onWire, qps...)
	r.at(1000*ms, qps, "1:100")
	qps[0].waited(100 * ms)
	r.at(1005*ms, qps, "1:150")
	qps[0].waited(100 * ms)
	r.at(1056*ms, qps, "2:200")
	qps[0].waited(150 * ms)
}

func TestWorkDoesNotWaitForAShaperWhileItsOwnCapOrTheLinkHoldsIt(t *testing.T) {
	r := newRig(t)
	capped := r.entry(r.device(devicesim.BnxtP7), 1, underPacer(1), offer("write", "9Gbps", 1<<20))[0]
	r.must(capped.limit(rdma.Gbps))
	slow := r.entry(r.device(devicesim.BnxtP7, link(rdma.Gbps)), 1, underPacer(1), offer("write", "9Gbps", 1<<20))[0]
	share(2*rdma.Gbps, 0, capped, slow)
	r.sends([]testQP{capped, slow}, rdma.Gbps, rdma.Gbps)
	capped.waited(0)
	slow.waited(0)
}

func TestALeakGoesRoundASharedShaper(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.Mlx5CX7, link(4*rdma.Gbps))
	qps := r.entry(d, 2, underPacer(1), offer("write", "9Gbps", 1<<20))
	share(rdma.Gbps, 0, qps...)
	r.must(d.Inject(devicesim.ShaperLeak))
	r.sends(qps, 2*rdma.Gbps, 2*rdma.Gbps)
	d.ClearFaults()
	r.sends(qps, 500*rdma.Mbps, 500*rdma.Mbps)
}
