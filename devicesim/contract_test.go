package devicesim_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/rdma"
)

// contract is what every model must do. UD is the one type that they all have.
var contract = map[string]func(*testing.T, *rig, string){
	"describes itself fully":          describesItself,
	"follows the state table":         followsStateTable,
	"sends only in RTS":               sendsOnlyInRTS,
	"holds just what it advertises":   holdsWhatItAdvertises,
	"keeps to max_qp and max_qp_wr":   keepsToItsLimits,
	"does not reuse numbers":          doesNotReuseNumbers,
	"keeps processes off kernel QPs":  protectsKernelQPs,
	"loses counters in a reset":       losesCountersInAReset,
	"counts on from a counter's edit": countsOnFromAnEdit,
}

func TestContract(t *testing.T) {
	for _, model := range devicesim.Models {
		for name, check := range contract {
			t.Run(model+" "+name, func(t *testing.T) { check(t, newRig(t), model) })
		}
	}
}

func describesItself(t *testing.T, r *rig, model string) {
	d := r.device(model)
	got := d.Describe()
	r.must(got.Check())
	c := got.Capabilities
	if slices.Contains([]*uint32{c.MaxQP, c.MaxQPWR, c.MaxPD, c.MaxCQ, c.MaxAH, c.MaxMR, c.Ports, c.RateLimit.Slots}, nil) ||
		c.MaxMRSize == nil || c.LinkKbps == nil || c.IntegrityOffload == nil || c.RateLimit.Burst == nil || c.RateLimit.QPTypes == nil {
		t.Errorf("a capability is unknown: %+v", c)
	}
	if !c.RateLimit.Supported && (c.RateLimit.MaxKbps != 0 || len(c.RateLimit.QPTypes) > 0) {
		t.Errorf("a device that does not pace reports %+v", c.RateLimit)
	}
	again := r.device(model).Describe()
	elsewhere := r.fabric.AddDevice("other", d.Card()).Describe()
	if got.NodeGUID == "" || again.NodeGUID != got.NodeGUID || elsewhere.NodeGUID == got.NodeGUID {
		t.Errorf("GUID %s, then %s on the same host and %s on another", got.NodeGUID, again.NodeGUID, elsewhere.NodeGUID)
	}
}

func followsStateTable(t *testing.T, r *rig, model string) {
	valid := map[rdma.QPState][]rdma.QPState{
		rdma.Reset: {rdma.Reset, rdma.Init},
		rdma.Init:  {rdma.Reset, rdma.Init, rdma.RTR, rdma.Err},
		rdma.RTR:   {rdma.Reset, rdma.RTS, rdma.Err},
		rdma.RTS:   {rdma.Reset, rdma.RTS, rdma.SQD, rdma.Err},
		rdma.SQD:   {rdma.Reset, rdma.RTS, rdma.SQD, rdma.Err},
		rdma.SQE:   {rdma.Reset, rdma.RTS, rdma.Err},
		rdma.Err:   {rdma.Reset, rdma.Err},
	}
	d := r.device(model)
	for _, from := range rdma.QPStates {
		for _, to := range rdma.QPStates {
			q := r.qpIn(from, d, ofType(rdma.UD), nil)
			wantState := from
			wantErr := error(rdma.EINVAL)
			if slices.Contains(valid[from], to) && !(to == rdma.SQD && d.Card().Driver == rdma.Mlx5) {
				wantState = to
				wantErr = nil
			}
			r.want(q.move(to), wantErr)
			if got := q.view().State; got != wantState {
				t.Errorf("%s to %s ends in %s, want %s", from, to, got, wantState)
			}
		}
	}
}

func sendsOnlyInRTS(t *testing.T, r *rig, model string) {
	d := r.device(model)
	for _, state := range rdma.QPStates {
		q := r.qpIn(state, d, ofType(rdma.UD), offer("send", "1Gbps", 1000))
		if rate := r.second(q)[0]; (rate > 0) != (state == rdma.RTS) {
			t.Errorf("in %s it sends %.0f kbps", state, rate)
		}
	}
}

func holdsWhatItAdvertises(t *testing.T, r *rig, model string) {
	d := r.device(model)
	pacing := d.Describe().Capabilities.RateLimit
	for _, qpType := range slices.DeleteFunc(slices.Clone(rdma.QPTypes), func(t rdma.QPType) bool { return !d.Card().Creates(t) }) {
		q := r.qp(d, qpType, offer("send", "2Gbps", 4096))
		err := q.limit(rdma.Gbps)
		rate := r.second(q)[0]
		if advertised := slices.Contains(pacing.QPTypes, qpType); advertised != (err == nil) || advertised != (rate == 1e6) {
			t.Errorf("%s: advertised %t, but the call gives %v and it sends %.0f kbps", qpType, advertised, err, rate)
		}
		if err == nil {
			r.want(q.limit(pacing.MaxKbps+1), rdma.EINVAL)
			q.holds(rdma.Gbps)
		}
	}
}

