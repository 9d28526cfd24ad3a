package qptable

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"qpacer/agent/core"
	"qpacer/rdma"
)

// settleVerb is how long the agent leaves a QP alone after its owner has begun a modify. The guard does not see a modify
// end, and the owner's next one often follows at once.
const settleVerb = 100 * time.Millisecond

// Target is a QP that is to be limited.
type Target struct {
	QP   *QP
	Type rdma.QPType
	// Process is nil if no holder of the QP is known.
	Process *Process
}

// Target fails with core.ErrGone if the QP is not in the table.
func (t *Table) Target(key core.Key) (Target, error) {
	q := t.byKey(key)
	if q == nil {
		return Target{}, core.ErrGone
	}
	return Target{QP: q, Type: q.listed.Type, Process: q.process}, nil
}

// Want records the limit that a QP is about to be given, and returns the earlier one for Withdraw.
func (t *Table) Want(q *QP, limit rdma.Limit) (earlier *rdma.Limit) {
	earlier = q.wanted
	q.wanted = &limit
	return earlier
}

// Withdraw undoes Want, after a failure to set the limit.
func (t *Table) Withdraw(q *QP, earlier *rdma.Limit, failure error) {
	q.wanted = earlier
	if errors.Is(failure, core.ErrNewReadBack) { // the application has replaced the earlier limit too
		q.wanted = nil
	}
}

func (q *QP) wants(limit rdma.Limit) bool { return q.wanted != nil && *q.wanted == limit }
func (q *QP) holds(limit rdma.Limit) bool { return q.held != nil && *q.held == limit }
func (q *QP) holdsRate(kbps uint32) bool  { return q.held != nil && q.held.RateKbps == kbps }

// lowest returns the limit that all of a binding's QPs can have.
func (b *Binding) lowest() (lowest rdma.Limit) {
	for _, q := range b.QPs {
		if q.wanted == nil || q.wanted.RateKbps == 0 {
			continue
		}
		if lowest.RateKbps == 0 || q.wanted.RateKbps < lowest.RateKbps {
			lowest = *q.wanted
		}
	}
	return lowest
}

// NeedsMatching reports whether a QP's process must be matched before the QP can get its wanted limit.
// It fails with core.ErrGone, or with Unmatched if a matching has only just failed.
func (t *Table) NeedsMatching(q *QP) (bool, error) {
	b := q.binding
	switch {
	case !t.has(q):
		return false, core.ErrGone
	case b != nil:
		return t.maySplit(b) && !q.wants(b.lowest()), nil
	case t.since(q.triedAt) < rematchPause:
		return false, Unmatched
	}
	return true, nil
}

// RecordTried notes that matching has failed for all of a process's QPs that are still unbound, so that they need not each try.
func (t *Table) RecordTried(p *Process) {
	for _, q := range t.qps {
		if q.process == p && q.binding == nil && receiving(q.listed.State) {
			q.triedAt = t.now
		}
	}
}

// RecordUnmatched has a QP reported as Unmatched until it is bound.
func (t *Table) RecordUnmatched(q *QP) { q.unmatchedAt = t.now }

// Call is a decision to set one limit on every handle of a binding.
type Call struct {
	*Binding
	// For is the QP whose wanted limit has led to the call.
	For   *QP
	Limit rdma.Limit
	// Wait is how long the owner's last verb should still be given to end.
	Wait time.Duration
}

// PlanCall returns the call that gives a QP its wanted limit, or nil if none is needed. It fails with Unmatched if the QP is unbound.
func (t *Table) PlanCall(q *QP) (*Call, error) {
	b := q.binding
	if b == nil {
		return nil, Unmatched
	}
	limit := b.lowest()

	// One call serves all look-alikes. When the QP whose limit they share asks a second time, the core means to renew it.
	isShared := b.hasLookAlikes() && b.served != nil && q.holds(limit)
	isRenewal := b.served[q] && q.wants(limit)
	if isShared && !isRenewal {
		b.served[q] = true
		return nil, nil
	}
	return &Call{Binding: b, For: q, Limit: limit, Wait: settleVerb - t.since(b.lastVerb)}, nil
}

// WouldDisturb reports whether a call would raise a limit that an application has set on one look-alike, or would pass such
// a limit on to another. shown has what the shaper of each of call.QPs shows.
func (t *Table) WouldDisturb(call *Call, shown []rdma.ShaperState) bool {
	q := call.For
	rate := call.Limit.RateKbps
	ofTarget := shown[slices.Index(call.QPs, q)]
	showsRate := ofTarget.Allocated && ofTarget.RateKbps == rate
	isApplicationsRate := showsRate && q.held == nil && q.announcedKbps == rate

	return slices.ContainsFunc(shown, func(other rdma.ShaperState) bool {
		isLower := other.Allocated && other.RateKbps < rate
		return other != ofTarget && (isApplicationsRate || isLower)
	})
}

// RecordShaper takes in what a QP's shaper shows just before a call. It fails with core.ErrNewReadBack, once for each
// rate, if that is a limit which the agent has not set.
func (t *Table) RecordShaper(q *QP, shown rdma.ShaperState) error {
	isKnown := shown.RateKbps == q.announcedKbps || q.holdsRate(shown.RateKbps)
	if !shown.Allocated || isKnown {
		return nil
	}
	q.announcedKbps = shown.RateKbps
	q.held = nil
	return core.ErrNewReadBack
}

// BeginCall notes that the call's limit may show in read-backs from now on. EndCall must follow.
func (t *Table) BeginCall(call *Call) { call.sendingKbps = call.Limit.RateKbps }

// EndCall takes in how many handles got the limit, and the failure that stopped the rest. It returns the call's outcome.
func (t *Table) EndCall(call *Call, done int, failure error) error {
	call.sendingKbps = 0
	if failure == nil {
		call.served = map[*QP]bool{call.For: true}
		for _, q := range call.QPs {
			q.held = &call.Limit
			q.announcedKbps = 0
			q.unrepaired = false
		}
		return nil
	}

	isOutdated := errors.Is(failure, ErrOutdated)
	if isOutdated {
		t.Outdate(call.Binding)
	}
	if done == 0 {
		return failure
	}

	// Some look-alikes have the limit, and it is not known which. Assume the worse for each, so that all are repaired.
	for _, q := range call.QPs {
		q.held = nil
		if q.wanted == nil {
			q.held = &call.Limit
		}
	}
	if isOutdated {
		return failure
	}
	// The failure is not wrapped, because the core takes a driver's refusal to mean that nothing has changed.
	return fmt.Errorf("the limit may have been set: %s", failure.Error())
}
