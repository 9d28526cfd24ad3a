package budget

import (
	"slices"

	"qpacer/rdma"
)

// This file is the first step on a host: from its QPs to the pools and flows of a division.

// gather sets up the division of some QPs. buffer has room for each of them.
func (h *Host) gather(qps []QP, buffer []dividedQP) *hostDivision {
	d := &hostDivision{host: h, qps: buffer, byPool: map[Pool]*hostPool{}, uses: map[useKey]*Use{}, tables: map[string]*rateTable{}}
	d.findRoutes(qps)
	d.connectRoutes()
	d.coarsenWants()
	for i := range d.qps {
		q := &d.qps[i]
		d.joinFlow(q)
		q.addToUses()
	}
	d.noteGrowth()
	return d
}

// findRoutes makes a hostRoute for each distinct route among the QPs.
func (d *hostDivision) findRoutes(qps []QP) {
	known := map[*Route]*hostRoute{}
	var r *hostRoute
	for i := range qps {
		route := qps[i].Route
		// Neighbouring QPs mostly have the same route, which spares the lookup.
		if r == nil || r.Route != route {
			r = known[route]
		}
		if r == nil {
			r = &hostRoute{Route: route, flows: map[flowKey]*flow{}}
			known[route] = r
			d.routes = append(d.routes, r)
		}
		d.qps[i] = dividedQP{QP: &qps[i], route: r}
	}
}

// connectRoutes finds each route's pools and sharers.
func (d *hostDivision) connectRoutes() {
	// Those that the last division admitted go first, so that no new QP can push them into Overflow.
	admission := newAdmission()
	for _, r := range d.routes {
		for _, draw := range r.Draws {
			if d.host.admitted[draw.key()] {
				admission.admit(draw)
			}
		}
	}
	for _, r := range d.routes {
		d.connect(r, admission)
	}
	d.host.admitted = admission.admitted

	for _, p := range d.pools {
		if p.grant != nil {
			p.followGrant()
		}
	}
}

// connect finds what each of a route's draws leads to.
func (d *hostDivision) connect(r *hostRoute, admission *admission) {
	r.leastWant = rdma.Mbps
	for place, draw := range r.Draws {
		draw = admission.admit(draw)
		if d.host.Grants.noRoomFor(draw) {
			draw.Value = Overflow
		}
		if draw.Value == Overflow {
			r.overflowed.add(place)
		}

		name := draw.pool(r.Device)
		p := d.poolFor(name, draw.Terms)
		if draw.Terms.Fleet && p.grant == nil {
			r.grantless.add(place)
		}
		r.pools = append(r.pools, p)
		r.uses = append(r.uses, d.useFor(name, draw.Sharer))

		// mlx5's floor is 1 kbps. A QP that wakes needs more than that to be seen filling its share. So an idle QP
		// wants 1 Mbps, or a millionth of its smallest budget if that is less.
		r.leastWant = min(r.leastWant, max(draw.Terms.Rate/1_000_000, 1))
	}
	r.table = countRoute(d.tables, r.Route)

	// The route's path depends on all its uses, so the sharers come after those.
	for place, p := range r.pools {
		r.addGrantee(p.grantee(r.uses[place].Sharer, r.path))
	}
}

func (r *hostRoute) addGrantee(g *grantee) {
	r.grantees = append(r.grantees, g)
	r.sharers = append(r.sharers, g.sharer)
}

func (r *hostRoute) path() (path Path) {
	for _, use := range r.uses {
		path = path.through(use.Pool, use.Sharer)
	}
	return path
}

// useFor returns a sharer's use of a pool, which it adds if that is new.
func (d *hostDivision) useFor(pool Pool, sharer string) *Use {
	key := useKey{pool, sharer}
	if d.uses[key] == nil {
		d.uses[key] = &Use{Pool: pool, Sharer: sharer}
	}
	return d.uses[key]
}

// poolFor returns a pool, which it adds if that is new. The host's grant stands in for the rate of a fleet pool.
func (d *hostDivision) poolFor(name Pool, terms *Terms) *hostPool {
	if known := d.byPool[name]; known != nil {
		return known
	}
	p := newHostPool(d.addPool(name, terms))
	if terms.Fleet {
		p.grant = d.host.Grants.grantIn(name, terms)
	}
	if p.grant != nil {
		p.rate = min(p.grant.Kbps, terms.Rate)
		p.hasPaths = p.grant.hasPaths()
		// Keeping each sharer to its part at first leads to the server's shares. Lending at once could lead to others.
		p.strict = true
	}
	d.byPool[name] = p
	d.pools = append(d.pools, p)
	return p
}

