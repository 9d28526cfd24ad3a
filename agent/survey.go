package agent

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
	"unique"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// chores are readings of a device.
type chores uint8

const (
	list chores = 1 << iota
	// sample ends a report interval, judge comes midway between two, and mark follows a change of limits.
	sample
	judge
	mark
)

// attached is a device with the readings that it owes. One goroutine at a time makes them, so a device
// that hangs keeps that one and holds up no other. Agent.mu guards the fields.
type attached struct {
	Device
	name       string
	due, doing chores
	// began is when those being done were begun.
	began time.Duration
	// complaint is the last failure of a listing that was logged.
	complaint string
	// counterNames are those of its last sample. Like devices share one copy.
	counterNames unique.Handle[rdma.CounterNames]
}

// watch has the devices listed and measured at their intervals, until ctx ends.
func (a *Agent) watch(ctx context.Context) {
	var listing sync.WaitGroup
	defer listing.Wait()
	if a.config.ListInterval > 0 {
		listing.Go(func() {
			for loop.Pause(ctx, a.config.ListInterval) {
				a.List()
			}
		})
	}
	interval := a.config.ReportInterval
	// Hosts that start together must not report together.
	for next := time.Now().Add(interval/4 + rand.N(interval*3/4+1)); loop.Pause(ctx, time.Until(next)); {
		a.config.Neighbours.inTurn(ctx, func() { a.discover(ctx) }, a.awaitRound)
		next = next.Add(interval)
		if time.Until(next) < interval/2 {
			next = time.Now().Add(interval)
		}
		if loop.Pause(ctx, time.Until(next)-interval/2) {
			a.mu.Lock()
			hasBudgets := a.host.HasBudgets()
			a.mu.Unlock()
			if hasBudgets {
				a.config.Neighbours.inTurn(ctx, func() { a.request(judge) }, a.awaitRound)
			}
			a.save() // the totals of a host that is cut off, which no report saves
		}
	}
}

// List has every device's QPs listed now, as when an owner is known to have gone.
func (a *Agent) List() { a.request(list) }

func (a *Agent) request(due chores) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.assignAll(due)
}

// ListDevice is List for one device.
func (a *Agent) ListDevice(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if d := a.devices[name]; d != nil {
		a.assign(d, list)
	}
}

// takeStock returns once each device has been listed, measured and given its limits, or has hung.
func (a *Agent) takeStock() {
	a.discover(a.ctx)
	ctx, cancel := context.WithTimeout(a.ctx, a.config.CallTimeout)
	defer cancel()
	a.awaitRound(ctx)
}

// awaitRound returns once the measurements that are due have been made and acted on, or ctx ends.
func (a *Agent) awaitRound(ctx context.Context) {
	a.mu.Lock()
	measured := make(chan struct{})
	a.sampled = sync.OnceFunc(func() { close(measured) })
	if !a.measuring(a.config.Uptime()) {
		a.sampled()
	}
	a.mu.Unlock()
	select {
	case <-measured:
		a.Settle(ctx)
	case <-ctx.Done():
	}
}

// discover finds the host's devices, and has each listed and measured.
func (a *Agent) discover(ctx context.Context) {
	found := a.config.Devices(ctx)
	descriptions := make([]rdma.Device, len(found))
	for i, device := range found {
		descriptions[i] = device.Describe()
	}
	if ctx.Err() != nil {
		return // the search may have been cut short
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	known := a.devices
	a.devices = make(map[string]*attached, len(found))
	for i, device := range found {
		d := known[descriptions[i].Name]
		if d == nil {
			d = &attached{name: descriptions[i].Name, counterNames: unique.Make[rdma.CounterNames]("")}
		}
		d.Device, a.devices[d.name] = device, d
	}
	now := a.config.Uptime()
	a.host.Discovered(now, descriptions)
	a.assignAll(list | sample)
	a.endRound(now)
}

func (a *Agent) assignAll(due chores) {
	for _, d := range a.devices {
		a.assign(d, due)
	}
}

// assign needs the lock.
func (a *Agent) assign(d *attached, due chores) {
	idle := d.due|d.doing == 0
	d.due |= due
	switch now := a.config.Uptime(); {
	case a.ctx.Err() != nil:
	case idle:
		d.began = now.Elapsed
		a.tasks.Go(func() { a.survey(d) })
	case due&list != 0 && a.overdue(d, now):
		a.host.ListingFailed(d.name)
		loop.Wake(a.news)
	}
}

func (a *Agent) overdue(d *attached, now uptime.Instant) bool {
	return now.Elapsed-d.began > a.config.CallTimeout
}

func (a *Agent) measuring(now uptime.Instant) bool {
	for _, d := range a.devices {
		if (d.due|d.doing)&(sample|judge) != 0 && !a.overdue(d, now) {
			return true
		}
	}
	return false
}

// endRound acts on the measurements once every device that is not overdue has given its own, so that
// they cost one sharing of the budgets and one report. It needs the lock.
func (a *Agent) endRound(now uptime.Instant) {
	if a.measuring(now) {
		return
	}
	a.decide(now)
	loop.Wake(a.news)
	if a.sampled != nil {
		a.sampled()
	}
}

// survey does a device's chores until none is due.
func (a *Agent) survey(d *attached) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for d.due != 0 && a.ctx.Err() == nil {
		device := d.Device
		doing := d.due
		d.due = 0
		d.doing = doing
		d.began = a.config.Uptime().Elapsed
		ctx, cancel := context.WithTimeout(a.ctx, a.config.CallTimeout)
		if doing&list != 0 {
			a.list(ctx, d, device)
		}
		if doing&^list != 0 {
			a.measure(ctx, d, device, doing)
		}
		cancel()
		d.doing = 0
		if doing&(sample|judge) != 0 {
			a.endRound(a.config.Uptime())
		}
	}
}

