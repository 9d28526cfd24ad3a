package agent

import (
	"context"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// A back end that hears from QPs' owners, as the simulator and the pacer do, tells the agent here. What
// it does not tell is found by the next listing.

// Seen tells of a new QP, or of a change to one that no verb made.
func (a *Agent) Seen(device string, qp core.QP) {
	a.step(func(uptime.Instant) { a.host.Seen(device, qp) })
}

// Destroyed tells that a QP is gone.
func (a *Agent) Destroyed(device string, qp core.Key) {
	a.step(func(uptime.Instant) { a.host.Destroyed(device, qp) })
}

// Reset tells that a device's firmware has been reset, which takes its limits and leaves its QPs.
func (a *Agent) Reset(device string) {
	a.step(func(now uptime.Instant) { a.host.Reset(now, device) })
}

// Turn is a QP owner's permission to make one modify verb. The agent sends the QP no command meanwhile, for up to a
// second.
type Turn struct {
	// Order is the limit to add to the verb, so that the QP has it from its first byte, or nil. If the
	// verb fails with it, make it again without: a limit must never fail an application's transition.
	Order *core.Order

	agent  *Agent
	turn   *core.Turn
	device Device
	qp     core.Key
	verb   rdma.Modify
	// shared is set once the pacer has taken the order's Sharing, which is no part of the verb.
	shared bool
}

// turnSave is the longest that an owner waits for the record of its QP's limit. One that gave up on its
// turn would start the QP with no limit.
const turnSave = 300 * time.Millisecond

// Ask waits, for patience at most, until an owner may make a modify verb on a QP. Call Done afterwards.
func (a *Agent) Ask(device string, qp core.Key, verb rdma.Modify, patience time.Duration) *Turn {
	t := &Turn{agent: a, qp: qp, verb: verb}
	granted := make(chan struct{})
	a.step(func(now uptime.Instant) {
		t.turn = a.host.Ask(now, device, qp, verb, patience)
		if t.turn != nil {
			a.granted[t.turn] = granted
			t.device = a.devices[device].Device
		}
	})
	if t.turn == nil {
		return t
	}
	select {
	case <-granted:
		t.Order = t.turn.Order
		if t.Order != nil {
			t.prepareOrder()
		}
	case <-a.ctx.Done():
	}
	return t
}

// prepareOrder saves the record of the limit that the owner is about to set, and puts the QP into its bucket.
func (t *Turn) prepareOrder() {
	saved, done := context.WithTimeout(t.agent.ctx, turnSave)
	go func() {
		t.agent.saveLimits()
		done()
	}()
	<-saved.Done()

	if t.Order.Shares {
		err := share(t.device, t.qp, t.Order)
		t.shared = err == nil
	}
}

// Done tells what came of the verb with the limit added, and of the verb without it. The owner need not have made both.
// The agent reads the shaper back itself.
func (t *Turn) Done(result core.TurnResult) {
	if t.turn == nil {
		return
	}
	if succeeded(result.WithLimit) && t.Order.ReadBack {
		result.WithLimit.ReadBack = t.device.ReadBack(t.qp)
	}
	if succeeded(result.Plain) && t.verb.Limit != nil {
		result.Plain.ReadBack = t.device.ReadBack(t.qp)
	}
	result.WithLimit.Shared = t.shared
	t.agent.step(func(now uptime.Instant) { t.agent.host.Done(now, t.turn, result) })
}

func succeeded(answer core.Answer) bool { return answer.Made && answer.Err == nil }
