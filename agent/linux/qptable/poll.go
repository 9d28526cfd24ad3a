package qptable

import (
	"slices"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

const (
	// A poll reads up to spotChecks QPs that are not yet connected, and as many others, that have not been read for
	// spotCheckAge. The device's count of its objects misses a QP that is connected late, or is swapped for another.
	spotChecks   = 25
	spotCheckAge = 300 * time.Millisecond
	// nextNumbers is how many numbers a poll tries after the newest QP's. A free number costs no firmware command.
	nextNumbers = 8
)

// Baseline is what a poll compares the device with.
type Baseline struct {
	// Rested is set once as long has passed as the last listing took. Under churn, that leaves the firmware to the
	// applications for half of the time.
	Rested bool
	// Unsettled is set if another listing is due in any case. One change is seldom the last, and a listing that is made
	// during changes may skip a QP.
	Unsettled bool
	Last      Listing
}

// Baseline returns how things stood at the last listing.
func (t *Table) Baseline() Baseline {
	took := t.last.ended.Sub(t.last.Began)
	return Baseline{Rested: t.since(t.last.ended) >= took, Unsettled: t.unreported || t.last.changed, Last: t.last}
}

// NewestQPN returns the number of the QP that was discovered last.
func (t *Table) NewestQPN() uint32 { return t.newest.QPN }

// NextNumbers returns the places where a driver that gives out its numbers in order would put new QPs.
func (t *Table) NextNumbers() (unknown []kernel.QP) {
	next := t.newest
	for range nextNumbers {
		next.QPN++
		if t.qps[next.QPN] == nil {
			unknown = append(unknown, next)
		}
	}
	return unknown
}

// RecordNewest notes that one of NextNumbers is in use, so that a QP which no listing shows is not found again and again.
func (t *Table) RecordNewest(found kernel.QP) { t.newest = found }

// SpotChecks returns the QPs that a poll reads. enforces says whether the agent sets limits on this device.
func (t *Table) SpotChecks(enforces bool) (qps []*QP) {
	var connecting, others []*QP
	for _, q := range t.qps {
		state := q.listed.State
		switch {
		case q.unanswered: // each listing tries it again
		case q.meter.mayWrap(t.now):
			qps = append(qps, q)
		case !enforces, q.isKernels(), t.since(q.meter.at) < spotCheckAge:
		case state == rdma.Reset, state == rdma.Init, state == rdma.RTR:
			connecting = append(connecting, q)
		default:
			others = append(others, q)
		}
	}
	return slices.Concat(qps, longestUnread(connecting), longestUnread(others))
}

func longestUnread(qps []*QP) []*QP {
	slices.SortFunc(qps, func(a, b *QP) int { return a.meter.at.Compare(b.meter.at) })
	return qps[:min(len(qps), spotChecks)]
}
