package budget

import "qpacer/rdma"

// A restore, a copied data directory or a standby that lagged takes the database back in time. Hosts may then hold
// grants of which it has no record. This file says what the server believes until it has caught up.
//
// Three things are known of each host. Its Presence is whether it can be reached now. Unheard is whether it has yet to report
// in this incarnation, which is this run of the database since it last started. Its Recovery is what follows for its grants.

// Recovery is how far a host's grant record can be relied on.
//
//	          the database is seen to have gone back             the host reports
//	Trusted ------------------------------------------> Awaited ------------------> Adopting
//	  ^  |                                                                              |
//	  |  | the host names a serial later than its record's                              |
//	  |  v                                                                              |
//	  | Ahead                                                                           |
//	  +--+------------------------ its grants are issued anew --------------------------+
//
// The rebalance that finds a host Ahead or Adopting also makes it Trusted again. Awaited can last, so it is stored, as
// GrantRecord.Doubted.
type Recovery uint8

const (
	// Trusted is a host that holds no more than it is charged.
	Trusted Recovery = iota
	// Ahead is a host that tells of later grants, while nothing else shows that the database has lost any. Its bid moves
	// no charge.
	Ahead
	// Awaited is a host that may hold anything, and cannot be asked. Unless it is in maintenance, no grant of its budgets rises.
	Awaited
	// Adopting is an awaited host that has now reported. What it says it holds replaces its accounts.
	Adopting
)

// Recovery returns the state of the record's host, as far as the host alone shows it. A rebalance, which sees all hosts,
// may find a reason to doubt one that is Trusted here.
func (r *GrantRecord) Recovery(databaseID string, presence Presence, bid *Bid) Recovery {
	if !r.Trusted(databaseID) {
		return recoveryInDoubt(presence)
	}
	return r.recoveryIfTrusted(presence, bid)
}

// recoveryInDoubt returns the state of a host whose record may be older than what it holds.
func recoveryInDoubt(presence Presence) Recovery {
	if presence == Listening {
		return Adopting
	}
	return Awaited
}

// recoveryIfTrusted returns the state of a host whose record there is no reason to doubt.
func (r *GrantRecord) recoveryIfTrusted(presence Presence, bid *Bid) Recovery {
	if presence == Listening && bid.Serial > r.Serial {
		return Ahead
	}
	return Trusted
}

// databaseState is whether the database is known to have gone back in time.
type databaseState uint8

const (
	// intact is a database that shows no sign of it, or whose hosts have all been accounted for since.
	intact databaseState = iota
	// rewound is a database that this rebalance finds to have gone back. Every host that has yet to report is doubted.
	rewound
	// catchingUp is a database that still awaits some host. Another host that turns up with unknown grants is believed.
	catchingUp
)

func (f *Fleet) databaseState() databaseState {
	state := intact
	for i := range f.Hosts {
		h := &f.Hosts[i]
		if f.provesRewind(h) {
			return rewound
		}
		if h.GrantRecord.Doubted && h.Presence == Away {
			state = catchingUp
		}
	}
	return state
}

// provesRewind reports whether a host or its record shows that the database has gone back.
func (f *Fleet) provesRewind(h *Bidder) bool {
	if h.GrantRecord.fromDump(f.DatabaseID) {
		return true
	}
	// A rewind holds up every budget, so the word of a host that has no record is not enough: one agent could
	// connect under ever new names, and claim lost grants each time.
	hasRecord := h.GrantRecord.Serial > 0 || h.GrantRecord.Incarnation != ""
	return hasRecord && f.showsLostGrants(h)
}

// showsLostGrants reports whether the host's first report in this incarnation told of grants that the database
// does not have. A later report proves nothing, since by then the host has had all its grants from this database.
func (f *Fleet) showsLostGrants(h *Bidder) bool {
	// The host has reported, and no rebalance has yet marked its record with this incarnation.
	isFirstReport := !h.Unheard && h.GrantRecord.Incarnation != f.Incarnation
	namesLaterGrants := h.Bid.Serial > h.GrantRecord.Serial
	return isFirstReport && namesLaterGrants && h.Presence != Drained && h.highestRate() > 0
}

// recoveryOf returns a host's state, given what the whole fleet shows of the database.
func (f *Fleet) recoveryOf(h *Bidder, database databaseState) Recovery {
	couldHoldGrants := len(h.Budgets) > 0 || h.GrantRecord.HasCharges()
	switch {
	case !couldHoldGrants:
		return h.GrantRecord.recoveryIfTrusted(h.Presence, h.Bid)
	case database == rewound && h.Unheard:
		return recoveryInDoubt(h.Presence)
	case database != intact && f.showsLostGrants(h):
		return recoveryInDoubt(h.Presence)
	}
	return h.GrantRecord.Recovery(f.DatabaseID, h.Presence, h.Bid)
}

// adoptBid takes the host's word for what it holds, as its record may be from before that was granted. It is the only
// case in which a report raises a charge.
func (d *draft) adoptBid() {
	highest := d.highestRate()
	for _, grant := range d.Bid.Granted {
		if a := d.chargeOnHostsWord(grant.Pool, grant.Kbps, highest); a != nil {
			a.Kbps = a.Charged
		}
	}

	// Had this been set earlier, those accounts would have opened with the standard reserve, which may be more than their grants.
	d.split = d.Bid.ReserveSplit

	// The host's limits may add up to more than its grants, if it has yet to lower them. A pool's uses are
	// neighbours in the bid, so what the host holds of each pool is summed once.
	var summed Pool
	var held rdma.Kbps
	for _, use := range d.Bid.Uses {
		// A QP keeps its floor, the least limit, also with no grant. So only what it holds above that shows a grant.
		aboveFloors := subOrZero(use.Held, d.Floor*rdma.Kbps(use.QPs))
		if use.Pool.Device != "" || aboveFloors == 0 {
			continue
		}
		if use.Pool != summed {
			summed = use.Pool
			held = d.Bid.held(use.Pool)
		}
		if a := d.chargeOnHostsWord(use.Pool, held, highest); a != nil {
			a.inherited = min(a.inherited+aboveFloors, a.Charged)
		}
	}
}

// chargeOnHostsWord charges the host for as much of kbps as it could truly hold of a pool, and returns the account. It
// returns nil if the host could hold nothing there. highest is the host's highestRate.
func (d *draft) chargeOnHostsWord(pool Pool, kbps, highest rdma.Kbps) *draftAccount {
	terms := d.fleet.Budgets[pool.Budget]
	isKnown := terms != nil && terms.Fleet
	// The host may name a budget that the database has lost. It is charged all the same, because a known budget over
	// the same QPs takes that charge over. No rate is on record then, so the highest of the host's budgets bounds it.
	most := highest
	if isKnown {
		most = terms.Rate
	}

	selectsOtherHosts := isKnown && d.terms(pool.Budget) == nil
	// This bounds what a host's word can make the server store: all its pools, and as many again for lost budgets.
	hasTooManyAccounts := len(d.accounts) >= 2*MaxPoolsPerHost*len(d.Budgets)
	if most == 0 || selectsOtherHosts || hasTooManyAccounts {
		return nil
	}

	a := d.account(pool)
	a.Charged = max(a.Charged, min(kbps, most))
	a.ChargeRate = a.Charged
	if isKnown {
		a.ChargeRate = terms.Rate
	}
	return a
}
