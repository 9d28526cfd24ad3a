package budget

import (
	"slices"

	"qpacer/rdma"
)

// This file turns a listening host's bid into the flows that a rebalance divides among.

// bidReader adds one listening host's flows to a rebalance.
type bidReader struct {
	*rebalancing
	draft *draft
	// devicePools are the host's pools of device budgets. They get no grant, but they bound what its QPs can use.
	devicePools map[Pool]*pool
}

// drawTarget is what a draw leads to in a rebalance. The zero drawTarget is for a draw that does not count.
type drawTarget struct {
	sharer *sharer
	// account is the host's in the pool. It is nil for a device's pool.
	account *draftAccount
}

// bidRoute is what the draws of some QPs lead to. It leaves out those that do not count.
type bidRoute struct {
	sharers  []*sharer
	accounts []*draftAccount
}

func (r *bidRoute) add(target drawTarget) {
	if target.sharer != nil {
		r.sharers = append(r.sharers, target.sharer)
		r.accounts = append(r.accounts, target.account)
	}
}

// addClaims adds a listening host's flows, and notes in which pools it needs a grant.
func (r *rebalancing) addClaims(d *draft) {
	reader := bidReader{rebalancing: r, draft: d, devicePools: map[Pool]*pool{}}
	reader.addBid()
	reader.addMembers()
	reader.addReserves()
}

// addReserves notes the pools in which the host needs a grant even with no QP there.
func (r *bidReader) addReserves() {
	d := r.draft
	for _, name := range d.Reserves {
		r.needGrant(name)
	}
	if d.split == 0 {
		for _, terms := range d.Budgets {
			if terms.Everywhere {
				r.needGrant(Pool{Budget: terms.Name})
			}
		}
	}

	for _, a := range d.accounts {
		_, replacesStandardReserve := a.standardReserve()
		// If a grant in a frozen budget were given up, it could not be granted again.
		isFrozen := r.frozen[a.Pool.Budget] && !a.Closing && d.terms(a.Pool.Budget) != nil
		if replacesStandardReserve || isFrozen {
			r.needGrant(a.Pool)
		}
	}
}

// addBid adds the flows of the host's bid, for no more QPs than the host has listed.
func (r *bidReader) addBid() {
	targets := r.targetsOfUses()
	unclaimed := r.draft.QPs
	var route bidRoute
	flows := r.draft.Bid.Flows
	for i, flow := range flows {
		if i == 0 || !slices.Equal(flow.Uses, flows[i-1].Uses) { // flows with the same uses are neighbours
			route = bidRoute{}
			for _, use := range flow.Uses {
				route.add(targets[use])
			}
		}
		qps := min(int(flow.QPs), unclaimed)
		unclaimed -= qps
		r.add(flow.Claim, qps, route)
	}
}

// targetsOfUses returns a target for each of the bid's uses. A use counts only if it is credible, its budget selects the
// host, and the bid reflects that budget's present shape.
func (r *bidReader) targetsOfUses() []drawTarget {
	d := r.draft
	targets := make([]drawTarget, len(d.Bid.Uses))
	for name := range d.Bid.budgets {
		terms := d.terms(name)
		if terms == nil || !r.scope.has(name) || d.isUnreported(terms) {
			continue
		}
		for i, use := range d.Bid.Credible(terms, d.HasDevice) {
			draw := Draw{Terms: terms, Value: use.Pool.Value, Sharer: use.Sharer}
			targets[i] = r.targetOf(draw, use.Pool.Device)
			if p := r.byPool[use.Pool]; p != nil {
				p.grown += max(min(int(use.Grown), d.QPs), -d.QPs)
			}
		}
	}
	return targets
}

// addMembers adds flows for the budgets that the bid does not reflect yet. It takes all their QPs to be hungry.
func (r *bidReader) addMembers() {
	if len(r.draft.members) == 0 {
		return
	}
	admission := newAdmission()
	for _, m := range r.draft.members {
		var route bidRoute
		for _, draw := range m.Route.Draws {
			if r.draft.isUnreported(draw.Terms) {
				draw = admission.admit(draw)
				route.add(r.targetOf(draw, m.Route.Device))
			}
		}
		claim := Claim{Floor: m.Claim.Floor, Want: Hungry, Ceiling: m.Claim.Ceiling}
		r.add(claim, m.shapers(), route)
	}
}

// targetOf returns what a draw on one of the host's devices leads to. In a fleet pool the host then needs a grant.
func (r *bidReader) targetOf(draw Draw, device string) drawTarget {
	name := draw.pool(device)
	if !draw.Terms.Fleet {
		if r.devicePools[name] == nil {
			r.devicePools[name] = r.addPool(name, draw.Terms)
		}
		return drawTarget{sharer: r.devicePools[name].sharer(draw.Sharer)}
	}

	p, account := r.needGrant(name)
	if p == nil {
		return drawTarget{}
	}
	return drawTarget{sharer: p.sharer(draw.Sharer), account: account}
}

// needGrant notes that the host needs a grant in a pool, and returns the pool and the host's account there. Both are nil
// if there can be no such pool, or it is not being divided.
func (r *bidReader) needGrant(name Pool) (*fleetPool, *draftAccount) {
	if !r.scope.has(name.Budget) {
		return nil, nil
	}
	p := r.poolIfRoom(name)
	if p == nil {
		return nil, nil
	}
	return p, p.needGrant(r.draft)
}

// needGrant notes that a listening host needs a grant in the pool, and returns its account.
func (p *fleetPool) needGrant(d *draft) *draftAccount {
	a := d.account(p.name)
	if !a.needsGrant {
		a.needsGrant = true
		p.accounts = append(p.accounts, a)
	}
	return a
}

// add makes a flow of some QPs with one claim, and enters it in the host's account in each of its fleet pools.
func (r *bidReader) add(claim Claim, qps int, route bidRoute) {
	if qps == 0 || len(route.sharers) == 0 {
		return
	}

	claim.Floor = min(claim.Floor, r.draft.Floor)
	f := r.addFlow(r.draft.Name, claim, route.sharers)
	f.addQPs(rdma.Kbps(qps))

	for place, a := range route.accounts {
		if a == nil {
			continue
		}
		if a.flows == nil {
			a.flows = map[*sharer][]*flow{}
		}
		s := route.sharers[place]
		a.flows[s] = append(a.flows[s], f)
	}
}