// unlocked makes a call to a device for a caller that has the lock.
func (a *Agent) unlocked(call func()) {
	a.mu.Unlock()
	defer a.mu.Lock()
	call()
}

var (
	qpBuffers   = sync.Pool{New: func() any { return new([]core.QP) }}
	byteBuffers = sync.Pool{New: func() any { return new([]rdma.QPBytes) }}
)

func (a *Agent) list(ctx context.Context, d *attached, device Device) {
	qps := qpBuffers.Get().(*[]core.QP)
	defer qpBuffers.Put(qps)
	var err error
	a.host.BeginListing(d.name)
	a.unlocked(func() { *qps, err = device.QPs(ctx, (*qps)[:0]) })
	_, before := a.host.Revisions()
	if err == nil {
		d.complaint = ""
		a.host.Listed(d.name, *qps)
	} else if a.ctx.Err() == nil {
		a.host.ListingFailed(d.name)
		if d.complaint != err.Error() {
			d.complaint = err.Error()
			a.unlocked(func() { a.log().Warn("cannot list a device's QPs", "device", d.name, "error", err) })
		}
	}
	if _, after := a.host.Revisions(); after != before {
		a.decide(a.config.Uptime())
		loop.Wake(a.news)
	}
}

func (a *Agent) measure(ctx context.Context, d *attached, device Device, doing chores) {
	name := d.name
	names := d.counterNames
	counts := byteBuffers.Get().(*[]rdma.QPBytes)
	defer byteBuffers.Put(counts)
	var read core.Reading
	var counted stream.Sample
	a.unlocked(func() {
		var ended []core.Ended
		if doing&sample != 0 {
			ended = device.Ended()
		}
		read = a.readBytes(ctx, device, *counts)
		read.Ended = ended
		if witness, ok := device.(Witness); ok && doing&sample != 0 {
			read.Evidence = witness.Evidence()
		}
		if doing&sample != 0 {
			reading, resetAt := device.Counters(ctx, names.Value())
			if reading.Names != names.Value() {
				names = unique.Make(reading.Names)
			}
			counted = stream.Sample{Names: new(names.Value()), Counters: reading.Values, ResetAt: resetAt}
		}
	})
	*counts = read.Counts
	d.counterNames = names
	if doing&sample != 0 {
		a.host.Measured(a.config.Uptime(), name, read, counted)
	} else if a.host.Gauged(name, read, doing&judge != 0) {
		a.decide(a.config.Uptime())
		loop.Wake(a.news)
	}
}

// readBytes reads again if that took a thousandth of the report interval, as when the process was paused.
func (a *Agent) readBytes(ctx context.Context, device Device, into []rdma.QPBytes) (read core.Reading) {
	read.Counts = into
	for range 3 {
		read.Before = a.config.Uptime().Elapsed
		read.Counts = device.Bytes(ctx, read.Counts[:0])
		read.After = a.config.Uptime().Elapsed
		read.Vague = read.After-read.Before > a.config.ReportInterval/1000+time.Duration(len(read.Counts))*time.Microsecond
		if !read.Vague {
			break
		}
	}
	return read
}
