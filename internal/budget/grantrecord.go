package budget

import (
	"fmt"
	"slices"

	"qpacer/rdma"
)

// GrantRecord is what the server has granted one host, and what it charges the host for that. It belongs to the host
// and not to a policy, so it outlasts a budget's rename or deletion.
//
// It is never changed once made. It is stored as JSON before its grants are sent, so its keys, and those of the types
// within it, must keep their meaning.
type GrantRecord struct {
	// Serial is that of the host's present grants.
	Serial int64 `json:"serial"`
	// Accounts are in the order of their pools.
	Accounts []Account `json:"accounts,omitempty"`
	// Full and ReserveSplit are as in Grants.
	Full         []string `json:"full,omitempty"`
	ReserveSplit int      `json:"reserve_split,omitempty"`
	// DatabaseID is the Fleet.DatabaseID under which the record was written.
	DatabaseID string `json:"lineage,omitempty"`
	// Incarnation is the last Fleet.Incarnation in which a rebalance took in a report of the host.
	Incarnation string `json:"incarnation,omitempty"`
	// Doubted is set while the host is Awaited.
	Doubted bool `json:"doubted,omitempty"`
}

// Account is a host's grant and charge in one pool. A grant falls at once, and its charge follows when the host
// confirms that its limits fit. A grant rises, with its charge, only into room for which nobody is charged.
type Account struct {
	Grant
	// Serial is the record's serial at the grant's last change. A bid with that serial or a later one knows of the grant.
	Serial int64 `json:"serial"`
	// Charged is the most that the host may still hold: Charged >= Kbps.
	Charged rdma.Kbps `json:"charged"`
	// ChargeRate is the budget's rate of which Charged is a part. If the budget is lowered below that while the host is
	// away, the charge counts for less in proportion.
	ChargeRate rdma.Kbps `json:"of"`
	// GrantRate is the budget's rate when the grant was made, or 0 if that is ChargeRate. So it is set between a change
	// of the rate and the host's confirming it.
	GrantRate rdma.Kbps `json:"under,omitempty"`
	// Shape is the Terms.Shape that the budget has, or had last. It is 0 in an account that an old release stored.
	Shape uint64 `json:"shape,omitempty,string"`
	// Closing is set where the host is to have no grant. The account is dropped once its charge is 0.
	Closing bool `json:"closing,omitempty"`
}

// Check accepts a stored record that is safe to work with.
func (r *GrantRecord) Check() error {
	if r.ReserveSplit < 0 || r.ReserveSplit > maxReserveSplit {
		return fmt.Errorf("the reserve split %d is out of range", r.ReserveSplit)
	}
	for i := range r.Accounts {
		a := &r.Accounts[i]
		inOrder := i == 0 || r.Accounts[i-1].Pool.Compare(a.Pool) < 0
		if !inOrder || !a.inRange() {
			return fmt.Errorf("the account of budget %.80q is out of order or range", a.Pool.Budget)
		}
	}
	return nil
}

func (a *Account) inRange() bool {
	if a.Kbps > a.Charged || a.Charged > rdma.MaxRate {
		return false
	}
	return !slices.ContainsFunc(a.Parts, func(part Part) bool { return part.Kbps > rdma.MaxRate })
}

// HasCharges reports whether the host has an account, or standard reserves.
func (r *GrantRecord) HasCharges() bool { return len(r.Accounts) > 0 || r.ReserveSplit != 0 }

// Trusted reports whether the record is known to be no older than what its host holds.
func (r *GrantRecord) Trusted(databaseID string) bool {
	return !r.Doubted && !r.fromDump(databaseID)
}

// fromDump reports whether the record was written in another database, whose dump has been restored into this one.
func (r *GrantRecord) fromDump(databaseID string) bool {
	return r.DatabaseID != "" && r.DatabaseID != databaseID
}

// Grants returns what to send to the host. Grants from a backup are not sent, as they may have gone to others since.
func (r *GrantRecord) Grants(databaseID string) Grants {
	if !r.Trusted(databaseID) {
		return Grants{}
	}
	grants := Grants{Serial: r.Serial, Full: r.Full, ReserveSplit: r.ReserveSplit}
	for i := range r.Accounts {
		a := &r.Accounts[i]
		switch {
		case !a.Closing:
			grants.Pools = append(grants.Pools, a.Grant)
		case r.ReserveSplit != 0 && a.Pool.Value == "":
			grants.Unreserved = append(grants.Unreserved, a.Pool.Budget)
		}
	}
	return grants
}

// Of returns the accounts of one budget.
func (r *GrantRecord) Of(budget string) []Account {
	from, _ := slices.BinarySearchFunc(r.Accounts, Pool{Budget: budget}, func(a Account, pool Pool) int { return a.Pool.Compare(pool) })
	to := from
	for to < len(r.Accounts) && r.Accounts[to].Pool.Budget == budget {
		to++
	}
	return r.Accounts[from:to]
}

// Equal reports whether two records say the same.
func (r *GrantRecord) Equal(other *GrantRecord) bool {
	return r.Serial == other.Serial &&
		r.DatabaseID == other.DatabaseID &&
		r.Incarnation == other.Incarnation &&
		r.Doubted == other.Doubted &&
		r.ReserveSplit == other.ReserveSplit &&
		slices.Equal(r.Full, other.Full) &&
		slices.EqualFunc(r.Accounts, other.Accounts, sameAccount)
}

func sameAccount(a, b Account) bool {
	sameCharge := a.Charged == b.Charged && a.ChargeRate == b.ChargeRate && a.GrantRate == b.GrantRate
	return sameCharge && a.Serial == b.Serial && a.Shape == b.Shape && a.sameGrant(&b)
}

// sameGrant reports whether the host would be sent the same for both accounts.
func (a *Account) sameGrant(b *Account) bool {
	return a.Pool == b.Pool && a.Kbps == b.Kbps && a.TooSmall == b.TooSmall && a.Closing == b.Closing && slices.Equal(a.Parts, b.Parts)
}

// scaledCharge returns the charge under the budget's present rate. If the budget has been lowered since ChargeRate, the
// charge is lowered in the same proportion.
func (a *Account) scaledCharge(rate rdma.Kbps) rdma.Kbps {
	if rate >= a.ChargeRate {
		return a.Charged
	}
	return portion(a.Charged, rate, a.ChargeRate)
}

// rebaseCharge notes that the charge is now a part of the rate under which the grant was made.
func (a *Account) rebaseCharge() {
	a.ChargeRate = a.GrantRate
	a.GrantRate = 0
}

// ConfirmedBy returns the charge that is left once a host's bid is believed. A bid can only lower it, and only if the
// host had the grant when it made the bid.
func (a *Account) ConfirmedBy(bid *Bid) rdma.Kbps {
	if a.Charged == a.Kbps || bid.Serial < a.Serial {
		return a.Charged
	}
	return clamp(bid.held(a.Pool), a.Kbps, a.Charged)
}
