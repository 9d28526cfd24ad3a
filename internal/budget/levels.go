package budget

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"qpacer/rdma"
)

// wantLevels is how many entries of a rate table the QPs of one route may take.
const wantLevels = 16

// table is what a division knows of a device with a rate table.
type table struct {
	slots, routes int
	// qps are by want, and wants are what coarsen rounds those up to.
	qps   map[rdma.Kbps]rdma.Kbps
	wants []rdma.Kbps
	// bands are the shares that take entries. One at its QP's ceiling has the cap's.
	bands    []*band
	expected []*Expected
}

// tableOf counts a route towards its device's table, which it returns. It is nil if the device has none.
func tableOf(tables map[string]*table, route *Route) *table {
	if route.TableSlots == 0 {
		return nil
	}
	if tables[route.Device] == nil {
		tables[route.Device] = &table{slots: route.TableSlots, qps: map[rdma.Kbps]rdma.Kbps{}}
	}
	tables[route.Device].routes++
	return tables[route.Device]
}

// levels returns how many distinct shares the device may have, and how many distinct
// wants lead to no more than that. Half the table stays free, for caps and for shares that are changing.
// Each further route may be held at a level of its own.
func (t *table) levels() (shares, wants int) {
	shares = min(max((t.slots-1)/2, 1), wantLevels+t.routes-1)
	return shares, max(shares-t.routes+1, (shares+1)/2)
}

// coarsen picks the few wants to which all others are rounded up, wasting as little as it can. Rounding
// shares down instead would hold QPs under their demand, which reads as hunger, and they would never settle.
func (t *table) coarsen() {
	wants := slices.Sorted(maps.Keys(t.qps))
	qps := t.qps
	_, levels := t.levels()
	t.wants = wants
	if len(wants) <= levels {
		return
	}
	counts := make([]rdma.Kbps, len(wants))
	var total rdma.Kbps
	for i, want := range wants {
		counts[i] = qps[want]
		total = total + qps[want]
	}
	// tops merges runs of wants from the highest down, wasting at most so much in each.
	tops := func(waste int) (tops []rdma.Kbps) {
		var wasted rdma.Kbps
		for i, want := range slices.Backward(wants) {
			if len(tops) > 0 {
				wasted += (tops[len(tops)-1] - want) * counts[i]
			}
			if len(tops) == 0 || wasted > rdma.Kbps(waste) {
				tops = append(tops, want)
				wasted = 0
			}
		}
		return tops
	}
	t.wants = tops(sort.Search(int(rdma.MaxQPRate*total), func(waste int) bool { return len(tops(waste)) <= levels }))
	slices.Reverse(t.wants)
}

// thin lowers shares to others' until few enough distinct ones are left. It gives up as little as
// it can, and takes a share out of its band only if it must.
func (t *table) thin() {
	levels, _ := t.levels()
	type level struct {
		rate, low rdma.Kbps
		shares    []*band
	}
	byRate := map[rdma.Kbps]*level{}
	for _, b := range t.bands {
		l := byRate[b.value]
		if l == nil {
			l = &level{rate: b.value}
			byRate[b.value] = l
		}
		l.low = max(l.low, b.low)
		l.shares = append(l.shares, b)
	}
	steps := slices.SortedFunc(maps.Values(byRate), func(a, b *level) int { return cmp.Compare(a.rate, b.rate) })
	cost := func(i int) (outOfBand, lost rdma.Kbps) {
		qps := rdma.Kbps(len(steps[i].shares))
		return less(steps[i].low, steps[i-1].rate) * qps, (steps[i].rate - steps[i-1].rate) * qps
	}
	for len(steps) > levels {
		cheapest := 1
		for i := 2; i < len(steps); i++ {
			out, lost := cost(i)
			if leastOut, leastLost := cost(cheapest); out < leastOut || out == leastOut && lost < leastLost {
				cheapest = i
			}
		}
		from := steps[cheapest]
		to := steps[cheapest-1]
		for _, b := range from.shares {
			b.value = to.rate
		}
		to.low = max(to.low, from.low)
		to.shares = append(to.shares, from.shares...)
		steps = slices.Delete(steps, cheapest, cheapest+1)
	}
}
