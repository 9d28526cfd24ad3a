package budget

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"qpacer/rdma"
)

// Grants are all of one host's parts of the fleet's pools. The server sends them whole.
type Grants struct {
	// Serial rises with each change. A host ignores grants that are older than those it has, as a
	// database that was restored would send.
	Serial int64 `cbor:"1,keyasint,omitempty"`
	// Pools are in order.
	Pools []Grant `cbor:"2,keyasint,omitempty"`
	// Full names, in order, the budgets that have MaxPools pools. A QP whose pool has no grant then draws on Overflow.
	Full []string `cbor:"3,keyasint,omitempty"`
}

// Grant is one host's part of one fleet pool.
type Grant struct {
	Pool Pool `json:"pool" cbor:"1,keyasint"`
	// Kbps is the most that the host's limits in the pool may add up to.
	Kbps rdma.Kbps `json:"kbps" cbor:"2,keyasint,omitempty"`
	// Parts say what is meant for each sharer, in the order of their names and paths. The host treats
	// them as guarantees, so it lends what one leaves without asking the server.
	Parts []Part `json:"parts,omitempty" cbor:"3,keyasint,omitempty"`
	// TooSmall is set if it is for one of the parts.
	TooSmall bool `json:"too_small,omitempty" cbor:"4,keyasint,omitempty"`
}

func (g *Grants) find(pool Pool) *Grant {
	if i, found := slices.BinarySearchFunc(g.Pools, pool, func(g Grant, pool Pool) int { return g.Pool.Compare(pool) }); found {
		return &g.Pools[i]
	}
	return nil
}

// Bid is what a host tells the server of its budgets. It is sent whole.
type Bid struct {
	// Serial is that of the grants under which the host divided.
	Serial int64 `cbor:"1,keyasint,omitempty"`
	// Shapes has the Terms.Shape of each budget that the host holds.
	Shapes map[string]uint64 `cbor:"2,keyasint,omitempty"`
	// Uses are in the order of their pools, and then of their sharers.
	Uses []Use `cbor:"3,keyasint,omitempty"`
	// Flows are those of each device that has a QP in a fleet pool.
	Flows []Flow `cbor:"4,keyasint,omitempty"`
	// Granted are the host's grants, without their parts, for a server that has lost its record of them.
	Granted []Grant `cbor:"5,keyasint,omitempty"`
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
	// Uses are places in Bid.Uses, in order, and of different budgets.
	Uses []int `cbor:"3,keyasint"`
}

const (
	// maxBidQPs is more QPs than a host has.
	maxBidQPs = 1 << 22
	maxSerial = 1 << 53
)

// Check accepts a bid that is safe to work with, whoever made it. isName judges its names and labels' values.
func (b *Bid) Check(isName func(string) bool) error {
	isValue := func(value string) bool { return value == Overflow || isName(value) }
	for name := range b.Shapes {
		if !isName(name) {
			return fmt.Errorf("%.80q is not a budget's name", name)
		}
	}
	if b.Serial < 0 || b.Serial > maxSerial {
		return errors.New("the grants' serial is out of range")
	}
	for _, grant := range b.Granted {
		if !isName(grant.Pool.Budget) || !isValue(grant.Pool.Value) || grant.Pool.Device != "" || grant.Kbps > rdma.MaxRate || grant.Parts != nil {
			return fmt.Errorf("budget %.80q: a grant is out of range", grant.Pool.Budget)
		}
	}
	for i, use := range b.Uses {
		if i > 0 && b.Uses[i-1].compare(use) >= 0 {
			return errors.New("the pools are not in order")
		}
		named := isName(use.Pool.Budget) && isName(use.Pool.Device) && isValue(use.Pool.Value) && isValue(use.Sharer)
		if most := rdma.Kbps(use.QPs) * rdma.MaxQPRate; !named || use.QPs > maxBidQPs || use.Uncovered > use.Held || max(use.Unmeasured, use.Pausing) > use.QPs || max(use.Held, use.Lifted, use.Sent) > most {
			return fmt.Errorf("budget %.80q: a name or number is out of range", use.Pool.Budget)
		}
	}
	var qps uint64
	for _, flow := range b.Flows {
		qps += uint64(flow.QPs)
		if claim := flow.Claim; qps > maxBidQPs || claim.Floor > claim.Ceiling || max(claim.Want, claim.Ceiling) > rdma.MaxQPRate {
			return errors.New("a claim is out of order or range")
		}
		for i, at := range flow.Uses {
			if i >= MaxDraws || at < 0 || at >= len(b.Uses) || i > 0 && b.Uses[flow.Uses[i-1]].Pool.Budget >= b.Uses[at].Pool.Budget {
				return errors.New("a claim's pools are out of order or range")
			}
		}
	}
	return nil
}

