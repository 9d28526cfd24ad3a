package budget

import (
	"math/bits"
	"slices"

	"qpacer/rdma"
)

// A host with no hungry QP in a pool holds a small reserve there, so that a new QP fits before any server has heard of it.
//
// In a budget that is Everywhere, that is nearly every host, and their reserves are all alike. So they are neither stored nor
// sent. A host is told one number, its reserve split, and in each such budget it has the standard reserve unless its grant
// record has an account there. Host and server both work that out from the budget's rate, and the server charges for it.
//
// An account opens with the standard reserve as its charge, and goes when it is back to just that.
//
// A change of the rate needs no account, because reserves are a small part of the rate. After a raise they grow by less than
// the pool does, so there is room for them. After a cut some hosts still have the old ones, and those fit the old rate.

const (
	// reserveDivisor bounds the sum of a pool's reserves, to half a percent of it.
	reserveDivisor = 200
	// maxReserve bounds one host's reserve.
	maxReserve = 64 * rdma.Mbps
	// maxReserveSplit is more hosts than a fleet has.
	maxReserveSplit = 1 << 30
)

// StandardReserve returns what a host with this reserve split has of the budget where it has no account. ok is false if the
// budget or the host has no standard reserve.
func (t *Terms) StandardReserve(split int) (kbps rdma.Kbps, ok bool) {
	if t == nil || !t.Everywhere || split == 0 {
		return 0, false
	}
	return min(t.Rate/reserveDivisor/rdma.Kbps(split), maxReserve), true
}

// AccountsIn returns the host's accounts in a fleet budget. Those include one for its standard reserve, if it has that.
func (r *GrantRecord) AccountsIn(terms *Terms) []Account {
	accounts := r.Of(terms.Name)
	standard := r.standardAccount(terms)
	// The pool with no value comes first. Any others are from before the budget lost its "per".
	if standard == nil || len(accounts) > 0 && accounts[0].Pool == standard.Pool {
		return accounts
	}
	return append([]Account{*standard}, accounts...)
}

// standardAccount returns the account that the host's standard reserve stands for, or nil if it has none in the budget.
func (r *GrantRecord) standardAccount(terms *Terms) *Account {
	kbps, ok := terms.StandardReserve(r.ReserveSplit)
	if !ok {
		return nil
	}
	grant := Grant{Pool: Pool{Budget: terms.Name}, Kbps: kbps}
	return &Account{Grant: grant, Serial: r.Serial, Charged: kbps, ChargeRate: terms.Rate, Shape: terms.Shape}
}

// grantIn returns the host's grant in a fleet pool, which may be the standard reserve, or nil.
func (g *Grants) grantIn(pool Pool, terms *Terms) *Grant {
	if grant := g.find(pool); grant != nil {
		return grant
	}
	kbps, ok := terms.StandardReserve(g.ReserveSplit)
	if !ok || slices.Contains(g.Unreserved, terms.Name) {
		return nil
	}
	return &Grant{Pool: pool, Kbps: kbps}
}

// ReserveHolders counts some hosts by their reserve splits.
type ReserveHolders map[int]int

// Sum adds up the hosts' standard reserves in a budget, as if none of them had an account there.
func (h ReserveHolders) Sum(terms *Terms) (sum rdma.Kbps) {
	for split, hosts := range h {
		kbps, _ := terms.StandardReserve(split)
		sum += kbps * rdma.Kbps(hosts)
	}
	return sum
}

// reserveSplitFor returns a power of two that is not below the number of hosts. A change gives the host an account in every
// budget until it has confirmed, so the present split is kept for as long as it is less than four times that number.
func reserveSplitFor(hosts, present int) int {
	if hosts <= present && present < 4*hosts {
		return present
	}
	return 1 << bits.Len(uint(hosts-1))
}

