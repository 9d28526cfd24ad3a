package core

import (
	"errors"

	"qpacer/internal/rules"
	"qpacer/rdma"
)

// slots follows what limits use up on a device: its shapers or its rate table, whichever it has.
type slots struct {
	// size is how many shapers or table entries the device has.
	size int
	// table is nil for a device that has no rate table.
	table *rules.RateTable
	// held counts the shapers that QPs hold, and asked those that commands under way may take.
	held, asked int
	// freed counts the slots given up since refused QPs were last looked at.
	freed int
	// contended is set while some QP may be waiting for a slot.
	contended bool
	// crowded is set while no slot can be spared for a tenant's limit. See rules.Crowded.
	crowded bool
}

func newSlots(description *rdma.Device) slots {
	var s slots
	if rules.TraitsOf(description.Driver).Slots == rules.TableEntries {
		s.table = rules.NewRateTable(0)
	}
	return s
}

func (s *slots) resize(size int) {
	s.size = size
	if s.table != nil {
		s.table.Size = size
	}
}

// move records that some QPs have gone from one limit to another.
func (s *slots) move(move rules.Move) {
	switch {
	case move.From == move.To:
	case s.table != nil:
		freedEntry := s.table.Make(move)
		if freedEntry {
			s.freed++
		}
	case move.From.RateKbps == 0:
		s.held += move.QPs
	case move.To.RateKbps == 0:
		s.held -= move.QPs
		s.freed += move.QPs
	}
}

// reserve keeps the slot that a command needs until the command is answered.
func (s *slots) reserve(command *Command) {
	qps := command.qp.count()
	switch command.slots {
	case rules.Shapers:
		s.asked += qps
	case rules.TableEntries:
		s.table.Make(rules.Move{To: command.Limit, QPs: qps})
	case rules.NoSlots:
	}
}

// unreserve undoes reserve, once the command has its answer.
func (s *slots) unreserve(command *Command) {
	qps := command.qp.count()
	switch command.slots {
	case rules.Shapers:
		s.asked -= qps
	case rules.TableEntries:
		freedEntry := s.table.Make(rules.Move{From: command.Limit, QPs: qps})
		// An entry that the device refused was never taken, so no other QP can have it now.
		if freedEntry && !errors.Is(command.Answer.Err, rdma.ENOSPC) {
			s.freed++
		}
	case rules.NoSlots:
	}
}

// fits reports whether the rate table, if the QP uses one, has room for the QP to move to a setting.
func (s *slots) fits(q *qp, to rules.Setting) bool {
	return q.traits().Slots != rules.TableEntries || s.table.Admits(rules.Move{From: q.Limit, To: to.Limit, QPs: 1})
}

// lastShapersAsked reports whether commands under way will take the last free shapers. Later QPs wait
// for the answers, so that shapers go by QP number and not by whose commands run first.
func (s *slots) lastShapersAsked() bool {
	return s.held < s.size && s.held+s.asked >= s.size
}

// needsShaper reports whether the QP must take a shaper to reach a goal.
func (q *qp) needsShaper(goal rules.Setting) bool {
	return q.traits().Slots == rules.Shapers && q.inForce().RateKbps == 0 && goal.Limit.RateKbps != 0
}

// forgetRefusals lets QPs that lacked a shaper or a table entry try again, now that some are free.
// Shapers go first come, first served.
func (d *device) forgetRefusals() {
	free := d.slots.freed
	d.slots.freed = 0
	if free == 0 || !d.slots.contended {
		return
	}
	d.slots.contended = false
	d.due.add(dueAllQPs)
	d.due.add(dueAdmission)
	for _, q := range d.qps {
		switch {
		case q.refusal != noShaper && q.refusal != noTableEntry:
		case q.refusal == noTableEntry || !q.settable(): // a paused QP tries when it resumes, as no later release may come
			update(&d.changes, &q.refusal, notRefused)
		case free > 0 && q.managed():
			update(&d.changes, &q.refusal, notRefused)
			free--
		default:
			d.slots.contended = true
		}
	}
}
