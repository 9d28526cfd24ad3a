package budget

import "qpacer/rdma"

// This file is the last step on a host: from the shares to aim for, to those that may be set now. A raise waits until the
// other QPs' limits have made room for it.

// allot sets each QP's Allotment.
func (d *hostDivision) allot() {
	for _, r := range d.routes {
		r.common = r.commonAllotment(r.lastFlow)
		r.fair = r.ifAllBusy()
	}
	for i := range d.qps {
		d.qps[i].countHeld()
	}

	// QPs with no limit take room first. They get their floors even if there is none.
	for _, hasLimit := range []bool{false, true} {
		for i := range d.qps {
			q := &d.qps[i]
			if hasLimit != (q.Held != 0) {
				continue
			}
			share := q.band.value
			if share > q.Held {
				share = q.takeRoom(share)
			}
			q.give(share)
		}
	}
}

// counted is how much of a limit on the QP counts against the pool at a place on its route.
func (q *dividedQP) counted(place int, limit rdma.Kbps) rdma.Kbps {
	return limit - q.flow.uncovered(place, limit)
}

// countHeld adds the QP's present limit to what is held of each of its pools.
func (q *dividedQP) countHeld() {
	for place, p := range q.route.pools {
		p.held += q.counted(place, q.Held)
		if q.flow.isShort(place) && q.route.staysShort(q.flow, place) {
			q.route.uses[place].Uncovered += q.flow.uncovered(place, q.Held)
		}
	}
}

// takeRoom takes room in the QP's pools for a higher limit, and returns the limit that it got room for. A raise is made
// whole or not at all, since a part of it now would cost a second call to the device later.
func (q *dividedQP) takeRoom(limit rdma.Kbps) rdma.Kbps {
	for place, p := range q.route.pools {
		if p.held+q.roomNeeded(place, limit) > p.rate {
			limit = max(q.Held, q.Floor)
			break
		}
	}
	for place, p := range q.route.pools {
		p.held += q.roomNeeded(place, limit)
	}
	return limit
}

// roomNeeded is how much more of the pool at a place the QP would hold with a higher limit.
func (q *dividedQP) roomNeeded(place int, limit rdma.Kbps) rdma.Kbps {
	return q.counted(place, limit) - q.counted(place, q.Held)
}

// give replaces the QP's allotment by one with this share.
func (q *dividedQP) give(share rdma.Kbps) {
	didNotFit := q.TooSmall | q.Ungranted

	q.Allotment = q.route.common
	q.route.noteShortfalls(q.flow, &q.Allotment)
	q.Share = uint32(share)
	q.Waiting = share < q.band.value
	q.Fair = min(q.route.fair, q.Ceiling)

	// A floor is set whether or not it fits. So a budget does not hold for a QP at its floor until its pool has room.
	if share != q.Floor {
		return
	}
	for place, p := range q.route.pools {
		stillAwaitsRoom := didNotFit.Has(place) && !q.TooSmall.Has(place)
		overfilled := p.held > p.rate
		if overfilled && (q.Waiting || stillAwaitsRoom) {
			q.Ungranted.add(place)
		}
	}
}

// ifAllBusy is the least that one of the route's pools would give each of its QPs, if all QPs were busy.
func (r *hostRoute) ifAllBusy() rdma.Kbps {
	least := unbounded
	for place, p := range r.pools {
		least = min(least, p.fairFor(r.grantees[place]))
	}
	return least
}

// fairFor is what each QP of a sharer would get of the pool if all QPs were busy. Of a fleet pool only the server can know that.
func (p *hostPool) fairFor(g *grantee) rdma.Kbps {
	switch {
	case p.grant == nil:
		if p.fair == nil {
			p.fair = p.ifAllBusy()
		}
		return p.fair[g.sharer]
	case g.part.Fair != 0:
		return g.part.Fair
	}
	return p.evenShare()
}

// commonAllotment returns what the allotments of the route's QPs have in common. It takes any of the route's flows.
func (r *hostRoute) commonAllotment(f *flow) Allotment {
	binding := 0
	for place := range r.pools {
		if r.bindsTighter(f, place, binding) {
			binding = place
		}
	}
	return Allotment{Binding: uint8(binding), Overflowed: r.overflowed, Ungranted: r.grantless}
}

// bindsTighter reports whether the pool at one place holds a flow back more than the pool at another. Every grant looks
// tight on the host, so the server's word that the QPs are held elsewhere comes first.
func (r *hostRoute) bindsTighter(f *flow, place, other int) bool {
	placeIsLoose := r.grantees[place].part.HeldElsewhere
	otherIsLoose := r.grantees[other].part.HeldElsewhere
	if placeIsLoose != otherIsLoose {
		return otherIsLoose
	}
	return compareTightness(f.leaves[place], f.leaves[other]) < 0
}

// noteShortfalls marks in an allotment the pools that do not pay for a flow's floors.
func (r *hostRoute) noteShortfalls(f *flow, a *Allotment) {
	for place := range f.covered {
		if !f.isShort(place) {
			continue
		}
		if r.staysShort(f, place) {
			a.TooSmall.add(place)
		} else {
			a.Ungranted.add(place)
		}
	}
}

// staysShort reports whether a flow's shortfall in the pool at a place would last. Otherwise a higher grant will end it.
func (r *hostRoute) staysShort(f *flow, place int) bool {
	p := r.pools[place]
	if p.grant == nil {
		return f.shortAtFullRate(place, p.rate)
	}
	g := r.grantees[place]
	return g.part.TooSmall || g.floors > p.terms.Rate
}
