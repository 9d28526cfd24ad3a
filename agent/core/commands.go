package core

import (
	"errors"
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

// spareCommands saves a fleet-wide change most of its garbage.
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
	// readBack, highest, certainty and renewing are the QP's from before the command.
	readBack, highest uint32
	certainty         certainty
	renewing          bool
	// slots is the kind of slot that is kept for it until the answer.
	slots rules.SlotKind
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

// commands follows those that a device has been given.
type commands struct {
	// batches are those being gathered or under way, by their owners' PIDs. unsent are the former.
	batches map[uint32]*Batch
	unsent  []*Batch
	// running counts those that have not stalled.
	running int
	// backlog is set while some QP waits for another's command to be answered.
	backlog bool
	// retryAt is when to try again after an error, and backoff how long the last such wait was.
	retryAt deadline
	backoff time.Duration
	// silent is set if that error was a timeout.
	silent bool
}

func (c *commands) busy() bool    { return c.running > 0 }
func (c *commands) failing() bool { return c.retryAt != 0 || c.running < len(c.batches) }

func (c *commands) takeBatches() []*Batch {
	batches := c.unsent
	c.unsent = nil
	for _, batch := range batches {
		batch.sent = true
	}
	return batches
}

// order adds a command to its owner's batch. After an error a QP gets no more until it is time to retry,
// and after a timeout no QP of the device does, so that a dead device costs one timeout and not one per QP.
func (d *device) order(q *qp, order *Order) {
	if d.retryAt != 0 && (d.silent && q.traits().Mechanism == policy.Hardware || q.isUnsure() || q.sharingUnsure) {
		return
	}
	batch := d.batchFor(q)
	if batch.sent {
		d.backlog = true
		return
	}
	batch.Commands = append(batch.Commands, d.issue(q, order, agentsCall))
}

// agentsOrder is orderFor where the agent makes the call itself. It is the same for QPs in one condition.
func (d *device) agentsOrder(q *qp, goal rules.Setting) *Order {
	order := d.orderFor(q, goal)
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

func (d *device) batchFor(q *qp) *Batch {
	if n := len(d.unsent); n > 0 && d.unsent[n-1].Owner.PID == q.pid {
		return d.unsent[n-1]
	}
	batch := d.batches[q.pid]
	if batch == nil {
		// The host does not wait again for an owner that has hung before.
		batch = &Batch{Device: d.description.Name, Owner: q.owner(), device: d, stalled: q.hung}
		if spare, ok := spareCommands.Get().(*[]Command); ok {
			batch.Commands = *spare
		}
		if d.batches == nil {
			d.batches = map[uint32]*Batch{}
		}
		d.batches[q.pid], d.unsent = batch, append(d.unsent, batch)
		if !batch.stalled {
			d.running++
		}
	}
	return batch
}

func (d *device) orderFor(q *qp, goal rules.Setting) Order {
	traits := q.traits()
	order := Order{Setting: goal, Mechanism: traits.Mechanism, ReadBack: traits.ReadsBack}
	if traits.Mechanism == policy.Software {
		order.Life = d.lifeUntil(q.resolution.Expiry(goal.Policy))
	}
	d.addSharing(q, &order)
	return order
}

// issue records a command before it is made, so that what is saved or shared meanwhile allows for its effect.
func (d *device) issue(q *qp, order *Order, by call) Command {
	command := Command{Key: q.key(), Order: order, qp: q, readBack: q.readBack, highest: q.highest, certainty: q.certainty, renewing: q.renewing}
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
	d.reserve(&command, q.count())
	if order.ReadBack {
		q.readBack = unknownReadBack
	}
	limit := order.result().Limit
	bounded := (q.certainty == confirmed || q.bounded) && limit.RateKbps != 0 && q.byTenant()
	q.doubt(limit.RateKbps)
	q.bounded = bounded
	q.meter.limitChanged(limit)
	return command
}

// reserve keeps a slot for a command's QPs, or with a negative count gives it back.
func (d *device) reserve(command *Command, qps int) {
	switch {
	case command.slots == rules.Shapers:
		d.shapersAsked += qps
	case command.slots == rules.TableEntries && qps > 0:
		d.table.Make(rules.Move{To: command.Limit, QPs: qps})
	case command.slots == rules.TableEntries:
		if d.table.Make(rules.Move{From: command.Limit, QPs: -qps}) && !errors.Is(command.Answer.Err, rdma.ENOSPC) {
			d.freed++
		}
	}
}
