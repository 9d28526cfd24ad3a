package qptable

import (
	"errors"
	"maps"
	"slices"
	"time"

	"qpacer/agent/linux/kernel"
)

const (
	// rematchPause is the least time between two tries at matching the same QPs, as each costs firmware commands.
	rematchPause = time.Second
	// idleRematchPause takes its place while nothing has happened that could tell the QPs apart.
	idleRematchPause = time.Minute
)

// ErrOutdated says that a binding no longer holds, and that nothing was changed.
var ErrOutdated = errors.New("the process's QPs keep changing")

// Handle names a QP within one of a process's files.
type Handle struct {
	kernel.Descriptor
	Number uint32
}

// Binding ties QPs to their handles. It lasts until their owner modifies or destroys one of them.
//
// A binding nearly always has one QP. If it has several, they are look-alikes: no reading tells them apart, so it is not
// known which has which handle, and they all get the lowest of their limits.
type Binding struct {
	// QPs and Handles are equally long, and their orders are unrelated.
	QPs     []*QP
	Handles []Handle
	// Stamps are from when the handles were queried. A handle whose stamp has changed may be another QP's now.
	Stamps map[Handle]kernel.Stamp

	process *Process
	// lastVerb is when the owner had last begun a verb on any of the handles.
	lastVerb time.Time
	madeAt   time.Time
	// readings are those of QPs at madeAt. Look-alikes may be told apart once a reading has changed.
	readings []kernel.Reading
	// sendingKbps is the rate that the handles are being given now, or 0.
	sendingKbps uint32
	// served has the QPs that have asked for their limit since it was last set for them all. It is nil until a limit is set.
	served map[*QP]bool
}

func (b *Binding) hasLookAlikes() bool { return len(b.QPs) > 1 }

// dissolve forgets a binding, which may be nil.
func (b *Binding) dissolve() {
	if b == nil {
		return
	}
	for _, q := range b.QPs {
		if q.binding == b {
			q.binding = nil
		}
	}
	for _, h := range b.Handles {
		if b.process.bound[h] == b {
			delete(b.process.bound, h)
		}
	}
}

// Outdate dissolves a binding that has been found not to hold.
func (t *Table) Outdate(b *Binding) {
	b.dissolve()
	if b.hasLookAlikes() {
		t.unreported = true // so that a listing repairs the limits of the others
	}
}

// maySplit reports whether a binding has look-alikes that another matching could tell apart.
func (t *Table) maySplit(b *Binding) bool {
	if !b.hasLookAlikes() || t.since(b.madeAt) < rematchPause {
		return false
	}
	for i, q := range b.QPs {
		if q.meter.last != b.readings[i] {
			return true
		}
	}
	return false
}

// FileBindings has the binding of each bound handle in one file.
type FileBindings map[Handle]*Binding

// Bindings returns a copy of a process's bindings, file by file, for the caller to read their handles' stamps.
func (t *Table) Bindings(p *Process) map[kernel.Descriptor]FileBindings {
	files := map[kernel.Descriptor]FileBindings{}
	for h, b := range p.bound {
		if files[h.Descriptor] == nil {
			files[h.Descriptor] = FileBindings{}
		}
		files[h.Descriptor][h] = b
	}
	return files
}

// RecordStamps outdates each binding that has a handle whose stamp has changed, or could not be read.
func (t *Table) RecordStamps(bindings FileBindings, stamps map[Handle]kernel.Stamp) {
	for h, b := range bindings {
		stamp, wasRead := stamps[h]
		if !wasRead || stamp != b.Stamps[h] {
			t.Outdate(b)
		}
	}
}

// Reopen dissolves those of a process's bindings that a new matching should decide again: look-alikes that may now be told
// apart, and handles in a file that is not among the process's descriptors any more.
func (t *Table) Reopen(p *Process, descriptors []kernel.Descriptor) {
	for _, q := range t.qps {
		b := q.binding
		if q.process != p || b == nil {
			continue
		}
		isOpen := slices.Contains(descriptors, b.Handles[0].Descriptor)
		if !isOpen || t.maySplit(b) {
			b.dissolve()
			t.unreported = true // so that a listing gives former look-alikes their own limits
		}
	}
}

// PlanMatching is given all of a process's handles. It returns the matching of those that are unbound to its unbound QPs.
func (t *Table) PlanMatching(p *Process, handles []Handle) *Matching {
	var qps []*QP
	for _, q := range t.qps {
		if q.process == p && q.binding == nil {
			qps = append(qps, q)
		}
	}
	unbound := slices.DeleteFunc(handles, func(h Handle) bool { return p.bound[h] != nil })
	return newMatching(qps, unbound)
}

// Bind keeps the bindings that a matching has found, except where a QP has gone or changed hands meanwhile.
func (t *Table) Bind(p *Process, found []*Binding) {
	if p.bound == nil {
		p.bound = map[Handle]*Binding{}
	}
	hasLeft := func(q *QP) bool { return !t.has(q) || q.process != p }
	for _, b := range found {
		if slices.ContainsFunc(b.QPs, hasLeft) {
			continue
		}
		b.process = p
		b.madeAt = t.now
		for _, q := range b.QPs {
			q.binding = b
			q.unmatchedAt = time.Time{}
			b.readings = append(b.readings, q.meter.last)
		}
		for _, h := range b.Handles {
			p.bound[h] = b
		}
	}
}

// Review is the upkeep of bindings that is due after a listing.
type Review struct {
	// Recheck are the processes that have bindings, whose stamps should be read.
	Recheck []*Process
	// Rematch are the processes whose QPs traffic may have told apart by now.
	Rematch []*Process
}

// Review gives another try, now and then, to QPs that could not be matched and to look-alikes that share another's limit.
func (t *Table) Review() Review {
	recheck := map[*Process]bool{}
	rematch := map[*Process]bool{}
	sharing := map[*Binding]*Process{}
	for _, q := range t.qps {
		if q.binding != nil {
			recheck[q.process] = true
			if q.held != nil && !q.wants(*q.held) {
				sharing[q.binding] = q.process
			}
		}
		if t.isRematchDue(q) {
			q.unmatchedAt = t.now
			rematch[q.process] = true
		}
	}
	for b, p := range sharing {
		if t.maySplit(b) {
			rematch[p] = true
		}
	}
	return Review{Recheck: slices.Collect(maps.Keys(recheck)), Rematch: slices.Collect(maps.Keys(rematch))}
}

func (t *Table) isRematchDue(q *QP) bool {
	if q.unmatchedAt.IsZero() || q.process == nil {
		return false
	}
	pause := idleRematchPause
	if t.last.changed || q.meter.pace > 0 {
		pause = rematchPause
	}
	return t.since(q.unmatchedAt) >= pause
}
