package host

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"qpacer/agent/core"
	"qpacer/host/kernel"
	"qpacer/rdma"
)

// handle names a QP within one of a process's files.
type handle struct {
	kernel.Descriptor
	number uint32
}

// file is what is known of a process's uverbs file.
type file struct {
	// handles is its last list of them, newest first.
	handles []uint32
	bound   map[uint32]*binding
}

// binding ties QPs to their handles. It lasts while they all live, so a QP is queried by handle only once.
//
// It is nearly always of one QP. Several are twins: they look alike in every way, so which has which
// handle is not known, and they all get the lowest of their limits.
type binding struct {
	qps     []*qp
	handles []handle
	// readings are the QPs' own from when it was made. Twins may be told apart once those have changed.
	readings []kernel.Reading
	madeAt   time.Time
	// sending is the rate that its handles are being given now, or 0.
	sending atomic.Uint32
	// served has the twins that have asked for their limit since it was last set for them all.
	served map[*qp]bool
	files  map[kernel.Descriptor]*file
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
		if f := b.files[h.Descriptor]; f != nil && f.bound[h.number] == b {
			delete(f.bound, h.number)
		}
	}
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

// borrow lends one of a process's files to use, after dissolving the bindings that its handles have outdated.
func (d *Device) borrow(verbs kernel.Verbs, p *process, descriptor kernel.Descriptor, use func(kernel.Context, *file) error) error {
	lent := false
	err := verbs.Borrow(descriptor, func(c kernel.Context) error {
		lent = true
		if !d.host.config.Owners.Runs(p.Process) { // another process has its PID now
			return noHolder
		}
		d.mu.Lock()
		f := p.files[descriptor]
		if f == nil {
			f = &file{bound: map[uint32]*binding{}}
			p.files[descriptor] = f
		}
		expected := len(f.handles)
		d.mu.Unlock()
		handles, err := c.Handles(expected)
		if err != nil {
			return core.Unreachable(fmt.Sprintf("the kernel does not list its process's QP handles: %v", err))
		}
		d.mu.Lock()
		for _, number := range outdated(f.handles, handles) {
			f.bound[number].dissolve()
		}
		f.handles = handles
		d.mu.Unlock()
		return use(c, f)
	})
	if !lent {
		return borrowError(err)
	}
	return err
}

// bind finds the handles of as many of a process's QPs as it can. The caller holds p.busy.
func (d *Device) bind(p *process) error {
	verbs, descriptors, err := d.descriptors(p)
	if err != nil {
		return err
	}
	descriptors = verbs.Distinct(nil, descriptors)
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
		err := d.borrow(verbs, p, descriptor, func(_ kernel.Context, f *file) error {
			d.mu.Lock()
			defer d.mu.Unlock()
			for _, number := range f.handles {
				if f.bound[number] == nil {
					handles = append(handles, handle{descriptor, number})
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
		b.madeAt, b.files = time.Now(), p.files
		for i, q := range b.qps {
			q.binding, q.unmatchedAt, b.readings = b, time.Time{}, append(b.readings, q.last)
			p.files[b.handles[i].Descriptor].bound[b.handles[i].number] = b
		}
	}
	return err
}

// pair queries the handles between two readings of the QPs, and matches them.
func (d *Device) pair(verbs kernel.Verbs, qps []*qp, handles []handle) ([]*binding, error) {
	if len(handles) == 0 {
		return nil, nil
	}
	spans := make([]span, len(qps))
	read := func(into func(*span) *kernel.QP) error {
		for i, q := range qps {
			reading, err := d.reread(q)
			if err == nil {
				*into(&spans[i]) = reading
			} else if !errors.Is(err, core.ErrGone) {
				return err
			}
		}
		return nil
	}
	if err := read(func(s *span) *kernel.QP { return &s.before }); err != nil {
		return nil, err
	}
	readings, err := query(verbs, handles)
	if err != nil {
		return nil, err
	}
	if err := read(func(s *span) *kernel.QP { return &s.after }); err != nil {
		return nil, err
	}

	var bindings []*binding
	for _, p := range match(spans, readings) {
		// Before RTR all QPs look alike, and none takes a limit.
		if !receiving(spans[p.qps[0]].before.State) {
			continue
		}
		b := &binding{}
		for i := range p.qps {
			b.qps, b.handles = append(b.qps, qps[p.qps[i]]), append(b.handles, handles[p.handles[i]])
		}
		bindings = append(bindings, b)
	}
	return bindings, nil
}

// query reads each handle's QP. One that is being destroyed, or is of a kind that cannot be read, gets a zero reading.
func query(verbs kernel.Verbs, handles []handle) ([]kernel.Reading, error) {
	readings := make([]kernel.Reading, len(handles))
	for i, h := range handles {
		var queryErr error
		err := verbs.Borrow(h.Descriptor, func(c kernel.Context) error {
			var reading kernel.Reading
			if reading, queryErr = c.Query(h.number); queryErr == nil {
				readings[i] = reading
			}
			return nil
		})
		if err != nil {
			return nil, borrowError(err)
		}
		if errors.Is(queryErr, syscall.EIO) || errors.Is(queryErr, syscall.ETIMEDOUT) {
			return nil, errno(queryErr)
		}
	}
	return readings, nil
}

// matchAgain gives the QPs that could not be matched another try now and then, as traffic tells QPs apart.
func (d *Device) matchAgain() {
	due := map[*process]bool{}
	d.mu.Lock()
	for _, q := range d.qps {
		if !q.unmatchedAt.IsZero() && time.Since(q.unmatchedAt) >= time.Second && q.process != nil && (d.last.changed || q.pace > 0 || time.Since(q.unmatchedAt) >= time.Minute) {
			q.unmatchedAt, due[q.process] = time.Now(), true
		}
	}
	d.mu.Unlock()
	for p := range due {
		if p.busy.TryLock() {
			_ = d.bind(p) // those that stay unmatched say so
			p.busy.Unlock()
		}
	}
}

// lowest returns the limit that all of a binding's QPs can have. The caller holds Device.mu.
func (b *binding) lowest() (limit rdma.Limit) {
	for _, q := range b.qps {
		if w := q.wanted; w != nil && w.RateKbps != 0 && (limit.RateKbps == 0 || w.RateKbps < limit.RateKbps) {
			limit = *w
		}
	}
	return limit
}
