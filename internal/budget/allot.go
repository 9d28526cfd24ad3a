package budget

import "qpacer/rdma"

// This file is the last step on a host: from the shares to aim for, to those that may be set now.

// allot holds back each raise for which the other limits have yet to make room. QPs with no limit go
// first, and get their floors at least.
func (d *hostDivision) allot() {
	for _, l := range d.lanes {
		l.stands = l.standing(l.last)
		l.fair = l.ifAllBusy()
	}
	for i := range d.members {
		d.members[i].countHeld()
	}
	for _, limited := range []bool{false, true} {
		for i := range d.members {
			m := &d.members[i]
			if limited != (m.Held != 0) {
				continue
			}
			share := m.band.value
			if share > m.Held {
				share = m.raise(share)
			}
			m.give(share)
		}
	}
}

// counted is how much of a limit of the QP's counts against the pool at a place on its route.
func (m *member) counted(place int, limit rdma.Kbps) rdma.Kbps {
	return limit - m.flow.uncovered(place, limit)
}

func (m *member) countHeld() {
	for place, p := range m.lane.pools {
		p.held += m.counted(place, m.Held)
		if m.flow.isShort(place) && m.lane.tooSmall(m.flow, place) {
			m.lane.uses[place].Uncovered += m.flow.uncovered(place, m.Held)
		}
	}
}

// raise takes room in the QP's pools for a higher limit, and returns the limit that it got room for.
func (m *member) raise(to rdma.Kbps) rdma.Kbps {
	more := func(place int) rdma.Kbps { return m.counted(place, to) - m.counted(place, m.Held) }
	for place, p := range m.lane.pools {
		if p.held+more(place) > p.rate {
			to = max(m.Held, m.Floor) // a part of the raise would cost a second modify
		}
	}
	for place, p := range m.lane.pools {
		p.held += more(place)
	}
	return to
}

func (m *member) give(share rdma.Kbps) {
	didNotFit := m.TooSmall | m.Ungranted
	m.Allotment = m.lane.stands
	m.lane.noteShortfalls(m.flow, &m.Allotment)
	m.Share = uint32(share)
	m.Waiting = share < m.band.value
	m.Fair = min(m.lane.fair, m.Ceiling)
	if share != m.Floor {
		return
	}
	for place, p := range m.lane.pools {
		awaitsRoom := m.Waiting || didNotFit.Has(place) && !m.TooSmall.Has(place)
		if awaitsRoom && p.held > p.rate {
			m.Ungranted |= 1 << place
		}
	}
}

// ifAllBusy is the least that one of the lane's pools would give each of its QPs, if all QPs were busy.
func (l *lane) ifAllBusy() rdma.Kbps {
	least := unbounded
	for place, p := range l.pools {
		switch g := l.grantees[place]; {
		case p.grant == nil:
			if p.fair == nil {
				p.fair = p.ifAllBusy()
			}
			least = min(least, p.fair[g.sharer])
		case g.part.Fair != 0:
			least = min(least, g.part.Fair)
		default:
			least = min(least, p.even())
		}
	}
	return least
}

// standing is what the allotments of the lane's QPs have in common. It takes any of the lane's flows.
func (l *lane) standing(f *flow) Allotment {
	a := Allotment{Overflowed: l.overflowed, Ungranted: l.grantless}
	elsewhere := func(place int) bool { return l.grantees[place].part.HeldElsewhere }
	for place := range l.pools {
		switch best := int(a.Binding); {
		case elsewhere(place) != elsewhere(best):
			if elsewhere(best) {
				a.Binding = uint8(place)
			}
		case tighter(f.leaves[place], f.leaves[best]) < 0:
			a.Binding = uint8(place)
		}
	}
	return a
}

// noteShortfalls marks the pools that do not pay for a flow's floors.
func (l *lane) noteShortfalls(f *flow, a *Allotment) {
	for place := range f.covered {
		switch {
		case !f.isShort(place):
		case l.tooSmall(f, place):
			a.TooSmall |= 1 << place
		default:
			a.Ungranted |= 1 << place
		}
	}
}

// tooSmall reports whether a flow's shortfall in one of the lane's pools would last. Otherwise a higher grant will end it.
func (l *lane) tooSmall(f *flow, place int) bool {
	p := l.pools[place]
	if p.grant == nil {
		return f.lacksAnyway(place, p.rate)
	}
	g := l.grantees[place]
	return g.part.TooSmall || g.floors > p.terms.Rate
}
