package pacer

import (
	"errors"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// slotBefore is how a slot stood when a report of it came.
type slotBefore struct {
	// device is the one that the report names, or nil if that is not known.
	device *device
	// gone is set if the slot had another QP, which has therefore been destroyed.
	gone *claim
	// claim is set if the slot had the same QP. last is then the previous report, and asked is the verb that it asked about, if any.
	claim *claim
	last  report
	asked *askedVerb
}

// handleReport takes in one report. An error ends the connection, and the library then reports everything again.
func (p *client) handleReport(r *report) error {
	before := p.recordReport(r)
	if a := p.server.attachedAgent(); a != nil && before.gone != nil {
		a.Destroyed(before.gone.device.name, before.gone.key)
	}

	d := before.device
	c := before.claim
	isEmptySlot := r.Birth == 0
	// A listing covers a QP until it leaves RESET, and the kernel cannot be asked for it before.
	isTooEarly := c == nil && r.state() == rdma.Reset
	if isEmptySlot || d == nil || isTooEarly {
		return p.answer(r, 0)
	}

	last := before.last
	if before.asked != nil {
		last = before.asked.finish(last, r)
	}
	needsAgent := r.needsAgent(d)
	hasChanged := r.State != last.State || r.Unseen != last.Unseen
	if c == nil || needsAgent || hasChanged {
		var err error
		c, err = p.confirm(d, r, needsAgent)
		if err != nil {
			return err
		}
		if c == nil {
			return p.answerMiss(r)
		}
	}

	if own := r.Own.limit(); own != nil && r.Own.Count != last.Own.Count {
		c.tellOwnLimit(*own)
	}
	if needsAgent {
		c.answerWhenAllowed(r)
		return nil
	}
	// A question with an empty verb asks whether the agent has finished with the QP.
	if r.Question != 0 && r.modify() == (rdma.Modify{}) {
		c.settle()
	}
	return p.answer(r, 0)
}

// recordReport updates or ends the claim that a report's slot had.
func (p *client) recordReport(r *report) slotBefore {
	s := p.server
	s.mu.Lock()
	defer s.mu.Unlock()
	before := slotBefore{device: s.devices[r.device()]}
	if before.device == nil && r.Birth != 0 {
		p.awaitsDevice = true
	}

	c := p.claims[r.Slot]
	if c == nil {
		return before
	}
	isSameQP := c.last.Birth == r.Birth && c.last.QPN == r.QPN && c.device == before.device
	if !isSameQP {
		c.end(r.LastBytes)
		before.gone = c
		return before
	}

	before.claim = c
	before.last = c.last
	before.asked = c.asked
	c.asked = nil
	c.update(r)
	return before
}

// needsAgent reports whether a report asks about a verb that sets a limit, or that enters a state in which one takes effect.
func (r *report) needsAgent(d *device) bool {
	if r.Question == 0 {
		return false
	}
	verb := r.modify()
	return verb.Limit != nil || verb.State == rdma.RTS || verb.State == rules.TraitsOf(d.Describe().Driver).FirstState
}

// confirm asks the kernel about a reported QP, and tells the agent. It returns nil unless the QP is this process's.
func (p *client) confirm(d *device, r *report, needsAgent bool) (*claim, error) {
	described := d.Describe()
	if described.QPsUnlisted {
		return p.claimUnconfirmed(d, r, false)
	}

	found, err := d.Find(r.QPN)
	isFree := errors.Is(err, core.ErrGone)
	isUnanswered := err != nil && !isFree
	isDEVX := r.DEVX != 0
	switch {
	case isDEVX && isFree: // the kernel lists no such QP
		return p.claimUnconfirmed(d, r, false)
	case isDEVX, isUnanswered: // the driver was asked in vain
		if err := p.misses.Wait(p.ctx); err != nil {
			return nil, err
		}
		return p.claimUnconfirmed(d, r, isDEVX)
	case isFree, found.PID != p.pid:
		return nil, nil
	}

	isConnecting := needsAgent && r.Next.Peer != 0 && found.State == rdma.Init
	if isConnecting {
		found.Birth = d.BirthWith(r.QPN, r.Next.Peer)
	}
	c, err := p.claimConfirmed(d, r, &described, &found)
	if err != nil {
		return nil, err
	}
	if a := p.server.attachedAgent(); a != nil {
		a.Seen(d.name, found)
	}
	return c, nil
}

// claimConfirmed ties a report's slot to the QP that the kernel has found, and marks that QP as under the pacer.
func (p *client) claimConfirmed(d *device, r *report, described *rdma.Device, found *core.QP) (*claim, error) {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}

	c := p.claims[r.Slot]
	if c != nil && c.key.QPN != r.QPN { // the claim has had a spare number
		c.remove()
		c = nil
	}
	if c == nil {
		c = newClaim(p, d, r, r.QPN)
	}
	c.setUnconfirmed(false)
	c.key = found.Key()
	c.confirmedAt = time.Now()
	c.describe(described, found)
	return c, nil
}

// answerMiss answers a report of a QP that the process does not have, and then slows down the process's user.
func (p *client) answerMiss(r *report) error {
	answerErr := p.answer(r, 0)
	waitErr := p.misses.Wait(p.ctx)
	return errors.Join(answerErr, waitErr)
}

// answer does nothing for a report that asks nothing.
func (p *client) answer(r *report, kbps uint32) error {
	if r.Question == 0 {
		return nil
	}
	return p.conn.write(answer{r.Slot, r.Question, kbps})
}
