package budget

import (
	"slices"

	"qpacer/rdma"
)

// Rebalance moves the grants one step towards max-min fairness among all QPs, and returns the grant records
// that change, by host. It lowers at once, and raises only into room for which no host is charged.
//
// written names the budgets whose policies are being stored in the same transaction. QPs that those
// limit for the first time get their fair shares straight away, since any share lowers them.
func (f *Fleet) Rebalance(written ...string) map[string]*GrantRecord {
	r := f.gather(written)
	r.solve()
	for _, p := range r.pools {
		p.grant(slices.Contains(written, p.terms.Name))
	}

	changed := map[string]*GrantRecord{}
	for _, d := range r.drafts {
		if next := r.finish(d); !next.Equal(d.GrantRecord) {
			changed[d.Name] = next
		}
	}
	return changed
}

// rebalancing is the state of one call of Rebalance.
type rebalancing struct {
	division
	fleet *Fleet
	// drafts has one for each host.
	drafts []*draft
	pools  []*fleetPool
	byPool map[Pool]*fleetPool
	// poolCounts says how many pools each budget has.
	poolCounts map[string]int
	// full names, in order, the budgets that have MaxPools pools.
	full []string
	// frozen has the budgets in which no grant may rise, because a host that may hold any part of them is Awaited and Away.
	frozen map[string]bool
	scope  scope
	// listening and away are the hosts that are charged for standard reserves.
	listening, away ReserveHolders
}

// fleetPool is a pool of a fleet budget, during a rebalance.
type fleetPool struct {
	*pool
	// frozen is as in rebalancing.
	frozen bool
	// accounts are those of the listening hosts that need a grant in the pool.
	accounts []*draftAccount

	// charged is what all hosts are charged, and chargedAway what those are that are away.
	charged, chargedAway rdma.Kbps
	// available is the budget's rate, less chargedAway.
	available rdma.Kbps
	// fullCharges is the same sum, but without scaling down the charges of the hosts that are away.
	fullCharges rdma.Kbps
	// standardReserves is what the listening hosts with no account have. reserve is for a host that has no standard one.
	standardReserves, reserve rdma.Kbps
	// crowded is set if the standard reserves would leave too little for the QPs' floors. All hosts then get reserve.
	crowded bool

	// grown is the sum of the hosts' Use.Grown.
	grown int
	// fair is what each QP of each sharer would get if all were busy.
	fair map[*sharer]rdma.Kbps
}

// gather works out what each host is charged, and sets up the division of what is left among the listening hosts.
func (f *Fleet) gather(written []string) *rebalancing {
	r := &rebalancing{fleet: f, byPool: map[Pool]*fleetPool{}, poolCounts: map[string]int{}, frozen: map[string]bool{}}
	r.openDrafts()
	r.countReserveHolders()
	r.scope = r.findScope(written)
	r.sumFullCharges()
	r.chargePools()

	for _, d := range r.drafts {
		if d.Presence == Listening {
			r.addClaims(d)
		}
	}
	for _, p := range r.pools {
		if r.scope.has(p.terms.Name) {
			r.setReserves(p)
		}
	}
	return r
}

// openDrafts begins each host's next record, and finds the budgets that are frozen.
func (r *rebalancing) openDrafts() {
	database := r.fleet.databaseState()
	for i := range r.fleet.Hosts {
		h := &r.fleet.Hosts[i]
		recovery := r.fleet.recoveryOf(h, database)
		r.drafts = append(r.drafts, r.fleet.openDraft(h, recovery))

		if recovery == Awaited && h.Presence == Away {
			for _, terms := range h.Budgets {
				r.frozen[terms.Name] = true
			}
		}
	}
}

func (r *rebalancing) countReserveHolders() {
	r.listening = ReserveHolders{}
	r.away = ReserveHolders{}
	for _, d := range r.drafts {
		switch d.Presence {
		case Listening:
			r.listening[d.split]++
		case Away:
			r.away[d.split]++
		}
	}
}

// maxChargeSum keeps a sum of charges from overflowing. It is above any budget's rate.
const maxChargeSum = 2 * rdma.MaxRate

// withCharge returns a sum of charges, in which an account's charge takes the place of its host's standard reserve.
func withCharge(sum, charge rdma.Kbps, a *draftAccount) rdma.Kbps {
	standard, _ := a.standardReserve()
	return min(sum-standard+charge, maxChargeSum)
}

// sumFullCharges sets each pool's fullCharges.
func (r *rebalancing) sumFullCharges() {
	for _, d := range r.drafts {
		for _, a := range d.accounts {
			p := r.poolOfAccount(a)
			if p != nil && d.Presence != Drained {
				p.fullCharges = withCharge(p.fullCharges, a.Charged, a)
			}
		}
	}
}

// chargePools sets what is charged in each pool.
func (r *rebalancing) chargePools() {
	for _, d := range r.drafts {
		for _, a := range d.accounts {
			p := r.poolOfAccount(a)
			if p == nil {
				continue
			}
			// Once all the charges fit a new rate, that rate may have been reported as enforced. From then on no charge
			// may be scaled down for it, or a host that went away would free room which it still holds.
			rate := p.terms.Rate
			if a.GrantRate == rate && p.fullCharges <= rate {
				a.rebaseCharge()
			}

			charge := d.Presence.Charge(&a.Account, rate)
			if d.Presence != Drained {
				p.charged = withCharge(p.charged, charge, a)
			}
			if d.Presence == Away {
				p.chargedAway = withCharge(p.chargedAway, charge, a)
			}
		}
	}
}

// poolOfAccount is poolIfRoom for an account's pool, except that a stored account keeps its pool even past MaxPools.
func (r *rebalancing) poolOfAccount(a *draftAccount) *fleetPool {
	if a.stored != nil {
		return r.poolNamed(a.Pool)
	}
	return r.poolIfRoom(a.Pool)
}

// poolIfRoom is poolNamed, but returns nil in place of a new pool that would be past MaxPools.
func (r *rebalancing) poolIfRoom(name Pool) *fleetPool {
	if known := r.byPool[name]; known != nil {
		return known
	}
	if countsTowardsLimits(name.Value) && r.poolCounts[name.Budget] >= MaxPools {
		return nil
	}
	return r.poolNamed(name)
}

// poolNamed returns a pool, which it adds if that is new. It returns nil if there is no such fleet budget.
func (r *rebalancing) poolNamed(name Pool) *fleetPool {
	if known := r.byPool[name]; known != nil {
		return known
	}
	terms := r.fleet.Budgets[name.Budget]
	if terms == nil || !terms.Fleet {
		return nil
	}

	p := &fleetPool{pool: r.addPool(name, terms), frozen: r.frozen[name.Budget]}
	if name.Value == "" {
		p.chargedAway = r.away.Sum(terms)
		p.charged = p.chargedAway + r.listening.Sum(terms)
		p.fullCharges = p.charged
	}
	r.byPool[name] = p
	r.pools = append(r.pools, p)
	r.poolCounts[name.Budget]++
	if r.poolCounts[name.Budget] == MaxPools {
		r.full = append(r.full, name.Budget)
		slices.Sort(r.full)
	}
	return p
}
