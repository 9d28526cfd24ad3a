package devicesim

import (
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
	driver  hw.Driver
	qps     qpTable
	meter   hw.Meter
	started time.Duration
	// load is the bytes a second that QPs asked of the link at the last sharing.
	load               [directions]float64
	timingOut, leaking bool
	// offsets are added to counters that were set.
	offsets map[counterID]uint64
}

// AddDevice puts a card that has passed Check into a host. The card must not change afterwards.
func (f *Fabric) AddDevice(host string, card *Card) *Device {
	now := f.clock()
	d := &Device{host: host, card: card, info: card.describe(host), started: now}
	d.meter.Functions = make([]hw.Totals, 1+card.Representors)
	switch pacing := *d.info.Capabilities.RateLimit; card.Driver {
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

// QPs lists the device's QPs by number.
func (d *Device) QPs() []rdma.QP {
	defer d.lock().mu.Unlock()
	qps := make([]rdma.QP, len(d.qps.all))
	for i, q := range d.qps.all {
		qps[i] = q.describe()
	}
	return qps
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
		into = append(into, rdma.QPBytes{QPN: q.QPN, Tx: q.tx.Whole(), Rx: q.rx.Whole()})
	}
	return into
}
