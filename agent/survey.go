package agent

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
	"unique"

	"qpacer/internal/plumbing/loop"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// readings is a set of the things that can be read from a device.
type readings uint8

const (
	// list is a listing of the device's QPs.
	list readings = 1 << iota
	// sample reads byte counts and counters, and ends a report interval.
	sample
	// judge reads byte counts midway between two samples, to judge the demand on budgets.
	judge
	// mark reads byte counts after a change of limits, to start a measurement under the new limits.
	mark
)

// has reports whether the set has any of the others.
func (r readings) has(others readings) bool { return r&others != 0 }

// attached is a device with the readings that it owes. One goroutine at a time makes them, so a device
// that hangs keeps that one and holds up no other. Agent.mu guards the fields.
type attached struct {
	Device
	name string
	// due are the readings that have yet to begin, and doing those that are under way.
	due, doing readings
	// began is when the readings in doing were begun.
	began time.Duration
	// complaint is the last failure of a listing that was logged.
	complaint string
	// counterNames are those of its last sample.
	counterNames counterNames
}

// idle reports whether no goroutine is making the device's readings.
func (d *attached) idle() bool { return d.due|d.doing == 0 }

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
	next := time.Now().Add(interval/4 + rand.N(interval*3/4+1))
	for loop.Pause(ctx, time.Until(next)) {
		a.config.Process.Schedule(ctx, func() { a.discover(ctx) }, a.awaitRound)
		next = next.Add(interval)
		// A host that has fallen behind does not catch up with short intervals.
		if time.Until(next) < interval/2 {
			next = time.Now().Add(interval)
		}
		if loop.Pause(ctx, time.Until(next)-interval/2) {
			a.atMidInterval(ctx)
		}
	}
}

// atMidInterval does the work that falls halfway between two samples.
func (a *Agent) atMidInterval(ctx context.Context) {
	a.mu.Lock()
	drawsOnBudgets := a.host.DrawsOnBudgets()
	a.mu.Unlock()
	if drawsOnBudgets {
		a.config.Process.Schedule(ctx, func() { a.request(judge) }, a.awaitRound)
	}
	// Reports save the totals too, but a host that is cut off sends none.
	a.save()
}

// List has every device's QPs listed now, as when an owner is known to have gone.
func (a *Agent) List() { a.request(list) }

// request has every device make some readings.
func (a *Agent) request(due readings) {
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
		d.Device = device
		a.devices[d.name] = d
	}

	now := a.config.Uptime()
	a.host.Discovered(now, descriptions)
	a.assignAll(list | sample)
	a.endRound(now)
}

// assignAll is assign for every device. The caller holds the lock.
func (a *Agent) assignAll(due readings) {
	for _, d := range a.devices {
		a.assign(d, due)
	}
}

// assign adds to the readings that a device owes, and starts its goroutine if none runs. The caller holds the lock.
func (a *Agent) assign(d *attached, due readings) {
	idle := d.idle()
	d.due |= due
	if a.ctx.Err() != nil {
		return
	}

	now := a.config.Uptime()
	switch {
	case idle:
		d.began = now.Elapsed
		a.tasks.Go(func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.survey(d)
		})
	case due.has(list) && a.overdue(d, now):
		a.host.ListingFailed(d.name)
		loop.Wake(a.news)
	}
}

// overdue reports whether the device's present readings have taken longer than a call may.
func (a *Agent) overdue(d *attached, now uptime.Instant) bool {
	return now.Elapsed-d.began > a.config.CallTimeout
}

// measuring reports whether a device that is not overdue still owes its part of a round of measurements.
func (a *Agent) measuring(now uptime.Instant) bool {
	for _, d := range a.devices {
		if (d.due | d.doing).has(sample|judge) && !a.overdue(d, now) {
			return true
		}
	}
	return false
}

// endRound acts on the measurements once every device that is not overdue has given its own, so that
// they cost one sharing of the budgets and one report. The caller holds the lock.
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

// glimpse reads some devices' byte counts in turn, as they are quick beside the start of a goroutine for each.
// A device that is being read already is left to its own goroutine. So one that hangs costs the others a single glimpse.
func (a *Agent) glimpse(names []string, qps int) {
	a.config.Process.AwaitGlimpse(a.ctx, qps)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.awaitsGlimpse = false
	for _, name := range names {
		d := a.devices[name]
		if d == nil {
			continue
		}
		idle := d.idle()
		d.due |= mark
		if idle {
			a.survey(d)
		}
	}
}

// survey does a device's readings until none is due. The caller holds the lock, which is released during the calls.
func (a *Agent) survey(d *attached) {
	for d.due != 0 && a.ctx.Err() == nil {
		doing := d.due
		d.due = 0
		d.doing = doing
		d.began = a.config.Uptime().Elapsed
		a.read(d, d.Device, doing)
		d.doing = 0
		if doing.has(sample | judge) {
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
