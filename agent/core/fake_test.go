package core_test

import (
	"cmp"
	"maps"
	"slices"

	"qpacer/agent/core"
	"qpacer/policy"
	"qpacer/rdma"
)

// fake is a device that can give any answer, also those that the simulator never does.
type fake struct {
	description rdma.Device
	qps         map[uint32]*fakeQP
	births      uint64
	// unreadable hides bnxt_re's read-back.
	unreadable bool
	// highestSum is the most that the limits have added up to.
	highestSum rdma.Kbps
}

type fakeQP struct {
	rdma.QP
	birth uint64
	limit rdma.Limit
	// believed is what the driver takes to be in force. mlx5's outlasts a firmware reset, and bnxt_re's a RESET.
	believed rdma.Limit
	paced    rdma.Limit
	sharing  rdma.Sharing
	bytes    rdma.QPBytes
	// doubtful is set from a RESET that the agent did not hear of until the next limit.
	doubtful bool
}

func newFake(driver rdma.Driver, slots *uint32) *fake {
	return &fake{qps: map[uint32]*fakeQP{}, description: rdma.Device{Name: "d", Driver: driver, NodeGUID: "0200:00ff:fe00:0001", Capabilities: rdma.Capabilities{
		RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 8 * rdma.Mbps, MaxKbps: 100 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC}, Slots: slots},
	}}}
}

func (f *fake) create(qp rdma.QP) *fakeQP {
	f.births++
	f.qps[qp.QPN] = &fakeQP{QP: qp, birth: f.births, bytes: rdma.QPBytes{QPN: qp.QPN}}
	return f.qps[qp.QPN]
}

func (q *fakeQP) key() core.Key { return core.Key{QPN: q.QPN, Birth: q.birth} }

func (f *fake) sorted() (qps []*fakeQP) {
	for _, qpn := range slices.Sorted(maps.Keys(f.qps)) {
		qps = append(qps, f.qps[qpn])
	}
	return qps
}

func (f *fake) found(q *fakeQP) core.QP {
	return core.QP{QP: q.QP, Birth: q.birth, ReadBack: f.readBack(q.QPN)}
}

func (f *fake) list() (listed []core.QP) {
	for _, q := range f.sorted() {
		listed = append(listed, f.found(q))
	}
	return listed
}

func (f *fake) readBack(qpn uint32) core.ReadBack {
	q := f.qps[qpn]
	if q == nil || f.description.Driver != rdma.BnxtRe || f.unreadable {
		return core.ReadBack{}
	}
	return core.ReadBack{Readable: true, Doubtful: q.doubtful, ShaperState: rdma.ShaperState{Allocated: q.believed.RateKbps != 0, RateKbps: q.believed.RateKbps}}
}

func (f *fake) set(q *fakeQP, limit rdma.Limit) {
	q.doubtful = false
	shaped := 0
	for _, other := range f.qps {
		if other != q && other.limit.RateKbps != 0 {
			shaped++
		}
	}
	switch driver := f.description.Driver; {
	case driver == rdma.BnxtRe && shaped >= f.description.Capabilities.Slots():
		q.believed = rdma.Limit{}
	case driver != rdma.Mlx5 || q.believed != limit:
		q.limit = limit
		q.believed = limit
	}
}

// bucketRate is that of the bucket which the QP spends from, or 0.
func (f *fake) bucketRate(q *fakeQP) rdma.Kbps {
	rate := q.sharing.Rate()
	for _, other := range f.qps {
		if other.PID == q.PID && other.sharing.Shaper == q.sharing.Shaper {
			rate = min(rate, other.sharing.Rate())
		}
	}
	return rate
}

// heldTo is the lowest of the QP's limits, or 0 if it has none.
func (f *fake) heldTo(q *fakeQP) rdma.Kbps {
	own := max(q.limit.Rate(), q.paced.Rate())
	shared := f.bucketRate(q)
	return min(cmp.Or(own, shared), cmp.Or(shared, own))
}

// sum adds up the limits of some QPs, with each bucket once.
func (f *fake) sum(counts func(*fakeQP) bool) (sum rdma.Kbps) {
	inBucket := map[[2]uint32]rdma.Kbps{}
	for _, q := range f.qps {
		if !counts(q) {
			continue
		}
		adds := f.heldTo(q)
		if bucket := [2]uint32{q.PID, q.sharing.Shaper}; q.sharing.Shaper != 0 {
			adds = min(adds, f.bucketRate(q)-inBucket[bucket])
			inBucket[bucket] += adds
		}
		sum += adds
	}
	return sum
}

func (f *fake) noteSum() {
	f.highestSum = max(f.highestSum, f.sum(func(*fakeQP) bool { return true }))
}

func (f *fake) enter(q *fakeQP, state rdma.QPState) {
	q.State = state
	if state == rdma.Reset || state == rdma.Err {
		q.sharing = rdma.Sharing{}
	}
	if bnxt := f.description.Driver == rdma.BnxtRe; state == rdma.Reset || state == rdma.Err && !bnxt {
		q.limit = rdma.Limit{}
		q.paced = rdma.Limit{}
		if !bnxt {
			q.believed = rdma.Limit{}
		}
	}
}

func (f *fake) resetFirmware() {
	for _, q := range f.qps {
		q.limit = rdma.Limit{}
		if f.description.Driver != rdma.Mlx5 {
			q.believed = rdma.Limit{}
		}
	}
}

// fault is what a device does with a call: its error, and whether the limit is set all the same.
type fault struct {
	err     error
	applies bool
}

func (f *fake) perform(command *core.Command, fault fault) core.Answer {
	q := f.qps[command.QPN]
	if q == nil || q.birth != command.Birth {
		return core.Answer{Made: true, Err: core.ErrGone}
	}
	defer f.noteSum()
	if command.Shares {
		q.sharing = command.Sharing
	}
	switch {
	case command.Way == core.OnlySharing:
		return core.Answer{Made: true, Shared: true}
	case command.Way == core.IfShaped && f.readBack(q.QPN) == core.ReadBack{Readable: true}:
	case fault.err != nil && !fault.applies:
	case command.Mechanism == policy.Software:
		q.paced = command.Limit
	case command.Way == core.ThroughZero:
		f.set(q, rdma.Limit{})
		fallthrough
	default:
		f.set(q, command.Limit)
	}
	if fault.err != nil {
		return core.Answer{Made: true, Shared: command.Shares, Err: fault.err}
	}
	return core.Answer{Made: true, Shared: command.Shares, ReadBack: f.readBack(q.QPN)}
}

// verb makes an owner's modify call, with a turn's limit first if it has one.
func (f *fake) verb(q *fakeQP, verb rdma.Modify, order *core.Order, fault fault) (result core.TurnResult) {
	if order != nil {
		result.WithLimit = f.perform(&core.Command{Key: q.key(), Order: order}, fault)
	}
	if order == nil || result.WithLimit.Err != nil {
		result.Plain = core.Answer{Made: true}
		if verb.Limit != nil {
			result.Plain = f.perform(&core.Command{Key: q.key(), Order: orderOf(*verb.Limit)}, fault)
		}
	}
	if verb.State != "" && result.Plain.Err == nil {
		f.enter(q, verb.State)
	}
	return result
}

func orderOf(limit rdma.Limit) *core.Order {
	order := &core.Order{Mechanism: policy.Hardware}
	order.Limit = limit
	return order
}
