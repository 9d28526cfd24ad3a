package budget

import (
	"slices"
	"sync"

	"qpacer/rdma"
)

// QP is one that draws on budgets, as its host sees it, or several that share one shaper.
type QP struct {
	Route *Route
	// Members is how many QPs share the shaper. 0 counts as 1.
	Members uint32
	Claim
	// Held is the most that its limit may be now, counting calls that are under way, or 0 if it has none.
	Held rdma.Kbps
	// Lifted is the rate of a limit that was lifted but cannot be removed. It holds no other QP back.
	Lifted rdma.Kbps
	// Sent is its rate in the last interval, unless it is Unmeasured.
	Sent       rdma.Kbps
	Unmeasured bool
	// Pauses is set while its share holds back its bursts and goes unused between them, in a shaper that cannot be shared.
	Pauses bool
	// Fair is about what it would get if every shaper of its pools were busy. Divide sets it.
	Fair rdma.Kbps
	// Paused is set while its limit cannot be changed. Its claim is then for just what it holds.
	Paused bool
	// Allotment is what Divide gave it last time, or zero. Divide replaces it.
	Allotment
}

// Allotment is what a QP gets of its budgets.
type Allotment struct {
	// Share is the limit to set now. Setting all shares, in any order, keeps every pool within its rate.
	Share uint32
	// Binding is the place in the QP's draws of the budget that gives it least.
	Binding uint8
	// Waiting is set while the share is held down until other QPs have been lowered.
	Waiting bool
	// These say which of the QP's budgets do not hold, as its part of a pool is less than its floor, other QPs or
	// hosts have yet to make room for the QP, or it was past the limit on pools.
	TooSmall, Ungranted, Overflowed DrawSet
}

// DrawSet has a bit for each place in a route's draws.
type DrawSet uint16

// Has reports whether the place is in the set.
func (s DrawSet) Has(place int) bool { return s&(1<<place) != 0 }

// Host is a host's side of its budgets. The zero Host has no grants.
type Host struct {
	// Grants is all that an agent needs to save. Change it with Receive.
	Grants Grants
	seated map[seat]bool
	counts map[useKey]qpCounts
}

type useKey struct {
	pool   Pool
	sharer string
}

// qpCounts are a use's shapers at the last division, and at the last two ends of an interval.
type qpCounts struct{ now, recent, earlier uint32 }

// Receive takes grants from the server, unless they are older than the host's.
func (h *Host) Receive(grants Grants) {
	if grants.Serial >= h.Grants.Serial {
		h.Grants = grants
	}
}

// EndInterval marks the end of a report interval. Divide should follow it.
func (h *Host) EndInterval() {
	for key, counts := range h.counts {
		h.counts[key] = qpCounts{now: counts.now, recent: counts.now, earlier: counts.recent}
	}
}

// Divide gives each QP its allotment, and returns the bid for the server. budgets are all that the host
// holds. Call it again whenever a QP, its want or its limit has changed: shares rise only once others
// have been seen to fall.
func (h *Host) Divide(budgets []*Terms, qps []QP) Bid {
	if len(budgets) == 0 {
		h.seated = nil
		h.counts = nil
		return h.emptyBid()
	}
	members := spareMembers.Get().(*[]member)
	defer spareMembers.Put(members)
	*members = slices.Grow((*members)[:0], len(qps))[:len(qps)]
	d := h.gather(qps, *members)
	d.solve()
	d.steady()
	d.allot()
	return d.bid(budgets)
}

// spareMembers keeps the memory of the last division. Without it BenchmarkReportInterval/device, in package agent, takes
// a tenth longer.
var spareMembers = sync.Pool{New: func() any { return new([]member) }}

// hostDivision is one call of Divide.
type hostDivision struct {
	division
	host    *Host
	members []member // one for each QP
	pools   []*hostPool
	byPool  map[Pool]*hostPool
	lanes   []*lane
	uses    map[useKey]*Use
	tables  map[string]*table
}

type member struct {
	*QP
	lane *lane
	flow *flow
	band band
}

// hostPool is a device's pool, or the host's part of a fleet pool.
type hostPool struct {
	*pool
	// grant is nil for a device's pool, and for a fleet pool of which the server has yet to hear.
	grant    *Grant
	hasPaths bool
	grantees map[granteeKey]*grantee
	// aimed is the sum of its QPs' bands, and bands lists them once that is too much.
	aimed     rdma.Kbps
	bands     []*band
	tolerance tolerance
	grown     int
	// held is the sum of its QPs' limits, less the floors that it does not cover.
	held rdma.Kbps
	// fair is by sharer, for a pool that has no grant.
	fair map[*sharer]rdma.Kbps
}

