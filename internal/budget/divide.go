package budget

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// Claim is what a QP asks of its budgets. Floor <= Ceiling <= rdma.MaxQPRate.
type Claim struct {
	// Floor is the least that the device can set. It is given even if a pool lacks it.
	Floor rdma.Kbps `cbor:"1,keyasint"`
	// Want is the QP's demand, or Hungry, or Newcomer.
	Want rdma.Kbps `cbor:"2,keyasint"`
	// Ceiling is the most that the QP's device, cap and application allow.
	Ceiling rdma.Kbps `cbor:"3,keyasint"`
}

const (
	// Hungry is the want of a QP that takes all that it gets.
	Hungry = rdma.MaxQPRate
	// Newcomer is the want of a QP that has just joined. It is taken to be an even part of the QP's
	// tightest pool: were it Hungry, every new QP would push all idle ones down to their floors.
	Newcomer rdma.Kbps = 0
)

// A division shares pools among flows, max-min fairly.
//
// Each sharer of each pool has a level: the most that it gives one QP. A flow gets the lowest level on its route, or its
// want if that is less. A pool sets its levels by counting each flow at what the other pools let it have, so what a flow
// cannot use goes to the rest. That may change what the other pools can give, so the pools set their levels in rounds
// until none moves. Those rounds make one pass. This is the method of Charny, Clark and Jain (1995), with sharers between
// pool and flow.
//
// nest.go divides a sharer's part further, and minimums.go deals with levels that are below a floor.
type division struct {
	pools []*pool
	flows []*flow
}

// pool is a Pool during a division.
type pool struct {
	name  Pool
	terms *Terms
	// rate is what there is to divide. It is less than the budget's where a grant stands in for it, or hosts are away.
	rate    rdma.Kbps
	sharers []*sharer
	byName  map[string]*sharer
	qps     rdma.Kbps
	// floors is the least that the pool's flows can be given, and given is what they have been.
	floors, given rdma.Kbps
	// uncovered is the part of given that is floors which the pool does not pay for.
	uncovered rdma.Kbps
	// strict keeps each sharer to its guarantee in the first pass.
	strict bool
	// stale is set while the levels may not suit what the other pools now allow.
	stale bool
}

// A sharer is the flows that have one part of a pool together. A branch of a nest is a sharer too; see nest.go.
type sharer struct {
	Entitlement
	name  string
	pool  *pool
	flows []*flow
	// qps and floors are not kept for a branch.
	qps, floors rdma.Kbps
	// assured is how much of its floors it is given before any other sharer gets more than that.
	assured rdma.Kbps
	// level is the most that it gives one QP in the present pass. wantLevel is the level with which the first pass ended.
	level, wantLevel rdma.Kbps
	// nesting is nil until the sharer first has too little for its flows' wants.
	nesting *nesting
	// spread is nil until a nest has needed it.
	spread *spread
}

// A flow is some QPs of one host, with one claim and one route.
type flow struct {
	Claim
	host string
	qps  rdma.Kbps
	// paused is set where the floor is a limit that cannot be changed now. The QPs' pools must pay for all of it.
	paused bool
	// route has the flow's sharer in each of its pools.
	route []*sharer
	// leaves has, for each of those, the sharer whose level holds the flow: the same one, or a branch within it.
	leaves []*sharer
	// share is the result, for each QP.
	share rdma.Kbps
	// covered is how much of each QP's floor each pool on the route pays for. It is nil if all pay it all.
	covered []rdma.Kbps
	// least and most bound what the present pass adds to each QP's share.
	least, most rdma.Kbps
	// reach is what each QP would get if the pool that is now setting its levels did not hold it back.
	reach rdma.Kbps
}

// unbounded is the level of a sharer that holds no flow back.
const unbounded = rdma.MaxQPRate

func (d *division) addPool(name Pool, terms *Terms) *pool {
	p := &pool{name: name, terms: terms, rate: terms.Rate, byName: map[string]*sharer{}}
	d.pools = append(d.pools, p)
	return p
}

// sharer returns the named sharer, which it adds if that is new.
func (p *pool) sharer(name string) *sharer {
	s := p.byName[name]
	if s == nil {
		s = p.addSharer(name)
		p.byName[name] = s
	}
	return s
}

func (p *pool) addSharer(name string) *sharer {
	s := &sharer{Entitlement: p.terms.entitlement(name), name: name, pool: p}
	p.sharers = append(p.sharers, s)
	return s
}

// addFlow adds a flow that has no QPs yet.
func (d *division) addFlow(host string, claim Claim, route []*sharer) *flow {
	f := &flow{Claim: claim, host: host, route: route, leaves: route}
	d.flows = append(d.flows, f)
	for _, s := range route {
		s.flows = append(s.flows, f)
	}
	return f
}

func (f *flow) addQPs(qps rdma.Kbps) {
	f.qps += qps
	for _, s := range f.route {
		s.qps += qps
		s.floors += qps * f.Floor
		s.pool.qps += qps
		s.pool.floors += qps * f.Floor
	}
}

// placeOf returns where one of the flow's pools is on its route.
func (f *flow) placeOf(p *pool) int {
	return slices.IndexFunc(f.route, func(s *sharer) bool { return s.pool == p })
}

