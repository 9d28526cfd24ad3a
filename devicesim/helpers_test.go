package devicesim_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// rig is a fabric on a manual clock.
type rig struct {
	t      testing.TB
	fabric *devicesim.Fabric
	now    time.Duration
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	r.fabric = devicesim.NewFabric(func() time.Duration { return r.now })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) want(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

func (r *rig) device(model string, changes ...func(*devicesim.Card)) *devicesim.Device {
	r.t.Helper()
	card, err := devicesim.NewCard(model)
	r.must(err)
	card.Name = "dev0"
	for _, change := range changes {
		change(&card)
	}
	r.must(card.Check())
	return r.fabric.AddDevice("host", &card)
}

func slots(n uint32) func(*devicesim.Card) {
	return func(c *devicesim.Card) { c.Capabilities.RateLimit.Slots = &n }
}

func link(speed rdma.Kbps) func(*devicesim.Card) {
	return func(c *devicesim.Card) { c.Capabilities.LinkKbps = &speed }
}

func offer(op, rate string, messageBytes uint32) *devicesim.Traffic {
	return &devicesim.Traffic{Op: op, Rate: rate, MessageBytes: &messageBytes}
}

func ofType(t rdma.QPType) hw.Attributes { return hw.Attributes{Class: rdma.Class{Type: t}} }

// testQP is a QP with shorthands for its device's calls.
type testQP struct {
	devicesim.Endpoint
	rig *rig
}

func (r *rig) qp(d *devicesim.Device, t rdma.QPType, traffic *devicesim.Traffic) testQP {
	r.t.Helper()
	return r.qpIn(rdma.RTS, d, ofType(t), traffic)
}

func (r *rig) qpIn(state rdma.QPState, d *devicesim.Device, attributes hw.Attributes, traffic *devicesim.Traffic) testQP {
	r.t.Helper()
	template, err := d.Card().Template(attributes, traffic)
	r.must(err)
	created, err := d.CreateQP(template)
	r.must(err)
	for _, step := range devicesim.Path(state) {
		r.must(d.Move(created.QPN, step))
	}
	return testQP{devicesim.Endpoint{Device: d, QPN: created.QPN}, r}
}

func (r *rig) connect(a, b testQP) {
	r.t.Helper()
	r.must(r.fabric.Connect(a.Endpoint, b.Endpoint))
}

func (q testQP) view() devicesim.QP {
	view, _ := q.Device.QP(q.QPN)
	return view
}

func (q testQP) limit(rate rdma.Kbps) error {
	return q.Device.SetLimit(q.QPN, rdma.Limit{RateKbps: uint32(rate)})
}

func (q testQP) move(to rdma.QPState) error { return q.Device.Modify(q.QPN, rdma.Modify{State: to}) }

func (q testQP) holds(rate rdma.Kbps) {
	q.rig.t.Helper()
	if got := rdma.Kbps(q.view().RateKbps); got != rate {
		q.rig.t.Fatalf("QP %d is limited to %s, want %s", q.QPN, got, rate)
	}
}

// second lets a second pass, and returns the rate that each QP sent at.
func (r *rig) second(qps ...testQP) []float64 {
	rates := make([]float64, len(qps))
	for i, q := range qps {
		rates[i] = -float64(q.view().TxBytes)
	}
	r.now += time.Second
	for i, q := range qps {
		rates[i] = (rates[i] + float64(q.view().TxBytes)) / 125
	}
	return rates
}

// sends checks one second's rates, to the kbps.
func (r *rig) sends(qps []testQP, want ...rdma.Kbps) {
	r.t.Helper()
	for i, got := range r.second(qps...) {
		if math.Abs(got-float64(want[i])) > 1 {
			r.t.Errorf("QP %d of %d sends %.0f kbps, want %d", i+1, len(qps), got, want[i])
		}
	}
}

func portCounters(d *devicesim.Device, port int) map[string]uint64 {
	return d.Counters().Ports[port-1].Counters
}

func wantCounters(t *testing.T, got, want map[string]uint64) {
	t.Helper()
	for name, value := range want {
		if read, present := got[name]; !present || read != value {
			t.Errorf("%s is %d (present: %t), want %d", name, read, present, value)
		}
	}
}
