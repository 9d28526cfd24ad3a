package linux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// lowest returns the limit that all of a binding's QPs can have. The caller holds Device.mu.
func (b *binding) lowest() (limit rdma.Limit) {
	for _, q := range b.qps {
		if w := q.wanted; w != nil && w.RateKbps != 0 && (limit.RateKbps == 0 || w.RateKbps < limit.RateKbps) {
			limit = *w
		}
	}
	return limit
}

// maySplit reports whether these are twins that another matching could tell apart. The caller holds Device.mu.
func (b *binding) maySplit() bool {
	if len(b.qps) == 1 || time.Since(b.madeAt) < time.Second {
		return false
	}
	for i, q := range b.qps {
		if q.last != b.readings[i] {
			return true
		}
	}
	return false
}

// disturbsTwin reports whether giving q's twins a limit would raise an application's own, or pass q's own to another.
// With no read-back, the policy has leave to overwrite.
func (d *Device) disturbsTwin(q *qp, b *binding, limit rdma.Limit) bool {
	if len(b.qps) == 1 || !rules.TraitsOf(d.Describe().Driver).ReadsBack {
		return false
	}
	shared, _ := d.shapers.read(q.number)
	d.mu.Lock()
	own := shared.Allocated && shared.RateKbps == limit.RateKbps && q.held == nil && q.toldKbps == limit.RateKbps
	d.mu.Unlock()
	return slices.ContainsFunc(b.qps, func(twin *qp) bool {
		shown, _ := d.shapers.read(twin.number)
		return shown != shared && (own || shown.Allocated && shown.RateKbps < limit.RateKbps)
	})
}

// leaveHalfSet records that some twins have got a limit, and it is not known which, so that mend sees to them all.
func (d *Device) leaveHalfSet(b *binding, limit rdma.Limit, failure error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, twin := range b.qps {
		twin.held = nil
		if twin.wanted == nil {
			twin.held = &limit
		}
	}
	if errors.Is(failure, errOutdated) {
		return failure
	}
	// A refusal would say that nothing has changed.
	return fmt.Errorf("the limit may have been set: %s", failure.Error())
}

// mend gives QPs the limits that they were last said to have, where a twin has kept them from that: by
// sharing its own, or by going in the middle of a call.
func (d *Device) mend(ctx context.Context) {
	device := d.Describe()
	none := noLimit(device)
	traits := rules.TraitsOf(device.Driver)
	amiss := map[*process][]*qp{}
	lowest := shares{}
	d.mu.Lock()
	for _, q := range d.qps {
		if q.process != nil && traits.Settable(q.State) && q.isAmiss(lowest) {
			amiss[q.process] = append(amiss[q.process], q)
		} else {
			q.astray = false
		}
	}
	d.mu.Unlock()
	for p, qps := range amiss {
		if !p.busy.TryLock() { // a call is under way, and the next listing sees what it leaves
			continue
		}
		for _, q := range qps {
			d.mu.Lock()
			due := q.isAmiss(shares{})
			told := q.toldKbps
			if due && q.wanted == nil {
				q.wanted = &none
			}
			d.mu.Unlock()
			if !due {
				continue
			}
			err := d.apply(ctx, p, q)
			d.mu.Lock()
			if errors.Is(err, core.ErrNewReadBack) { // its owner has replaced what was amiss, and the core has yet to be told
				q.wanted = nil
				q.toldKbps = told
				err = nil
			}
			q.astray = err != nil && !errors.Is(err, core.ErrGone)
			d.mu.Unlock()
		}
		p.busy.Unlock()
	}
}

// shares keeps each binding's lowest limit, which takes a look at all its twins.
type shares map[*binding]rdma.Limit

func (s shares) of(b *binding) rdma.Limit {
	limit, known := s[b]
	if !known {
		limit = b.lowest()
		s[b] = limit
	}
	return limit
}

// isAmiss reports whether a QP may lack the limit that it should have now. The caller holds Device.mu.
func (q *qp) isAmiss(lowest shares) bool {
	switch {
	case q.binding != nil && len(q.binding.qps) > 1:
		return q.wanted != nil && (q.held == nil || *q.held != lowest.of(q.binding))
	case q.wanted == nil:
		return q.held != nil
	}
	return q.held == nil || *q.held != *q.wanted
}
