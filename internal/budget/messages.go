package budget

import (
	"slices"
	"strings"

	"qpacer/rdma"
)

// Grants are all that one host has been granted. The server sends them whole.
type Grants struct {
	// Serial rises with each change. A host ignores grants that are older than those it has, as a
	// database that was restored would send.
	Serial int64 `cbor:"1,keyasint,omitempty"`
	// Pools are in order.
	Pools []Grant `cbor:"2,keyasint,omitempty"`
	// Full names, in order, the budgets that have MaxPools pools. A QP whose pool has no grant then draws on Overflow.
	Full []string `cbor:"3,keyasint,omitempty"`
	// ReserveSplit sizes the host's standard reserves, as reserve.go explains. With 0 it has none.
	ReserveSplit int `cbor:"4,keyasint,omitempty"`
	// Unreserved names the budgets in which it has neither a grant nor the standard reserve.
	Unreserved []string `cbor:"5,keyasint,omitempty"`
}

// Grant is what one host may use of one fleet pool.
type Grant struct {
	Pool Pool `json:"pool" cbor:"1,keyasint"`
	// Kbps is the most that the host's limits in the pool may add up to.
	Kbps rdma.Kbps `json:"kbps" cbor:"2,keyasint,omitempty"`
	// Parts say what is meant for each sharer, in the order of their names and paths. The host treats
	// them as guarantees, so it lends what one leaves without asking the server.
	Parts []Part `json:"parts,omitempty" cbor:"3,keyasint,omitempty"`
	// TooSmall is set if one of the parts is TooSmall.
	TooSmall bool `json:"too_small,omitempty" cbor:"4,keyasint,omitempty"`
}

// find returns the grant in a pool, or nil.
func (g *Grants) find(pool Pool) *Grant {
	i, found := slices.BinarySearchFunc(g.Pools, pool, func(g Grant, pool Pool) int { return g.Pool.Compare(pool) })
	if !found {
		return nil
	}
	return &g.Pools[i]
}

// Bid is what a host tells the server of its budgets. It is sent whole.
type Bid struct {
	// Serial is that of the grants under which the host divided.
	Serial int64 `cbor:"1,keyasint,omitempty"`
	// Shapes has the Terms.Shape of each budget that the host holds. Most hosts have the same, so they are sent and stored
	// apart from the bid, and many bids share one map.
	Shapes map[string]uint64 `cbor:"2,keyasint,omitempty"`
	// Uses are in the order of their pools, and then of their sharers.
	Uses []Use `cbor:"3,keyasint,omitempty"`
	// Flows are those of each device that has a QP in a fleet pool.
	Flows []Flow `cbor:"4,keyasint,omitempty"`
	// Granted are the host's grants, without their parts, for a server that has lost its record of them.
	Granted []Grant `cbor:"5,keyasint,omitempty"`
	// ReserveSplit is that of the host's grants, for the same purpose.
	ReserveSplit int `cbor:"6,keyasint,omitempty"`
}

// Use is one sharer's QPs in one pool, on one host.
type Use struct {
	Pool   Pool   `cbor:"1,keyasint"`
	Sharer string `cbor:"2,keyasint,omitempty"`
	QPs    uint32 `cbor:"3,keyasint,omitempty"`
	// Grown is how many more shapers there are than an interval or two ago.
	Grown int32 `cbor:"4,keyasint,omitempty"`
	// Held is the most that their limits may add up to, and Lifted the sum of the lifted limits that some still have.
	Held   rdma.Kbps `cbor:"5,keyasint,omitempty"`
	Lifted rdma.Kbps `cbor:"6,keyasint,omitempty"`
	// Sent is their rate in the last interval, but for the Unmeasured, whose traffic the host cannot see.
	Sent       rdma.Kbps `cbor:"7,keyasint,omitempty"`
	Unmeasured uint32    `cbor:"8,keyasint,omitempty"`
	// Uncovered is the part of Held that is floors for which the budget is too small. No host is charged for it.
	Uncovered rdma.Kbps `cbor:"12,keyasint,omitempty"`
	// Pausing is how many send in bursts that this budget holds back, each in a shaper that it cannot share.
	Pausing uint32 `cbor:"20,keyasint,omitempty"`
}