// lane is a route, with what each of its draws leads to on this host.
type lane struct {
	*Route
	pools    []*hostPool
	sharers  []*sharer
	grantees []*grantee
	uses     []*Use
	flows    map[flowKey]*flow
	ordered  []flowKey
	shapers  uint32
	// last is the flow of the last QP, whose neighbours mostly join it too.
	last    *flow
	lastKey flowKey
	// overflowed are its draws that found no seat, and grantless those on fleet pools of which the host has no grant.
	overflowed, grantless DrawSet
	table                 *table
	// stands is its standing, once the division is solved.
	stands Allotment
	fair   rdma.Kbps
	// idle is the least that a QP wants.
	idle rdma.Kbps
}

// flowKey is a claim as the server is told it, and the ceiling under which the host divides.
type flowKey struct {
	Claim
	ceiling rdma.Kbps
	paused  bool
}

func (h *Host) gather(qps []QP, members []member) *hostDivision {
	d := &hostDivision{host: h, members: members, byPool: map[Pool]*hostPool{}, uses: map[useKey]*Use{}, tables: map[string]*table{}}
	lanes := map[*Route]*lane{}
	var l *lane
	for i := range qps {
		if route := qps[i].Route; l == nil || l.Route != route {
			l = lanes[route]
			if l == nil {
				l = &lane{Route: route, flows: map[flowKey]*flow{}}
				lanes[route], d.lanes = l, append(d.lanes, l)
			}
		}
		d.members[i] = member{QP: &qps[i], lane: l}
	}
	d.connectLanes()
	d.coarsenWants()
	for i := range d.members {
		d.add(&d.members[i])
	}
	d.noteGrowth()
	return d
}

// connectLanes finds each lane's pools. Pools and sharers that had a seat keep it.
func (d *hostDivision) connectLanes() {
	seats := newSeats()
	for _, l := range d.lanes {
		for _, draw := range l.Draws {
			if d.host.seated[draw.seat()] {
				seats.admit(draw)
			}
		}
	}
	for _, l := range d.lanes {
		l.idle = rdma.Mbps
		for place, draw := range l.Draws {
			draw = seats.admit(draw)
			if grants := &d.host.Grants; draw.Value != "" && slices.Contains(grants.Full, draw.Terms.Name) && grants.find(draw.pool("")) == nil {
				draw.Value = Overflow
			}
			if draw.Value == Overflow {
				l.overflowed |= 1 << place
			}
			key := useKey{draw.pool(l.Device), draw.Sharer}
			if d.uses[key] == nil {
				d.uses[key] = &Use{Pool: key.pool, Sharer: key.sharer}
			}
			p := d.poolFor(key.pool, draw.Terms)
			if draw.Terms.Fleet && p.grant == nil {
				l.grantless |= 1 << place
			}
			l.pools = append(l.pools, p)
			l.uses = append(l.uses, d.uses[key])
			// mlx5's floor is 1 kbps. A QP that wakes needs more than that to be seen filling its share.
			l.idle = min(l.idle, max(draw.Terms.Rate/1_000_000, 1))
		}
		l.table = tableOf(d.tables, l.Route)
		for place, p := range l.pools {
			l.join(p.grantee(l.uses[place].Sharer, l.path))
		}
	}
	for _, p := range d.pools {
		if p.grant != nil {
			p.followGrant()
		}
	}
	d.host.seated = seats.taken
}

func (l *lane) join(g *grantee) {
	l.grantees = append(l.grantees, g)
	l.sharers = append(l.sharers, g.sharer)
}

func (l *lane) path() (path Path) {
	for _, use := range l.uses {
		path = path.through(use.Pool, use.Sharer)
	}
	return path
}

func newHostPool(p *pool) *hostPool { return &hostPool{pool: p, grantees: map[granteeKey]*grantee{}} }

func (d *hostDivision) poolFor(name Pool, terms *Terms) *hostPool {
	if known := d.byPool[name]; known != nil {
		return known
	}
	p := newHostPool(d.addPool(name, terms))
	if terms.Fleet {
		p.grant = d.host.Grants.find(name)
	}
	if p.grant != nil {
		p.rate = min(p.grant.Kbps, terms.Rate)
		p.hasPaths = p.grant.hasPaths()
		// Keeping to the parts first leads to the server's answer, where lending at once could lead to another.
		p.strict = true
	}
	d.byPool[name], d.pools = p, append(d.pools, p)
	return p
}

func (m *member) want() rdma.Kbps {
	if m.Want == Newcomer {
		return Newcomer
	}
	return max(m.Want, m.lane.idle, m.Floor)
}