// want is the QP's Want, raised to the least that makes sense.
func (q *dividedQP) want() rdma.Kbps {
	if q.Want == Newcomer {
		return Newcomer
	}
	return max(q.Want, q.route.leastWant, q.Floor)
}

// coarsenWants picks, for each device with a rate table, the few wants to which its QPs' wants are rounded up.
func (d *hostDivision) coarsenWants() {
	if len(d.tables) == 0 {
		return
	}
	for i := range d.qps {
		q := &d.qps[i]
		if q.route.table != nil && q.Want != Newcomer {
			q.route.table.qpsByWant[q.want()]++
		}
	}
	for _, t := range d.tables {
		t.coarsenWants()
	}
}

// joinFlow puts a QP into the flow of its route and claim.
func (d *hostDivision) joinFlow(q *dividedQP) {
	r := q.route
	claim := Claim{Floor: q.Floor, Want: q.want(), Ceiling: q.Ceiling}
	if r.table != nil && claim.Want != Newcomer {
		claim.Want = r.table.roundUp(claim.Want)
	}
	key := flowKey{Claim: claim, ceiling: claim.Ceiling, paused: q.Paused}
	if r.grantless != 0 {
		// Until the grant comes, a new QP has its floor, and one that a rename or a label has moved here keeps its share.
		key.ceiling = clamp(min(rdma.Kbps(q.Share), q.Held), q.Floor, q.Ceiling)
	}

	if r.lastFlow == nil || key != r.lastKey {
		r.lastFlow = d.flowFor(r, key)
		r.lastKey = key
	}
	q.flow = r.lastFlow
	q.flow.addQPs(1)
	r.shapers++
}

// flowFor returns one of a route's flows, which it adds if that is new.
func (d *hostDivision) flowFor(r *hostRoute, key flowKey) *flow {
	if known := r.flows[key]; known != nil {
		return known
	}
	f := d.addFlow("", Claim{Floor: key.Floor, Want: key.Want, Ceiling: key.ceiling}, r.sharers)
	f.paused = key.paused
	r.flows[key] = f
	r.flowKeys = append(r.flowKeys, key)
	return f
}

// addToUses counts the QP in what the bid says of each of its pools. For now a use's Grown counts its newcomers.
func (q *dividedQP) addToUses() {
	uses := q.route.uses
	members := max(q.Members, 1)
	for _, use := range uses {
		use.QPs += members
		use.Held += q.Held
		use.Lifted += q.Lifted
		use.Sent += q.Sent
		if q.Want == Newcomer {
			use.Grown++
		}
		if q.Unmeasured {
			use.Unmeasured += members
		}
	}
	if q.Pauses && int(q.Binding) < len(uses) {
		uses[q.Binding].Pausing++
	}
}

// noteGrowth sets each use's Grown, and from those each pool's tolerance.
func (d *hostDivision) noteGrowth() {
	shapers := make(map[*Use]uint32, len(d.uses))
	for _, r := range d.routes {
		for _, use := range r.uses {
			shapers[use] += r.shapers
		}
	}

	allCounts := make(map[useKey]shaperCounts, len(d.uses))
	for key, use := range d.uses {
		counts, known := d.host.counts[key]
		if !known {
			// A use with no past, as under a new budget, has grown only by its newcomers.
			before := shapers[use] - uint32(use.Grown)
			counts = shaperCounts{recent: before, earlier: before}
		}
		counts.now = shapers[use]
		allCounts[key] = counts

		use.Grown = int32(counts.now) - int32(counts.earlier)
		d.byPool[key.pool].grown += int(use.Grown)
	}
	d.host.counts = allCounts

	for _, p := range d.pools {
		p.tolerance = toleranceFor(p.grown, p.qps)
	}
}

// noRoomFor reports whether the server will not grant a draw's pool, because its budget has MaxPools others.
func (g *Grants) noRoomFor(draw Draw) bool {
	return draw.Value != "" && slices.Contains(g.Full, draw.Terms.Name) && g.find(draw.pool("")) == nil
}
