package budget

import (
	"cmp"
	"maps"
	"slices"

	"qpacer/rdma"
)

// A host that has yet to hear of a budget may have QPs in it that hold what was granted to them under another. The
// charge follows them on two kinds of evidence, and never because one budget went when another came:
//
//   - Budgets of one shape have the same QPs in the same pools, even QPs of which the server has not heard.
//   - The host's last report says which budgets each known QP drew on, and what limit it had.
func (b *book) inherit(f *Fleet) {
	if len(b.unreported) == 0 && !slices.ContainsFunc(b.entries, f.isOrphan) {
		return
	}
	byShape := map[uint64][]Account{}
	drawnOn := map[string][]Account{}
	for _, e := range b.entries {
		shape := b.shapeOf(e)
		byShape[shape] = append(byShape[shape], e.Account)
		if b.Bid.uses(e.Pool) {
			drawnOn[e.Pool.Budget] = append(drawnOn[e.Pool.Budget], e.Account)
		}
	}
	for _, terms := range b.Budgets {
		if terms.Fleet {
			b.inheritByShape(f, terms, byShape[terms.Shape])
		}
	}
	b.inheritByQPs(f, drawnOn)
}

// isOrphan reports whether the entry's budget has been deleted.
func (f *Fleet) isOrphan(e *entry) bool { return f.Budgets[e.Pool.Budget] == nil }

func (b *book) shapeOf(e *entry) uint64 { return cmp.Or(e.Shape, b.Bid.Shapes[e.Pool.Budget]) }

// inheritByShape charges a budget's pools for the accounts of others of its shape, unless the host has held it all along.
func (b *book) inheritByShape(f *Fleet, terms *Terms, accounts []Account) {
	confirmed := b.Bid.Shapes[terms.Name] == terms.Shape
	for _, account := range accounts {
		name := account.Pool.Budget
		// A tenant's budget has only that tenant's QPs, which its shape does not say.
		if name == terms.Name || f.TenantOf(name) != f.TenantOf(terms.Name) {
			continue
		}
		pool := Pool{Budget: terms.Name, Value: account.Pool.Value}
		own := b.byPool[pool]
		// The bid may be from before the budget was replaced by the other, and then brought back.
		replaced := f.Budgets[name] == nil && (own == nil || own.was == nil || own.Closing)
		if !confirmed || replaced {
			b.entry(pool).chargeAtLeast(account, terms)
		}
	}
}

// inheritByQPs charges the pools that known QPs have moved into. drawnOn has the accounts that are in use, by budget.
func (b *book) inheritByQPs(f *Fleet, drawnOn map[string][]Account) {
	// A host that is new or has lost its state lists QPs with no limit, though they were under budgets before the write.
	untold := b.Budgeted && len(b.Bid.Shapes) == 0
	heirs := map[*entry][]Member{}
	seats := newSeats()
	for _, m := range b.members {
		for _, draw := range m.Route.Draws {
			if !draw.Terms.Fleet || !b.unreported[draw.Terms] {
				continue
			}
			e := b.entry(seats.admit(draw).pool(""))
			heirs[e] = append(heirs[e], m)
			e.unlimited = e.unlimited || !untold && !slices.ContainsFunc(m.Drew, b.Bid.inFleetPool)
			// A floor is set with or without a grant.
			if limits := m.Limit * rdma.Kbps(m.QPs); limits > m.Claim.Floor*rdma.Kbps(m.shapers()) {
				e.inherited += limits
			}
		}
	}
	for e, members := range heirs {
		terms := f.Budgets[e.Pool.Budget]
		e.chargeAtLeast(b.partOf(bound(drawnOn, members, e.Pool), members, e.Pool, terms.Rate), terms)
	}
}

// partOf sums up the accounts from which some members have come. The host may give them all of that, so it is
// their charge. But while the host is away it shrinks to the part that they held, as it does when a budget is
// lowered: other QPs' grants must not starve this pool, and what is beyond that part shows as overcommit.
func (b *book) partOf(accounts []Account, members []Member, pool Pool, rate rdma.Kbps) (sum Account) {
	sum.Charged, sum.Of = total(accounts)
	if len(accounts) == 1 && accounts[0].Pool == pool {
		return sum
	}
	var all, theirs rdma.Kbps
	for _, account := range accounts {
		all += b.Bid.held(account.Pool)
	}
	for _, m := range members {
		if slices.ContainsFunc(m.Drew, b.Bid.inFleetPool) {
			theirs += m.Limit * rdma.Kbps(m.QPs)
		}
	}
	if theirs < all {
		sum.Of = rateOfWhich(all, theirs, max(sum.Of, rate))
	}
	return sum
}

// chargeAtLeast raises the charge to that of another account, and so too what is left of it if the host is away.
func (e *entry) chargeAtLeast(other Account, terms *Terms) {
	ours := e.shrunk(terms.Rate)
	theirs := other.shrunk(terms.Rate)
	switch {
	case other.Charged <= e.Charged && theirs <= ours:
	case other.Charged >= e.Charged && theirs >= ours:
		e.Charged = other.Charged
		e.Of = other.Of
	default:
		e.Charged = max(e.Charged, other.Charged)
		e.Of = rateOfWhich(e.Charged, max(ours, theirs), terms.Rate)
	}
}

// rateOfWhich returns the Account.Of with which a charge shrinks to a part of itself under a rate.
func rateOfWhich(charged, part, rate rdma.Kbps) rdma.Kbps {
	of := float64(rate) * float64(charged) / float64(max(part, 1))
	return rdma.Kbps(min(of, float64(rdma.MaxRate)))
}

func total(accounts []Account) (charged, of rdma.Kbps) {
	for _, account := range accounts {
		charged = min(charged+account.Charged, rdma.MaxRate)
		of = min(of+account.Of, rdma.MaxRate)
	}
	return charged, of
}

// bound returns other accounts that together bound what some members, now in a pool, may hold: those of
// one budget on which they all drew, or else of one for each. The pool's own needs no passing on.
func bound(drawnOn map[string][]Account, members []Member, pool Pool) []Account {
	common := slices.Clone(members[0].Drew)
	for _, m := range members {
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(m.Drew, name) })
	}
	if accounts := tightest(drawnOn, common, pool); accounts != nil {
		return accounts
	}
	each := map[Pool]Account{}
	for _, m := range members {
		for _, account := range tightest(drawnOn, m.Drew, pool) {
			each[account.Pool] = account
		}
	}
	delete(each, pool)
	return slices.Collect(maps.Values(each))
}

// tightest returns the accounts of that budget, among those named, for which the host is charged least.
// A report does not say in which of a budget's pools a QP was, so all count, unless one has the new pool's value.
func tightest(drawnOn map[string][]Account, names []string, pool Pool) (best []Account) {
	least := rdma.MaxRate + 1
	for _, name := range names {
		accounts := drawnOn[name]
		if i := slices.IndexFunc(accounts, func(a Account) bool { return a.Pool.Value == pool.Value }); i >= 0 {
			accounts = accounts[i : i+1]
			if name == pool.Budget {
				return accounts
			}
		}
		if charged, _ := total(accounts); len(accounts) > 0 && charged < least {
			best = accounts
			least = charged
		}
	}
	return best
}
