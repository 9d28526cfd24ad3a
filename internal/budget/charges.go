package budget

import (
	"maps"
	"slices"

	"qpacer/rdma"
)

// This file says what each host is charged, before anything is granted.

// Member is some like QPs of a host, as its last report listed them.
type Member struct {
	// Route is what they draw on under the present policies, and Drew names the budgets that they were reported to.
	Route *Route
	Drew  []string
	// Limit is the one that each was reported to have, or 0. Claim's Want is not used.
	Claim Claim
	Limit rdma.Kbps
	QPs   uint32
	// Shared is set where they would spend from one shaper. Claim is then that shaper's.
	Shared bool
}

// shapers is how many claims the member makes.
func (m *Member) shapers() int {
	if m.Shared {
		return 1
	}
	return int(m.QPs)
}

// UsesOf stands in for a bid that does not reflect a budget yet. It reports whether all its QPs have a limit.
func UsesOf(terms *Terms, members []Member) (uses []Use, limited bool) {
	byKey := map[useKey]Use{}
	seats := newSeats()
	limited = true
	for _, m := range members {
		for _, draw := range m.Route.Draws {
			if draw.Terms.Name != terms.Name {
				continue
			}
			draw = seats.admit(draw)
			key := useKey{draw.pool(m.Route.Device), draw.Sharer}
			use := byKey[key]
			byKey[key] = Use{Pool: key.pool, Sharer: key.sharer, QPs: use.QPs + m.QPs, Unmeasured: use.QPs + m.QPs, Held: use.Held + m.Limit*rdma.Kbps(m.QPs)}
			limited = limited && m.Limit != 0
		}
	}
	return slices.SortedFunc(maps.Values(byKey), Use.compare), limited
}

// book is a host's grant record while it is worked on.
type book struct {
	*Bidder
	serial   int64
	recovery Recovery
	entries  []*entry
	byPool   map[Pool]*entry
	// unreported are the budgets that select the host, but whose present shape its bid does not reflect.
	unreported map[*Terms]bool
	members    []Member
}

// entry is an account while it is worked on.
type entry struct {
	Account
	book *book
	// was is the account as stored, or nil for a new one.
	was *Account
	// wanted is set once the host is known to need a grant in the pool.
	wanted bool
	// unlimited is set where some of the host's QPs in the pool are under no grant yet.
	unlimited bool
	// inherited is the sum of the limits that the host last reported of QPs which have moved into the pool.
	inherited rdma.Kbps
	// flows are the host's in the pool, by sharer.
	flows map[*sharer][]*flow
}

func (b *book) entry(pool Pool) *entry {
	e := b.byPool[pool]
	if e == nil {
		e = &entry{Account: Account{Grant: Grant{Pool: pool}}, book: b}
		b.byPool[pool], b.entries = e, append(b.entries, e)
	}
	return e
}

// open brings a host's charges up to date with what it has reported.
func (f *Fleet) open(h *Bidder, recovery Recovery) *book {
	b := &book{Bidder: h, serial: h.GrantRecord.Serial, recovery: recovery, byPool: make(map[Pool]*entry, len(h.GrantRecord.Accounts))}
	if h.Presence == Listening {
		b.serial = max(b.serial, h.Bid.Serial) // or the host would ignore its next grants
	}
	if recovery == Adopting {
		b.adopt(f)
	} else {
		for i := range h.GrantRecord.Accounts {
			e := b.entry(h.GrantRecord.Accounts[i].Pool)
			e.Account = h.GrantRecord.Accounts[i]
			e.was = &h.GrantRecord.Accounts[i]
		}
	}
	for _, terms := range h.Budgets {
		if h.Bid.Shapes[terms.Name] != terms.Shape || h.Presence != Listening && h.Relabelled {
			if b.unreported == nil {
				b.unreported = map[*Terms]bool{}
				b.members = h.Members()
			}
			b.unreported[terms] = true
		}
	}
	if h.Presence == Away && recovery == Trusted && h.Bid.Serial <= h.GrantRecord.Serial {
		b.settleLowered(f)
	}
	b.inherit(f)
	if h.Presence == Listening && recovery == Trusted {
		b.settle(f)
	}
	return b
}

// settle lowers the charges for grants that the host has confirmed.
func (b *book) settle(f *Fleet) {
	for _, e := range b.entries {
		terms := f.Budgets[e.Pool.Budget]
		if e.was == nil || b.unreported[terms] {
			continue
		}
		if charged := e.ConfirmedBy(b.Bid); charged < e.Charged {
			e.Charged = charged
			if terms != nil && charged == e.Kbps {
				e.Of = terms.Rate
			}
		}
	}
}

// settleLowered books what a host confirmed of a new rate just before it went away. Its charge must not shrink for that rate again.
func (b *book) settleLowered(f *Fleet) {
	for _, e := range b.entries {
		terms := f.Budgets[e.Pool.Budget]
		if e.Under == 0 || terms == nil || b.Bid.Shapes[terms.Name] != terms.Shape {
			continue
		}
		e.Charged = e.ConfirmedBy(b.Bid)
		if e.Charged == e.Kbps {
			e.Of = e.Under
			e.Under = 0
		}
	}
}

// Without returns a host's grant record once one of its devices has been deleted, with these members. The
// host is no longer charged for their limits, nor for anything in a budget that no remaining device draws on.
func (p *GrantRecord) Without(deleted []Member, remains func(budget string) bool) *GrantRecord {
	next := *p
	next.Serial = p.Serial + 1
	next.Accounts = nil
	for _, account := range p.Accounts {
		for _, m := range deleted {
			elsewhere := func(d Draw) bool { return d.Terms.Name == account.Pool.Budget && d.Value != account.Pool.Value }
			if slices.Contains(m.Drew, account.Pool.Budget) && !slices.ContainsFunc(m.Route.Draws, elsewhere) {
				account.Charged = less(account.Charged, m.Limit*rdma.Kbps(m.QPs))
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
