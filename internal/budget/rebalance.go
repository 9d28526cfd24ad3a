package budget

import (
	"slices"
	"strings"

	"qpacer/rdma"
)

// Fleet is all that the server knows of its budgets.
type Fleet struct {
	// Budgets are by name, of both scopes.
	Budgets map[string]*Terms
	// Hosts should come in a fixed order, which decides who is raised first.
	Hosts []Bidder
	// DatabaseID changes when a dump is restored. Incarnation changes then too, and with whatever else may
	// take the database back in time: a restart, a copied data directory, a standby that takes its place.
	DatabaseID, Incarnation string
	// TenantOf returns the tenant to which a budget of that name belongs, or "".
	TenantOf func(name string) string
}

// Presence is whether the server can reach a host.
type Presence uint8

const (
	// Away is a host that is cut off or has yet to report on its stream. It stays charged.
	Away Presence = iota
	// Drained is a host that is away and in maintenance. It is charged nothing.
	Drained
	// Listening is a host whose bid is fresh.
	Listening
)

// Bidder is a host as the server sees it.
type Bidder struct {
	Name     string
	Presence Presence
	// Unheard is set if the host has not reported since the database last started.
	Unheard bool
	// Relabelled is set if the host's labels may have changed since its bid.
	Relabelled bool
	// Budgeted is set during a write if a fleet budget selected the host before it.
	Budgeted bool
	// GrantRecord and Bid are never nil. The bid has passed Check, and is not otherwise trusted.
	GrantRecord *GrantRecord
	Bid         *Bid
	// Budgets are those that select a device on which the host can enforce them, in the order of their names.
	Budgets []*Terms
	// Reserves are the fleet pools in which its first QP would land, where its devices' labels decide that.
	Reserves []Pool
	// QPs is how many the host has listed, and Floor the highest minimum of its devices. Claims count up to those.
	QPs   int
	Floor rdma.Kbps
	// HasDevice reports whether the host has listed a device.
	HasDevice func(name string) bool
	// Members is called only while the bid is behind the policies.
	Members func() []Member
}

func (b *Bidder) terms(name string) *Terms {
	if i, found := slices.BinarySearchFunc(b.Budgets, name, func(t *Terms, name string) int { return strings.Compare(t.Name, name) }); found {
		return b.Budgets[i]
	}
	return nil
}

// Rebalance moves the grants one step towards max-min fairness among all QPs, and returns the grant records
// that change, by host. It lowers at once, and raises only into room for which no host is charged.
//
// written names the budgets whose policies are being stored in the same transaction. QPs that those
// limit for the first time get their fair shares straight away, since any share lowers them.
func (f *Fleet) Rebalance(written ...string) map[string]*GrantRecord {
	s := f.gather()
	s.solve()
	for _, p := range s.pools {
		p.grant(slices.Contains(written, p.terms.Name))
	}
	changed := map[string]*GrantRecord{}
	for _, b := range s.books {
		if grantRecord := s.close(b); !grantRecord.Equal(b.GrantRecord) {
			changed[b.Name] = grantRecord
		}
	}
	return changed
}

// step is one call of Rebalance.
type step struct {
	division
	fleet  *Fleet
	books  []*book
	pools  []*fleetPool
	byPool map[Pool]*fleetPool
	// poolCounts and frozen are by budget. A budget is frozen while a host that may hold a part of it is Awaited.
	poolCounts map[string]int
	frozen     map[string]bool
}

type fleetPool struct {
	*pool
	frozen bool
	// entries are those of listening hosts that want a grant.
	entries []*entry
	// available is the rate, less what hosts that are away are charged, and charged is what all hosts are.
	available, charged rdma.Kbps
	// unshrunk is what they would be charged if none were away.
	unshrunk rdma.Kbps
	// reserve is what each host with no hungry QP holds, so that a new QP fits before the server has heard of it.
	reserve rdma.Kbps
	grown   int
	// fair is what each sharer's QPs would get if all were busy.
	fair map[*sharer]rdma.Kbps
}

const (
	reserveDivisor = 200
	maxReserve     = 64 * rdma.Mbps
)

