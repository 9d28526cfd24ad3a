package budget

import (
	"sort"

	"qpacer/rdma"
)

// This file is what one pool does in a round. Its rate is split among its sharers, and each fills its flows to a level.

// split divides an amount among sharers. Each gets its guarantee first, and then a part of the rest by its
// weight, as far as its flows can take that. A strict split stops at the guarantees.
func split(amount rdma.Kbps, sharers []*sharer, purpose purpose, strict bool) []rdma.Kbps {
	least := leastFor(sharers, amount)
	most := make([]rdma.Kbps, len(sharers))
	// These bound the search for a scale below. At enough, each sharer is due all that it could take. steepest is the most
	// that one unit of the scale adds to what a sharer is due.
	var enough, steepest float64
	for i, s := range sharers {
		most[i] = reachOf(s.flows)
		enough = max(enough, float64(min(most[i], amount)+1)/s.Weight)
		steepest = max(steepest, s.Weight, float64(s.Guarantee))
	}

	// One number, the scale, decides what every sharer is due. From -1 to 0 it fills the guarantees, all in the same
	// proportion. Above 0 it is also the rate for each unit of weight. fits sets the amounts for a scale.
	amounts := make([]rdma.Kbps, len(sharers))
	fits := func(scale float64) bool {
		var sum rdma.Kbps
		for i, s := range sharers {
			due := s.Weight * max(scale, 0)
			if purpose == forWants {
				due += float64(s.Guarantee) * min(1+scale, 1)
			}
			amounts[i] = max(rdma.Kbps(min(due, float64(most[i]))), least[i])
			sum += amounts[i]
		}
		return sum <= amount
	}

	// Search for the highest scale that fits.
	low := -1.0
	high := enough
	if strict {
		high = 0
	}
	if fits(high) {
		return amounts
	}
	for range 80 { // enough to halve the widest range down to a kbps
		if (high-low)*steepest < 0.01 {
			break
		}
		middle := (low + high) / 2
		if fits(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	fits(low) // the last scale that was tried may have been too high
	return amounts
}

// reachOf is what some flows would take if the pool that is setting its levels held none of them back.
func reachOf(flows []*flow) (sum rdma.Kbps) {
	for _, f := range flows {
		sum += f.reach * f.qps
	}
	return sum
}

// fill sets the highest level at which the sharer's flows fit an amount, and then does the same within its nests.
func (s *sharer) fill(amount rdma.Kbps, r round) {
	if reachOf(s.flows) <= amount {
		for within := range s.tree {
			within.setLevel(unbounded, r)
		}
		return
	}

	// Nests are found only now, as they matter only where wants cannot be met.
	if s.nesting == nil && r.purpose != forHeadroom {
		s.findNests()
	}
	loose := spansOf(s.loose(), func(f *flow) rdma.Kbps { return f.reach })
	var nests []nestClaim
	for _, n := range s.nests() {
		nests = append(nests, n.claim(reachOf(n.flows)))
	}

	level := highestLevel(amount, func(level rdma.Kbps) rdma.Kbps {
		taken := loose.at(level)
		for _, n := range nests {
			taken += n.at(level)
		}
		return taken
	})
	s.setLevel(level, r)

	for i, n := range s.nests() {
		parts := split(nests[i].at(level), n.branches, r.purpose, false)
		for j, part := range parts {
			n.branches[j].fill(part, r)
		}
	}
}

// setLevel changes the sharer's level, which makes all the pools of its flows stale.
func (s *sharer) setLevel(level rdma.Kbps, r round) {
	risesTooLate := level > s.level && r.last
	if level == s.level || risesTooLate {
		return
	}
	s.level = level
	for _, f := range s.flows {
		for _, other := range f.route {
			other.pool.stale = true
		}
	}
}

// highestLevel returns the highest level at which no more than an amount is taken, or 0 if there is none.
func highestLevel(amount rdma.Kbps, takenAt func(level rdma.Kbps) rdma.Kbps) rdma.Kbps {
	nextTakesTooMuch := func(level int) bool { return takenAt(rdma.Kbps(level)+1) > amount }
	return rdma.Kbps(sort.Search(int(min(amount, unbounded)), nextTakesTooMuch))
}

// A span is some QPs that each take whatever the level is, but no less than least and no more than most.
type span struct{ least, most, qps rdma.Kbps }

// spans are some flows, reduced to what a search for their level needs.
type spans []span

// with appends a span, or joins it to the last if they have the same bounds. A search goes over the spans some thirty
// times, and most of a large fleet's are alike.
func (s spans) with(next span) spans {
	if n := len(s); n > 0 && s[n-1].least == next.least && s[n-1].most == next.most {
		s[n-1].qps += next.qps
		return s
	}
	return append(s, next)
}

// spansOf returns the spans of some flows. most gives each flow's upper bound.
func spansOf(flows []*flow, most func(*flow) rdma.Kbps) (s spans) {
	for _, f := range flows {
		s = s.with(span{least: f.fixed(), most: most(f), qps: f.qps})
	}
	return s
}

// at is what the spans take together at a level.
func (s spans) at(level rdma.Kbps) (taken rdma.Kbps) {
	for _, span := range s {
		taken += clamp(level, span.least, span.most) * span.qps
	}
	return taken
}
