package linux

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/owner"
	"qpacer/rdma"
)

// Device is one RDMA device of a host.
type Device struct {
	host *Host
	dir  deviceDir
	// link is nil if netlink does not know the device.
	link *kernel.Device
	// unlisted is set if the kernel must not be asked about any QP.
	unlisted bool
	shapers  shaperDir
	problems problems
	// listing lets one listing run at a time, and polling one poll.
	listing sync.Mutex
	polling atomic.Bool
	// searched is how many numbers salvage has tried since it last had all QPs. listing guards it, and sizer.
	searched uint64
	sizer    sizer
	// witnessed is what the ports had sent at the last call of Evidence, which only the agent makes, one at a time.
	witnessed *portCounts

	// mu guards the rest, and all that it leads to. It is not held during a call to the kernel.
	mu                  sync.Mutex
	fromSysfs, fromTool rdma.Device
	// uverbs is nil until it has been found.
	uverbs    *kernel.Verbs
	qps       map[uint32]*qp
	processes map[owner.Process]*process
	// searchedAt is when all processes were last searched for the holders of orphans.
	searchedAt time.Time
	last       listed
	// newest is the highest of the QPs that were found last, at newestAt.
	newest   kernel.QP
	newestAt time.Time
	// unreported is set once a listing has found a change that QPs has not returned.
	unreported bool
	// counted has the types whose sequence numbers have been seen to move. Not every driver's do.
	counted map[rdma.QPType]bool
	surge   surge
	// countedAt is when Bytes last had the QPs listed.
	countedAt time.Time
	// ended has the QPs that have gone since Ended was last called.
	ended []core.Ended
	// unwitnessedOfEnded is the packets of QPs that have gone since Evidence last took them.
	unwitnessedOfEnded float64
}

func newDevice(h *Host, dir deviceDir, link *kernel.Device) *Device {
	return &Device{
		host: h, dir: dir, link: link, shapers: shapersOf(h.config.Debugfs, dir),
		problems: problems{log: h.config.Log.With("device", dir.name())}, counted: map[rdma.QPType]bool{},
		qps: map[uint32]*qp{}, processes: map[owner.Process]*process{},
	}
}

// Describe returns what sysfs and ibv_devinfo said of the device at the last scan.
func (d *Device) Describe() rdma.Device {
	d.mu.Lock()
	defer d.mu.Unlock()
	described := d.fromSysfs.Over(d.fromTool)
	// A link comes and goes, so nothing remembered may stand in for it.
	described.Capabilities.LinkLayer = d.fromSysfs.Capabilities.LinkLayer
	described.Capabilities.LinkKbps = d.fromSysfs.Capabilities.LinkKbps
	described.QPsUnlisted = d.unlisted
	return described
}

// paces reports whether the agent may set limits on this device, and the device advertises any.
func (d *Device) paces() bool {
	limit := d.Describe().Capabilities.RateLimit
	return d.host.config.Enforce && !d.unlisted && limit != nil && limit.Supported
}

// verbs finds the uverbs file at its first use, as ib_uverbs may be loaded after the driver.
func (d *Device) verbs() (kernel.Verbs, error) {
	d.mu.Lock()
	known := d.uverbs
	d.mu.Unlock()
	if known != nil {
		return *known, nil
	}
	found, err := d.link.Verbs()
	if err == nil {
		d.mu.Lock()
		d.uverbs = &found
		d.mu.Unlock()
	}
	return found, err
}

// Counters returns the raw counters that can be read. Nothing tells when a real device has reset them.
func (d *Device) Counters(_ context.Context, like rdma.CounterNames) (reading rdma.Reading, resetAt int64) {
	counters, err := d.dir.counters()
	d.problems.report("cannot read every counter", err)
	return counters.Pack(like), 0
}

const (
	// reuseListing is how long after its end a listing still serves for byte counts. Where another is not
	// allowed yet, it serves for ten times as long.
	reuseListing = 50 * time.Millisecond
	// countingPause is how long to wait, for each QP, between two listings that are only for byte counts.
	// Budgets ask five times a second, and each QP costs a firmware command.
	countingPause = 10 * time.Millisecond
)

// Bytes appends estimates of what the QPs have sent and received since they were first seen. It leaves
// out QPs for which there is no telling an idle one from a driver that does not count, and all of them
// if it is asked too often.
func (d *Device) Bytes(_ context.Context, into []rdma.QPBytes) []rdma.QPBytes {
	d.mu.Lock()
	age := time.Since(d.last.ended)
	lists := age >= reuseListing && time.Since(d.countedAt) >= countingPause*time.Duration(len(d.qps))
	if lists {
		d.countedAt = time.Now()
	}
	d.mu.Unlock()
	if lists && d.list() != nil || !lists && age >= 10*reuseListing {
		return into
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.qps {
		if d.counted[q.Type] {
			into = append(into, rdma.QPBytes{QPN: q.QPN, Birth: q.birth, Tx: uint64(q.bytes.tx), Rx: uint64(q.bytes.rx), Estimated: true})
		}
	}
	return into
}

// Ended returns the estimates of the QPs that have gone since the last call, as of their last listing.
func (d *Device) Ended() (ended []core.Ended) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ended, d.ended = d.ended, nil
	return ended
}

// end needs d.mu.
func (d *Device) end(q *qp) {
	d.unwitnessedOfEnded += q.unwitnessed.tx + q.unwitnessed.rx
	if d.counted[q.Type] {
		d.ended = append(d.ended, core.Ended{Key: core.Key{QPN: q.QPN, Birth: q.birth}, Tx: uint64(q.bytes.tx), Estimated: true})
	}
}

// Packets returns how many packets a QP had sent at its last reading, since it was first seen.
func (d *Device) Packets(key core.Key) (sent uint64, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if q := d.qps[key.QPN]; q != nil && q.birth == key.Birth {
		return q.sent, true
	}
	return 0, false
}

// estimate turns the packets that have been counted into bytes. The caller holds d.listing.
func (d *Device) estimate() {
	d.mu.Lock()
	packets := d.unsizedPackets()
	idle := packets == duplex{} && !d.hasConnectedQP()
	d.mu.Unlock()
	if idle {
		d.sizer = sizer{}
		return
	}

	now := time.Now()
	portBytes := d.sizer.portBytes
	if d.sizer.needsPorts(packets, now) {
		portBytes = duplex{d.dir.total(sentBytes), d.dir.total(receivedBytes)}
	}
	mtu := d.dir.mtu()

	d.mu.Lock()
	defer d.mu.Unlock()
	size := d.sizer.size(d.unsizedPackets(), portBytes, mtu, now)
	for _, q := range d.qps {
		q.settle(size)
	}
}

// unsizedPackets needs d.mu.
func (d *Device) unsizedPackets() (packets duplex) {
	for _, q := range d.qps {
		packets = packets.plus(q.packets)
	}
	return packets
}

// Owner describes a process that says it has a QP here, which the kernel cannot confirm.
func (d *Device) Owner(pid uint32) (owner.Owner, error) { return d.host.config.Owners.Read(int(pid)) }
