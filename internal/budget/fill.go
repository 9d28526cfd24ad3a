package budget

import (
	"math"
	"sort"

	"qpacer/rdma"
)

// This file is one pool's turn: its rate is split among its sharers, and each fills its flows to a level.

// split divides an amount among sharers. Each gets its guarantee first, and then a part of the rest by its
// weight, as far as its flows can take that. A strict split stops at the guarantees.
func split(amount rdma.Kbps, sharers []*sharer, purpose purpose, strict bool) []rdma.Kbps {
	least := leastFor(sharers, amount)
	most := make([]rdma.Kbps, len(sharers))
	lightest := math.Inf(1)
	for i, s := range sharers {
		most[i] = reachOf(s.flows)
		lightest = min(lightest, s.Weight)
	}
	// A tide from -1 to 0 fills the guarantees, all in the same proportion. Above 0 it is the rate for each unit of weight.
	amounts := make([]rdma.Kbps, len(sharers))
	fits := func(tide float64) bool {
		var sum rdma.Kbps
		for i, s := range sharers {
			due := s.Weight * max(tide, 0)
			if purpose == forWants {
				due += float64(s.Guarantee) * min(1+tide, 1)
			}
			amounts[i] = max(rdma.Kbps(min(due, float64(most[i]))), least[i])
			sum += amounts[i]
		}
		return sum <= amount
	}
	low := -1.0
	high := float64(amount+1) / lightest
	if strict {
		high = 0
	}
	if fits(high) {
		return amounts
	}
	for range 80 { // enough to halve the widest range down to a kbps
		if middle := (low + high) / 2; fits(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	fits(low)
	return amounts
}

// reachOf is what some flows would take if the pool at work held none of them back.
func reachOf(flows []*flow) (sum rdma.Kbps) {
	for _, f := range flows {
		sum += f.reach * f.qps
	}
	return sum
}

// fill sets the highest levels at which the sharer's flows fit an amount.
func (s *sharer) fill(amount rdma.Kbps, t turn) {
	if reachOf(s.flows) <= amount {
		for within := range s.tree {
			within.setLevel(unbounded, t)
		}
		return
	}
	if s.nesting == nil && t.purpose != forHeadroom {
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
	s.setLevel(level, t)
	for i, n := range s.nests() {
		for j, part := range split(nests[i].at(level), n.branches, t.purpose, false) {
			n.branches[j].fill(part, t)
		}
	}
}

func (s *sharer) setLevel(level rdma.Kbps, t turn) {
	if level == s.level || level > s.level && t.last {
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
	exceeds := func(level int) bool { return takenAt(rdma.Kbps(level)+1) > amount }
	return rdma.Kbps(sort.Search(int(min(amount, unbounded)), exceeds))
}

// A span is some QPs that each take the level, but no less and no more than so much.
type span struct{ least, most, qps rdma.Kbps }

type spans []span

// with joins like neighbours. A search goes over the spans some thirty times, and most of a large fleet's are alike.
func (s spans) with(next span) spans {
	if n := len(s); n > 0 && s[n-1].least == next.least && s[n-1].most == next.most {
		s[n-1].qps += next.qps
		return s
	}
	return append(s, next)
}

func spansOf(flows []*flow, most func(*flow) rdma.Kbps) (s spans) {
	for _, f := range flows {
		s = s.with(span{least: f.firm(), most: most(f), qps: f.qps})
	}
	return s
}

func (s spans) at(level rdma.Kbps) (taken rdma.Kbps) {
	for _, span := range s {
		taken += clamp(level, span.least, span.most) * span.qps
	}
	return taken
}
