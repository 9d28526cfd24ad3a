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

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 3 * time.Second
	// resharePause lets several owners' answers be followed by one sharing of the budgets.
	resharePause = 20 * time.Millisecond
)

// Stalled says that a batch is overdue. Its QPs then fail with device_error, and the rest of the host
// stops waiting for it. Its owner gets no other batch until it is answered, as that could overtake it.
func (h *Host) Stalled(batch *Batch) {
	if d := batch.device; !batch.stalled && d.batches[batch.Owner.PID] == batch {
		batch.stalled = true
		d.allStale = true
		d.running--
		d.revision++
		for i := range batch.Commands {
			command := &batch.Commands[i]
			command.qp.hung = true
			command.qp.leaveUnanswered(command.Policy)
		}
	}
}

// oneOwnerHangs reports whether the device's only trouble is that the calls for one process do not return.
// A device that has hung itself does that to every process, and in the end times a call out.
func (d *device) oneOwnerHangs() bool {
	var hung *qp
	for _, q := range d.qps {
		switch {
		case q.failed:
			return false
		case q.hung && hung != nil && q.pid != hung.pid:
			return false
		case q.hung:
			hung = q
		}
	}
	return hung != nil && !d.blind()
}

// Answered takes in a batch that has ended.
func (h *Host) Answered(now uptime.Instant, batch *Batch) {
	if batch.device.answered(now, batch) || h.raisesWait {
		h.reshareAt = h.reshareAt.earlier(after(now, resharePause))
	}
}

// answered reports whether a budget's QP was among the batch's.
func (d *device) answered(now uptime.Instant, batch *Batch) (members bool) {
	delete(d.batches, batch.Owner.PID)
	if !batch.stalled {
		d.running--
	}
	d.allStale = d.allStale || d.backlog
	d.backlog = false
	for i := range batch.Commands {
		command := &batch.Commands[i]
		q := command.qp
		again := !d.conclude(now, command) || q.skipped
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
	d.limited = now.Elapsed
	d.revision++
	d.outdate(q.qpn)
	if command.slots != rules.NoSlots {
		defer d.reserve(command, -q.count())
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
		d.concludeSharing(now, answer)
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

// concludeSharing takes in the answer to a command that left the QP's own limit alone.
func (d *device) concludeSharing(now uptime.Instant, answer Answer) {
	if answer.Err != nil {
		d.misled = true
		d.backOff(now, false)
	}
}

// retract takes back the doubt that a command cast, as it changed nothing.
func (c *Command) retract() {
	c.qp.readBack = c.readBack
	c.qp.highest = c.highest
	c.qp.certainty = c.certainty
	c.qp.renewing = c.renewing
	if !c.qp.isUnsure() {
		c.qp.unanswered = unique.Handle[string]{}
	}
}

func (d *device) fail(now uptime.Instant, command *Command) {
	q := command.qp
	err := command.Answer.Err
	cause, unreachable := errors.AsType[Unreachable](err)
	switch refusal := d.refusalOf(command.Limit, err); {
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
	case errors.Is(err, ErrGone): // it counts as failing until a listing agrees
		d.misled = true
		d.backOff(now, false)
	default:
		if !errors.Is(err, ErrGivenUp) {
			q.failed = true
		}
		q.leaveUnanswered(command.Policy)
		d.backOff(now, Silence(err))
	}
}

// accept takes in a call that succeeded. Some drivers succeed with no shaper allocated, so their word is not enough.
func (d *device) accept(now uptime.Instant, q *qp, order *Order, shown ReadBack) (held bool) {
	switch {
	case !order.ReadBack || shown.Readable && shown.rateKbps() == order.Limit.RateKbps:
		d.hold(q, order.result())
		d.backoff = 0
		return true
	case shown.Readable && !shown.Allocated:
		d.hold(q, rules.Setting{})
		if order.Way != IfShaped {
			d.refuse(q, order.Limit, noShaper)
		}
	default:
		q.doubt(order.Limit.RateKbps)
		q.leaveUnanswered(order.Policy)
		d.backOff(now, false)
	}
	return false
}

func (d *device) refuse(q *qp, limit rdma.Limit, why refusal) {
	// The operators' limit may be one that the device takes. With no shaper it takes none.
	if q.resolution.TenantLowers() && why != noShaper {
		q.tenantRefusal = why
		d.admit(q)
		return
	}
	d.readmit = true
	q.refused = limit
	q.refusal = why
	d.contended = d.contended || why == noShaper || why == noTableEntry
}

func (d *device) refusalOf(sent rdma.Limit, err error) refusal {
	switch {
	case errors.Is(err, rdma.ENOSPC):
		return noTableEntry
	case errors.Is(err, rdma.EOPNOTSUPP):
		return notPaceable
	case !errors.Is(err, rdma.EINVAL):
		return notRefused
	}
	// The device takes less than the range that it advertises. The nearer end is the one at fault.
	if limit := d.description.Capabilities.RateLimit; limit != nil && sent.Rate()/max(limit.MinKbps, 1) < limit.MaxKbps/max(sent.Rate(), 1) {
		return belowMin
	}
	return aboveMax
}

func (d *device) backOff(now uptime.Instant, silent bool) {
	if d.retryAt == 0 {
		d.backoff = min(max(2*d.backoff, firstBackoff), maxBackoff)
		d.retryAt = after(now, d.backoff)
		d.silent = false
	}
	d.silent = d.silent || silent
}
