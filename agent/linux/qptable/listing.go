package qptable

import (
	"cmp"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// Listing is one reading of all of a device's QPs. It goes to RecordListing, and then to EndListing.
type Listing struct {
	Began time.Time
	// Census and ShapersChanged are read before the QPs, so that a poll notices a change during the listing.
	Census         kernel.Census
	ShapersChanged time.Time

	// Found has the readings by QP number.
	Found map[uint32]kernel.QP
	// Failed has the QPs that are there and cannot be read, with the driver's error.
	Failed map[uint32]error
	// Incomplete is set if there are more QPs, which the next listing may find.
	Incomplete bool

	ended time.Time
	// changed is set if a QP was new, gone or in another state, or may have been missed.
	changed bool
}

// Sample is a reading of one QP.
type Sample struct {
	kernel.QP
	// At is no later than the reading.
	At time.Time
}

// KnownBut returns the last readings of the known QPs, apart from those that have been found.
func (t *Table) KnownBut(found map[uint32]kernel.QP) (missing []kernel.QP) {
	for qpn, q := range t.qps {
		if _, isFound := found[qpn]; !isFound {
			missing = append(missing, q.listed)
		}
	}
	return missing
}

// RecordListing takes in a listing, with the process of each QP that has one. It returns the processes to read again.
func (t *Table) RecordListing(l *Listing, owners map[uint32]*Process, traits *rules.Traits) (stale []*Process) {
	// RecordFound may have had newer word of a QP than this listing has.
	foundSince := func(qpn uint32) bool {
		q := t.qps[qpn]
		return q != nil && q.foundAt.After(l.Began)
	}

	changed := l.Incomplete
	for qpn, reading := range l.Found {
		if !foundSince(qpn) {
			isNews := t.record(Sample{reading, l.Began}, owners[qpn], traits)
			changed = changed || isNews
		}
	}
	for qpn := range l.Failed {
		if !foundSince(qpn) {
			isNews := t.recordFailure(qpn)
			changed = changed || isNews
		}
	}
	for qpn, q := range t.qps {
		_, isFound := l.Found[qpn]
		isThere := isFound || l.Failed[qpn] != nil || foundSince(qpn)
		if !isThere {
			t.remove(q)
			changed = true
		}
	}

	l.changed = changed
	t.unreported = t.unreported || changed
	t.forgetProcessesWithoutQPs()
	return t.staleProcesses()
}

// EndListing makes a listing the one that polls compare with.
func (t *Table) EndListing(l *Listing) {
	t.last = *l
	t.last.Found = nil
	t.last.Failed = nil
	t.last.ended = t.now
	t.traffic.surge.listed()
}

// RecordFound takes in a reading that was made apart from any listing, perhaps during one.
func (t *Table) RecordFound(sample Sample, p *Process, traits *rules.Traits) *QP {
	known := t.qps[sample.QPN]
	if known != nil && known.recordedAt.After(sample.At) {
		return known
	}
	if p != nil { // a listing may have forgotten the process, as it had no QP yet
		p = cmp.Or(t.processes[p.ProcessID], p)
		t.processes[p.ProcessID] = p
	}
	isNews := t.record(sample, p, traits)
	t.unreported = t.unreported || isNews

	q := t.qps[sample.QPN]
	q.foundAt = t.now
	return q
}

// record takes in a reading, and reports whether its QP is new or in a new state.
func (t *Table) record(sample Sample, p *Process, traits *rules.Traits) (isNews bool) {
	q := t.qps[sample.QPN]
	switch {
	case q == nil:
		q = t.add(sample)
	case !SameQP(q.listed, sample.QP):
		t.remove(q)
		q = t.add(sample)
	case q.process != p, sample.State.Precedes(q.listed.State):
		q.binding.dissolve()
	}

	isNews = q.listed.State != sample.State
	if traits.Releases(sample.State) {
		q.wanted = nil
		q.held = nil
	}
	q.listed = sample.QP
	q.process = p
	q.recordedAt = sample.At
	q.unanswered = false
	t.CountPackets(q, sample)
	return isNews
}

// recordFailure keeps a QP that cannot be read as it was last seen. Of a QP that was never read, only the number is known.
func (t *Table) recordFailure(qpn uint32) (isNews bool) {
	q := t.qps[qpn]
	if q == nil {
		blank := kernel.QP{QPN: qpn, Type: rdma.UnknownType}
		q = &QP{Key: core.Key{QPN: qpn, Birth: t.birth(blank)}, listed: blank}
		t.qps[qpn] = q
	}
	isNews = !q.unanswered
	q.unanswered = true
	return isNews
}

func (t *Table) add(sample Sample) *QP {
	q := &QP{Key: core.Key{QPN: sample.QPN, Birth: t.birth(sample.QP)}}
	t.qps[q.QPN] = q

	isLaterListing := !sample.At.Equal(t.newestAt)
	if isLaterListing || sample.QPN > t.newest.QPN {
		t.newest = sample.QP
		t.newestAt = sample.At
	}
	return q
}

func (t *Table) remove(q *QP) {
	q.binding.dissolve()
	t.traffic.recordEnd(q)
	delete(t.qps, q.QPN)
}

// LastListed returns what the last listing showed of a QP, and the present time, for a reading that is about to be made.
func (t *Table) LastListed(q *QP) Sample { return Sample{q.listed, t.now} }
