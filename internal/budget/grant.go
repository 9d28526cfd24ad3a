package budget

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"qpacer/rdma"
)

// This file turns the shares of a solved rebalance into grants.

// fairGrant is the grant that a host should come to have: a part for each sharer, and something spare.
type fairGrant struct {
	parts []Part
	// bands has the size of each part, and then that of the spare.
	bands []band
}

// sizeParts gives each part the value of its band, and returns the size of the whole grant.
func (g *fairGrant) sizeParts() (kbps rdma.Kbps) {
	for i := range g.parts {
		g.parts[i].Kbps = g.bands[i].value
	}
	for _, b := range g.bands {
		kbps += b.value
	}
	return kbps
}

// grant sets the grants of the pool's listening hosts. written says that the budget is being stored in the same transaction.
func (p *fleetPool) grant(written bool) {
	fairGrants := p.fairGrants()
	rate := p.terms.Rate
	var keptByAll rdma.Kbps
	for _, a := range p.accounts {
		keptByAll += a.keptWhileFrozen(rate)
	}

	for i, a := range p.accounts {
		kbps := fairGrants[i].sizeParts()
		switch {
		case written && a.hasUnlimitedQPs:
			// Any grant lowers QPs that had no limit, so the host need not wait for room.
		case !written && a.isBeingLowered(rate):
			// If each step replaced the grant, a host that answers more slowly than steps come would never confirm one.
			continue
		case p.frozen:
			// No grant may rise, so none that fell could come back. They fall only to fit the rate, all in one proportion.
			kbps = portion(a.keptWhileFrozen(rate), min(keptByAll, subOrZero(rate, p.standardReserves)), max(keptByAll, 1))
		default:
			kbps = min(kbps, p.mostFor(a))
		}
		p.setGrant(a, kbps, fairGrants[i].parts)
	}
}

// fairGrants returns one for each of the pool's accounts, fitted together into what is available.
func (p *fleetPool) fairGrants() []fairGrant {
	p.fair = p.ifAllBusy()
	grants := make([]fairGrant, len(p.accounts))
	var bands []*band
	for i, a := range p.accounts {
		grants[i] = p.fairGrantFor(a)
		for j := range grants[i].bands {
			bands = append(bands, &grants[i].bands[j])
		}
	}
	fit(bands, subOrZero(p.available, p.standardReserves))
	return grants
}

// setGrant gives an account its grant. The charge rises with the grant, but does not fall with it.
func (p *fleetPool) setGrant(a *draftAccount, kbps rdma.Kbps, parts []Part) {
	tooSmall := slices.ContainsFunc(parts, func(part Part) bool { return part.TooSmall })
	a.Grant = Grant{Pool: a.Pool, Kbps: kbps, Parts: parts, TooSmall: tooSmall}

	if kbps >= a.Charged {
		p.charged += kbps - a.Charged
		a.Charged = kbps
		a.ChargeRate = p.terms.Rate
	}
	a.GrantRate = 0
	if a.ChargeRate != p.terms.Rate {
		a.GrantRate = p.terms.Rate
	}
}

// mostFor is the highest grant that a host can have now: its own charge, and the room for which nobody is charged.
func (p *fleetPool) mostFor(a *draftAccount) rdma.Kbps {
	if p.charged > p.terms.Rate {
		// There is no room. A charge is only an upper bound, so granting all of it might raise the host.
		return a.surelyHeld()
	}
	return a.Charged + p.terms.Rate - p.charged
}

// surelyHeld is what the host is known to have of the pool, by a grant or in the limits of QPs that have moved into it.
func (a *draftAccount) surelyHeld() rdma.Kbps { return min(max(a.Kbps, a.inherited), a.Charged) }

// isBeingLowered reports whether the host has yet to hear of a lower grant, which was made under the budget's present rate.
func (a *draftAccount) isBeingLowered(rate rdma.Kbps) bool {
	isUnconfirmed := a.stored != nil && !a.Closing && a.Charged > a.Kbps && a.draft.Bid.Serial < a.Serial
	return isUnconfirmed && cmp.Or(a.GrantRate, a.ChargeRate) == rate
}

// keptWhileFrozen is what the host keeps of a frozen pool with this rate.
func (a *draftAccount) keptWhileFrozen(rate rdma.Kbps) rdma.Kbps {
	return min(a.surelyHeld(), a.scaledCharge(rate))
}