func keepsToItsLimits(_ *testing.T, r *rig, model string) {
	d := r.device(model, func(c *devicesim.Card) { c.Capabilities.MaxQP = new(uint32(2)) })
	attributes := ofType(rdma.UD)
	attributes.MaxSendWR = *d.Describe().Capabilities.MaxQPWR + 1
	_, err := d.Card().Template(attributes, nil)
	r.want(err, rdma.EINVAL)
	attributes.MaxSendWR--
	template, err := d.Card().Template(attributes, nil)
	r.must(err)
	r.must(d.Populate(template, rdma.RTS, 2))
	r.want(d.Populate(template, rdma.RTS, 1), rdma.ENOMEM)
	r.must(d.DestroyQP(devicesim.FirstQPN))
	r.must(d.Populate(template, rdma.RTS, 1))
}

func doesNotReuseNumbers(t *testing.T, r *rig, model string) {
	d := r.device(model)
	first := r.qp(d, rdma.UD, nil)
	second := r.qp(d, rdma.UD, nil)
	r.must(d.DestroyQP(first.QPN))
	r.want(d.DestroyQP(first.QPN), rdma.ENOENT)
	r.want(first.limit(rdma.Gbps), rdma.ENOENT)
	third := r.qp(d, rdma.UD, nil)
	if listed := slices.Collect(d.List); third.QPN != 4 || len(listed) != 2 || listed[0].QPN != second.QPN || second.view().QPN != 3 {
		t.Errorf("the third QP is %d, and the list %+v", third.QPN, listed)
	}
}

func protectsKernelQPs(_ *testing.T, r *rig, model string) {
	attributes := ofType(rdma.UD)
	attributes.Kernel = true
	q := r.qpIn(rdma.RTS, r.device(model), attributes, nil)
	r.want(q.limit(rdma.Gbps), rdma.ENOENT)
	r.want(q.move(rdma.Err), rdma.ENOENT)
}

// packetCounter names the port counter of packets sent.
func packetCounter(model string) string {
	if model == devicesim.EFA {
		return "tx_pkts"
	}
	return "port_xmit_packets"
}

func losesCountersInAReset(t *testing.T, r *rig, model string) {
	d := r.device(model)
	q := r.qp(d, rdma.UD, offer("send", "8Mbps", 1000))
	r.must(d.SetCounter(1, packetCounter(model), 77))
	r.now += 3 * time.Second
	d.ResetFirmware()
	r.now += time.Second
	wantCounters(t, portCounters(d, 1), map[string]uint64{packetCounter(model): 1000})
	if got := q.view(); got.State != rdma.RTS || got.TxBytes != 4000*1066 {
		t.Errorf("the QP is in %s with %d bytes", got.State, got.TxBytes)
	}
}

func countsOnFromAnEdit(t *testing.T, r *rig, model string) {
	d := r.device(model)
	name := packetCounter(model)
	r.qp(d, rdma.UD, offer("send", "8Mbps", 1000))
	r.now += time.Second
	r.must(d.SetCounter(1, name, 1<<64-10))
	wantCounters(t, portCounters(d, 1), map[string]uint64{name: 1<<64 - 10})
	r.now += time.Second
	wantCounters(t, portCounters(d, 1), map[string]uint64{name: 990})
}

func TestNumbersGoRoundPastLiveQPs(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.EFA)
	kept := r.qpIn(rdma.Reset, d, ofType(rdma.UD), nil)
	for range 1<<16 - 3 {
		r.must(d.DestroyQP(r.qpIn(rdma.Reset, d, ofType(rdma.UD), nil).QPN))
	}
	if next := r.qp(d, rdma.UD, nil); next.QPN != kept.QPN+1 {
		t.Errorf("after the last number comes %d", next.QPN)
	}
}

// One QP is always lowered before another is raised, so a snapshot that is atomic never sees more than the sum.
func TestSnapshotIsAtomicWhileSegmentsJoin(t *testing.T) {
	r := &rig{t: t, fabric: devicesim.NewFabric(nil)}
	var devices []*devicesim.Device
	var qps []testQP
	for range 40 {
		devices = append(devices, r.device(devicesim.BnxtP7))
		qps = append(qps, r.qp(devices[len(devices)-1], rdma.RC, offer("read", "1Gbps", 4096)))
		r.must(qps[len(qps)-1].limit(rdma.Gbps))
	}
	done := make(chan struct{})
	var writers sync.WaitGroup
	defer writers.Wait()
	defer close(done)
	writers.Go(func() {
		first := qps[0]
		last := qps[39]
		for ; ; first, last = last, first {
			select {
			case <-done:
				return
			default:
				_ = first.limit(rdma.Gbps)
				_ = last.limit(2 * rdma.Gbps)
			}
		}
	})
	for i := range 3000 {
		if i%300 == 299 {
			r.connect(qps[i/300], qps[i/300+10])
		}
		var sum rdma.Kbps
		for _, qp := range r.fabric.Snapshot(devices, 0, 100, func(rdma.LabelSet) bool { return true }) {
			sum += rdma.Kbps(qp.RateKbps)
		}
		if sum != 40*rdma.Gbps && sum != 41*rdma.Gbps {
			t.Fatalf("the limits add up to %s", sum)
		}
	}
}
