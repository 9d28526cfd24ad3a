package core

import (
	"cmp"
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// device is what the agent knows of one device and its QPs.
type device struct {
	// description is replaced, and never changed.
	description *rdma.Device
	// enforces is false where the agent only reads.
	enforces bool
	// target is the device as the policies see it.
	target   rules.Target
	resolver *rules.DeviceResolver
	qps      []*qp // by number
	// lastIdentity is that of the QP last identified. A process makes its QPs together, so the next often has it too.
	lastIdentity *identity
	// today is the database's time, as of the present call of Decide.
	today time.Time

	// stale are the QPs that may lack their goal, unless allStale says that any may.
	stale    []*qp
	allStale bool
	// sharesStale is set once a QP has joined or left a budget, or can use less or more of it.
	sharesStale bool
	// budgeted are the shapers that draw on budgets, as of their last sharing, and buckets those of them that are the pacer's.
	budgeted []*shaper
	buckets  map[bucketName]*shaper

	slots
	room
	commands
	listings
	counting

	// revision grows with each change to what is reported or saved.
	revision uint64
	// rosterRevision grows with those of them that the roster shows.
	rosterRevision uint64
	// groups is how many the last QPTable had.
	groups int
	// sample is the latest that no server has been sent.
	sample *stream.Sample
	// measured is when the present report interval began, and limited when a limit last changed.
	measured Moment
	limited  time.Duration
	// unmarked is set once a budget's QP has had its limit changed, or any QP its policies.
	unmarked bool
	// watched is set while some shaper might need a larger share at any moment. The counts are then read at watchAt.
	watched bool
	watchAt deadline
	// reset is when the device last lost its limits, or nil.
	reset *uptime.Instant
}

// slots follows the device's shapers or its rate table, whichever it has.
type slots struct {
	table *rules.RateTable
	// shapers counts those that QPs hold, and shapersAsked those that commands under way may take.
	shapers, shapersAsked int
	// freed counts the slots given up since refused QPs were last looked at.
	freed int
	// contended is set while some QP may be waiting for a slot.
	contended bool
}

func newDevice(description *rdma.Device, enforces bool) *device {
	d := &device{enforces: enforces, listings: listings{failed: blindAfter}}
	d.departed, d.limits = map[Key]*departed{}, map[*line]limitSum{}
	d.install(description)
	return d
}

func (d *device) install(description *rdma.Device) {
	if rules.TraitsOf(description.Driver).Slots == rules.TableEntries {
		d.table = rules.NewRateTable(0)
	}
	d.describe(description)
}

func (d *device) describe(description *rdma.Device) {
	d.description = description
	d.revision++
	if d.table != nil {
		d.table.Size = description.Capabilities.Slots()
	}
}

// index returns where a number is among d.qps, or would be.
func (d *device) index(qpn uint32) (int, bool) {
	return slices.BinarySearchFunc(d.qps, qpn, func(q *qp, qpn uint32) int { return cmp.Compare(q.qpn, qpn) })
}

// qp returns nil for one that the device, which may be nil too, does not have.
func (d *device) qp(key Key) *qp {
	if d == nil {
		return nil
	}
	if i, found := d.index(key.QPN); found && d.qps[i].birth == key.Birth {
		return d.qps[i]
	}
	return nil
}

// update sets something that reports show.
func update[T comparable](d *device, field *T, value T) {
	if *field != value {
		*field = value
		d.revision++
	}
}

// touch notes that an event has changed a QP, so that Decide looks at it again.
func (d *device) touch(q *qp) {
	d.revision++
	d.outdate(q.qpn)
	if q.member != nil || len(q.resolution.Drawn) > 0 && q.traits().Active(q.state) {
		d.sharesStale = true
	} else if !d.allStale && !q.stale {
		d.stale = append(d.stale, q)
		q.stale = true
	}
}

// resolveWith gives every QP its resolution under new policies.
func (d *device) resolveWith(resolver *rules.DeviceResolver) {
	alike := resolver.SeesAlike(d.resolver)
	d.resolver = resolver
	d.allStale = true
	d.revision++
	if !alike {
		d.rosterRevision++
	}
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
		if regoverned {
			d.regovern(q)
		}
		d.govern(q, next)
	}
}

// govern gives a QP a new resolution.
func (d *device) govern(q *qp, next *rules.Resolution) {
	last := q.resolution
	if last != nil && last.Traits != next.Traits {
		// What the pacer held says nothing of the hardware, nor the other way round.
		q.interfere(func() { d.release(q) })
	}
	software := next.Traits.Mechanism == policy.Software
	rewritten := (software || q.sharing.Shaper != 0 || q.refusal != notRefused || q.tenantRefusal != notRefused) && q.retryRewritten(last, next)
	next = d.admitted(q, next)
	d.readmit = true
	q.resolution = next
	q.tally.flags |= misfiled
	if len(next.Drawn) == 0 {
		d.dismiss(q, budget.Allotment{})
	}
	switch newlyPaced := last == nil || !last.Class().Pacer || last.Traits != next.Traits; {
	case !next.Class().Pacer:
		q.placement = placement{}
		q.place = place{}
	case newlyPaced && q.traits().Active(q.state), rewritten && q.sharing.Shaper != 0:
		q.doubtSharing(0)
	}
	// A pacer may still hold an earlier agent's limit, and it must hear of a new expiry.
	if software && (last == nil || last.Traits != next.Traits || rewritten && q.Limit.RateKbps != 0) {
		q.interfere(func() { q.doubt(0) })
	}
}

func differ(a, b *rules.Verdict) bool {
	return (a == nil) != (b == nil) || a != nil && a.Policy != b.Policy
}

// change makes any change to the limit that a QP has, and keeps the slots and the measurements in step with it.
func (d *device) change(q *qp, apply func()) {
	slot := q.slot()
	inForce := q.inForce()
	apply()
	d.changed(q, slot, inForce)
}

// changed takes the slot and the limit that the QP had before.
func (d *device) changed(q *qp, slot, inForce rdma.Limit) {
	d.revision++
	d.moveSlot(q, slot, q.slot())
	if limit := q.inForce(); limit != inForce {
		q.meter.limitChanged(limit)
		if m := q.member; m != nil && m.shaper != nil && m.shaper.number == 0 {
			m.shaper.limitChanged(limit.Rate())
			d.unmarked = true
		}
	}
}

func (d *device) moveSlot(q *qp, from, to rdma.Limit) {
	d.readmit = d.readmit || (from.RateKbps == 0) != (to.RateKbps == 0)
	switch {
	case from == to:
	case d.table != nil:
		if d.table.Make(rules.Move{From: from, To: to, QPs: q.count()}) {
			d.freed++
		}
	case from.RateKbps == 0:
		d.shapers += q.count()
	case to.RateKbps == 0:
		d.shapers -= q.count()
		d.freed += q.count()
	}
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

// enter records a QP's new state. One that has gone back has been through RESET, seen or not.
func (d *device) enter(q *qp, state rdma.QPState) {
	if q.traits().Releases(state) || state.Precedes(q.state) {
		q.interfere(func() { d.release(q) })
	}
	q.state = state
	d.touch(q)
}

// drop lets go of all that a QP had. The caller takes it out of d.qps.
func (d *device) drop(q *qp) {
	d.depart(q)
	d.enter(q, rdma.Reset)
	q.member = nil
	d.readmit = true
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
			d.outdate(q.qpn)
			if q.isWiped() && !q.Lifted {
				d.reset = &now
			}
		}
	}
	d.retryAt = 0
	d.allStale = true
}
