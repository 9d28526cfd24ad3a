package fleet

import (
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// stake is what one host has in one pool. Statuses, pools and grants are all sums of stakes.
type stake struct {
	host *Host
	pool budget.Pool
	// uses has an item for each of the host's sharers in the pool.
	uses []budget.Use
	// account is nil in a pool of a device's budget, and where nothing has been granted.
	account *budget.Account
	// inForce is the sum of the host's limits in the pool, as last reported.
	inForce rdma.Kbps
	// charged is what the host takes from the pool, and mayHold the most that its limits may add up to. They are equal
	// as a rule. In a fleet budget mayHold is higher if the host reports more limits than it is charged for, or if
	// the budget was lowered while the host was away: its charge then shrinks, and its limits do not.
	charged, mayHold rdma.Kbps
	qps              int
}

// stakesOf returns a host's stakes in a budget, in the order of their pools. bounded is false if the host's QPs may
// be sending more than the stakes show.
func (s *Snapshot) stakesOf(h *Host, terms *budget.Terms, resolver func() *rules.Resolver) (stakes []stake, bounded bool) {
	grantRecord := s.GrantRecord(h.Name)
	accounts := grantRecord.AccountsIn(terms)
	if !terms.Fleet {
		accounts = nil
	}
	hasAccount := terms.Fleet && len(grantRecord.Of(terms.Name)) > 0
	uses, bounded := h.usesOf(terms, hasAccount, resolver)
	// An account with no QPs may have opened since a cut, and then has only the lower reserve as its charge.
	mayGoByReserve := !hasAccount || len(uses) == 0

	// Both lists are sorted by pool. Each round takes the first pool off either list, or off both.
	for len(uses)+len(accounts) > 0 {
		st := stake{host: h}
		accountIsNext := len(uses) == 0 || len(accounts) > 0 && accounts[0].Pool.Compare(uses[0].Pool) <= 0
		if accountIsNext {
			st.pool = accounts[0].Pool
			st.account = &accounts[0]
			accounts = accounts[1:]
		} else {
			st.pool = uses[0].Pool
		}

		n := 0
		for ; n < len(uses) && uses[n].Pool == st.pool; n++ {
			st.qps += int(uses[n].QPs)
			st.inForce = min(st.inForce+uses[n].Held+uses[n].Lifted, rdma.MaxRate)
		}
		st.uses = uses[:n]
		uses = uses[n:]
		st.setCharge(terms)
		stakes = append(stakes, st)
	}

	needsGrantRecord := terms.Fleet && h.enforces(terms.Name)
	if needsGrantRecord && !grantRecord.Trusted(s.Position.DatabaseID) {
		bounded = false
	}
	if needsGrantRecord && mayGoByReserve && s.mayHaveEarlierReserve(h, terms) {
		bounded = false
	}
	return stakes, bounded || h.Drained()
}

// mayHaveEarlierReserve reports whether a host is away, and may have the standard reserve of an earlier revision of a budget.
// Nothing records how large that was.
func (s *Snapshot) mayHaveEarlierReserve(h *Host, terms *budget.Terms) bool {
	if h.bidIsFresh() || s.GrantRecord(h.Name).ReserveSplit == 0 {
		return false
	}
	p := s.Policy(terms.Name)
	return p == nil || p.Revision > h.Confirmation.Revision
}

// usesOf returns how the host uses a budget: from its bid if that is up to date, or else from its stored QPs.
// complete is false if the host may have other QPs in the budget.
func (h *Host) usesOf(terms *budget.Terms, hasAccounts bool, resolver func() *rules.Resolver) (uses []budget.Use, complete bool) {
	if !h.enforces(terms.Name) {
		return nil, true
	}

	if h.bidsUnder(terms) && h.bidIsFresh() {
		for _, use := range h.bid.Credible(terms, h.hasDevice) {
			uses = append(uses, use)
		}
		return uses, true
	}

	uses, complete = budget.UsesOf(terms, h.members(resolver))
	// A host that is away and has never held the budget may by now have QPs that nothing limits.
	hasHeld := len(uses) > 0 || hasAccounts || h.bid.Shapes[terms.Name] != 0
	return uses, complete && (hasHeld || h.Listening())
}

// bidsUnder reports whether the host's bid divides a budget into the pools and shares that these terms have.
func (h *Host) bidsUnder(terms *budget.Terms) bool { return h.bid.Shapes[terms.Name] == terms.Shape }

// setCharge works out charged and mayHold. Both stay 0 for a drained host.
func (st *stake) setCharge(terms *budget.Terms) {
	h := st.host
	switch {
	case h.Drained():
	case !terms.Fleet:
		st.charged = st.inForce
		st.mayHold = st.inForce
	case st.account == nil:
		st.mayHold = st.inForce
	default:
		account := *st.account
		if h.Listening() && h.bidsUnder(terms) {
			account.Charged = account.ConfirmedBy(h.bid) // the next rebalance will store this
		}
		st.charged = h.presence().Charge(&account, terms.Rate)
		st.mayHold = max(account.Charged, st.inForce)
	}
}

// grantAndCharge returns the stake's grant and charge as users are shown them. A device's budget is wholly its host's.
// A host that is away may not know of a lower grant, so it is shown as granted all that it is charged.
func (st *stake) grantAndCharge(p *rules.Policy) (granted, charged rdma.Kbps) {
	switch {
	case !p.Terms.Fleet:
		return p.Kbps, p.Kbps
	case st.account == nil:
		return 0, st.charged
	case st.host.Listening():
		return min(st.account.Kbps, st.charged), st.charged
	}
	return st.charged, st.charged
}

func (st *stake) unmeasuredQPs() (qps int) {
	for _, use := range st.uses {
		qps += int(use.Unmeasured)
	}
	return qps
}

// poolID names a pool across the fleet. A pool of a fleet budget has no host.
type poolID struct {
	host string
	budget.Pool
}

func (st *stake) poolID() poolID {
	if st.pool.Device == "" {
		return poolID{Pool: st.pool}
	}
	return poolID{st.host.Name, st.pool}
}

// grantedTo returns what users are shown as granted to one sharer. That is a part of the stake's charge, not of its
// grant. The charge is divided in proportion to the sharers' limits, or evenly if they have none.
func (st *stake) grantedTo(use budget.Use) rdma.Kbps {
	if st.inForce == 0 {
		return st.charged / rdma.Kbps(len(st.uses))
	}
	return rdma.Kbps(float64(st.charged) * (float64(use.Held+use.Lifted) / float64(st.inForce)))
}
