package devicesim_test

import (
	"strings"
	"testing"

	"qpacer/devicesim"
	"qpacer/rdma"
)

func (q testQP) readsBack(want rdma.ShaperState) {
	q.rig.t.Helper()
	if got, ok := q.Device.Shaper(q.QPN); !ok || got != want {
		q.rig.t.Fatalf("QP %d reads back %+v (%t), want %+v", q.QPN, got, ok, want)
	}
}

var oneGbpsShaper = rdma.ShaperState{Allocated: true, RateKbps: 1_000_000}

func TestBnxtSucceedsWithNoShaperLeft(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7, slots(1))
	first := r.qp(d, rdma.RC, nil)
	second := r.qp(d, rdma.RC, nil)
	r.must(first.limit(rdma.Gbps))
	r.must(second.limit(rdma.Gbps))
	second.readsBack(rdma.ShaperState{})
	second.holds(0)

	r.must(first.move(rdma.Err)) // keeps the shaper
	r.must(second.limit(rdma.Gbps))
	second.holds(0)

	r.must(first.move(rdma.Reset))
	first.holds(0)
	first.readsBack(oneGbpsShaper) // the driver is not told
	r.must(second.limit(rdma.Gbps))
	second.holds(rdma.Gbps)

	r.must(first.move(rdma.Init))
	r.must(d.Modify(first.QPN, rdma.Modify{State: rdma.RTR, Limit: &rdma.Limit{RateKbps: 1_000_000}}))
	first.readsBack(rdma.ShaperState{})
	r.must(d.DestroyQP(second.QPN))
	r.must(first.limit(rdma.Gbps))
	first.readsBack(oneGbpsShaper)
}

func TestBnxtRefusesARateOutOfRangeAndStaysPut(t *testing.T) {
	r := newRig(t)
	q := r.qpIn(rdma.Init, r.device(devicesim.BnxtP7), ofType(rdma.RC), nil)
	for _, rate := range []uint32{0, 7999, 100_000_001} {
		r.want(q.Device.Modify(q.QPN, rdma.Modify{State: rdma.RTR, Limit: &rdma.Limit{RateKbps: rate}}), rdma.EINVAL)
	}
	if got := q.view(); got.State != rdma.Init || got.Modifies != 3 {
		t.Errorf("it is in %s after %d modifies", got.State, got.Modifies)
	}
}

func TestBnxtDebugfs(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7)
	q := r.qp(d, rdma.RC, nil)
	peer := r.qp(d, rdma.RC, nil)
	r.connect(q, peer)
	r.must(q.limit(rdma.Gbps))
	const want = "QPN\t\t: 2\ntransport\t: RC\nstate\t\t: RTS\nmtu\t\t: 4096\ntimeout\t\t: 14\nremote QPN\t: 3\n" +
		"shaper allocated : 1\nrate limit\t: 1000000 kbps\n"
	if got, _ := d.Debugfs(q.QPN); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	raw, _ := d.Debugfs(r.qpIn(rdma.SQE, d, ofType(rdma.RawPacket), nil).QPN)
	if !strings.Contains(raw, ": RAW_ETHERTYPE\nstate\t\t: SQER\n") || !strings.HasSuffix(raw, "allocated : 0\nrate limit\t: 0 kbps\n") {
		t.Errorf("got\n%s", raw)
	}
}

func TestBnxtFirmwareResetFreesEveryShaper(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.BnxtP7, slots(1))
	first := r.qp(d, rdma.RC, nil)
	second := r.qp(d, rdma.RC, nil)
	r.must(first.limit(rdma.Gbps))
	d.ResetFirmware()
	first.readsBack(rdma.ShaperState{})
	r.must(d.DestroyQP(first.QPN)) // must not free the shaper twice
	r.must(second.limit(rdma.Gbps))
	second.readsBack(oneGbpsShaper)
	third := r.qp(d, rdma.RC, nil)
	r.must(third.limit(rdma.Gbps))
	third.holds(0)
}

