package devicesim

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"qpacer/devicesim/bnxt"
	"qpacer/devicesim/efa"
	"qpacer/devicesim/hw"
	"qpacer/devicesim/mlx5"
	"qpacer/rdma"
)

// Device is a simulated device in a host.
type Device struct {
	host    string
	card    *Card
	info    rdma.Device
	segment atomic.Pointer[segment]

	// The segment's lock guards the rest.

	driver hw.Driver
	qps    qpTable
	meter  hw.Meter
	// started is when the firmware last started, by the fabric's clock. startedAt is the same by the wall clock, in nanoseconds.
	started   time.Duration
	startedAt int64
	// births counts the QPs made so far. A QP's birth is that count plus epoch, which is random so that no other run has it.
	epoch  uint64
	births uint16
	// ended has the last counts of destroyed QPs, for TakeEnded.
	ended []rdma.QPBytes
	// stopped has a channel for each stopped process, by comm. It is closed when the process goes on or dies.
	stopped map[string]chan struct{}
	// buckets are the shapers that the pacers in its QPs' processes share among them.
	buckets map[bucketKey]*bucket
	// reads has the READ data of the few QPs that need it counted apart.
	reads map[*qp]*pacedReads
	// jobs holds the QPs whose traffic steps.
	jobs map[jobKey]*job
	// load is the bytes a second that QPs asked of the link when the paces were last set.
	load [directions]float64
	// timingOut and leaking are set during the faults CommandTimeout and ShaperLeak.
	timingOut, leaking bool
	// offsets are added to the driver's counters, so that each counts on from the value that SetCounter gave it.
	offsets map[counterID]uint64
}

// AddDevice puts a card that has passed Check into a host. The card must not change afterwards.
func (f *Fabric) AddDevice(host string, card *Card) *Device {
	now := f.clock()
	d := &Device{
		host:      host,
		card:      card,
		info:      card.describe(host),
		started:   now,
		startedAt: time.Now().UnixNano(),
		epoch:     rand.Uint64(),
	}
	d.meter.Functions = make([]hw.Totals, 1+card.Representors)

	pacing := *d.info.Capabilities.RateLimit
	switch card.Driver {
	case rdma.BnxtRe:
		d.driver = bnxt.New(pacing, card.StatsBlockBytes, &d.meter)
	case rdma.Mlx5:
		d.driver = mlx5.New(pacing, card.CounterCapabilities, card.VportCounters, &d.meter)
	default:
		d.driver = efa.New(d.info.Capabilities, uint32(card.QPCapacity()), &d.meter)
	}
	d.segment.Store(&segment{fabric: f, devices: []*Device{d}, now: now, due: never})
	return d
}

// lock takes the lock of the device's segment, which a Connect may replace meanwhile.
func (d *Device) lock() *segment {
	for {
		s := d.segment.Load()
		s.mu.Lock()
		if d.segment.Load() == s {
			return s
		}
		s.mu.Unlock()
	}
}

// catchUp counts all the device's traffic up to the present.
func (d *Device) catchUp(s *segment) {
	s.sync()
	for _, q := range d.qps.all {
		q.advance(s.now)
	}
	d.meter.Uptime = s.now - d.started
}

// Host is the name of the device's host.
func (d *Device) Host() string { return d.host }

// Card is what the device was made from. Callers must not change it.
func (d *Device) Card() *Card { return d.card }

func (d *Device) String() string { return d.host + "/" + d.info.Name }

// Describe is what the device says of itself. Callers must not change what it points to.
func (d *Device) Describe() rdma.Device { return d.info }

// Listed is a QP as its host's kernel shows it.
type Listed struct {
	rdma.QP
	// Birth differs between any two QPs that have had one number.
	Birth uint64
	// Shaper is the driver's read-back, if Readable.
	Shaper   rdma.ShaperState
	Readable bool
}

func (q *qp) listed() Listed {
	listed := Listed{QP: q.describe(), Birth: q.born(), Readable: q.device.info.Driver == rdma.BnxtRe}
	if listed.Readable {
		listed.Shaper = bnxt.Shaper(&q.QP)
	}
	return listed
}

// born returns the QP's birth.
func (q *qp) born() uint64 { return q.device.epoch + uint64(q.birth) }

// List yields the device's QPs by number. The loop's body must not call the device.
func (d *Device) List(yield func(Listed) bool) {
	defer d.lock().mu.Unlock()
	for _, q := range d.qps.all {
		if !yield(q.listed()) {
			return
		}
	}
}

// Find returns one QP, or false if there is none of that number.
func (d *Device) Find(qpn uint32) (Listed, bool) {
	defer d.lock().mu.Unlock()
	if q := d.qps.find(qpn); q != nil {
		return q.listed(), true
	}
	return Listed{}, false
}

// Shaper reads a QP's shaper back, which only bnxt_re can.
func (d *Device) Shaper(qpn uint32) (rdma.ShaperState, bool) {
	if d.info.Driver != rdma.BnxtRe {
		return rdma.ShaperState{}, false
	}
	defer d.lock().mu.Unlock()
	q := d.qps.find(qpn)
	if q == nil {
		return rdma.ShaperState{}, false
	}
	return bnxt.Shaper(&q.QP), true
}

// Debugfs is bnxt_re's text for a QP. It returns false for another driver or an unknown QP.
func (d *Device) Debugfs(qpn uint32) (string, bool) {
	defer d.lock().mu.Unlock()
	q := d.qps.find(qpn)
	if q == nil || d.info.Driver != rdma.BnxtRe {
		return "", false
	}
	var remoteQPN uint32
	if q.peer != nil {
		remoteQPN = q.peer.QPN
	}
	return bnxt.Debugfs(&q.QP, remoteQPN), true
}

// Bytes appends what each QP has sent and received up to this moment, by number.
func (d *Device) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	s := d.lock()
	defer s.mu.Unlock()
	into = slices.Grow(into, len(d.qps.all))
	s.sync()
	for _, q := range d.qps.all {
		q.advance(s.now)
		into = append(into, rdma.QPBytes{
			QPN:        q.QPN,
			Birth:      q.born(),
			Tx:         q.tx.Whole(),
			Rx:         q.rx.Whole(),
			Reads:      q.active() && q.traffic.responseBytes > 0,
			ReadsKnown: true,
			Bypassed:   d.leaking && q.active() && q.inSoftware(),
			Read:       q.readBytes(),
			Waited:     q.waited(s.now),
		})
	}
	return into
}

// TakeEnded returns the last counts of the QPs destroyed since the previous call. On a real host the pacer supplies these.
func (d *Device) TakeEnded() (ended []rdma.QPBytes) {
	defer d.lock().mu.Unlock()
	ended = d.ended
	d.ended = nil
	return ended
}
