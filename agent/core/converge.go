package core

import (
	"qpacer/internal/rules"
	"qpacer/policy"
)

// converger is one pass over some of a device's QPs, which orders a limit for each QP that lacks its goal.
type converger struct {
	device *device
	// moves are the changes that need the rate table. They are ordered last, as like moves share an entry.
	moves rules.Moves[*qp]

	// Neighbours are nearly always alike, and comparing costs less than deciding. So the goal and the order, which
	// may be nil, are kept for the last condition seen.
	lastCondition condition
	lastGoal      rules.Setting
	lastOrder     *Order
}

// convergeStale converges the QPs that events have touched.
func convergeStale(d *device) { converge(d, d.takeStale(d.qps)) }

// converge orders a limit for those of the QPs that lack their goal.
func converge(d *device, qps []*qp) {
	if !d.enforces || d.listings.blind() {
		return
	}
	c := converger{device: d}
	for _, q := range qps {
		c.visit(q)
	}
	c.arrangeMoves()
}

// visit takes one QP a step towards its goal.
func (c *converger) visit(q *qp) {
	d := c.device
	update(&d.changes, &q.tableFull, false)
	if q.condition != c.lastCondition {
		c.lastCondition = q.condition
		c.lastGoal = q.goal()
		c.lastOrder = nil
	}

	goal := c.lastGoal
	switch {
	case q.holds(goal.Limit) && !q.needsPlacing():
		c.reassign(q, goal)
	case q.call != noCall:
		q.skipped = true
	case q.awaitsRoom() && goal.Limit.Rate() > q.mayHold():
		// The raise follows once other QPs have been lowered.
	case q.needsPlacing() && q.traits().Mechanism == policy.Software && q.traits().Active(q.state):
		// What the QP's own bucket needs depends on whether the QP is in a shared bucket, so both are set together.
		c.send(q, q.agentsOrder(goal, d.today))
	case q.holds(goal.Limit) || !q.settable() || q.refuses(goal.Limit):
		c.placeOnly(q)
	case q.traits().Slots == rules.TableEntries:
		c.moves.Add(rules.Move{From: q.Limit, To: goal.Limit, QPs: q.count()}, q)
	case q.needsShaper(goal) && d.slots.lastShapersAsked():
		d.dispatcher.backlog = true
	default:
		if c.lastOrder == nil {
			c.lastOrder = q.agentsOrder(goal, d.today)
		}
		c.send(q, c.lastOrder)
	}
}

// arrangeMoves orders the moves that fit the rate table, and falls back for the rest.
func (c *converger) arrangeMoves() {
	d := c.device
	refused := c.moves.Arrange(d.slots.table, func(q *qp) { c.send(q, q.agentsOrder(q.goal(), d.today)) })
	if len(refused) > 0 && d.busy() {
		d.dispatcher.backlog = true // an answer may free the entry that they need
		return
	}
	for _, q := range refused {
		c.fallBack(q)
	}
}

// fallBack gives a QP whose goal does not fit the rate table the best limit that does.
func (c *converger) fallBack(q *qp) {
	d := c.device
	update(&d.changes, &q.tableFull, true)
	d.slots.contended = true

	fallback := q.resolution.Fallback(q.Holding, d.slots.table)
	if q.holds(fallback.Limit) {
		c.reassign(q, fallback)
	} else if d.slots.fits(q, fallback) && !q.refuses(fallback.Limit) {
		c.send(q, q.agentsOrder(fallback, d.today))
		q.skipped = true // it still lacks its goal
		return
	}
	c.placeOnly(q)
}

// placeOnly puts a QP into its bucket if it is not there, and leaves the QP's own limit alone.
func (c *converger) placeOnly(q *qp) {
	if q.needsPlacing() {
		order := &Order{Way: OnlySharing, Mechanism: q.traits().Mechanism}
		q.addSharing(order, c.device.today)
		c.send(q, order)
	}
}

// reassign records that the limit in force now serves another policy. A wiped limit is left on record,
// as the driver may still have it.
func (c *converger) reassign(q *qp, to rules.Setting) {
	if !q.isWiped() {
		update(&c.device.changes, &q.Setting, to)
	}
}

// send adds a command to the batch of the QP's owner, unless the QP has to wait.
func (c *converger) send(q *qp, order *Order) {
	d := c.device
	if d.dispatcher.holdsBack(q) {
		return
	}
	batch := d.dispatcher.batchFor(q, d)
	if batch.sent {
		d.dispatcher.backlog = true
		return
	}
	batch.Commands = append(batch.Commands, d.issue(q, order, agentsCall))
}
