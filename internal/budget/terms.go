package budget

import (
	"cmp"
	"strings"

	"qpacer/rdma"
)

// Terms are what a budget's policy says of sharing. They are never changed once made.
type Terms struct {
	Name string
	// Rate is that of each pool.
	Rate rdma.Kbps
	// Fleet is set where a pool spans hosts. Otherwise each device has pools of its own.
	Fleet bool
	// OfTenant is set for a budget that a tenant has written.
	OfTenant bool
	// Per and ShareBy are the labels that name pools and sharers, or "".
	Per, ShareBy string
	// Entitlements are by sharer. One that is not listed has weight 1 and no guarantee.
	Entitlements map[string]Entitlement
	// Shape changes when a new revision may put QPs into other pools, or among other sharers. It is never 0.
	Shape uint64
}

// Entitlement is a sharer's part of a pool: its guarantee if it wants that much, and of the rest a
// part in proportion to its weight.
type Entitlement struct {
	Weight    float64
	Guarantee rdma.Kbps
}

func (t *Terms) entitlement(sharer string) Entitlement {
	if entitlement, listed := t.Entitlements[sharer]; listed {
		return entitlement
	}
	return Entitlement{Weight: 1}
}

// Pool names some QPs that share a budget's rate.
type Pool struct {
	Budget string `json:"budget" cbor:"1,keyasint"`
	// Value is that of the budget's "per" label. It is "" for QPs that lack it.
	Value string `json:"value,omitempty" cbor:"2,keyasint,omitempty"`
	// Device is "" for a fleet budget.
	Device string `json:"device,omitempty" cbor:"3,keyasint,omitempty"`
}

// Compare orders pools by budget, device and value.
func (p Pool) Compare(other Pool) int {
	return cmp.Or(strings.Compare(p.Budget, other.Budget), strings.Compare(p.Device, other.Device), strings.Compare(p.Value, other.Value))
}

// Draw is a QP's place in one budget.
type Draw struct {
	Terms *Terms
	// Value and Sharer are the QP's values of the budget's "per" and "share_by" labels, or "".
	Value, Sharer string
}

func (d Draw) pool(device string) Pool {
	if d.Terms.Fleet {
		device = ""
	}
	return Pool{Budget: d.Terms.Name, Value: d.Value, Device: device}
}

// Route is all that some like QPs of one device draw on. They should share one Route, as work is done
// once for each.
type Route struct {
	Device string
	// TableSlots is the size of the device's table of distinct rates, or 0 if it has none.
	TableSlots int
	// Draws has one entry for each budget, and MaxDraws at most.
	Draws []Draw
}

// Limits, which keep the work bounded whatever values tenants give their labels.
const (
	// MaxDraws is how many budgets one QP can draw on.
	MaxDraws = 16
	// MaxPoolsPerHost is how many pools and sharers one budget tells apart on one host.
	MaxPoolsPerHost = 256
	// MaxPools is how many pools one fleet budget can have.
	MaxPools = 1 << 15
	// Overflow names the pool, or the sharer, of all QPs that are past those limits. No label has this value.
	Overflow = "*"
)

// seats admits one host's pools and sharers up to MaxPoolsPerHost for each budget, first come, first served.
type seats struct {
	taken  map[seat]bool
	pools  map[Pool]bool
	counts map[string]int
}

type seat struct{ budget, value, sharer string }

func (d Draw) seat() seat { return seat{d.Terms.Name, d.Value, d.Sharer} }

func newSeats() *seats {
	return &seats{taken: map[seat]bool{}, pools: map[Pool]bool{}, counts: map[string]int{}}
}

// admit returns the draw, with Overflow for whatever finds no seat. A sharer that the budget lists is
// never left out, so nobody can crowd it out of its guarantee.
func (s *seats) admit(d Draw) Draw {
	if d.Value == "" && d.Sharer == "" || s.taken[d.seat()] {
		return d
	}
	if s.counts[d.Terms.Name] < MaxPoolsPerHost {
		s.counts[d.Terms.Name]++
		s.taken[d.seat()] = true
		s.pools[d.pool("")] = true
		return d
	}
	if d.Value != "" && !s.pools[d.pool("")] {
		d.Value = Overflow
	}
	if _, listed := d.Terms.Entitlements[d.Sharer]; !listed && d.Sharer != "" {
		d.Sharer = Overflow
	}
	return d
}
