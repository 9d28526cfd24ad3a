package core

import (
	"cmp"
	"slices"

	"qpacer/internal/rules"
	"qpacer/rdma"
)

// QP is a queue pair as a back end finds it.
type QP struct {
	rdma.QP
	Birth    uint64
	ReadBack ReadBack
}

// Key names the QP.
func (q *QP) Key() Key { return Key{q.QPN, q.Birth} }

// ReadBack is what a driver shows of a QP's shaper. The zero ReadBack is that it shows nothing.
type ReadBack struct {
	rdma.ShaperState
	Readable bool
	// Doubtful is set where the QP may have been through a RESET unseen, which frees a shaper and leaves it on show.
	Doubtful bool
}

func (r ReadBack) rateKbps() uint32 {
	if !r.Allocated {
		return 0
	}
	return r.RateKbps
}

// blindAfter is how many listings in a row must fail before the agent stops vouching for a device's QPs.
const blindAfter = 3

// listings follows the listing of a device's QPs, which takes time while other events go on.
type listings struct {
	// open is set from BeginListing to Listed, and newer holds the numbers that events have touched meanwhile.
	open  bool
	newer map[uint32]bool
	// failed counts the listings in a row that gave nothing. A device starts out blind.
	failed int
}

// blind reports whether the agent has stopped vouching for the device's QPs.
func (l *listings) blind() bool { return l.failed >= blindAfter }

// outdate keeps an open listing from undoing what has just been learnt of a number.
func (l *listings) outdate(qpn uint32) {
	if !l.open {
		return
	}
	if l.newer == nil {
		l.newer = map[uint32]bool{}
	}
	l.newer[qpn] = true
}

// BeginListing says that a device's QPs are about to be listed. It has one listing at a time.
func (h *Host) BeginListing(name string) {
	if d := h.device(name); d != nil {
		d.listings.open = true
		d.listings.newer = nil
	}
}

// ListingFailed says that the listing failed, or is overdue. An overdue one may still be handed to Listed.
func (h *Host) ListingFailed(name string) {
	if d := h.device(name); d != nil {
		update(&d.changes, &d.listings.failed, min(d.listings.failed+1, blindAfter))
	}
}

// Listed takes in all of a device's QPs, and sorts them. Those that it lacks are gone, with whatever they held.
func (h *Host) Listed(name string, listed []QP) {
	d := h.device(name)
	if d == nil || !d.listings.open {
		return
	}
	newer := d.listings.newer
	d.listings.open = false
	d.listings.newer = nil
	if d.listings.blind() {
		d.due.add(dueAllQPs)
	}
	update(&d.changes, &d.listings.failed, 0)

	byNumber := func(a, b QP) int { return cmp.Compare(a.QPN, b.QPN) }
	if !slices.IsSortedFunc(listed, byNumber) {
		slices.SortStableFunc(listed, byNumber)
	}
	d.merge(listed, newer)
}

// merge makes the device's QPs those of a sorted listing. It leaves alone the numbers in newer, and the QPs whose owners
// are in a verb, as the listing may be older than what the agent knows of those.
func (d *device) merge(listed []QP, newer map[uint32]bool) {
	// Nearly every listing has the numbers of the last, and each QP then keeps its place.
	known := d.qps
	merged := d.qps[:0]
	sameNumber := func(q *qp, found QP) bool { return q.qpn == found.QPN }
	if len(newer) > 0 || !slices.EqualFunc(known, listed, sameNumber) {
		merged = make([]*qp, 0, len(listed))
	}
	current := func(q *qp) bool { return newer[q.qpn] || q.call == ownersCall }
	unlisted := func(q *qp) {
		if current(q) {
			merged = append(merged, q)
		} else {
			d.drop(q)
		}
	}
	for i := range listed {
		found := &listed[i]
		if i > 0 && listed[i-1].QPN == found.QPN {
			continue // each port has a management QP of the same number
		}
		for ; len(known) > 0 && known[0].qpn < found.QPN; known = known[1:] {
			unlisted(known[0])
		}
		var q *qp
		if len(known) > 0 && known[0].qpn == found.QPN {
			q = known[0]
			known = known[1:]
		}
		if !newer[found.QPN] && (q == nil || !current(q)) {
			q = d.observe(q, found)
		}
		if q != nil {
			merged = append(merged, q)
		}
	}
	for _, q := range known {
		unlisted(q)
	}
	d.qps = merged
}

