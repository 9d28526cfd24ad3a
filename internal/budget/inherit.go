package budget

import (
	"cmp"
	"maps"
	"slices"

	"qpacer/rdma"
)

// When policies change, QPs move into a budget of which their host has yet to hear. They still hold what was granted to
// them under their old budget, so the new one must inherit that charge. A charge follows them on two kinds of evidence,
// and never just because one budget went when another came:
//
//   - Budgets of one shape have the same QPs in the same pools, even QPs of which the server has not heard.
//   - The host's last report says which budgets each known QP drew on, and what limit it had.

// inherit charges the host in the pools into which its QPs have moved.
func (d *draft) inherit() {
	isOfDeletedBudget := func(a *draftAccount) bool { return d.fleet.Budgets[a.Pool.Budget] == nil }
	if !d.hasUnreported && !slices.ContainsFunc(d.accounts, isOfDeletedBudget) {
		return
	}

	// These are copies, so that a charge which is inherited below is not passed on again.
	byShape := map[uint64][]Account{}
	inUse := accountsByBudget{}
	for _, a := range d.accounts {
		shape := d.shapeOf(a)
		byShape[shape] = append(byShape[shape], a.Account)
		if d.Bid.uses(a.Pool) {
			inUse[a.Pool.Budget] = append(inUse[a.Pool.Budget], a.Account)
		}
	}

	for _, terms := range d.Budgets {
		if terms.Fleet {
			d.inheritByShape(terms, byShape[terms.Shape])
		}
	}
	d.inheritByQPs(inUse)
}

// shapeOf returns the shape of an account's budget. Where the account does not say, the bid may.
func (d *draft) shapeOf(a *draftAccount) uint64 { return cmp.Or(a.Shape, d.Bid.Shapes[a.Pool.Budget]) }

// inheritByShape charges a budget's pools for the host's accounts in other budgets of the same shape, unless the host has
// held the budget all along.
func (d *draft) inheritByShape(terms *Terms, sameShape []Account) {
	hostHoldsBudget := d.Bid.reflects(terms)
	for _, source := range sameShape {
		name := source.Pool.Budget
		// A tenant's budget has only that tenant's QPs, which its shape does not say.
		if name == terms.Name || d.fleet.TenantOf(name) != d.fleet.TenantOf(terms.Name) {
			continue
		}

		// A bid that names the budget may be from before the source replaced it, and it then replaced the source again.
		pool := Pool{Budget: terms.Name, Value: source.Pool.Value}
		own := d.byPool[pool]
		hasOwnGrant := own != nil && own.stored != nil && !own.Closing
		replacesSource := d.fleet.Budgets[name] == nil && !hasOwnGrant

		if !hostHoldsBudget || replacesSource {
			d.account(pool).chargeAtLeast(source, terms)
		}
	}
}

// inheritByQPs charges the pools into which known QPs have moved. inUse has the accounts in which the bid has QPs.
func (d *draft) inheritByQPs(inUse accountsByBudget) {
	// A host that is new or has lost its state lists QPs with no limit, though they were under budgets before the write.
	// They must wait for room like any other.
	lacksItsBudgets := d.Budgeted && len(d.Bid.Shapes) == 0

	arrivals := map[*draftAccount][]Member{}
	admission := newAdmission()
	for _, m := range d.members {
		for _, draw := range m.Route.Draws {
			if !draw.Terms.Fleet || !d.isUnreported(draw.Terms) {
				continue
			}
			draw = admission.admit(draw)
			a := d.account(draw.pool(""))
			arrivals[a] = append(arrivals[a], m)

			if !lacksItsBudgets && !d.wasUnderGrant(&m) {
				a.hasUnlimitedQPs = true
			}
			// A floor is set with or without a grant, so only a higher limit shows that there was one.
			floors := m.Claim.Floor * rdma.Kbps(m.shapers())
			if m.held() > floors {
				a.inherited += m.held()
			}
		}
	}

	for a, members := range arrivals {
		terms := d.fleet.Budgets[a.Pool.Budget]
		sources := inUse.sourcesOf(members, a.Pool)
		charge := d.inheritedCharge(sources, members, a.Pool, terms.Rate)
		a.chargeAtLeast(charge, terms)
	}
}

