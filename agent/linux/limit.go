package linux

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// settleVerb is how long the agent leaves a QP alone after its owner has begun a modify. The guard does not see that
// end, and the next often follows at once.
const settleVerb = 100 * time.Millisecond

// Reach has nothing to prepare: each call borrows its owner's file, and gives it back.
func (d *Device) Reach(rdma.Owner) agent.Setter { return setter{d} }

type setter struct{ *Device }

func (s setter) Set(ctx context.Context, key core.Key, order *core.Order) error {
	return s.SetLimit(ctx, key, order.Limit)
}

func (setter) Close() {}

// SetLimit makes the rate-only call on a QP. It fails with an rdma.Errno, core.ErrGone, core.ErrNewReadBack
// or a core.Unreachable, or with another error after which it is not known what limit the QP has.
func (d *Device) SetLimit(ctx context.Context, key core.Key, limit rdma.Limit) error {
	d.mu.Lock()
	q := d.qps[key.QPN]
	if q == nil || q.birth != key.Birth {
		d.mu.Unlock()
		return core.ErrGone
	}
	p := q.process
	qpType := q.Type
	d.mu.Unlock()
	if !d.host.config.Enforce {
		return rdma.EOPNOTSUPP
	}
	if err := checkLimit(d.Describe(), qpType, limit); err != nil {
		return err
	}
	if p == nil {
		return noHolder
	}

	p.busy.Lock()
	defer p.busy.Unlock()
	d.mu.Lock()
	before := q.wanted
	q.wanted = &limit
	d.mu.Unlock()

	err := d.apply(ctx, p, q)
	if err != nil {
		d.mu.Lock()
		q.wanted = before
		if errors.Is(err, core.ErrNewReadBack) {
			q.wanted = nil
		}
		d.mu.Unlock()
	}
	return d.explain(p, q, err)
}

// checkLimit makes the checks that the call goes round: those of the provider, and that of the range,
// which bnxt_re leaves to its firmware.
func checkLimit(device rdma.Device, qpType rdma.QPType, limit rdma.Limit) error {
	pacing := device.Capabilities.RateLimit
	shapesBursts := limit.MaxBurstBytes != 0 || limit.TypicalPacketBytes != 0
	switch {
	case pacing == nil: // no refusal, which would keep a limit from being lifted once they are known again
		return errors.New("the device's capabilities are not known")
	case !pacing.Supported || !slices.Contains(pacing.QPTypes, qpType):
		return rdma.EOPNOTSUPP
	case shapesBursts && (pacing.Burst == nil || !*pacing.Burst || limit.RateKbps == 0),
		limit.RateKbps == 0 && rules.TraitsOf(device.Driver).LiftsToMax,
		limit.RateKbps != 0 && (limit.Rate() < pacing.MinKbps || limit.Rate() > pacing.MaxKbps):
		return rdma.EINVAL
	}
	return nil
}

// apply gives a QP its wanted limit, finding its handle first if need be.
func (d *Device) apply(ctx context.Context, p *process, q *qp) (err error) {
	const attempts = 3
	for attempt := range attempts {
		if attempt > 0 { // the process may have made QPs since the last listing, whose handles look like q's
			if err := d.list(); err != nil {
				return err
			}
		}
		d.mu.Lock()
		b := q.binding
		gone := d.qps[q.QPN] != q
		stale := b == nil || b.maySplit() && b.lowest() != *q.wanted
		tried := b == nil && time.Since(q.triedAt) < time.Second
		d.mu.Unlock()
		if gone {
			return core.ErrGone
		} else if tried {
			return unmatched
		}
		if stale {
			err = d.bind(p)
			if errors.Is(err, errOutdated) {
				continue
			} else if err != nil {
				return err
			}
			d.mu.Lock()
			b = q.binding
			d.mu.Unlock()
		}
		if b == nil {
			err = unmatched
		} else if err = d.modify(ctx, q, b); !errors.Is(err, errOutdated) {
			return err
		}
	}
	if errors.Is(err, unmatched) {
		d.markTried(p)
	}
	return err
}

// markTried records that a process's QPs which are still unbound have had their tries too.
func (d *Device) markTried(p *process) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.qps {
		if q.process == p && q.binding == nil && receiving(q.State) {
			q.triedAt = time.Now()
		}
	}
}