// Seen takes in one QP between listings: a new one, or one with a new peer or a state that no verb led to.
func (h *Host) Seen(name string, found QP) {
	d := h.device(name)
	if d == nil {
		return
	}
	d.listings.outdate(found.QPN)
	i, known := d.qps.index(found.QPN)
	if !known {
		d.qps = slices.Insert(d.qps, i, nil)
	} else if q := d.qps[i]; q.birth == found.Birth {
		// The read-back may be older than the last answer, so the agent keeps what it knew.
		found.ReadBack.ShaperState = rdma.ShaperState{Allocated: true, RateKbps: q.readBack}
	}
	d.qps[i] = d.observe(d.qps[i], &found)
}

// Destroyed says that a QP is gone.
func (h *Host) Destroyed(name string, key Key) {
	d := h.device(name)
	if q := d.qp(key); q != nil {
		d.drop(q)
		i, _ := d.qps.index(key.QPN)
		d.qps = slices.Delete(d.qps, i, i+1)
	} else if d != nil {
		d.listings.outdate(key.QPN)
	}
}

// observe brings what is known under a number, which may be nothing, up to date. A reused number starts afresh.
func (d *device) observe(q *qp, found *QP) *qp {
	who := identity{found.Class, found.Owner}
	if q == nil || q.birth != found.Birth {
		born := &qp{qpn: found.QPN, birth: found.Birth, condition: condition{state: found.State}}
		if q != nil {
			// This may be the same QP after a RESET, which the read-back outlasts.
			if q.pid == found.PID {
				born.readBack = q.readBack
			}
			d.drop(q)
		}
		q = born
		d.counter.arrive(q)
		d.identify(q, who)
	} else if *q.identity != who {
		d.identify(q, who)
	}
	if (q.peer == nil) != (found.Peer == nil) || q.peer != nil && *q.peer != *found.Peer {
		update(&d.changes, &q.peer, found.Peer)
		d.rosterRevision++
	}
	if q.state != found.State {
		d.enter(q, found.State)
	}
	update(&d.changes, &q.readable, found.ReadBack.Readable)
	d.compare(q, found.ReadBack)
	if found.ReadBack.Doubtful && !found.Pacer { // the pacer tells of its application's verbs
		d.renew(q)
	}
	return q
}

// identify records who owns a QP and what its class is, and resolves the QP again.
func (d *device) identify(q *qp, who identity) {
	if q.member != nil {
		d.due.add(dueSharing)
	}
	if d.lastIdentity == nil || *d.lastIdentity != who {
		d.lastIdentity = new(who)
	}
	q.identity = d.lastIdentity
	q.pid = who.PID
	d.rosterRevision++
	d.govern(q, d.resolver.Resolve(who.Class))
	d.touch(q)
}

// compare notices a limit that was set or lost behind the agent's back.
func (d *device) compare(q *qp, shown ReadBack) {
	rate := shown.rateKbps()
	canCompare := shown.Readable && q.traits().ReadsBack && q.call == noCall
	if !canCompare || rate == q.readBack {
		return
	}
	// If the agent has sent a limit since it last knew the read-back, a new read-back may be the agent's own doing.
	ours := q.readBack == unknownReadBack
	update(&d.changes, &q.readBack, rate)
	mayBeOurs := ours || q.isUnsure() && q.cause != unseenOwner
	switch {
	case mayBeOurs || !q.traits().Active(q.state):
		return
	case rate == 0:
		d.change(q, q.wipe)
	default:
		q.Application = rdma.Limit{RateKbps: rate}
		d.hold(q, rules.Setting{Limit: q.Application})
	}
	d.touch(q)
}