// wasUnderGrant reports whether some QPs drew on a fleet budget at the time of the host's last report.
func (d *draft) wasUnderGrant(m *Member) bool { return slices.ContainsFunc(m.Drew, d.Bid.inFleetPool) }

// inheritedCharge returns the charge for some members that have moved into a pool from the source accounts. The host may
// give those members all of the sources' grants, so Charged is the sum of the sources' charges.
//
// While the host is away, that much could starve the new pool for the sake of other QPs' grants. So ChargeRate is chosen to
// scale the charge down to the part that the members held. What is beyond that part shows as overcommit.
func (d *draft) inheritedCharge(sources []Account, members []Member, pool Pool, rate rdma.Kbps) (charge Account) {
	charge.Charged, charge.ChargeRate = total(sources)
	if len(sources) == 1 && sources[0].Pool == pool {
		return charge // they have not moved
	}

	var heldByAll, heldByMembers rdma.Kbps
	for _, source := range sources {
		heldByAll += d.Bid.held(source.Pool)
	}
	for _, m := range members {
		if d.wasUnderGrant(&m) {
			heldByMembers += m.held()
		}
	}
	if heldByMembers < heldByAll {
		charge.ChargeRate = chargeRateFor(heldByAll, heldByMembers, max(charge.ChargeRate, rate))
	}
	return charge
}

// chargeAtLeast raises the account's charge to that of another. It does so both for the full charge and for the scaled one,
// which counts while the host is away.
func (a *draftAccount) chargeAtLeast(other Account, terms *Terms) {
	ourScaled := a.scaledCharge(terms.Rate)
	otherScaled := other.scaledCharge(terms.Rate)
	switch {
	case other.Charged <= a.Charged && otherScaled <= ourScaled:
		// Both are high enough already.
	case other.Charged >= a.Charged && otherScaled >= ourScaled:
		a.Charged = other.Charged
		a.ChargeRate = other.ChargeRate
	default:
		a.Charged = max(a.Charged, other.Charged)
		a.ChargeRate = chargeRateFor(a.Charged, max(ourScaled, otherScaled), terms.Rate)
	}
}

// chargeRateFor returns the Account.ChargeRate with which a full charge comes out as scaled, under a budget's rate.
func chargeRateFor(full, scaled, rate rdma.Kbps) rdma.Kbps {
	chargeRate := float64(rate) * float64(full) / float64(max(scaled, 1))
	return rdma.Kbps(min(chargeRate, float64(rdma.MaxRate)))
}

// total adds up some accounts' Charged and ChargeRate.
func total(accounts []Account) (charged, chargeRate rdma.Kbps) {
	for _, account := range accounts {
		charged = min(charged+account.Charged, rdma.MaxRate)
		chargeRate = min(chargeRate+account.ChargeRate, rdma.MaxRate)
	}
	return charged, chargeRate
}

// accountsByBudget is some of one host's accounts, by the names of their budgets.
type accountsByBudget map[string][]Account

// sourcesOf returns accounts that together bound what some members, now in a pool, may hold. They are those of one budget
// on which all the members drew, or else those of one budget for each member.
func (b accountsByBudget) sourcesOf(members []Member, pool Pool) []Account {
	common := slices.Clone(members[0].Drew)
	for _, m := range members {
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(m.Drew, name) })
	}
	if sources := b.tightest(common, pool); sources != nil {
		return sources
	}

	sources := map[Pool]Account{}
	for _, m := range members {
		for _, account := range b.tightest(m.Drew, pool) {
			sources[account.Pool] = account
		}
	}
	delete(sources, pool) // the pool has its own charge already
	return slices.Collect(maps.Values(sources))
}

// tightest returns the accounts of the one named budget for which the host is charged least, or the pool's own account if
// its budget is among them. A report does not say in which of a budget's pools a QP was. So all of a budget's accounts
// count, unless one has the same value as the pool.
func (b accountsByBudget) tightest(names []string, pool Pool) (best []Account) {
	least := rdma.MaxRate + 1
	for _, name := range names {
		accounts := b[name]
		sameValue := slices.IndexFunc(accounts, func(a Account) bool { return a.Pool.Value == pool.Value })
		if sameValue >= 0 {
			accounts = accounts[sameValue : sameValue+1]
			if name == pool.Budget {
				return accounts
			}
		}

		charged, _ := total(accounts)
		if len(accounts) > 0 && charged < least {
			best = accounts
			least = charged
		}
	}
	return best
}
