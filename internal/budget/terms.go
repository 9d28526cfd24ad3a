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
	// Everywhere is set for a fleet budget that selects every device and has one pool. Hosts have a standard reserve in it.
	Everywhere bool
	// OfTenant is set for a budget that a tenant has written.
	OfTenant bool
	// Per and ShareBy are the labels that name pools and sharers, or "".
	Per, ShareBy string
	// Entitlements are by sharer. One that is not listed has weight 1 and no guarantee.
	Entitlements map[string]Entitlement
	// Shape is a hash of all that decides which QPs are in which pools and under which sharers. It does not cover the name,
	// the rate or the entitlements. It is never 0.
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

// lists reports whether the policy gives a sharer an entitlement of its own.
func (t *Terms) lists(sharer string) bool {
	_, listed := t.Entitlements[sharer]
	return listed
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

// Draw says in which pool of one budget a QP is, and under which sharer.
type Draw struct {
	Terms *Terms
	// Value and Sharer are the QP's values of the budget's "per" and "share_by" labels, or "".
	Value, Sharer string
}

// pool returns the pool of such a QP on a device.
func (d Draw) pool(device string) Pool {
	if d.Terms.Fleet {
		device = ""
	}
	return Pool{Budget: d.Terms.Name, Value: d.Value, Device: device}
}

// Route lists the budgets that some like QPs of one device draw on. They should all point to the same Route, as work is
// done once for each.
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
	// MaxPoolsPerHost is how many pools one budget tells apart on one host. A pool counts once for each of its sharers.
	MaxPoolsPerHost = 256
	// MaxPools is how many pools one fleet budget can have.
	MaxPools = 1 << 15
	// Overflow names the pool, or the sharer, of all QPs that are past those limits. No label has this value.
	Overflow = "*"
)

// countsTowardsLimits reports whether a pool or a sharer of this name counts towards those limits.
func countsTowardsLimits(name string) bool { return name != "" && name != Overflow }

// admission keeps one host's pools and sharers to MaxPoolsPerHost for each budget, first come, first served.
type admission struct {
	admitted map[drawKey]bool
	// pools are those of the admitted draws.
	pools map[Pool]bool
	// counts says how many draws of each budget are admitted.
	counts map[string]int
}

// drawKey names a draw's pool and sharer, on whichever device of a host.
type drawKey struct{ budget, value, sharer string }

func (d Draw) key() drawKey { return drawKey{d.Terms.Name, d.Value, d.Sharer} }

func newAdmission() *admission {
	return &admission{admitted: map[drawKey]bool{}, pools: map[Pool]bool{}, counts: map[string]int{}}
}

// admit returns the draw, with Overflow in place of a pool or a sharer for which there is no room. A sharer that the budget
// lists is never replaced, so nobody can crowd it out of its guarantee.
func (a *admission) admit(d Draw) Draw {
	unlabelled := d.Value == "" && d.Sharer == ""
	if unlabelled || a.admitted[d.key()] {
		return d
	}
	if a.counts[d.Terms.Name] < MaxPoolsPerHost {
		a.counts[d.Terms.Name]++
		a.admitted[d.key()] = true
		a.pools[d.pool("")] = true
		return d
	}

	if d.Value != "" && !a.pools[d.pool("")] {
		d.Value = Overflow
	}
	if d.Sharer != "" && !d.Terms.lists(d.Sharer) {
		d.Sharer = Overflow
	}
	return d
}
