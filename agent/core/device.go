package core

import (
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// device is what the agent knows of one device and its QPs. Its own methods keep each QP's record true as events
// arrive. Every other job belongs to one of its parts, which has a file of its own.
type device struct {
	// description is replaced, and never changed.
	description *rdma.Device
	// enforces is false where the agent only reads.
	enforces bool
	// target is the device as the policies see it.
	target   rules.Target
	resolver *rules.DeviceResolver
	qps      qpList
	// lastIdentity is that of the QP last identified. A process makes its QPs together, so the next QP often shares it.
	lastIdentity *identity
	// today is the database's time, as of the present call of Decide.
	today time.Time
	// limitedAt is when a limit last changed. Byte counts from before then say nothing of the present limits.
	limitedAt time.Duration
	// reset is when the device last lost its limits, or nil.
	reset *uptime.Instant

	changes
	slots      slots
	dispatcher dispatcher
	listings   listings
	shapers    shaperSet
	sampler    sampler
	counter    counter
}

func newDevice(description *rdma.Device, enforces bool) *device {
	d := &device{enforces: enforces, listings: listings{failed: blindAfter}, slots: newSlots(description)}
	d.shapers = shaperSet{changes: &d.changes}
	d.counter = newCounter(&d.target)
	d.describe(description)
	return d
}

func (d *device) describe(description *rdma.Device) {
	d.description = description
	d.revision++
	d.slots.resize(description.Capabilities.Slots())
}

// busy reports whether some batch of commands is under way, and has not stalled.
func (d *device) busy() bool { return d.dispatcher.running > 0 }

// qp returns nil for a QP that the device does not have. d may be nil.
func (d *device) qp(key Key) *qp {
	if d == nil {
		return nil
	}
	return d.qps.find(key)
}

// touch notes that an event has changed a QP, so that Decide looks at it again.
func (d *device) touch(q *qp) {
	d.revision++
	d.listings.outdate(q.qpn)
	joinsBudget := len(q.resolution.Drawn) > 0 && q.traits().Active(q.state)
	if q.member != nil || joinsBudget {
		d.due.add(dueSharing)
	} else {
		d.markStale(q)
	}
}

// resolveWith gives every QP its resolution under new policies, and reports whether anything has changed for the device.
func (d *device) resolveWith(resolver *rules.DeviceResolver) (changed bool) {
	changed = resolver != d.resolver
	alike := resolver.SeesAlike(d.resolver)
	d.resolver = resolver
	if !alike {
		d.rosterRevision++
	}

	// Neighbours are nearly always alike, so a run of like QPs is resolved once.
	var last, next *rules.Resolution
	var lastIdentity *identity
	var regoverned bool
	for _, q := range d.qps {
		if q.resolution != last || !alike && q.identity != lastIdentity {
			class := *q.resolution.Class()
			if !alike {
				class = q.identity.Class
			}
			last = q.resolution
			lastIdentity = q.identity
			next = resolver.Resolve(class)
			regoverned = !samePayers(last, next)
		}
		if next == last.Whole() {
			continue
		}
		if regoverned {
			d.freezeTally(q)
		}
		d.govern(q, next)
		changed = true
	}

	if changed {
		d.due.add(dueAllQPs)
		d.revision++
	}
	return changed
}

// govern gives a QP a new resolution, and doubts whatever that makes uncertain.
func (d *device) govern(q *qp, next *rules.Resolution) {
	last := q.resolution
	newMechanism := last == nil || last.Traits != next.Traits
	if last != nil && newMechanism {
		// What the pacer held says nothing of the hardware, nor the other way round.
		q.interfere(func() { d.release(q) })
	}

	// A rewritten policy matters only to a pacer, which must hear of a new expiry, and to a QP that was refused.
	software := next.Traits.Mechanism == policy.Software
	inBucket := q.sharing.Shaper != 0
	refused := q.refusal != notRefused || q.tenantRefusal != notRefused
	rewritten := false
	if software || inBucket || refused {
		rewritten = q.retryRewritten(last, next)
	}

	next = q.admitted(next, d.slots.crowded)
	q.resolution = next
	q.tally.flags |= misfiled
	d.due.add(dueAdmission)
	if len(next.Drawn) == 0 {
		d.shapers.dismiss(q, budget.Allotment{})
	}

	// A pacer that is new to the agent may still hold an earlier agent's bucket and limit.
	newlyPaced := newMechanism || !last.Class().Pacer
	switch {
	case !next.Class().Pacer:
		q.placement = placement{}
		q.place = place{}
	case newlyPaced && q.traits().Active(q.state), rewritten && inBucket:
		q.doubtSharing(0)
	}
	limitRewritten := rewritten && q.Limit.RateKbps != 0
	if software && (newMechanism || limitRewritten) {
		q.interfere(func() { q.doubt(0) })
	}
}

// freezeTally is called before a QP gets a resolution with other payers. It asks for a reading, which parts the bytes
// that were sent under the old policies from the rest.
func (d *device) freezeTally(q *qp) {
	froze := d.counter.freeze(q)
	if froze {
		d.due.add(dueMark)
	}
}

// change makes any change to the limit that a QP has, and keeps the slots and the measurements in step with it.
func (d *device) change(q *qp, apply func()) {
	slot := q.slot()
	inForce := q.inForce()
	apply()
	d.changed(q, slot, inForce)
}

// changed follows a change of a QP's limit. It takes the slot and the limit that the QP had before.
func (d *device) changed(q *qp, oldSlot, oldLimit rdma.Limit) {
	d.revision++
	d.moveSlot(q, oldSlot, q.slot())
	limit := q.inForce()
	if limit == oldLimit {
		return
	}
	q.meter.limitChanged(limit)
	if s := q.shaper(); s != nil && !s.isBucket() {
		s.limitChanged(limit.Rate())
		d.due.add(dueMark)
	}
}

func (d *device) moveSlot(q *qp, from, to rdma.Limit) {
	hadSlot := from.RateKbps != 0
	hasSlot := to.RateKbps != 0
	if hadSlot != hasSlot {
		d.due.add(dueAdmission)
	}
	d.slots.move(rules.Move{From: from, To: to, QPs: q.count()})
}

// hold records what the device now has for a QP.
func (d *device) hold(q *qp, setting rules.Setting) {
	slot := q.slot()
	inForce := q.inForce()
	q.confirm(setting)
	d.changed(q, slot, inForce)
}

// release records that a QP has lost its limit, and its application's too.
func (d *device) release(q *qp) {
	d.change(q, func() {
		q.holding = holding{}
		q.tableFull = false
	})
}

// enter records a QP's new state. A QP that has gone back to an earlier state has been through RESET, seen or not.
func (d *device) enter(q *qp, state rdma.QPState) {
	if q.traits().Releases(state) || state.Precedes(q.state) {
		q.interfere(func() { d.release(q) })
	}
	q.state = state
	d.touch(q)
}

// drop lets go of all that a QP had. The caller takes it out of d.qps.
func (d *device) drop(q *qp) {
	d.sampler.forget(q)
	d.counter.depart(q)
	d.enter(q, rdma.Reset)
	q.member = nil
	d.due.add(dueAdmission)
	d.rosterRevision++
}

// Reset takes in a firmware reset, which takes a device's limits and leaves its QPs.
func (h *Host) Reset(now uptime.Instant, name string) {
	d := h.device(name)
	if d == nil {
		return
	}
	for _, q := range d.qps {
		if q.traits().Mechanism == policy.Hardware {
			q.interfere(func() { d.change(q, q.wipe) })
			q.readBack = 0
			d.listings.outdate(q.qpn)
			if q.isWiped() && !q.Lifted {
				d.reset = &now
			}
		}
	}
	d.dispatcher.retryAt = 0
	d.due.add(dueAllQPs)
}