// reviseReserveSplit gives a listening host the split that suits the fleet.
func (d *draft) reviseReserveSplit() {
	// A host keeps its reserves until it hears that its last budget has gone. If it is cut off first, the budget may come back.
	if !d.hasFleetBudget() && d.Relabelled {
		return
	}

	split := 0
	if d.KnowsStandardReserve && d.hasFleetBudget() {
		split = reserveSplitFor(len(d.fleet.Hosts), d.split)
	}
	if split == d.split {
		return
	}

	// The host goes from its old reserves to its new ones through accounts, as for any grant. Its first budgets need none:
	// they limit QPs that had no limit, so nobody has to make room.
	if d.Budgeted || d.split != 0 {
		for _, terms := range d.fleet.Budgets {
			if terms.Everywhere {
				d.account(Pool{Budget: terms.Name})
			}
		}
	}
	d.split = split
}

// openWithStandardReserve charges a new account for the standard reserve that its host has had until now.
func (d *draft) openWithStandardReserve(a *draftAccount) {
	terms := d.fleet.Budgets[a.Pool.Budget]
	soFar := GrantRecord{Serial: d.GrantRecord.Serial, ReserveSplit: d.split}
	standard := soFar.standardAccount(terms)
	if standard == nil || a.Pool != standard.Pool {
		return
	}

	a.Account = *standard
	if d.Bid.reflects(terms) {
		a.stored = standard
		return
	}
	// The host may not have the budget yet. If it is away, QPs that move into it keep their limits until it is back,
	// which they would not under a grant as small as this.
	a.Kbps = 0
	a.Serial = 0
}

// standardReserve returns what the host would have of the account's pool without the account.
func (a *draftAccount) standardReserve() (kbps rdma.Kbps, ok bool) {
	if a.Pool.Value != "" {
		return 0, false // the account is from before the budget lost its "per"
	}
	return a.draft.fleet.Budgets[a.Pool.Budget].StandardReserve(a.draft.split)
}

// isStandardReserve reports whether the account says no more than its absence would.
func (a *draftAccount) isStandardReserve() bool {
	kbps, ok := a.standardReserve()
	return ok && a.needsGrant && len(a.Parts) == 0 && a.Kbps == kbps && a.Charged == kbps
}

// setReserves sets aside the hosts' reserves, and leaves the rest of what is available to be divided.
func (r *rebalancing) setReserves(p *fleetPool) {
	p.available = subOrZero(p.terms.Rate, p.chargedAway)
	if p.name.Value == "" {
		p.standardReserves = r.listening.Sum(p.terms)
	}

	// Reserves must not be the reason why the QPs' floors do not fit. A smaller reserve takes an account on every host.
	allReserves := p.available / reserveDivisor
	if p.floors <= p.available {
		besideFloors := p.available - p.floors
		allReserves = min(allReserves, besideFloors)
		p.crowded = p.standardReserves > besideFloors
	}
	if p.crowded {
		for _, d := range r.drafts {
			if d.Presence == Listening && d.split != 0 {
				p.needGrant(d)
			}
		}
	}

	hosts := len(p.accounts)
	if p.terms.Everywhere {
		hosts = len(r.drafts)
	}
	p.reserve = min(allReserves/rdma.Kbps(max(hosts, 1)), maxReserve)

	var inAccounts rdma.Kbps
	for _, a := range p.accounts {
		standard, _ := a.standardReserve()
		p.standardReserves -= standard
		if !a.hungry() {
			inAccounts += p.reserveFor(a)
		}
	}
	p.rate = subOrZero(p.available, p.standardReserves+inAccounts)
}

// reserveFor returns the reserve of a host that has an account.
func (p *fleetPool) reserveFor(a *draftAccount) rdma.Kbps {
	standard, ok := a.standardReserve()
	if !ok || p.crowded {
		return p.reserve
	}
	return standard
}

// hungry reports whether one of the host's QPs in the pool would use up a reserve. Such a host needs none, as it can
// lower that QP to make room for a new one.
func (a *draftAccount) hungry() bool {
	for _, flows := range a.flows {
		if slices.ContainsFunc(flows, func(f *flow) bool { return f.Want == Hungry || f.Want == Newcomer }) {
			return true
		}
	}
	return false
}
