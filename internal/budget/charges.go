package budget

import (
	"slices"

	"qpacer/rdma"
)

// This file says what each host is charged, before anything is granted.

// draft is a host's next grant record, while a rebalance works on it.
type draft struct {
	*Bidder
	fleet *Fleet
	// split is the host's reserve split.
	split int
	// serial is the highest that the host is known to have been sent.
	serial   int64
	recovery Recovery
	accounts []*draftAccount
	byPool   map[Pool]*draftAccount
	// hasUnreported is set if isUnreported holds for some budget. members then stand in for the bid in such budgets.
	hasUnreported bool
	members       []Member
}

// draftAccount is an account in a draft.
type draftAccount struct {
	Account
	draft *draft
	// stored is the account as it was before the rebalance, or nil for a new one. A standard reserve counts as stored.
	stored *Account
	// needsGrant is set once the host is known to need a grant in the pool.
	needsGrant bool
	// hasUnlimitedQPs is set where some of the host's QPs in the pool are under no grant yet.
	hasUnlimitedQPs bool
	// inherited is the sum of the last reported limits of the QPs that have moved into the pool.
	inherited rdma.Kbps
	// flows are the host's in the pool, by sharer.
	flows map[*sharer][]*flow
}

// account returns the host's account in a pool, which it opens if there is none.
func (d *draft) account(pool Pool) *draftAccount {
	a := d.byPool[pool]
	if a == nil {
		a = d.add(Account{Grant: Grant{Pool: pool}})
		d.openWithStandardReserve(a)
	}
	return a
}

func (d *draft) add(account Account) *draftAccount {
	a := &draftAccount{Account: account, draft: d}
	d.byPool[a.Pool] = a
	d.accounts = append(d.accounts, a)
	return a
}

// openDraft begins a host's next record, and brings its charges up to date with what it has reported.
func (f *Fleet) openDraft(h *Bidder, recovery Recovery) *draft {
	record := h.GrantRecord
	d := &draft{Bidder: h, fleet: f, serial: record.Serial, recovery: recovery, byPool: make(map[Pool]*draftAccount, len(record.Accounts))}
	if h.Presence == Listening {
		// The host would ignore grants with a lower serial than it has.
		d.serial = max(d.serial, h.Bid.Serial)
	}
	if recovery == Adopting {
		d.adoptBid()
	} else {
		d.copyStoredAccounts()
	}
	d.findUnreported()

	bidFitsRecord := recovery == Trusted && h.Bid.Serial <= record.Serial
	if h.Presence == Away && bidFitsRecord {
		d.confirmNewRates()
	}
	// Charges are inherited before a listening host's are lowered, so that its QPs are never left without one.
	d.inherit()
	if h.Presence == Listening && recovery == Trusted {
		d.lowerConfirmedCharges()
	}
	if h.Presence == Listening {
		d.reviseReserveSplit()
	}
	return d
}

func (d *draft) copyStoredAccounts() {
	d.split = d.GrantRecord.ReserveSplit
	for i := range d.GrantRecord.Accounts {
		stored := &d.GrantRecord.Accounts[i]
		d.add(*stored).stored = stored
	}
}

// findUnreported sets hasUnreported and members.
func (d *draft) findUnreported() {
	if d.HoldsAllBudgets && !d.bidIsOutdated() {
		return
	}
	d.hasUnreported = slices.ContainsFunc(d.Budgets, d.bidMisses)
	if d.hasUnreported {
		d.members = d.Members()
	}
}

// bidIsOutdated is set where new labels may have moved QPs to other pools of any budget, and the host cannot say so.
func (d *draft) bidIsOutdated() bool { return d.Presence != Listening && d.Relabelled }

func (d *draft) bidMisses(terms *Terms) bool { return d.bidIsOutdated() || !d.Bid.reflects(terms) }

// isUnreported reports whether a budget, which may be nil, selects the host, while the bid cannot speak for it.
func (d *draft) isUnreported(terms *Terms) bool {
	return d.hasUnreported && terms != nil && d.bidMisses(terms) && d.terms(terms.Name) != nil
}

// lowerConfirmedCharges lowers the charges of a listening host, as far as its bid shows that it has lowered its limits.
func (d *draft) lowerConfirmedCharges() {
	for _, a := range d.accounts {
		terms := d.fleet.Budgets[a.Pool.Budget]
		if a.stored == nil || d.isUnreported(terms) {
			continue
		}
		confirmed := a.ConfirmedBy(d.Bid)
		if a.Closing {
			// The account may have closed while the host was away, so that it still goes by its standard reserve.
			standard, _ := a.standardReserve()
			confirmed = max(confirmed, standard)
		}
		if confirmed >= a.Charged {
			continue
		}
		a.Charged = confirmed
		if terms != nil && a.Charged == a.Kbps {
			a.ChargeRate = terms.Rate
		}
	}
}

// confirmNewRates takes in what a host confirmed of a budget's new rate just before it went away. Such a host has lowered
// its limits for that rate already, so its charge must not be scaled down for it again.
func (d *draft) confirmNewRates() {
	for _, a := range d.accounts {
		terms := d.fleet.Budgets[a.Pool.Budget]
		if a.GrantRate == 0 || terms == nil || !d.Bid.reflects(terms) {
			continue
		}
		a.Charged = a.ConfirmedBy(d.Bid)
		if a.Charged == a.Kbps {
			a.rebaseCharge()
		}
	}
}

// Without returns a host's record once one of its devices has been deleted. The host is no longer charged for the limits
// of the deleted device's members. remains reports whether another of its devices draws on a budget: if none does, the
// host's accounts in that budget go. If the device was the last that can enforce, so do its standard reserves.
func (r *GrantRecord) Without(deleted []Member, remains func(budget string) bool, wasLast bool) *GrantRecord {
	next := *r
	if wasLast {
		next.ReserveSplit = 0
	}
	next.Serial = r.Serial + 1
	next.Accounts = nil
	for _, account := range r.Accounts {
		for _, m := range deleted {
			if m.wasIn(account.Pool) {
				account.Charged = subOrZero(account.Charged, m.held())
			}
		}
		if account.Kbps > account.Charged {
			account.Kbps = account.Charged
			account.Serial = next.Serial
		}
		if remains(account.Pool.Budget) {
			next.Accounts = append(next.Accounts, account)
		}
	}
	return &next
}

// wasIn reports whether the QPs drew on a pool. A report names only their budgets, so they are taken to have been in the
// pool unless their present route leads to another pool of that budget.
func (m *Member) wasIn(pool Pool) bool {
	isOtherPool := func(d Draw) bool { return d.Terms.Name == pool.Budget && d.Value != pool.Value }
	return slices.Contains(m.Drew, pool.Budget) && !slices.ContainsFunc(m.Route.Draws, isOtherPool)
}
