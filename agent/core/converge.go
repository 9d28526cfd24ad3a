package core

import (
	"qpacer/internal/rules"
	"qpacer/policy"
)

// convergeStale looks at the QPs that events have touched.
func (d *device) convergeStale() {
	qps := d.stale
	for _, q := range qps {
		q.stale = false
	}
	if d.allStale {
		qps = d.qps
	}
	d.stale = nil
	d.allStale = false
	d.converge(qps)
}

// converge orders a limit for those of the QPs that lack their goal.
func (d *device) converge(qps []*qp) {
	if !d.enforces || d.blind() {
		return
	}
	var moves rules.Moves[*qp]
	var alike condition
	var goal rules.Setting
	var order *Order
	for _, q := range qps {
		if q.tableFull {
			update(d, &q.tableFull, false)
		}
		// Neighbours are nearly always alike, and comparing costs less than deciding.
		if q.condition != alike {
			alike = q.condition
			goal = q.goal()
			order = nil
		}
		switch {
		case q.holds(goal.Limit) && !q.needsPlacing():
			d.reassign(q, goal)
		case q.call != noCall:
			q.skipped = true
		case q.member.waits() && goal.Limit.Rate() > q.mayHold():
		case q.needsPlacing() && q.traits().Mechanism == policy.Software && q.traits().Active(q.state):
			// What the QP's own bucket needs depends on whether it is in a shared one.
			d.order(q, d.agentsOrder(q, goal))
		case q.holds(goal.Limit) || !q.settable() || q.refuses(goal.Limit):
			d.placeOnly(q)
		case q.traits().Slots == rules.TableEntries:
			moves.Add(rules.Move{From: q.Limit, To: goal.Limit, QPs: q.count()}, q)
		case q.needsShaper(goal) && d.shapersSpokenFor():
			d.backlog = true
		default:
			if order == nil {
				order = d.agentsOrder(q, goal)
			}
			d.order(q, order)
		}
	}
	refused := moves.Arrange(d.table, func(q *qp) { d.order(q, d.agentsOrder(q, q.goal())) })
	if len(refused) > 0 && d.busy() {
		d.backlog = true // an answer may free the entry that they need
		return
	}
	for _, q := range refused {
		d.fallBack(q)
	}
}

// fallBack gives a QP whose goal does not fit the rate table the best limit that does.
func (d *device) fallBack(q *qp) {
	update(d, &q.tableFull, true)
	d.contended = true
	fallback := q.resolution.Fallback(q.Holding, d.table)
	if q.holds(fallback.Limit) {
		d.reassign(q, fallback)
	} else if d.fits(q, fallback) && !q.refuses(fallback.Limit) {
		d.order(q, d.agentsOrder(q, fallback))
		q.skipped = true // it still lacks its goal
		return
	}
	d.placeOnly(q)
}

// placeOnly gives a QP its place in a bucket, if it lacks that, where its own limit is right or cannot be changed.
func (d *device) placeOnly(q *qp) {
	if q.needsPlacing() {
		order := &Order{Way: OnlySharing, Mechanism: q.traits().Mechanism}
		d.addSharing(q, order)
		d.order(q, order)
	}
}

// reassign records that the limit in force now serves another policy. A wiped limit is left on record,
// as the driver may still have it.
func (d *device) reassign(q *qp, to rules.Setting) {
	if !q.isWiped() {
		update(d, &q.Setting, to)
	}
}

func (d *device) fits(q *qp, to rules.Setting) bool {
	return q.traits().Slots != rules.TableEntries || d.table.Admits(rules.Move{From: q.Limit, To: to.Limit, QPs: 1})
}

func (q *qp) needsShaper(goal rules.Setting) bool {
	return q.traits().Slots == rules.Shapers && q.inForce().RateKbps == 0 && goal.Limit.RateKbps != 0
}

// shapersSpokenFor reports whether commands under way will take the last free shapers. Later QPs wait
// for their answers, so that shapers go by QP number and not by whose commands run first.
func (d *device) shapersSpokenFor() bool {
	shapers := d.description.Capabilities.Slots()
	return d.shapers < shapers && d.shapers+d.shapersAsked >= shapers
}

// forgetRefusals lets QPs that lacked a shaper or a table entry try again, now that some are free.
// Shapers go first come, first served.
func (d *device) forgetRefusals() {
	free := d.freed
	d.freed = 0
	if free == 0 || !d.contended {
		return
	}
	d.contended = false
	d.allStale = true
	d.readmit = true
	for _, q := range d.qps {
		switch {
		case q.refusal != noShaper && q.refusal != noTableEntry:
		case q.refusal == noTableEntry || !q.settable(): // a paused QP tries when it resumes, as no later release may come
			update(d, &q.refusal, notRefused)
		case free > 0 && q.managed():
			update(d, &q.refusal, notRefused)
			free--
		default:
			d.contended = true
		}
	}
}
