package core

import (
	"errors"
	"time"
	"unique"

	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// Answer is what came of a call. The zero Answer is that it was not made.
type Answer struct {
	// Err is nil, an rdma.Errno, ErrGivenUp, ErrGone, ErrNewReadBack or Unreachable. EINVAL, ENOSPC and EOPNOTSUPP are refusals,
	// and the last three kinds say that nothing was sent. After any other error the limit may have been set.
	Err error
	// ReadBack is from just after the call, where the order asked for it.
	ReadBack ReadBack
	Made     bool
	// Shared is set if the pacer took the order's Sharing, whatever came of its limit.
	Shared bool
}

// ErrGone is the answer for a QP that no longer exists, even if another has its number.
var ErrGone = errors.New("the QP is gone")

// ErrNewReadBack is the answer, once, for a QP that shows a limit which the back end has not set. The
// order may have been decided without it.
var ErrNewReadBack = errors.New("the QP shows another limit")

// ErrGivenUp is the answer to a call that hung, and that the agent has stopped waiting for.
var ErrGivenUp = errors.New("the call did not return")

// Unreachable is the answer for a QP that the agent cannot get at. It is the cause, in words for the operator.
type Unreachable string

func (u Unreachable) Error() string { return string(u) }

// Silence reports whether an error says that the whole device does not answer. The rest of a batch is then left unmade.
func Silence(err error) bool {
	return errors.Is(err, rdma.ETIMEDOUT) || errors.Is(err, rdma.ETIME) || errors.Is(err, rdma.ENODEV)
}

// resharePause lets several owners' answers be followed by one sharing of the budgets.
const resharePause = 20 * time.Millisecond

// Stalled says that a batch is overdue. Its QPs then fail with device_error, and the rest of the host
// stops waiting for it. Its owner gets no other batch until it is answered, as that could overtake it.
func (h *Host) Stalled(batch *Batch) {
	d := batch.device
	answered := d.dispatcher.batches[batch.Owner.PID] != batch
	if batch.stalled || answered {
		return
	}
	batch.stalled = true
	d.dispatcher.running--
	d.due.add(dueAllQPs)
	d.revision++
	for i := range batch.Commands {
		command := &batch.Commands[i]
		command.qp.hung = true
		command.qp.leaveUnanswered(command.Policy)
	}
}

// Answered takes in a batch that has ended.
func (h *Host) Answered(now uptime.Instant, batch *Batch) {
	hadMembers := batch.device.answered(now, batch)
	if hadMembers || h.raisesWait {
		h.reshareAt = h.reshareAt.earlier(after(now, resharePause))
	}
}

// answered records a batch's answers, and reports whether one of them was for a QP that draws on a budget.
func (d *device) answered(now uptime.Instant, batch *Batch) (members bool) {
	d.dispatcher.finish(batch)
	if d.dispatcher.backlog {
		d.dispatcher.backlog = false
		d.due.add(dueAllQPs)
	}
	for i := range batch.Commands {
		command := &batch.Commands[i]
		q := command.qp
		held := d.conclude(now, command)
		again := !held || q.skipped
		q.skipped = false
		if q.member != nil {
			members = true
		} else if again {
			d.touch(q)
		}
	}
	return members
}

// conclude records the answer to a command, and reports whether the QP now has its limit.
func (d *device) conclude(now uptime.Instant, command *Command) (held bool) {
	q := command.qp
	answer := command.Answer
	crossed := command.qp.call == crossedCall
	q.call = noCall
	d.limitedAt = now.Elapsed
	d.revision++
	d.listings.outdate(q.qpn)
	if command.slots != rules.NoSlots {
		// The slot stays reserved until the QP's record shows what the QP holds.
		defer d.slots.unreserve(command)
	}
	if answer.ReadBack.Readable {
		q.readBack = answer.ReadBack.rateKbps()
	}
	if crossed && command.Shares {
		q.doubtSharing(command.Sharing.RateKbps)
	} else if answer.Shared {
		d.confirmSharing(q, command.Sharing)
	}
	switch {
	case command.Way == OnlySharing:
		if answer.Err != nil {
			d.lostQP(now)
		}
	case crossed:
		q.doubt(command.result().Limit.RateKbps)
		q.leaveUnanswered(command.Policy)
	case !answer.Made:
		command.retract()
	case answer.Err == nil:
		q.hung = false
		q.failed = false
		return d.accept(now, q, command.Order, answer.ReadBack)
	default:
		d.fail(now, command)
	}
	return false
}

// lostQP takes in a command that did not find its QP. The QP counts as failing until a listing agrees that it is gone.
func (d *device) lostQP(now uptime.Instant) {
	d.due.add(dueListing)
	d.dispatcher.backOff(now, qpFailed)
}

// retract takes back the doubt that a command cast, as it changed nothing.
func (c *Command) retract() {
	c.qp.readBack = c.before.readBack
	c.qp.highest = c.before.highest
	c.qp.certainty = c.before.certainty
	if c.before.cause == unseenOwner {
		c.qp.cause = unseenOwner
	}
	if !c.qp.isUnsure() {
		c.qp.unanswered = unique.Handle[string]{}
	}
}

// fail takes in a command that was answered with an error.
func (d *device) fail(now uptime.Instant, command *Command) {
	q := command.qp
	err := command.Answer.Err
	cause, unreachable := errors.AsType[Unreachable](err)
	switch refusal := refusalOf(d.description, command.Limit, err); {
	case refusal != notRefused:
		command.retract()
		d.refuse(q, command.Limit, refusal)
	case unreachable: // until the next listing says otherwise
		command.retract()
		who := *q.identity
		who.Unreachable = string(cause)
		d.identify(q, who)
	case errors.Is(err, ErrNewReadBack):
		command.retract()
		d.compare(q, command.Answer.ReadBack)
	case errors.Is(err, ErrGone):
		d.lostQP(now)
	default:
		if !errors.Is(err, ErrGivenUp) {
			q.failed = true
		}
		q.leaveUnanswered(command.Policy)
		extent := qpFailed
		if Silence(err) {
			extent = deviceSilent
		}
		d.dispatcher.backOff(now, extent)
	}
}

// accept takes in a call that succeeded. Some drivers succeed with no shaper allocated, so their word is not enough.
func (d *device) accept(now uptime.Instant, q *qp, order *Order, shown ReadBack) (held bool) {
	switch {
	case !order.ReadBack || shown.Readable && shown.rateKbps() == order.Limit.RateKbps:
		d.hold(q, order.result())
		d.dispatcher.backoff = 0
		return true
	case shown.Readable && !shown.Allocated:
		d.hold(q, rules.Setting{})
		if order.Way != IfShaped {
			d.refuse(q, order.Limit, noShaper)
		}
	default:
		q.doubt(order.Limit.RateKbps)
		q.leaveUnanswered(order.Policy)
		d.dispatcher.backOff(now, qpFailed)
	}
	return false
}

// refuse records that the device will not take a limit. Where a tenant had a say in the limit, the tenant's policies
// stand back.
func (d *device) refuse(q *qp, limit rdma.Limit, why refusal) {
	// The operators' limit may be one that the device takes. With no shaper it takes none.
	if q.resolution.TenantLowers() && why != noShaper {
		q.tenantRefusal = why
		d.admit(q)
		return
	}
	d.due.add(dueAdmission)
	q.refused = limit
	q.refusal = why
	d.slots.contended = d.slots.contended || why == noShaper || why == noTableEntry
}

// refusalOf says why a device refused a limit, or returns notRefused if the error is no refusal.
func refusalOf(device *rdma.Device, sent rdma.Limit, err error) refusal {
	switch {
	case errors.Is(err, rdma.ENOSPC):
		return noTableEntry
	case errors.Is(err, rdma.EOPNOTSUPP):
		return notPaceable
	case !errors.Is(err, rdma.EINVAL):
		return notRefused
	}
	// The device takes less than the range that it advertises. The nearer end is the one at fault.
	advertised := device.Capabilities.RateLimit
	if advertised == nil {
		return aboveMax
	}
	timesTheMin := sent.Rate() / max(advertised.MinKbps, 1)
	timesBelowMax := advertised.MaxKbps / max(sent.Rate(), 1)
	if timesTheMin < timesBelowMax {
		return belowMin
	}
	return aboveMax
}
