package core

import (
	"sync"
	"time"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// Batch is commands for the QPs that one owner has on one device, to be made in order. An owner has
// one batch under way on a device at most, so a call that hangs holds up nobody else's QPs.
type Batch struct {
	Device   string
	Owner    rdma.Owner
	Commands []Command

	device *device
	// sent is set once Decide has handed it out, and stalled once the caller has said that it hangs.
	sent, stalled bool
}

// spareCommands keeps the memory of answered batches. Without it BenchmarkChangeOfCap, in package agent, takes a fifth
// longer.
var spareCommands sync.Pool

// Recycle lets a later batch use the memory of one that has been answered.
func (b *Batch) Recycle() {
	clear(b.Commands)
	spareCommands.Put(new(b.Commands[:0]))
	b.Commands = nil
}

// Command sets one QP's limit. The caller fills in Answer, or leaves it if it does not get that far.
type Command struct {
	Key
	*Order
	Answer Answer

	qp *qp
	// before is what the agent knew of the QP's limit before the command, for when the command turns out to change nothing.
	before knowledge
	// slots is the kind of slot that is kept for it until the answer.
	slots rules.SlotKind
}

// knowledge is the fields of a qp that a command makes uncertain.
type knowledge struct {
	readBack, highest uint32
	certainty         certainty
	cause             doubtCause
}

// Order is a limit and how to set it. The commands for like QPs share one.
type Order struct {
	rules.Setting
	Mechanism policy.Mechanism
	Way       Way
	// ReadBack is set where the call's success proves nothing, and the answer needs the QP's shaper too.
	ReadBack bool
	// Life is how long the limit's policy has left, or 0 if it does not expire. A pacer ends the limit then by itself.
	Life time.Duration
	// Shares is set where the pacer is to be given Sharing too, for SharingLife. It gets a bucket before the limit is
	// set and loses one afterwards, so that the QP is never without both.
	Shares      bool
	Sharing     rdma.Sharing
	SharingLife time.Duration
}

// Way is how a limit is set.
type Way uint8

const (
	// Directly is the rate-only call.
	Directly Way = iota
	// ThroughZero removes the limit first, as the driver would take the same one again for no change.
	ThroughZero
	// IfShaped makes the call only if the read-back shows a shaper.
	IfShaped
	// OnlySharing makes no call, as the order is for its Sharing alone.
	OnlySharing
)

// agentsOrder is orderFor where the agent makes the call itself. It is the same for QPs in one condition.
func (q *qp) agentsOrder(goal rules.Setting, today time.Time) *Order {
	order := q.orderFor(goal, today)
	switch traits := q.traits(); {
	case traits.LiftsToMax && goal.Limit.RateKbps == 0:
		// A command that went unanswered may have left a shaper, which only the read-back can tell.
		order.Setting = q.resolution.Lifted()
		order.Way = IfShaped
	case traits.IgnoresRepeats && q.isWiped() && goal.Limit.RateKbps != 0:
		order.Way = ThroughZero
	}
	return &order
}

// orderFor returns the order that gives the QP a goal. today is the database's time.
func (q *qp) orderFor(goal rules.Setting, today time.Time) Order {
	traits := q.traits()
	order := Order{Setting: goal, Mechanism: traits.Mechanism, ReadBack: traits.ReadsBack}
	if traits.Mechanism == policy.Software {
		order.Life = lifeUntil(today, q.resolution.Expiry(goal.Policy))
	}
	q.addSharing(&order, today)
	return order
}

// issue records a command before it is made, so that what is saved or shared meanwhile allows for its effect.
func (d *device) issue(q *qp, order *Order, by call) Command {
	before := knowledge{readBack: q.readBack, highest: q.highest, certainty: q.certainty, cause: q.cause}
	command := Command{Key: q.key(), Order: order, qp: q, before: before}
	q.call = by
	d.revision++
	if order.Shares {
		q.doubtSharing(order.Sharing.RateKbps)
	}
	if order.Way == OnlySharing {
		return command
	}
	if slots := q.traits().Slots; slots == rules.TableEntries || q.needsShaper(order.Setting) {
		command.slots = slots
	}
	d.slots.reserve(&command)
	if order.ReadBack {
		q.readBack = unknownReadBack
	}

	limit := order.result().Limit
	onlyTenantChanges := q.certainty == confirmed || q.cause == tenantChange
	q.doubt(limit.RateKbps)
	if onlyTenantChanges && limit.RateKbps != 0 && q.byTenant() {
		q.cause = tenantChange
	}
	q.meter.limitChanged(limit)
	return command
}
