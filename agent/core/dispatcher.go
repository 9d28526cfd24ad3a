package core

import (
	"time"

	"qpacer/internal/plumbing/uptime"
	"qpacer/policy"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 3 * time.Second
)

// dispatcher gathers a device's commands into one batch for each owner, and says when to try again after an error.
type dispatcher struct {
	// batches are those being gathered or under way, by their owners' PIDs. unsent are those being gathered.
	batches map[uint32]*Batch
	unsent  []*Batch
	// running counts the batches that have not stalled: running <= len(batches).
	running int
	// backlog is set while some QP waits for another QP's command to be answered.
	backlog bool

	// retryAt is when to try again after an error, and backoff how long the last such wait was.
	retryAt deadline
	backoff time.Duration
	// trouble is the worst error since the wait for retryAt began.
	trouble trouble
}

// trouble is how much of a device an error speaks for.
type trouble uint8

const (
	// qpFailed is an error that may be one QP's alone.
	qpFailed trouble = iota
	// deviceSilent is a timeout, or a device that has gone.
	deviceSilent
)

// failing reports whether a retry is awaited, or some batch has stalled.
func (p *dispatcher) failing() bool { return p.retryAt != 0 || p.running < len(p.batches) }

// backOff starts a wait for a retry, twice as long as the last, unless a wait is under way.
func (p *dispatcher) backOff(now uptime.Instant, cause trouble) {
	if p.retryAt != 0 {
		p.trouble = max(p.trouble, cause)
		return
	}
	p.backoff = min(max(2*p.backoff, firstBackoff), maxBackoff)
	p.retryAt = after(now, p.backoff)
	p.trouble = cause
}

// holdsBack reports whether a QP must wait for the retry. After an error the QP that had it does. After a timeout all
// QPs that the hardware limits do, so that a dead device costs one timeout and not one for each QP.
func (p *dispatcher) holdsBack(q *qp) bool {
	if p.retryAt == 0 {
		return false
	}
	needsSilentDevice := p.trouble == deviceSilent && q.traits().Mechanism == policy.Hardware
	return needsSilentDevice || q.isUnsure() || q.sharingUnsure
}

// batchFor returns the batch of the QP's owner, which may have been sent already. It starts one if the owner has none.
func (p *dispatcher) batchFor(q *qp, d *device) *Batch {
	if n := len(p.unsent); n > 0 && p.unsent[n-1].Owner.PID == q.pid {
		return p.unsent[n-1]
	}
	if batch := p.batches[q.pid]; batch != nil {
		return batch
	}

	// The host does not wait again for an owner that has hung before.
	batch := &Batch{Device: d.description.Name, Owner: q.owner(), device: d, stalled: q.hung}
	if spare, ok := spareCommands.Get().(*[]Command); ok {
		batch.Commands = *spare
	}
	if p.batches == nil {
		p.batches = map[uint32]*Batch{}
	}
	p.batches[q.pid] = batch
	p.unsent = append(p.unsent, batch)
	if !batch.stalled {
		p.running++
	}
	return batch
}

// takeBatches returns the batches that have been gathered. They take no more commands.
func (p *dispatcher) takeBatches() []*Batch {
	batches := p.unsent
	p.unsent = nil
	for _, batch := range batches {
		batch.sent = true
	}
	return batches
}

// finish forgets a batch that has been answered, so that its owner can have another.
func (p *dispatcher) finish(batch *Batch) {
	delete(p.batches, batch.Owner.PID)
	if !batch.stalled {
		p.running--
	}
}
