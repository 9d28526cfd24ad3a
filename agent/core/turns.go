package core

import (
	"cmp"
	"slices"
	"time"

	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// turnTimeout is how long an owner may keep the agent's commands away from its QP.
const turnTimeout = time.Second

// Turn is one modify verb of an owner that tells the agent of its calls.
type Turn struct {
	// Order, once the turn is granted, is the limit to add to the transition that lets the QP send, or nil.
	// It has no burst, as a transition takes none: a command adds that afterwards.
	Order *Order

	device  *device
	qp      *qp
	verb    rdma.Modify
	command Command
	// deadline ends the wait for the turn, and then the turn.
	deadline deadline
	state    turnState
}

// turnState is how far a Turn has got.
type turnState uint8

const (
	// turnWaiting: the owner may not make its verb yet.
	turnWaiting turnState = iota
	// turnExclusive: the owner may make its verb, and the agent keeps its own commands away from the QP.
	turnExclusive
	// turnUnguarded: the owner may make its verb, but a command may cross it, as the wait or the turn has run out.
	turnUnguarded
)

// TurnResult is what came of an owner's verb.
type TurnResult struct {
	// WithLimit is the answer to the verb with Turn.Order added, if the owner tried that.
	WithLimit Answer
	// Plain is the answer to the verb as the application gave it. It is not made if the other succeeded.
	Plain Answer
}

// Ask says that an owner is about to make a verb, and will wait so long for its turn. Decide grants that
// once no command is under way for the QP and, if it is to start sending, its budgets have room for it.
// It returns nil for a QP that the host does not know.
func (h *Host) Ask(now uptime.Instant, name string, key Key, verb rdma.Modify, patience time.Duration) *Turn {
	d := h.device(name)
	q := d.qp(key)
	if q == nil {
		return nil
	}
	turn := &Turn{device: d, qp: q, verb: verb, deadline: after(now, max(patience, 1))}
	if turn.starts() && len(q.resolution.Drawn) > 0 {
		q.member = &member{joinBy: turn.deadline}
		d.touch(q)
	}
	h.turns = append(h.turns, turn)
	return turn
}

// starts reports whether the verb is the transition that lets the QP send.
func (t *Turn) starts() bool {
	return t.verb.State == t.qp.traits().FirstState && t.qp.state == t.verb.State.Before()
}

// obstructs reports whether the turn keeps a limit from a QP that could be sending.
func (t *Turn) obstructs() bool { return t.state == turnExclusive && t.qp.skipped && t.qp.settable() }

func (h *Host) grantTurns(now uptime.Instant) (granted []*Turn) {
	for _, turn := range h.turns {
		q := turn.qp
		needsRoom := turn.starts() && q.awaitsRoom()
		ready := q.call == noCall && !needsRoom
		if turn.state != turnWaiting || !ready && !turn.deadline.passed(now) {
			continue
		}
		turn.state = turnUnguarded
		turn.deadline = after(now, turnTimeout)
		if q.call == noCall {
			turn.begin()
		}
		granted = append(granted, turn)
	}
	return granted
}

// begin gives the QP to its owner, with the limit that it is to be born with.
func (t *Turn) begin() {
	d := t.device
	q := t.qp
	t.state = turnExclusive
	q.call = ownersCall
	if !t.starts() || t.verb.Limit != nil || !d.enforces {
		return
	}
	goal := q.goal()
	if !d.slots.fits(q, goal) {
		goal = q.resolution.Fallback(q.Holding, d.slots.table)
	}
	if goal.Policy != "" {
		goal.Limit = rdma.Limit{RateKbps: goal.Limit.RateKbps}
		t.Order = new(q.orderFor(goal, d.today))
		t.command = d.issue(q, t.Order, ownersCall)
	}
}

// endOverdueTurns takes QPs back from owners that have gone quiet. What those report later confirms nothing.
func (h *Host) endOverdueTurns(now uptime.Instant) {
	h.turns = slices.DeleteFunc(h.turns, func(t *Turn) bool {
		if !t.deadline.passed(now) {
			return false
		}
		if t.state == turnWaiting {
			if t.qp.member != nil {
				t.device.touch(t.qp) // it stops waiting for room
			}
			return false
		}
		if t.state == turnExclusive {
			t.qp.call = crossedCall
		}
		t.end(now)
		return true
	})
}

// end gives the QP back to the agent.
func (t *Turn) end(now uptime.Instant) {
	d := t.device
	q := t.qp
	if t.state == turnExclusive && t.Order != nil {
		d.conclude(now, &t.command)
	} else if t.state == turnExclusive {
		q.call = noCall
	}
	t.state = turnUnguarded
	q.skipped = q.skipped && q.call != noCall
	if q.member != nil {
		q.member.joinBy = 0
	}
	d.touch(q)
}

// Done takes in the result of a turn. Every turn must be done, also one that was never granted.
func (h *Host) Done(now uptime.Instant, t *Turn, result TurnResult) {
	h.turns = slices.DeleteFunc(h.turns, func(other *Turn) bool { return other == t })
	d := t.device
	q := t.qp
	late := t.state != turnExclusive
	ordered := t.state == turnExclusive && q.call == ownersCall
	t.command.Answer = result.WithLimit
	t.end(now)
	if d.qp(q.key()) != q {
		return
	}
	if late && t.Order != nil && result.WithLimit.Made {
		q.interfere(func() { q.doubt(t.Order.result().Limit.RateKbps) })
	}
	if late && result.WithLimit.Shared {
		q.interfere(func() { q.doubtSharing(t.Order.Sharing.RateKbps) })
	}
	if result.WithLimit.Made && result.WithLimit.Err == nil {
		d.enter(q, t.verb.State)
	} else if result.Plain.Made {
		d.follow(now, q, t.verb, result.Plain, ordered)
	}
}

// follow records what an application's own verb did to its QP. ordered says that nothing else can have come between.
func (d *device) follow(now uptime.Instant, q *qp, verb rdma.Modify, answer Answer, ordered bool) {
	defer d.touch(q)
	traits := q.traits()
	own := verb.Limit != nil && traits.SharesOwnersLimit()
	if answer.Err != nil {
		if own && q.managed() && refusalOf(d.description, *verb.Limit, answer.Err) == notRefused {
			q.interfere(func() { q.doubt(verb.Limit.RateKbps) })
		}
		return
	}
	if own {
		q.Application = *verb.Limit
		q.deferred = traits.DefersRates
	}
	to := cmp.Or(verb.State, q.state)
	deferredApplies := q.deferred && to == rdma.RTS && (q.state == rdma.RTR || q.state == rdma.RTS)
	applied := own && !traits.DefersRates || deferredApplies
	mayRepeat := q.Application == q.Limit || q.isUnsure() && q.managed()
	ignored := traits.IgnoresRepeats && q.isWiped() && mayRepeat
	// A limit that the driver ignored changed nothing, unless a command may have come between.
	if applied && ignored && !ordered {
		q.interfere(func() { q.doubt(q.Application.RateKbps) })
	} else if applied && !ignored {
		q.interfere(func() {
			q.readBack = answer.ReadBack.rateKbps()
			d.limitedAt = now.Elapsed
			d.accept(now, q, &Order{Setting: rules.Setting{Limit: q.Application}, ReadBack: traits.ReadsBack}, answer.ReadBack)
			if !ordered && d.enforces {
				q.doubt(0)
			}
		})
	}
	if verb.State != "" {
		d.enter(q, to)
	}
}