func (d *hostDivision) coarsenWants() {
	if len(d.tables) == 0 {
		return
	}
	for i := range d.members {
		if m := &d.members[i]; m.lane.table != nil && m.Want != Newcomer {
			m.lane.table.qps[m.want()]++
		}
	}
	for _, t := range d.tables {
		t.coarsen()
	}
}

func (d *hostDivision) add(m *member) {
	l := m.lane
	claim := Claim{Floor: m.Floor, Want: m.want(), Ceiling: m.Ceiling}
	if l.table != nil && claim.Want != Newcomer {
		at, _ := slices.BinarySearch(l.table.wants, claim.Want)
		claim.Want = l.table.wants[at]
	}
	key := flowKey{Claim: claim, ceiling: claim.Ceiling, paused: m.Paused}
	if l.grantless != 0 {
		// Until the grant comes, a new QP has its floor, and one that a rename or a label has moved here keeps its share.
		key.ceiling = clamp(min(rdma.Kbps(m.Share), m.Held), m.Floor, m.Ceiling)
	}
	if l.last == nil || key != l.lastKey {
		l.last = l.flows[key]
		l.lastKey = key
		if l.last == nil {
			l.last = d.addFlow("", Claim{Floor: claim.Floor, Want: claim.Want, Ceiling: key.ceiling}, l.sharers)
			l.last.paused = m.Paused
			l.flows[key], l.ordered = l.last, append(l.ordered, key)
		}
	}
	m.flow = l.last
	m.flow.addQPs(1)
	l.shapers++
	qps := max(m.Members, 1)
	for _, use := range l.uses {
		use.QPs += qps
		use.Held += m.Held
		use.Lifted += m.Lifted
		use.Sent += m.Sent
		if m.Want == Newcomer {
			use.Grown++ // until noteGrowth knows better
		}
		if m.Unmeasured {
			use.Unmeasured += qps
		}
	}
	if m.Pauses && int(m.Binding) < len(l.uses) {
		l.uses[m.Binding].Pausing++
	}
}

func (d *hostDivision) noteGrowth() {
	counts := make(map[useKey]qpCounts, len(d.uses))
	shapers := make(map[*Use]uint32, len(d.uses))
	for _, l := range d.lanes {
		for _, use := range l.uses {
			shapers[use] += l.shapers
		}
	}
	for key, use := range d.uses {
		was, known := d.host.counts[key]
		if !known {
			had := shapers[use] - uint32(use.Grown)
			was = qpCounts{recent: had, earlier: had}
		}
		was.now = shapers[use]
		use.Grown = int32(was.now) - int32(was.earlier)
		counts[key] = was
		d.byPool[key.pool].grown += int(use.Grown)
	}
	d.host.counts = counts
	for _, p := range d.pools {
		p.tolerance = toleranceFor(p.grown, p.qps)
	}
}

// steady turns the fair shares into those to aim for, which differ from the last ones as little as they can.
func (d *hostDivision) steady() {
	for i := range d.members {
		m := &d.members[i]
		tolerance := narrow
		crowded := false
		fair := m.flow.share
		for _, p := range m.lane.pools {
			tolerance = max(tolerance, p.tolerance)
			crowded = crowded || p.qps > fewPayers
		}
		if fair == m.flow.Ceiling {
			m.band = band{value: fair, low: fair, fair: fair, high: fair}
			continue
		}
		slack := tolerance.of(fair)
		m.band = newBand(rdma.Kbps(m.Share), max(fair-slack, m.flow.need()), fair, min(fair+slack, m.flow.Ceiling))
		if m.lane.table != nil {
			m.lane.table.bands = append(m.lane.table.bands, &m.band)
		}
		if crowded && tolerance > narrow && m.band.value != rdma.Kbps(m.Share) {
			// The fair share is on the move, and each QP that is set meanwhile would have a rate of its own.
			m.band.value = roundDown(fair, (fair-m.band.low)/2)
		}
	}
	d.fit()
	for _, t := range d.tables {
		t.thin()
	}
}

// fit lowers shares that were left above their fair ones, in the pools that they overfill.
func (d *hostDivision) fit() {
	for i := range d.members {
		for _, p := range d.members[i].lane.pools {
			p.aimed += d.members[i].band.value
		}
	}
	if !slices.ContainsFunc(d.pools, func(p *hostPool) bool { return p.aimed > p.rate+p.uncovered }) {
		return
	}
	for i := range d.members {
		for _, p := range d.members[i].lane.pools {
			p.bands = append(p.bands, &d.members[i].band)
		}
	}
	for _, p := range d.pools {
		fit(p.bands, p.rate+p.uncovered)
	}
}
