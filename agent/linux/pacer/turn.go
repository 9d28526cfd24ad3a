package pacer

import (
	"context"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/policy"
	"qpacer/rdma"
)

// patience is how long the agent may take over a question. The library waits for a second.
const patience = 600 * time.Millisecond

// turn is a verb that a library has asked about.
type turn struct {
	claim    *claim
	question report
	// leave is set before granted is closed. It stays nil if there is no agent yet.
	leave   *agent.Turn
	granted chan struct{}
	// softwareErr is what came of writing a software limit.
	softwareErr error
}

// The methods in this file take Server.mu themselves, except abandonTurn.

// startTurn answers a question once the agent allows. Meanwhile the process's other threads are served.
func (c *claim) startTurn(question *report) {
	s := c.peer.server
	t := &turn{claim: c, question: *question, granted: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.turn = t
	if c.slot() == nil {
		defer c.abandonTurn()
	}
	key := c.key
	s.tasks.Go(func() {
		defer close(t.granted)
		if c.peer.answer(&t.question, t.ask(key)) != nil {
			c.peer.hangUp()
		}
	})
}

// ask returns the rate for the library to add to its verb.
func (t *turn) ask(key core.Key) (kbps uint32) {
	c := t.claim
	deadline := time.Now().Add(patience)
	s := c.peer.server
	select {
	case <-s.attached:
	case <-time.After(patience):
		return 0
	}
	t.leave = s.agent.Ask(c.device.name, key, t.question.modify(), time.Until(deadline))
	switch order := t.leave.Order; {
	case order == nil:
	case order.Mechanism == policy.Hardware:
		return order.Limit.RateKbps
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		t.softwareErr = c.setLimit(order.Limit, order.Life)
	}
	return 0
}

// finish tells the agent what came of the verb, by the reports before and after it. It returns the first with all
// that the agent has now been told.
func (t *turn) finish(before report, after *report) (told report) {
	<-t.granted
	if t.leave == nil {
		return before
	}
	verb := t.question.modify()
	order := t.leave.Order
	made := uint32(after.State) == t.question.Next.State && (verb.Limit == nil || after.Own.Count != before.Own.Count && after.Own.Kbps == verb.Limit.RateKbps)
	var result core.TurnResult
	switch {
	case !made && order != nil && order.Mechanism == policy.Software:
		result.WithLimit = core.Answer{Made: true, Err: context.Canceled} // the limit is in the slot all the same
	case !made:
	case order != nil && (order.Mechanism == policy.Software && t.softwareErr == nil || after.BornKbps == order.Limit.RateKbps):
		result.WithLimit.Made = true
	default:
		// A provider may refuse a rate with a transition, where the driver would take it from outside. That is no refusal by the device.
		result.Plain.Made = true
	}
	t.leave.Done(result)
	if made {
		before.State = after.State
		before.Own = after.Own
	}
	return before
}

// abandonTurn gives up on hearing what came of a verb. It needs Server.mu.
func (c *claim) abandonTurn() {
	if t := c.turn; t != nil {
		c.turn = nil
		go func() {
			<-t.granted
			if t.leave != nil {
				t.leave.Done(core.TurnResult{WithLimit: core.Answer{Made: t.leave.Order != nil, Err: context.Canceled}})
			}
		}()
	}
}

// tellOwnLimit tells of a rate that the application has set without asking, as it does while no agent answers.
func (c *claim) tellOwnLimit(limit rdma.Limit) {
	s := c.peer.server
	select {
	case <-s.attached:
	case <-s.ctx.Done():
		return
	}
	s.mu.Lock()
	key := c.key
	s.mu.Unlock()
	s.agent.Ask(c.device.name, key, rdma.Modify{Limit: &limit}, patience).Done(core.TurnResult{Plain: core.Answer{Made: true}})
}

// settle waits for the commands that the agent has under way.
func (c *claim) settle() {
	if a := c.peer.server.attachedAgent(); a != nil {
		ctx, cancel := context.WithTimeout(c.peer.ctx, patience)
		defer cancel()
		a.Settle(ctx)
	}
}
