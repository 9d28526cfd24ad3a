package budget

import (
	"fmt"
	"slices"

	"qpacer/rdma"
)

// GrantRecord is what the server has granted one host, and what that may still cost. It belongs to the host
// and not to a policy, so it outlasts a rename or a delete. It is never changed once made, and is stored
// before its grants are sent. So its JSON keys, and those of its parts, never change their meaning.
type GrantRecord struct {
	// Serial is that of the host's present grants.
	Serial int64 `json:"serial"`
	// Accounts are in the order of their pools.
	Accounts []Account `json:"accounts,omitempty"`
	// Full is as in Grants.
	Full []string `json:"full,omitempty"`
	// DatabaseID is the Fleet.DatabaseID under which the grant record was written.
	DatabaseID string `json:"lineage,omitempty"`
	// Incarnation is the last Fleet.Incarnation in which a report of the host was booked.
	Incarnation string `json:"incarnation,omitempty"`
	// Doubted is set while the host is Awaited.
	Doubted bool `json:"doubted,omitempty"`
}

// Account is a host's grant in one pool. A grant falls at once, and its charge follows when the host
// confirms that its limits fit. A grant rises, with its charge, only into room for which nobody is charged.
type Account struct {
	Grant
	// Serial is the grant record's at the grant's last change.
	Serial int64 `json:"serial"`
	// Charged is the most that the host may still hold: Charged >= Kbps.
	Charged rdma.Kbps `json:"charged"`
	// Of is the rate of which Charged is a part. It differs from the budget's if that has changed since.
	Of rdma.Kbps `json:"of"`
	// Under is the budget's rate when the grant was made, while that is not Of. It is otherwise 0.
	Under rdma.Kbps `json:"under,omitempty"`
	// Shape is the Terms.Shape that the budget has, or had last. It is 0 in an account from before that was kept.
	Shape uint64 `json:"shape,omitempty,string"`
	// Closing is set where the host is to have no grant. The account goes once its charge has.
	Closing bool `json:"closing,omitempty"`
}

// Check accepts a stored grant record that is safe to work with.
func (p *GrantRecord) Check() error {
	for i, a := range p.Accounts {
		unordered := i > 0 && p.Accounts[i-1].Pool.Compare(a.Pool) >= 0
		if unordered || a.Kbps > a.Charged || a.Charged > rdma.MaxRate || slices.ContainsFunc(a.Parts, func(part Part) bool { return part.Kbps > rdma.MaxRate }) {
			return fmt.Errorf("the account of budget %.80q is out of order or range", a.Pool.Budget)
		}
	}
	return nil
}

// Trusted reports whether the grant record is known to be no older than what its host holds.
func (p *GrantRecord) Trusted(databaseID string) bool {
	return !p.Doubted && (p.DatabaseID == "" || p.DatabaseID == databaseID)
}

// Grants returns what to send to the host. Grants from a backup are not sent, as they may have gone to others since.
func (p *GrantRecord) Grants(databaseID string) Grants {
	if !p.Trusted(databaseID) {
		return Grants{}
	}
	grants := Grants{Serial: p.Serial, Full: p.Full}
	for i := range p.Accounts {
		if !p.Accounts[i].Closing {
			grants.Pools = append(grants.Pools, p.Accounts[i].Grant)
		}
	}
	return grants
}

// Of returns the accounts of one budget.
func (p *GrantRecord) Of(budget string) []Account {
	from, _ := slices.BinarySearchFunc(p.Accounts, Pool{Budget: budget}, func(a Account, pool Pool) int { return a.Pool.Compare(pool) })
	to := from
	for to < len(p.Accounts) && p.Accounts[to].Pool.Budget == budget {
		to++
	}
	return p.Accounts[from:to]
}

// Equal reports whether two grant records say the same.
func (p *GrantRecord) Equal(other *GrantRecord) bool {
	return p.Serial == other.Serial && p.DatabaseID == other.DatabaseID && p.Incarnation == other.Incarnation &&
		p.Doubted == other.Doubted && slices.Equal(p.Full, other.Full) &&
		slices.EqualFunc(p.Accounts, other.Accounts, func(a, b Account) bool {
			return a.sameGrant(&b) && a.Serial == b.Serial && a.Charged == b.Charged && a.Of == b.Of && a.Under == b.Under && a.Shape == b.Shape
		})
}

func (a *Account) sameGrant(b *Account) bool {
	return a.Pool == b.Pool && a.Kbps == b.Kbps && a.TooSmall == b.TooSmall && a.Closing == b.Closing && slices.Equal(a.Parts, b.Parts)
}

// shrunk is the charge, lowered in the same proportion as the budget has been since.
func (a *Account) shrunk(rate rdma.Kbps) rdma.Kbps {
	if rate >= a.Of {
		return a.Charged
	}
	return portion(a.Charged, rate, a.Of)
}

// ConfirmedBy returns the charge that is left once a host's bid is believed. A bid can only lower it.
func (a *Account) ConfirmedBy(bid *Bid) rdma.Kbps {
	if a.Charged == a.Kbps || bid.Serial < a.Serial {
		return a.Charged
	}
	return clamp(bid.held(a.Pool), a.Kbps, a.Charged)
}
