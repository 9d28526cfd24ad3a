package linux

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
)

// handle names a QP within one of a process's files.
type handle struct {
	kernel.Descriptor
	number uint32
}

// binding ties QPs to their handles. It lasts until their owner modifies or destroys one of them.
//
// It is nearly always of one QP. Several are twins: they look alike in every way, so which has which
// handle is not known, and they all get the lowest of their limits.
type binding struct {
	qps     []*qp
	handles []handle
	// stamps are the handles' own from when they were queried, and lastVerb is when the owner had last begun one on any.
	stamps   map[handle]kernel.Stamp
	lastVerb time.Time
	// readings are the QPs' own from when it was made. Twins may be told apart once those have changed.
	readings []kernel.Reading
	madeAt   time.Time
	// sending is the rate that its handles are being given now, or 0.
	sending atomic.Uint32
	// served has the twins that have asked for their limit since it was last set for them all. It is nil until then.
	served map[*qp]bool
	// bound is its process's.
	bound map[handle]*binding
}

// errOutdated says that a binding no longer holds, and that nothing was changed.
var errOutdated = errors.New("the process's QPs keep changing")

// dissolve forgets a binding, which may be nil. The caller holds Device.mu.
func (b *binding) dissolve() {
	if b == nil {
		return
	}
	for _, q := range b.qps {
		if q.binding == b {
			q.binding = nil
		}
	}
	for _, h := range b.handles {
		if b.bound[h] == b {
			delete(b.bound, h)
		}
	}
}

// borrow lends a file to use, and says what an error in getting at it means.
func borrow(verbs kernel.Verbs, descriptor kernel.Descriptor, use func(kernel.Context) error) (err error) {
	if refusal := verbs.Borrow(descriptor, func(c kernel.Context) error { err = use(c); return nil }); refusal != nil {
		return borrowError(refusal)
	}
	return err
}

// recheck dissolves those of a process's bindings that it has outdated. That costs no firmware command.
func (d *Device) recheck(verbs kernel.Verbs, p *process) {
	files := map[kernel.Descriptor]map[handle]*binding{}
	d.mu.Lock()
	for h, b := range p.bound {
		if files[h.Descriptor] == nil {
			files[h.Descriptor] = map[handle]*binding{}
		}
		files[h.Descriptor][h] = b
	}
	d.mu.Unlock()
	for descriptor, outdated := range files {
		err := borrow(verbs, descriptor, func(c kernel.Context) error {
			maps.DeleteFunc(outdated, func(h handle, b *binding) bool {
				last, err := c.LastVerb(h.number)
				return err == nil && last.Stamp == b.stamps[h]
			})
			return nil
		})
		if err != nil {
			// Its QPs are on their way out, unless adoptOrphans finds that another process has them.
			if _, _, err := d.descriptors(p); errors.Is(err, noHolder) {
				d.cannotReach(p, noHolder)
				return
			}
		}
		for _, b := range outdated {
			_ = d.outdate(b)
		}
	}
}

// bind finds the handles of as many of a process's QPs as it can. The caller holds p.busy.
func (d *Device) bind(p *process) error {
	verbs, descriptors, err := d.descriptors(p)
	if err != nil {
		return err
	}
	descriptors = verbs.Distinct(nil, descriptors)
	d.recheck(verbs, p)
	d.mu.Lock()
	for _, q := range d.qps {
		if b := q.binding; q.process == p && b != nil && (b.maySplit() || !slices.Contains(descriptors, b.handles[0].Descriptor)) {
			b.dissolve()
			d.unreported = true // so that a listing gives former twins their own limits
		}
	}
	d.mu.Unlock()

	var handles []handle
	for _, descriptor := range descriptors {
		err := borrow(verbs, descriptor, func(c kernel.Context) error {
			if !d.host.config.Owners.Runs(p.Process) { // another process has its PID now
				return noHolder
			}
			numbers, err := c.Handles()
			if err != nil {
				return core.Unreachable(fmt.Sprintf("the kernel does not list its process's QP handles: %v", err))
			}
			d.mu.Lock()
			defer d.mu.Unlock()
			for _, number := range numbers {
				if h := (handle{descriptor, number}); p.bound[h] == nil {
					handles = append(handles, h)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	var unbound []*qp
	d.mu.Lock()
	for _, q := range d.qps {
		if q.process == p && q.binding == nil {
			unbound = append(unbound, q)
		}
	}
	d.mu.Unlock()

	pairs, err := d.pair(verbs, unbound, handles)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range pairs {
		if slices.ContainsFunc(b.qps, func(q *qp) bool { return d.qps[q.QPN] != q || q.process != p }) {
			continue
		}
		b.madeAt = time.Now()
		b.bound = p.bound
		for i, q := range b.qps {
			q.binding = b
			q.unmatchedAt = time.Time{}
			b.readings = append(b.readings, q.last)
			p.bound[b.handles[i]] = b
		}
	}
	return err
}

// matchAgain forgets the bindings that owners have outdated. As traffic tells QPs apart, it gives another try now and
// then to those that could not be matched, and to twins that share a limit which is not their own.
func (d *Device) matchAgain() {
	bound := map[*process]bool{}
	due := map[*process]bool{}
	sharing := map[*binding]*process{}
	d.mu.Lock()
	for _, q := range d.qps {
		if q.binding != nil {
			bound[q.process] = true
			if q.held != nil && (q.wanted == nil || *q.wanted != *q.held) {
				sharing[q.binding] = q.process
			}
		}
		if !q.unmatchedAt.IsZero() && time.Since(q.unmatchedAt) >= time.Second && q.process != nil && (d.last.changed || q.pace > 0 || time.Since(q.unmatchedAt) >= time.Minute) {
			q.unmatchedAt = time.Now()
			due[q.process] = true
		}
	}
	for b, p := range sharing {
		if b.maySplit() {
			due[p] = true
		}
	}
	d.mu.Unlock()
	for p := range bound {
		if verbs, err := d.verbs(); err == nil {
			d.recheck(verbs, p)
		}
	}
	for p := range due {
		if p.busy.TryLock() {
			_ = d.bind(p) // those that stay unmatched say so
			p.busy.Unlock()
		}
	}
}
