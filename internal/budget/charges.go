package budget

import (
	"slices"

	"qpacer/rdma"
)

// This file says what each host is charged, before anything is granted.

// draft is a host's next grant record, while a rebalance works on it.
type draft struct {
	*Bidder
	// serial is the highest that the host is known to have been sent.
	serial   int64
	recovery Recovery
	accounts []*draftAccount
	byPool   map[Pool]*draftAccount
	// unreported are the budgets that select the host, but whose present shape its bid does not reflect.
	unreported map[*Terms]bool
	// members stand in for the bid in the unreported budgets. They are nil if there is no such budget.
	members []Member
}

// draftAccount is an account in a draft.
type draftAccount struct {
	Account
	// stored is the account as it was before the rebalance, or nil for a new one.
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
		a = &draftAccount{Account: Account{Grant: Grant{Pool: pool}}}
		d.byPool[pool] = a
		d.accounts = append(d.accounts, a)
	}
	return a
}

// openDraft begins a host's next record, and brings its charges up to date with what it has reported.
func (f *Fleet) openDraft(h *Bidder, recovery Recovery) *draft {
	record := h.GrantRecord
	d := &draft{Bidder: h, serial: record.Serial, recovery: recovery, byPool: make(map[Pool]*draftAccount, len(record.Accounts))}
	if h.Presence == Listening {
		// The host would ignore grants with a lower serial than it has.
		d.serial = max(d.serial, h.Bid.Serial)
	}
	if recovery == Adopting {
		d.adoptBid(f)
	} else {
		d.copyStoredAccounts()
	}
	d.findUnreported()

	bidFitsRecord := recovery == Trusted && h.Bid.Serial <= record.Serial
	if h.Presence == Away && bidFitsRecord {
		d.confirmNewRates(f)
	}
	// Charges are inherited before a listening host's are lowered, so that its QPs are never left without one.
	d.inherit(f)
	if h.Presence == Listening && recovery == Trusted {
		d.lowerConfirmedCharges(f)
	}
	return d
}

func (d *draft) copyStoredAccounts() {
	for i := range d.GrantRecord.Accounts {
		stored := &d.GrantRecord.Accounts[i]
		a := d.account(stored.Pool)
		a.Account = *stored
		a.stored = stored
	}
}

// findUnreported sets unreported and members.
func (d *draft) findUnreported() {
	// New labels may move QPs to other pools of any budget, and a host that is not listening cannot say so.
	bidIsOutdated := d.Presence != Listening && d.Relabelled
	for _, terms := range d.Budgets {
		if d.Bid.reflects(terms) && !bidIsOutdated {
			continue
		}
		if d.unreported == nil {
			d.unreported = map[*Terms]bool{}
			d.members = d.Members()
		}
		d.unreported[terms] = true
	}
}

// lowerConfirmedCharges lowers the charges of a listening host, as far as its bid shows that it has lowered its limits.
func (d *draft) lowerConfirmedCharges(f *Fleet) {
	for _, a := range d.accounts {
		terms := f.Budgets[a.Pool.Budget]
		if a.stored == nil || d.unreported[terms] {
			continue
		}
		confirmed := a.ConfirmedBy(d.Bid)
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
func (d *draft) confirmNewRates(f *Fleet) {
	for _, a := range d.accounts {
		terms := f.Budgets[a.Pool.Budget]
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
// host's accounts in that budget go.
func (r *GrantRecord) Without(deleted []Member, remains func(budget string) bool) *GrantRecord {
	next := *r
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