// Flow is some QPs with one claim on the same pools.
type Flow struct {
	Claim Claim  `cbor:"1,keyasint"`
	QPs   uint32 `cbor:"2,keyasint"`
	// Uses are indexes into Bid.Uses, in order, and of different budgets.
	Uses []int `cbor:"3,keyasint"`
}

// Equal reports whether two bids say the same.
func (b *Bid) Equal(other *Bid) bool { return slices.Equal(b.Uses, other.Uses) && b.AsksAlike(other) }

// sentTolerance is how far the stored Sent, which statuses show, may be from the host's latest.
const sentTolerance tolerance = 0.002

// Resembles reports whether a later bid is so like this one that it is not worth storing. Equal would not do, as steady
// traffic is never measured quite the same twice.
func (b *Bid) Resembles(later *Bid) bool {
	return b.AsksAlike(later) && slices.EqualFunc(b.Uses, later.Uses, func(was, is Use) bool {
		difference := max(was.Sent, is.Sent) - min(was.Sent, is.Sent)
		return was.Pausing == is.Pausing && difference <= sentTolerance.of(was.Sent)
	})
}

// AsksAlike reports whether two bids differ at most in Sent and Pausing. Statuses show those, and no grant depends on them.
// Like Equal and Resembles, it does not look at Shapes.
func (b *Bid) AsksAlike(other *Bid) bool {
	sameFlow := func(a, b Flow) bool { return a.Claim == b.Claim && a.QPs == b.QPs && slices.Equal(a.Uses, b.Uses) }
	sameGrant := func(a, b Grant) bool { return a.Pool == b.Pool && a.Kbps == b.Kbps }
	return b.Serial == other.Serial &&
		b.ReserveSplit == other.ReserveSplit &&
		slices.EqualFunc(b.Uses, other.Uses, Use.asksLike) &&
		slices.EqualFunc(b.Flows, other.Flows, sameFlow) &&
		slices.EqualFunc(b.Granted, other.Granted, sameGrant)
}

func (u Use) asksLike(other Use) bool {
	u.Sent = other.Sent
	u.Pausing = other.Pausing
	return u == other
}

func (u Use) compare(other Use) int {
	if order := u.Pool.Compare(other.Pool); order != 0 {
		return order
	}
	return strings.Compare(u.Sharer, other.Sharer)
}

// reflects reports whether the host had a budget in its present shape when it made the bid.
func (b *Bid) reflects(terms *Terms) bool { return b.Shapes[terms.Name] == terms.Shape }

// rangeOf returns where in Uses those of one budget are.
func (b *Bid) rangeOf(budget string) (from, to int) {
	from, _ = slices.BinarySearchFunc(b.Uses, budget, func(use Use, name string) int { return strings.Compare(use.Pool.Budget, name) })
	to = from
	for to < len(b.Uses) && b.Uses[to].Pool.Budget == budget {
		to++
	}
	return from, to
}

// budgets yields the name of each budget in which the host has QPs.
func (b *Bid) budgets(yield func(string) bool) {
	for i, use := range b.Uses {
		isFirst := i == 0 || b.Uses[i-1].Pool.Budget != use.Pool.Budget
		if isFirst && !yield(use.Pool.Budget) {
			return
		}
	}
}

// inFleetPool reports whether the host has QPs in the named budget, and that is a fleet budget.
func (b *Bid) inFleetPool(budget string) bool {
	from, to := b.rangeOf(budget)
	return from < to && b.Uses[from].Pool.Device == ""
}

// find returns the index of a pool's first use, and whether it has one.
func (b *Bid) find(pool Pool) (int, bool) {
	return slices.BinarySearchFunc(b.Uses, pool, func(use Use, pool Pool) int { return use.Pool.Compare(pool) })
}

// uses reports whether the host has QPs in a pool.
func (b *Bid) uses(pool Pool) bool {
	_, found := b.find(pool)
	return found
}

// held is the most that the host's limits in a pool may add up to, less floors for which the budget is too small.
func (b *Bid) held(pool Pool) (sum rdma.Kbps) {
	first, _ := b.find(pool)
	for i := first; i < len(b.Uses) && b.Uses[i].Pool == pool; i++ {
		sum += b.Uses[i].Held - b.Uses[i].Uncovered
	}
	return min(sum, rdma.MaxRate)
}
