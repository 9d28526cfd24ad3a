package qptable

import (
	"errors"

	"qpacer/agent/core"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// A look-alike can leave a QP with the wrong limit: by sharing its own, or by going in the middle of a call. The core
// knows nothing of that, and sends no order. A repair gives such a QP the limit that the core last asked for.

// Repairs returns the QPs that may have the wrong limit, by process.
func (t *Table) Repairs(traits *rules.Traits) map[*Process][]*QP {
	repairs := map[*Process][]*QP{}
	lowest := lowestLimits{}
	for _, q := range t.qps {
		canBeSet := q.process != nil && traits.Settable(q.listed.State)
		if canBeSet && q.needsRepair(lowest) {
			repairs[q.process] = append(repairs[q.process], q)
		} else {
			q.unrepaired = false
		}
	}
	return repairs
}

// Repair is a repair that is under way.
type Repair struct {
	qp *QP
	// announcedKbps is the QP's from before the repair.
	announcedKbps uint32
}

// BeginRepair returns nil if the QP needs no repair any more. Otherwise the caller sets the QP's wanted limit, and calls
// EndRepair. noLimit is what lifts a limit on this device.
func (t *Table) BeginRepair(q *QP, noLimit rdma.Limit) *Repair {
	if !q.needsRepair(lowestLimits{}) {
		return nil
	}
	if q.wanted == nil {
		q.wanted = &noLimit
	}
	return &Repair{qp: q, announcedKbps: q.announcedKbps}
}

// EndRepair takes in the outcome of setting the limit.
func (t *Table) EndRepair(repair *Repair, outcome error) {
	q := repair.qp
	if errors.Is(outcome, core.ErrNewReadBack) {
		// The application has replaced the wrong limit with its own, and the core has yet to be told.
		q.wanted = nil
		q.announcedKbps = repair.announcedKbps
		q.unrepaired = false
		return
	}
	q.unrepaired = outcome != nil && !errors.Is(outcome, core.ErrGone)
}

func (q *QP) needsRepair(lowest lowestLimits) bool {
	switch {
	case q.binding != nil && q.binding.hasLookAlikes():
		return q.wanted != nil && !q.holds(lowest.of(q.binding))
	case q.wanted == nil:
		return q.held != nil
	}
	return !q.holds(*q.wanted)
}

// lowestLimits caches each binding's lowest limit, which takes a look at all of the binding's QPs.
type lowestLimits map[*Binding]rdma.Limit

func (l lowestLimits) of(b *Binding) rdma.Limit {
	limit, known := l[b]
	if !known {
		limit = b.lowest()
		l[b] = limit
	}
	return limit
}