func TestMlx5RateTable(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.Mlx5CX6Dx, slots(2))
	a := r.qp(d, rdma.RawPacket, nil)
	b := r.qp(d, rdma.RawPacket, nil)
	c := r.qp(d, rdma.RawPacket, nil)
	if _, can := d.Shaper(a.QPN); can {
		t.Error("mlx5 reads a rate back")
	}
	r.must(a.limit(1000))
	r.must(b.limit(2000))
	r.must(c.limit(2000))
	r.want(d.SetLimit(c.QPN, rdma.Limit{RateKbps: 2000, MaxBurstBytes: 1}), rdma.ENOSPC) // a burst makes another entry
	r.want(a.limit(3000), rdma.ENOSPC)                                                   // even for an entry's only user
	a.holds(1000)
	r.must(a.limit(0))
	r.must(a.limit(3000))

	r.must(b.move(rdma.Err))
	b.holds(0)
	r.want(a.limit(4000), rdma.ENOSPC) // c still uses the entry
	r.must(d.DestroyQP(c.QPN))
	r.must(a.limit(4000))
}

func TestMlx5AppliesAStoredRateAtRTS(t *testing.T) {
	r := newRig(t)
	q := r.qpIn(rdma.Init, r.device(devicesim.Mlx5CX5), ofType(rdma.RawPacket), nil)
	r.must(q.limit(200 * rdma.Gbps))
	r.must(q.move(rdma.RTR))
	r.want(q.move(rdma.RTS), rdma.EINVAL)
	r.must(q.limit(rdma.Gbps))
	q.holds(0)
	r.must(q.move(rdma.RTS))
	q.holds(rdma.Gbps)

	for _, state := range []rdma.QPState{rdma.Reset, rdma.Init, rdma.RTR, rdma.RTS} {
		r.must(q.move(state))
	}
	q.holds(0)
}

func TestMlx5IgnoresARepeatedRateAfterAReset(t *testing.T) {
	r := newRig(t)
	q := r.qp(r.device(devicesim.Mlx5CX7), rdma.RawPacket, nil)
	r.must(q.limit(rdma.Gbps))
	q.Device.ResetFirmware()
	r.must(q.limit(rdma.Gbps))
	q.holds(0)
	r.must(q.limit(0))
	r.must(q.limit(rdma.Gbps))
	q.holds(rdma.Gbps)
}

func TestCommandTimeoutFailsOnlyRates(t *testing.T) {
	for model, qpType := range map[string]rdma.QPType{devicesim.BnxtP7: rdma.RC, devicesim.Mlx5CX7: rdma.RawPacket} {
		r := newRig(t)
		q := r.qpIn(rdma.RTR, r.device(model), ofType(qpType), nil)
		r.must(q.Device.Inject(devicesim.CommandTimeout))
		r.want(q.Device.Modify(q.QPN, rdma.Modify{State: rdma.RTS, Limit: &rdma.Limit{RateKbps: 8000}}), rdma.ETIMEDOUT)
		r.must(q.move(rdma.RTS))
		r.want(q.limit(rdma.Gbps), rdma.ETIMEDOUT)
		if got := q.view(); got.RateKbps != 0 || got.Modifies != 2 {
			t.Errorf("%s: %d kbps after %d modifies", model, got.RateKbps, got.Modifies)
		}
		q.Device.ClearFaults()
		r.must(q.limit(rdma.Gbps))
	}
}

func TestShaperLeakIsConfirmedButDoesNotShape(t *testing.T) {
	r := newRig(t)
	q := r.qp(r.device(devicesim.BnxtP7, link(10*rdma.Gbps)), rdma.RC, offer("write", "20Gbps", 4096))
	r.must(q.limit(rdma.Gbps))
	r.must(q.Device.Inject(devicesim.ShaperLeak))
	r.sends([]testQP{q}, 10*rdma.Gbps)
	q.readsBack(oneGbpsShaper)
	q.Device.ClearFaults()
	r.sends([]testQP{q}, rdma.Gbps)
}