// fairGrantFor sums up one host's shares in the pool. What is near enough to its present grant stays as it is.
func (p *fleetPool) fairGrantFor(a *draftAccount) (g fairGrant) {
	if _, ok := a.standardReserve(); ok && len(a.flows) == 0 && !p.crowded {
		return fairGrant{bands: []band{exactly(p.reserveFor(a))}} // so that the account can go
	}

	var largestShare, presentParts rdma.Kbps
	byName := func(a, b *sharer) int { return strings.Compare(a.name, b.name) }
	for _, s := range slices.SortedFunc(maps.Keys(a.flows), byName) {
		paths := flowsByPart(a.flows[s])
		for _, path := range slices.Sorted(maps.Keys(paths)) {
			present, _ := a.part(s.name, path)
			presentParts += present.Kbps

			part := p.describe(paths[path])
			part.Sharer = s.name
			part.Path = path
			part.Fair = coarseFair(present.Fair, p.fair[s])
			g.parts = append(g.parts, part)
			g.bands = append(g.bands, p.bandFor(paths[path], present.Kbps))
		}
		for _, f := range a.flows[s] {
			largestShare = max(largestShare, f.share)
		}
	}

	spare := p.spareFor(a, largestShare)
	presentSpare := subOrZero(a.Kbps, presentParts)
	g.bands = append(g.bands, newBand(presentSpare, spare/2, spare, spare*2))
	return g
}

// spareFor returns what a host is granted beyond its shares. A pool that holds nobody back has some left over. With room
// for one more QP like its largest, the host can take in a new QP without a rebalance.
func (p *fleetPool) spareFor(a *draftAccount, largestShare rdma.Kbps) rdma.Kbps {
	leftOver := subOrZero(p.rate, p.given)
	spare := min(leftOver/rdma.Kbps(len(p.accounts)), largestShare)
	if spare < narrow.of(largestShare) {
		spare = 0 // it is only what rounding left
	}
	if !a.hungry() {
		spare += p.reserveFor(a)
	}
	return spare
}

// flowsByPart groups one sharer's flows on one host by the part of the grant that they get. As a rule they all get one part,
// whose path is 0. Where a nest has divided them, each path gets its own.
func flowsByPart(flows []*flow) map[Path][]*flow {
	if slices.ContainsFunc(flows, (*flow).nested) {
		paths := map[Path][]*flow{}
		for _, f := range flows {
			path := f.path()
			paths[path] = append(paths[path], f)
		}
		if len(paths) > 1 {
			return paths
		}
	}
	return map[Path][]*flow{0: flows}
}

// describe returns the part for some flows with HeldElsewhere and TooSmall set, which their host could not work out.
func (p *fleetPool) describe(flows []*flow) Part {
	part := Part{HeldElsewhere: true}
	for _, f := range flows {
		place := f.placeOf(p.pool)
		tightest := slices.MinFunc(f.leaves, compareTightness)
		if compareTightness(tightest, f.leaves[place]) >= 0 {
			part.HeldElsewhere = false
		}
		if f.isShort(place) && f.shortAtFullRate(place, p.available) {
			part.TooSmall = true
		}
	}
	return part
}

// bandFor returns the band of the part that some flows of one host need. present is the part's size so far.
func (p *fleetPool) bandFor(flows []*flow, present rdma.Kbps) band {
	var fair, floors, needs, largestShare rdma.Kbps
	for _, f := range flows {
		covered := f.share - f.uncovered(f.placeOf(p.pool), f.share)
		fair += covered * f.qps
		floors += f.Floor * f.qps
		needs += f.need() * f.qps
		largestShare = max(largestShare, f.share)
	}
	tolerance := toleranceFor(p.grown, p.qps)

	if fair < floors {
		// The part must stay below the floors, or the host would take them to be paid for.
		slack := tolerance.of(fair)
		return newBand(present, fair-slack, fair, min(fair+slack, floors-1))
	}

	// The host's own division puts all of any error on its largest shares, so the tolerance is of those alone.
	var largeShares rdma.Kbps
	for _, f := range flows {
		if f.share >= largestShare-largestShare/4 {
			largeShares += f.share * f.qps
		}
	}
	slack := tolerance.of(largeShares)
	low := max(fair-slack, needs-narrow.of(needs), floors)
	return newBand(present, low, fair, fair+slack)
}

// coarseFair returns a part's Fair, given the present one and the exact figure. It seldom changes, as that rewrites the
// grants of all the sharer's hosts.
func coarseFair(present, exact rdma.Kbps) rdma.Kbps {
	if present <= exact && present >= exact-exact/3 {
		return present
	}
	return exact - exact/8
}