func (f *Fleet) gather() *step {
	s := &step{fleet: f, byPool: map[Pool]*fleetPool{}, poolCounts: map[string]int{}, frozen: map[string]bool{}}
	database := f.timeline()
	for i := range f.Hosts {
		h := &f.Hosts[i]
		b := f.open(h, f.recoveryOf(h, database))
		s.books = append(s.books, b)
		if b.recovery == Awaited && b.Presence == Away {
			for _, terms := range b.Budgets {
				s.frozen[terms.Name] = true
			}
		}
	}
	for _, b := range s.books {
		for _, e := range b.entries {
			if p := s.poolFor(e.Pool, e.was != nil); p != nil && b.Presence != Drained {
				p.unshrunk = min(p.unshrunk+e.Charged, 2*rdma.MaxRate)
			}
		}
	}
	for _, b := range s.books {
		for _, e := range b.entries {
			if p := s.poolFor(e.Pool, e.was != nil); p != nil {
				// The new rate has been reached, and may have been called enforced. From here on it binds.
				if e.Under == p.terms.Rate && p.unshrunk <= p.terms.Rate {
					e.Of = e.Under
					e.Under = 0
				}
				charge := b.Presence.Charge(&e.Account, p.terms.Rate)
				p.charged = min(p.charged+charge, 2*rdma.MaxRate)
				if b.Presence == Away {
					p.available = less(p.available, charge)
				}
			}
		}
	}
	for _, b := range s.books {
		if b.Presence == Listening {
			s.addClaims(b)
		}
	}
	for _, p := range s.pools {
		p.setReserve()
	}
	return s
}

// Charge is what an account takes from its pool. A lowered budget cannot reach a host that is away, so
// that host's charge shrinks with it: the others are not starved, and the rest shows as overcommit.
func (p Presence) Charge(a *Account, rate rdma.Kbps) rdma.Kbps {
	switch p {
	case Away:
		return a.shrunk(rate)
	case Listening:
		return a.Charged
	default:
		return 0
	}
}

// poolFor returns a pool of a fleet budget, or nil if there is no such budget or it has too many pools.
func (s *step) poolFor(name Pool, granted bool) *fleetPool {
	if known := s.byPool[name]; known != nil {
		return known
	}
	terms := s.fleet.Budgets[name.Budget]
	if terms == nil || !terms.Fleet || !granted && name.Value != "" && name.Value != Overflow && s.poolCounts[name.Budget] >= MaxPools {
		return nil
	}
	p := &fleetPool{pool: s.addPool(name, terms), frozen: s.frozen[name.Budget], available: terms.Rate}
	s.byPool[name], s.pools = p, append(s.pools, p)
	s.poolCounts[name.Budget]++
	return p
}

// claimer adds one listening host's flows to the step.
type claimer struct {
	*step
	book    *book
	seats   *seats
	devices map[Pool]*pool
}

// addClaims believes a bid only for budgets that select the host. For those that the bid does not
// reflect yet, it takes all the host's QPs to be hungry.
func (s *step) addClaims(b *book) {
	c := claimer{step: s, book: b, seats: newSeats(), devices: map[Pool]*pool{}}
	stops := make([]stop, len(b.Bid.Uses))
	for _, terms := range b.Budgets {
		if b.unreported[terms] {
			continue
		}
		for i, use := range b.Bid.Credible(terms, b.HasDevice) {
			stops[i] = c.stop(Draw{Terms: terms, Value: use.Pool.Value, Sharer: use.Sharer}, use.Pool.Device)
			if p := s.byPool[use.Pool]; p != nil {
				p.grown += max(min(int(use.Grown), b.QPs), -b.QPs)
			}
		}
	}
	unclaimed := b.QPs
	var route []stop
	for _, flow := range b.Bid.Flows {
		route = route[:0]
		for _, at := range flow.Uses {
			route = append(route, stops[at])
		}
		qps := min(int(flow.QPs), unclaimed)
		unclaimed -= qps
		c.add(flow.Claim, qps, route)
	}
	for _, m := range b.members {
		route = route[:0]
		for _, draw := range m.Route.Draws {
			if b.unreported[draw.Terms] {
				route = append(route, c.stop(c.seats.admit(draw), m.Route.Device))
			}
		}
		c.add(Claim{Floor: m.Claim.Floor, Want: Hungry, Ceiling: m.Claim.Ceiling}, m.shapers(), route)
	}
	for _, name := range b.Reserves {
		c.want(name)
	}
	for _, e := range b.entries {
		if s.frozen[e.Pool.Budget] && !e.Closing && b.terms(e.Pool.Budget) != nil {
			c.want(e.Pool) // given up now, it could not be granted again
		}
	}
}

// stop is where a draw leads. It has no sharer if the draw does not count, and no entry in a device's pool.
type stop struct {
	sharer *sharer
	entry  *entry
}