// noLimit is what lifts a limit on a device.
func noLimit(device rdma.Device) rdma.Limit {
	if pacing := device.Capabilities.RateLimit; pacing != nil && rules.TraitsOf(device.Driver).LiftsToMax {
		return rdma.Limit{RateKbps: uint32(pacing.MaxKbps)}
	}
	return rdma.Limit{}
}

// explain keeps the cause of an unreachable QP for the listings to come. A QP that has just gone has none.
func (d *Device) explain(p *process, q *qp, err error) error {
	cause, unreachable := errors.AsType[core.Unreachable](err)
	if !unreachable {
		return err
	}
	if stateErr := d.ready(q); stateErr != nil {
		return stateErr
	}
	if cause != unmatched {
		d.cannotReach(p, cause)
		return cause
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	q.unmatchedAt = time.Now()
	return cause
}

// modify sets the limit of a binding's QPs.
func (d *Device) modify(ctx context.Context, q *qp, b *binding) error {
	d.mu.Lock()
	limit := b.lowest()
	// One call for each twin serves them all, until one of them asks for that same limit again.
	served := len(b.qps) > 1 && q.held != nil && *q.held == limit && b.served != nil && (!b.served[q] || *q.wanted != limit)
	if served {
		b.served[q] = true
	}
	d.mu.Unlock()
	if served {
		return nil
	}
	if d.disturbsTwin(q, b, limit) {
		return unmatched
	}
	verbs, err := d.verbs()
	if err != nil {
		return err
	}
	if wait := settleVerb - time.Since(b.lastVerb); wait > 0 && !loop.Pause(ctx, wait) {
		return ctx.Err()
	}
	for _, member := range b.qps {
		if err := d.ready(member); errors.Is(err, core.ErrGone) && member != q {
			return d.outdate(b)
		} else if err != nil {
			return err
		}
	}
	// An own limit that is set after this look changes the stamp.
	if d.showsNewLimit(q) {
		return core.ErrNewReadBack
	}

	b.sending.Store(limit.RateKbps)
	defer b.sending.Store(0)
	for i, h := range b.handles {
		err := borrow(verbs, h.Descriptor, func(c kernel.Context) error { return errno(c.SetLimit(h.number, b.stamps[h], limit)) })
		if errors.Is(err, errOutdated) || errors.Is(err, kernel.ErrChanged) || errors.Is(err, rdma.ENOENT) {
			err = d.outdate(b)
		}
		if err != nil && i > 0 {
			return d.leaveHalfSet(b, limit, err)
		} else if err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	b.served = map[*qp]bool{q: true}
	for _, member := range b.qps {
		member.held = &limit
		member.toldKbps = 0
		member.astray = false
	}
	return nil
}

// showsNewLimit reports, once for each, that a QP shows a limit which the agent has not set.
func (d *Device) showsNewLimit(q *qp) bool {
	if !rules.TraitsOf(d.Describe().Driver).ReadsBack {
		return false
	}
	shown, err := d.shapers.read(q.number)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil || !shown.Allocated || shown.RateKbps == q.toldKbps || q.held != nil && shown.RateKbps == q.held.RateKbps {
		return false
	}
	// Whatever the agent had set is gone.
	q.toldKbps = shown.RateKbps
	q.held = nil
	return true
}

func (d *Device) outdate(b *binding) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	b.dissolve()
	d.unreported = d.unreported || len(b.qps) > 1 // so that a listing mends the others
	return errOutdated
}

// ready reads a QP again, and fails with core.ErrGone unless a rate would take effect on it now. Outside
// those states mlx5 stores a rate, which could fail its owner's next transition.
func (d *Device) ready(q *qp) error {
	reading, err := d.reread(q)
	if err == nil && !rules.TraitsOf(d.Describe().Driver).Settable(reading.State) {
		err = core.ErrGone // as it was listed, that is: the next listing says what it has become
	}
	return err
}

var errnos = map[syscall.Errno]rdma.Errno{
	syscall.EINVAL: rdma.EINVAL, syscall.EIO: rdma.EIO, syscall.ENODEV: rdma.ENODEV, syscall.ENOENT: rdma.ENOENT, syscall.ENOMEM: rdma.ENOMEM,
	syscall.ENOSPC: rdma.ENOSPC, syscall.EOPNOTSUPP: rdma.EOPNOTSUPP, syscall.ETIME: rdma.ETIME, syscall.ETIMEDOUT: rdma.ETIMEDOUT,
}

// errno names a verb's failure as the agent knows it.
func errno(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok && errnos[number] != "" {
		return errnos[number]
	}
	return err
}
