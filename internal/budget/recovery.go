package budget

import "qpacer/rdma"

// A restore, a copied data directory or a standby that lagged takes the database back in time. Hosts may then hold
// grants of which it has no record. This file says what the server believes until it has caught up.

// Recovery is how far a host's grant record can be relied on.
//
//	          the database is seen to have gone back             the host reports
//	Trusted ------------------------------------------> Awaited ------------------> Adopting
//	  ^  |                                                                              |
//	  |  | the host names a serial that the grantRecord lacks                              |
//	  |  v                                                                              |
//	  | Ahead                                                                           |
//	  +--+------------------------ its grants are issued anew --------------------------+
//
// Only Awaited lasts, and it is stored as GrantRecord.Doubted. A rebalance ends the other two.
type Recovery uint8

const (
	// Trusted: the host holds no more than it is charged.
	Trusted Recovery = iota
	// Ahead: the host tells of later grants, but nothing else shows that the database has lost any. Its word moves no charge.
	Ahead
	// Awaited: the host may hold anything, and cannot be asked. While it is Away, no grant of its budgets rises.
	Awaited
	// Adopting: the host has said what it holds, and that replaces its accounts.
	Adopting
)

// Recovery returns the state of the grant record's host, as far as the two alone show it.
func (p *GrantRecord) Recovery(databaseID string, presence Presence, bid *Bid) Recovery {
	return recoveryOf(p.Trusted(databaseID), presence, bid.Serial > p.Serial)
}

func recoveryOf(trusted bool, presence Presence, bidIsAhead bool) Recovery {
	switch {
	case !trusted && presence == Listening:
		return Adopting
	case !trusted:
		return Awaited
	case bidIsAhead && presence == Listening:
		return Ahead
	}
	return Trusted
}

// timeline is what is known of the database's own past.
type timeline uint8

const (
	// unbroken: nothing shows that it has gone back, or all hosts have been accounted for since.
	unbroken timeline = iota
	// rewound: this rebalance is the first to see that it has. Every host that is yet to report is doubted.
	rewound
	// mending: some host is still awaited, so one that turns up with unknown grants is believed.
	mending
)

func (f *Fleet) timeline() timeline {
	state := unbroken
	for i := range f.Hosts {
		h := &f.Hosts[i]
		fromADump := h.GrantRecord.DatabaseID != "" && h.GrantRecord.DatabaseID != f.DatabaseID
		// The word of a host that has no grant record is not enough, as an agent could take name after name.
		known := h.GrantRecord.Serial > 0 || h.GrantRecord.Incarnation != ""
		if fromADump || known && f.showsLostGrants(h) {
			return rewound
		}
		if h.GrantRecord.Doubted && h.Presence == Away {
			state = mending
		}
	}
	return state
}

// showsLostGrants reports whether the host's first report in this incarnation told of grants that the database
// does not have. Any later one proves nothing, since the host has had all its grants from this database.
func (f *Fleet) showsLostGrants(h *Bidder) bool {
	first := !h.Unheard && h.GrantRecord.Incarnation != f.Incarnation
	return first && h.Presence != Drained && h.Bid.Serial > h.GrantRecord.Serial && h.highestRate() > 0
}

func (f *Fleet) recoveryOf(h *Bidder, database timeline) Recovery {
	trusted := h.GrantRecord.Trusted(f.DatabaseID)
	switch {
	case len(h.Budgets)+len(h.GrantRecord.Accounts) == 0:
		trusted = true // there is nothing that it could hold
	case database == rewound && h.Unheard:
		trusted = false
	case database != unbroken && f.showsLostGrants(h):
		trusted = false
	}
	return recoveryOf(trusted, h.Presence, h.Bid.Serial > h.GrantRecord.Serial)
}

// highestRate is that of the fleet budgets that select the host, or 0 if there is none.
func (b *Bidder) highestRate() (highest rdma.Kbps) {
	for _, terms := range b.Budgets {
		if terms.Fleet {
			highest = max(highest, terms.Rate)
		}
	}
	return highest
}

// adopt takes the host's word for what it holds, as the grant record may be from before that was granted. It
// is the one case in which a report raises a charge.
func (b *book) adopt(f *Fleet) {
	highest := b.highestRate()
	// claim returns the pool's entry, charged for as much as could be true, or nil if nothing could.
	claim := func(pool Pool, kbps rdma.Kbps) *entry {
		// A budget that the database does not have may have the shape of one that it does.
		most := highest
		terms := f.Budgets[pool.Budget]
		exists := terms != nil && terms.Fleet
		if exists {
			most = terms.Rate
		}
		if most == 0 || exists && b.terms(pool.Budget) == nil || len(b.entries) >= 2*MaxPoolsPerHost*len(b.Budgets) {
			return nil
		}
		e := b.entry(pool)
		e.Charged = max(e.Charged, min(kbps, most))
		e.Of = e.Charged
		if exists {
			e.Of = terms.Rate
		}
		return e
	}
	for _, grant := range b.Bid.Granted {
		if e := claim(grant.Pool, grant.Kbps); e != nil {
			e.Kbps = e.Charged
		}
	}
	var last Pool
	var held rdma.Kbps
	for _, use := range b.Bid.Uses {
		// QPs at their floors may never have been granted even those.
		granted := less(use.Held, b.Floor*rdma.Kbps(use.QPs))
		if use.Pool.Device != "" || granted == 0 {
			continue
		}
		if use.Pool != last {
			last = use.Pool
			held = b.Bid.held(use.Pool)
		}
		if e := claim(use.Pool, held); e != nil {
			e.inherited = min(e.inherited+granted, e.Charged)
		}
	}
}
