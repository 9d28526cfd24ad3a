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

// askedVerb is a verb that a library has asked about.
type askedVerb struct {
	claim    *claim
	question report
	// reply is what the agent has decided. It is set before answered is closed, and stays nil if there is no agent yet.
	reply    *agent.Turn
	answered chan struct{}
	// softwareErr is what came of writing a software limit.
	softwareErr error
}

// The methods in this file take Server.mu themselves, except abandonVerb.

// answerWhenAllowed answers a question once the agent allows. Meanwhile the process's other threads are served.
func (c *claim) answerWhenAllowed(question *report) {
	s := c.client.server
	v := &askedVerb{claim: c, question: *question, answered: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.asked = v
	if c.slot() == nil { // the QP has gone, so no report will say what came of the verb
		defer c.abandonVerb()
	}
	key := c.key
	s.tasks.Go(func() {
		defer close(v.answered)
		kbps := v.ask(key)
		if err := c.client.answer(&v.question, kbps); err != nil {
			c.client.hangUp()
		}
	})
}

// ask puts the question to the agent. It returns a hardware limit for the library to add to its verb, or writes a software limit.
func (v *askedVerb) ask(key core.Key) (kbps uint32) {
	c := v.claim
	deadline := time.Now().Add(patience)
	s := c.client.server
	select {
	case <-s.attached:
	case <-time.After(patience):
		return 0
	}
	v.reply = s.agent.Ask(c.device.name, key, v.question.modify(), time.Until(deadline))

	order := v.reply.Order
	switch {
	case order == nil:
	case order.Mechanism == policy.Hardware:
		return order.Limit.RateKbps
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		v.softwareErr = c.setLimit(order.Limit, order.Life)
	}
	return 0
}

// finish tells the agent what came of the verb, by the reports before and after it. It returns the earlier report,
// updated with all that the agent has now been told.
func (v *askedVerb) finish(before report, after *report) (told report) {
	<-v.answered
	if v.reply == nil {
		return before
	}
	verb := v.question.modify()
	order := v.reply.Order
	reachedState := uint32(after.State) == v.question.Next.State
	setOwnLimit := verb.Limit != nil && after.Own.Count != before.Own.Count && after.Own.Kbps == verb.Limit.RateKbps
	made := reachedState && (verb.Limit == nil || setOwnLimit)
	isSoftware := order != nil && order.Mechanism == policy.Software
	deviceTookRate := order != nil && after.BornKbps == order.Limit.RateKbps

	var result core.TurnResult
	switch {
	case !made && isSoftware:
		result.WithLimit = core.Answer{Made: true, Err: context.Canceled} // the limit is in the slot all the same
	case !made:
	case isSoftware && v.softwareErr == nil, deviceTookRate:
		result.WithLimit.Made = true
	default:
		// A provider may refuse a rate with a transition, where the driver would take it from outside. That is no refusal by the device.
		result.Plain.Made = true
	}
	v.reply.Done(result)
	if made {
		before.State = after.State
		before.Own = after.Own
	}
	return before
}

// abandonVerb gives up on hearing what came of a verb. It needs Server.mu.
func (c *claim) abandonVerb() {
	v := c.asked
	if v == nil {
		return
	}
	c.asked = nil
	go func() {
		<-v.answered
		if v.reply == nil {
			return
		}
		// A limit that was ordered may or may not be in force now.
		unsure := core.Answer{Made: v.reply.Order != nil, Err: context.Canceled}
		v.reply.Done(core.TurnResult{WithLimit: unsure})
	}()
}

// tellOwnLimit tells of a rate that the application has set without asking, as it does while no agent answers.
func (c *claim) tellOwnLimit(limit rdma.Limit) {
	s := c.client.server
	select {
	case <-s.attached:
	case <-s.ctx.Done():
		return
	}
	s.mu.Lock()
	key := c.key
	s.mu.Unlock()

	reply := s.agent.Ask(c.device.name, key, rdma.Modify{Limit: &limit}, patience)
	reply.Done(core.TurnResult{Plain: core.Answer{Made: true}})
}

// settle waits for the commands that the agent has under way.
func (c *claim) settle() {
	if a := c.client.server.attachedAgent(); a != nil {
		ctx, cancel := context.WithTimeout(c.client.ctx, patience)
		defer cancel()
		a.Settle(ctx)
	}
}
