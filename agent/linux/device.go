package linux

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/owner"
	"qpacer/agent/linux/qptable"
	"qpacer/internal/rules"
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
	// description is replaced by scans, which run one at a time. What it points to never changes.
	description atomic.Pointer[description]
	// uverbs is nil until it has been found.
	uverbs atomic.Pointer[kernel.Verbs]

	// listing lets one listing run at a time, and guards numbersSearched.
	listing sync.Mutex
	// numbersSearched is how many QP numbers salvage has tried since it last had all QPs.
	numbersSearched uint64
	// polling is set while a poll runs.
	polling atomic.Bool
	// lastPorts is what the ports had counted at the last call of Evidence, or nil. The agent makes those calls one at a time.
	lastPorts *portCounts

	// table is all that is known of the device's QPs. Use it only within update or ask, which hold mu.
	table *qptable.Table
	mu    sync.Mutex
	// released wakes those who wait to reserve a process.
	released sync.Cond
}

// description is what the two sources have said of a device.
type description struct{ fromSysfs, fromTool rdma.Device }

func newDevice(h *Host, dir deviceDir, link *kernel.Device) *Device {
	var index uint32
	if link != nil {
		index = link.Index
	}
	d := &Device{
		host:     h,
		dir:      dir,
		link:     link,
		shapers:  shapersOf(h.config.Debugfs, dir),
		problems: problems{log: h.config.Log.With("device", dir.name())},
		table:    qptable.New(h.boot, index),
	}
	d.released.L = &d.mu
	d.description.Store(&description{})
	return d
}

// update runs a step on the table, at the present time. This is the one place that takes the table's lock and gives it
// the clock. A step makes no call to the kernel, and the table may change between two steps.
func (d *Device) update(step func(*qptable.Table)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.table.SetTime(time.Now())
	step(d.table)
}

// ask is update for a step that has a result.
func ask[T any](d *Device, step func(*qptable.Table) T) (result T) {
	d.update(func(t *qptable.Table) { result = step(t) })
	return result
}

// reserve waits for the sole right to match and modify a process's QPs. The table is unlocked while it waits.
func (d *Device) reserve(p *qptable.Process) {
	d.update(func(t *qptable.Table) {
		for !t.Reserve(p) {
			d.released.Wait()
		}
	})
}

// tryReserve is reserve for work that can be left to the next listing.
func (d *Device) tryReserve(p *qptable.Process) bool {
	return ask(d, func(t *qptable.Table) bool { return t.Reserve(p) })
}

func (d *Device) release(p *qptable.Process) {
	d.update(func(t *qptable.Table) { t.Release(p) })
	d.released.Broadcast()
}

// Describe returns what sysfs and ibv_devinfo said of the device at the last scan.
func (d *Device) Describe() rdma.Device {
	said := d.description.Load()
	described := said.fromSysfs.Over(said.fromTool)
	// A link comes and goes, so nothing remembered may stand in for it.
	described.Capabilities.LinkLayer = said.fromSysfs.Capabilities.LinkLayer
	described.Capabilities.LinkKbps = said.fromSysfs.Capabilities.LinkKbps
	described.QPsUnlisted = d.unlisted
	return described
}

func (d *Device) traits() *rules.Traits { return rules.TraitsOf(d.Describe().Driver) }

// enforces reports whether the agent may set limits on this device, and the device advertises any.
func (d *Device) enforces() bool {
	limit := d.Describe().Capabilities.RateLimit
	canLimit := limit != nil && limit.Supported
	return d.host.config.Enforce && !d.unlisted && canLimit
}

// verbs finds the uverbs file at its first use, as ib_uverbs may be loaded after the driver.
func (d *Device) verbs() (kernel.Verbs, error) {
	if known := d.uverbs.Load(); known != nil {
		return *known, nil
	}
	found, err := d.link.Verbs()
	if err == nil {
		d.uverbs.Store(&found)
	}
	return found, err
}

// Counters returns the raw counters that can be read. Nothing tells when a real device has reset them.
func (d *Device) Counters(_ context.Context, like rdma.CounterNames) (reading rdma.Reading, resetAt int64) {
	counters, err := d.dir.counters()
	d.problems.report("cannot read every counter", err)
	return counters.Pack(like), 0
}

// Owner describes a process that says it has a QP here, which the kernel cannot confirm.
func (d *Device) Owner(pid uint32) (owner.Owner, error) { return d.host.config.Owners.Read(int(pid)) }