// solve gives each flow its share, in a pass for each purpose. Afterwards no pool's shares add up to more than its rate,
// but for floors that it does not cover.
func (d *division) solve() {
	// Taking the tightest pools first saves rounds.
	slices.SortStableFunc(d.pools, func(a, b *pool) int { return cmp.Compare(a.evenShare(), b.evenShare()) })
	for _, f := range d.flows {
		f.least = f.Floor
		f.most = clamp(f.want(), f.Floor, f.Ceiling)
	}
	d.pass(forWants)
	d.payFloors()
	for s := range d.sharers {
		s.wantLevel = s.level
	}

	hasSomeToLend := false
	for _, p := range d.pools {
		if p.strict && len(p.sharers) > 1 {
			hasSomeToLend = true
		}
		p.strict = false
	}
	if hasSomeToLend {
		for _, f := range d.flows {
			f.askFor(f.most)
		}
		d.pass(forLending)
	}

	for _, f := range d.flows {
		f.askFor(f.Ceiling)
	}
	d.pass(forHeadroom)
}

// want is the flow's Want, or for a Newcomer an even share of its tightest pool.
func (f *flow) want() rdma.Kbps {
	if f.Want != Newcomer {
		return f.Want
	}
	want := Hungry
	for _, s := range f.route {
		want = min(want, s.pool.evenShare())
	}
	return want
}

// askFor has the next pass raise the flow's share as far as a rate, unless even its floor is not paid for.
func (f *flow) askFor(rate rdma.Kbps) {
	f.least = 0
	f.most = rate - f.share
	if f.covered != nil {
		f.most = 0
	}
}

// evenShare is what each of the pool's QPs would get if all got the same.
func (p *pool) evenShare() rdma.Kbps { return p.rate / max(p.qps, 1) }

// left is what the pool has yet to give.
func (p *pool) left() rdma.Kbps { return subOrZero(p.rate+p.uncovered, p.given) }

// sharers yields the sharers of all pools, and the branches within them.
func (d *division) sharers(yield func(*sharer) bool) {
	for _, p := range d.pools {
		for _, s := range p.sharers {
			if !s.walk(yield) {
				return
			}
		}
	}
}

// purpose is what a pass is for. Guarantees count only in the first.
type purpose uint8

const (
	// forWants gives flows what they want, as far as the pools allow.
	forWants purpose = iota
	// forLending does so with what strict pools held back.
	forLending
	// forHeadroom spreads what nobody wants, so that a QP which starts to send more finds room.
	forHeadroom
)

// A round is one step of a pass, in which each stale pool sets its levels.
type round struct {
	purpose purpose
	// last is set in the last round that a pass may take. No level rises in it, so every pool that has been made to fit stays so.
	last bool
}

// maxRounds bounds a pass. Without sharers it needs a round for each bottleneck that waits on another.
// Pools whose sharers' weights pull against each other may only creep towards their answer.
const maxRounds = 64

// pass adds to each flow's share its fair part of what the pools have yet to give.
func (d *division) pass(purpose purpose) {
	for _, p := range d.pools {
		p.stale = true
	}
	for s := range d.sharers {
		s.level = unbounded
	}

	for n := 1; n <= maxRounds && d.hasStalePool(); n++ {
		for _, p := range d.pools {
			if p.stale {
				p.setLevels(round{purpose: purpose, last: n == maxRounds})
			}
		}
	}

	for _, f := range d.flows {
		f.setShare(f.share + f.allowed(nil))
	}
}

func (d *division) hasStalePool() bool {
	return slices.ContainsFunc(d.pools, func(p *pool) bool { return p.stale })
}

// setShare changes the flow's share, and with it what its pools have given.
func (f *flow) setShare(share rdma.Kbps) {
	for _, s := range f.route {
		s.pool.given = s.pool.given - f.share*f.qps + share*f.qps
	}
	f.share = share
}

// allowed is what the levels of the flow's pools allow each of its QPs. It ignores the pool except, which may be nil.
func (f *flow) allowed(except *pool) rdma.Kbps {
	most := f.most
	for _, s := range f.leaves {
		if s.pool != except {
			most = min(most, s.level)
		}
	}
	return max(most, f.least)
}

// setLevels splits what the pool has left among its sharers, and has each set its level to fit its part.
func (p *pool) setLevels(r round) {
	for _, s := range p.sharers {
		for _, f := range s.flows {
			f.reach = f.allowed(p)
		}
	}

	if len(p.sharers) == 1 {
		p.sharers[0].fill(p.left(), r)
	} else {
		amounts := split(p.left(), p.sharers, r.purpose, p.strict)
		for i, amount := range amounts {
			p.sharers[i].fill(amount, r)
		}
	}
	p.stale = false
}

// compareTightness puts first the sharer that gives a QP less, or else the one whose pool is fuller.
func compareTightness(a, b *sharer) int {
	room := func(p *pool) float64 { return float64(p.left()) / float64(max(p.rate, 1)) }
	return cmp.Or(cmp.Compare(a.wantLevel, b.wantLevel), cmp.Compare(a.level, b.level), cmp.Compare(room(a.pool), room(b.pool)))
}

// need is the least share at which the flow may be left. If its want is met, that is its want, since with less it would
// fill its limit and seem hungry. Otherwise it is its floor.
func (f *flow) need() rdma.Kbps {
	if f.Want > f.share {
		return f.Floor
	}
	return max(f.Want, f.Floor)
}