func (c *claimer) stop(draw Draw, device string) stop {
	name := draw.pool(device)
	if !draw.Terms.Fleet {
		if c.devices[name] == nil {
			c.devices[name] = c.addPool(name, draw.Terms)
		}
		return stop{sharer: c.devices[name].sharer(draw.Sharer)}
	}
	if p, e := c.want(name); p != nil {
		return stop{p.sharer(draw.Sharer), e}
	}
	return stop{}
}

// want notes that the host needs a grant in a pool.
func (c *claimer) want(name Pool) (*fleetPool, *entry) {
	p := c.poolFor(name, false)
	if p == nil {
		return nil, nil
	}
	e := c.book.entry(name)
	if !e.wanted {
		e.wanted, p.entries = true, append(p.entries, e)
	}
	return p, e
}

func (c *claimer) add(claim Claim, qps int, route []stop) {
	var sharers []*sharer
	for _, stop := range route {
		if stop.sharer != nil {
			sharers = append(sharers, stop.sharer)
		}
	}
	if qps == 0 || len(sharers) == 0 {
		return
	}
	claim.Floor = min(claim.Floor, c.book.Floor)
	f := c.addFlow(c.book.Name, claim, sharers)
	f.addQPs(rdma.Kbps(qps))
	for _, stop := range route {
		if e := stop.entry; e != nil {
			if e.flows == nil {
				e.flows = map[*sharer][]*flow{}
			}
			e.flows[stop.sharer] = append(e.flows[stop.sharer], f)
		}
	}
}

// setReserve sets aside the reserves, and leaves the rest of what is available to be divided.
func (p *fleetPool) setReserve() {
	reserves := p.available / reserveDivisor
	if p.floors <= p.available {
		reserves = min(reserves, p.available-p.floors)
	}
	p.reserve = min(reserves/rdma.Kbps(max(len(p.entries), 1)), maxReserve)
	p.rate = p.available
	for _, e := range p.entries {
		if !e.hungry() {
			p.rate -= p.reserve
		}
	}
}

// hungry reports whether one of the host's QPs would use up a reserve. That QP can make room instead.
func (e *entry) hungry() bool {
	for _, flows := range e.flows {
		if slices.ContainsFunc(flows, func(f *flow) bool { return f.Want == Hungry || f.Want == Newcomer }) {
			return true
		}
	}
	return false
}

// close returns the host's next grant record.
func (s *step) close(b *book) *GrantRecord {
	next := &GrantRecord{Serial: b.serial, Full: b.GrantRecord.Full, Incarnation: b.GrantRecord.Incarnation, Doubted: b.recovery == Awaited}
	if b.Presence == Listening {
		next.Full = nil
		next.Incarnation = s.fleet.Incarnation
		for _, terms := range b.Budgets {
			if s.poolCounts[terms.Name] >= MaxPools {
				next.Full = append(next.Full, terms.Name)
			}
		}
	}
	reissued := b.recovery == Ahead || b.recovery == Adopting || !slices.Equal(next.Full, b.GrantRecord.Full)
	for _, e := range b.entries {
		switch {
		case e.wanted:
			e.Closing = false
		case b.Presence == Listening || e.was == nil:
			// A host that is away is sent no grant for a pool that is new to it. It keeps its limits until it is back.
			e.Grant = Grant{Pool: e.Pool}
			e.Closing = true
		}
		if b.Presence == Listening && (e.was == nil || b.recovery == Ahead || !e.sameGrant(e.was)) {
			e.Serial = b.serial + 1
			reissued = reissued || !e.Closing || e.was != nil || e.Charged > 0
		}
		terms := s.fleet.Budgets[e.Pool.Budget]
		e.Shape = b.shapeOf(e)
		if terms != nil && terms.Fleet {
			e.Shape = terms.Shape
		}
		// An account that the host was never told of has only inherited its charge, and those that it came from remain.
		derived := e.Serial == 0 && terms == nil
		if !e.Closing || e.Charged > 0 && !derived {
			next.Accounts = append(next.Accounts, e.Account)
		}
	}
	if reissued {
		next.Serial++
	}
	if next.Serial > 0 || next.Doubted || b.highestRate() > 0 {
		next.DatabaseID = s.fleet.DatabaseID
	}
	slices.SortFunc(next.Accounts, func(a, b Account) int { return a.Pool.Compare(b.Pool) })
	return next
}