// Equal reports whether two bids say the same.
func (b *Bid) Equal(other *Bid) bool { return slices.Equal(b.Uses, other.Uses) && b.AsksAlike(other) }

// sentTolerance is by how much what a status shows as used may lag behind.
const sentTolerance tolerance = 0.002

// Resembles reports whether a later bid is not worth storing in this one's place, as steady traffic is never measured quite the same twice.
func (b *Bid) Resembles(later *Bid) bool {
	return b.AsksAlike(later) && slices.EqualFunc(b.Uses, later.Uses, func(was, is Use) bool {
		return was.Pausing == is.Pausing && max(was.Sent, is.Sent)-min(was.Sent, is.Sent) <= sentTolerance.of(was.Sent)
	})
}

// AsksAlike reports whether two bids differ only in what was sent, which statuses show and no grant follows.
func (b *Bid) AsksAlike(other *Bid) bool {
	return b.Serial == other.Serial && maps.Equal(b.Shapes, other.Shapes) &&
		slices.EqualFunc(b.Uses, other.Uses, Use.asksLike) &&
		slices.EqualFunc(b.Flows, other.Flows, func(a, b Flow) bool { return a.Claim == b.Claim && a.QPs == b.QPs && slices.Equal(a.Uses, b.Uses) }) &&
		slices.EqualFunc(b.Granted, other.Granted, func(a, b Grant) bool { return a.Pool == b.Pool && a.Kbps == b.Kbps })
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

// span returns where the uses of one budget are.
func (b *Bid) span(budget string) (from, to int) {
	from, _ = slices.BinarySearchFunc(b.Uses, budget, func(use Use, name string) int { return strings.Compare(use.Pool.Budget, name) })
	for to = from; to < len(b.Uses) && b.Uses[to].Pool.Budget == budget; {
		to++
	}
	return from, to
}

// Credible yields the uses of one budget, with their places, but for those that no sound agent would
// report: in a pool that the terms do not have, on a device that the host lacks, or past MaxPoolsPerHost.
func (b *Bid) Credible(terms *Terms, hasDevice func(string) bool) iter.Seq2[int, Use] {
	return func(yield func(int, Use) bool) {
		values := map[string]bool{}
		sharers := map[seat]bool{}
		from, to := b.span(terms.Name)
		for i := from; i < to; i++ {
			use := b.Uses[i]
			value := use.Pool.Value
			device := use.Pool.Device
			_, listed := terms.Entitlements[use.Sharer]
			switch {
			case terms.Fleet != (device == "") || !terms.Fleet && !hasDevice(device):
			case terms.Per == "" && value != "" || terms.ShareBy == "" && use.Sharer != "":
			case takesSeat(value) && !seated(values, value):
			case takesSeat(use.Sharer) && !listed && !seated(sharers, seat{value: value, sharer: use.Sharer}):
			case !yield(i, use):
				return
			}
		}
	}
}

func takesSeat(name string) bool { return name != "" && name != Overflow }

// seated reports whether a key is among the first MaxPoolsPerHost to be asked about.
func seated[Key comparable](taken map[Key]bool, key Key) bool {
	if len(taken) < MaxPoolsPerHost {
		taken[key] = true
	}
	return taken[key]
}

func (b *Bid) inFleetPool(budget string) bool {
	from, to := b.span(budget)
	return from < to && b.Uses[from].Pool.Device == ""
}

func (b *Bid) find(pool Pool) (int, bool) {
	return slices.BinarySearchFunc(b.Uses, pool, func(use Use, pool Pool) int { return use.Pool.Compare(pool) })
}

func (b *Bid) uses(pool Pool) bool {
	_, found := b.find(pool)
	return found
}

// held is the most that the host's limits in a pool may add up to, less floors for which the budget is too small.
func (b *Bid) held(pool Pool) (sum rdma.Kbps) {
	for i, _ := b.find(pool); i < len(b.Uses) && b.Uses[i].Pool == pool; i++ {
		sum += b.Uses[i].Held - b.Uses[i].Uncovered
	}
	return min(sum, rdma.MaxRate)
}
