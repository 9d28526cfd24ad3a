package budget

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"qpacer/rdma"
)

// An mlx5 device has a small table with an entry for each distinct rate that its QPs have. So on such a device a division
// must end with few distinct shares. It rounds wants up before it divides, and merges shares afterwards.

// maxDistinctShares is how many entries of a rate table the QPs of one route may take.
const maxDistinctShares = 16

// rateTable is what a division knows of a device with a rate table.
type rateTable struct {
	// slots is the size of the table, and routes is how many routes the device's QPs have.
	slots, routes int
	// qpsByWant counts the device's QPs.
	qpsByWant map[rdma.Kbps]rdma.Kbps
	// wants are the few, in ascending order, to which all others are rounded up.
	wants []rdma.Kbps
	// bands are the shares that take entries. A share at its QP's ceiling is not among them, as it uses the cap's entry.
	bands []*band
	// expected are the device's QPs, in a forecast.
	expected []*Expected
}

// countRoute counts a route towards its device's table, which it returns. That is nil if the device has none.
func countRoute(tables map[string]*rateTable, route *Route) *rateTable {
	if route.TableSlots == 0 {
		return nil
	}
	t := tables[route.Device]
	if t == nil {
		t = &rateTable{slots: route.TableSlots, qpsByWant: map[rdma.Kbps]rdma.Kbps{}}
		tables[route.Device] = t
	}
	t.routes++
	return t
}

// mostShares is how many distinct shares the device may have. Half the table stays free, for caps and for shares that are
// changing. Each route after the first gets one more, as its pools may hold it at a share of its own.
func (t *rateTable) mostShares() int {
	halfTheTable := max((t.slots-1)/2, 1)
	return min(halfTheTable, maxDistinctShares+t.routes-1)
}

// mostWants is how many distinct wants the device may have, so that they lead to no more than mostShares.
func (t *rateTable) mostWants() int {
	shares := t.mostShares()
	return max(shares-t.routes+1, (shares+1)/2)
}

// coarsenWants picks the few wants to which all others are rounded up, wasting as little as it can. Rounding
// shares down instead would hold QPs under their demand, which reads as hunger, and they would never settle.
func (t *rateTable) coarsenWants() {
	wants := slices.Sorted(maps.Keys(t.qpsByWant))
	most := t.mostWants()
	if len(wants) <= most {
		t.wants = wants
		return
	}

	counts := make([]rdma.Kbps, len(wants))
	var qps rdma.Kbps
	for i, want := range wants {
		counts[i] = t.qpsByWant[want]
		qps += counts[i]
	}
	leavesFewEnough := func(waste int) bool { return len(mergeWants(wants, counts, rdma.Kbps(waste))) <= most }
	leastWaste := sort.Search(int(rdma.MaxQPRate*qps), leavesFewEnough)

	t.wants = mergeWants(wants, counts, rdma.Kbps(leastWaste))
	slices.Reverse(t.wants)
}

// mergeWants cuts ascending wants into runs, and returns the highest want of each run, in descending order. counts has the
// QPs of each want. Rounding a run's QPs up to its highest want wastes no more than maxWaste.
func mergeWants(wants, counts []rdma.Kbps, maxWaste rdma.Kbps) (tops []rdma.Kbps) {
	var wasted rdma.Kbps
	for i, want := range slices.Backward(wants) {
		if len(tops) > 0 {
			wasted += (tops[len(tops)-1] - want) * counts[i]
		}
		if len(tops) == 0 || wasted > maxWaste {
			tops = append(tops, want)
			wasted = 0
		}
	}
	return tops
}

// roundUp returns the want that stands for one of those in qpsByWant. It comes after coarsenWants.
func (t *rateTable) roundUp(want rdma.Kbps) rdma.Kbps {
	at, _ := slices.BinarySearch(t.wants, want)
	return t.wants[at]
}

// tableEntry is the shares that have one rate.
type tableEntry struct {
	rate rdma.Kbps
	// low is the lowest rate that is within the bands of all the shares.
	low    rdma.Kbps
	shares []*band
}

// mergeShares lowers the shares of one entry to the next lower entry, until few enough entries are left.
func (t *rateTable) mergeShares() {
	entries := t.entries()
	for len(entries) > t.mostShares() {
		at := cheapestToLower(entries)
		upper := entries[at]
		lower := entries[at-1]

		for _, b := range upper.shares {
			b.value = lower.rate
		}
		lower.low = max(lower.low, upper.low)
		lower.shares = append(lower.shares, upper.shares...)
		entries = slices.Delete(entries, at, at+1)
	}
}

// entries groups the table's shares by rate, in ascending order.
func (t *rateTable) entries() []*tableEntry {
	byRate := map[rdma.Kbps]*tableEntry{}
	for _, b := range t.bands {
		entry := byRate[b.value]
		if entry == nil {
			entry = &tableEntry{rate: b.value}
			byRate[b.value] = entry
		}
		entry.low = max(entry.low, b.low)
		entry.shares = append(entry.shares, b)
	}
	return slices.SortedFunc(maps.Values(byRate), func(a, b *tableEntry) int { return cmp.Compare(a.rate, b.rate) })
}

// cheapestToLower returns the index of the entry that is best lowered to the one before it. That is the one whose shares
// would fall least far out of their bands, and among those the one that gives up least.
func cheapestToLower(entries []*tableEntry) int {
	cheapest := 1
	leastOutOfBand, leastLost := entries[1].costOfLowering(entries[0].rate)
	for i := 2; i < len(entries); i++ {
		outOfBand, lost := entries[i].costOfLowering(entries[i-1].rate)
		if outOfBand < leastOutOfBand || outOfBand == leastOutOfBand && lost < leastLost {
			cheapest = i
			leastOutOfBand = outOfBand
			leastLost = lost
		}
	}
	return cheapest
}

// costOfLowering returns how far below their bands the entry's shares would be at a lower rate, and what they would lose.
func (e *tableEntry) costOfLowering(to rdma.Kbps) (outOfBand, lost rdma.Kbps) {
	qps := rdma.Kbps(len(e.shares))
	return subOrZero(e.low, to) * qps, (e.rate - to) * qps
}
