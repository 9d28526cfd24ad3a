package budget

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// Shares nest: a budget's weights and guarantees divide whatever its QPs get, also when another budget is the one that
// binds. Say that a rack's budget is full, and its QPs also draw on a fleet budget that gives tenant A twice the weight of
// tenant B. Then A should get twice as much of the rack as B does.
//
// So where some of a sharer's flows also draw on another pool that has several sharers, they form a nest. The nest takes
// what its flows would have taken one by one, and splits that as the other pool would, among a branch for each of that
// pool's sharers. Each branch may hold further nests. This follows BwE (Kumar and others, SIGCOMM 2015).

// nesting is how a sharer's flows are arranged.
type nesting struct {
	// loose are the flows that are in no nest.
	loose []*flow
	nests []*nest
}

// A nest is those of a sharer's flows that draw on one other pool, with a branch for each of that pool's sharers.
type nest struct {
	// inner is that other pool.
	inner    *pool
	flows    []*flow
	branches []*sharer
}

// loose returns the sharer's flows that are in no nest.
func (s *sharer) loose() []*flow {
	if s.nesting == nil {
		return s.flows
	}
	return s.nesting.loose
}

func (s *sharer) nests() []*nest {
	if s.nesting == nil {
		return nil
	}
	return s.nesting.nests
}

// tree yields the sharer and all the branches within it.
func (s *sharer) tree(yield func(*sharer) bool) { s.walk(yield) }

// walk is tree, and reports whether it came to the end.
func (s *sharer) walk(yield func(*sharer) bool) bool {
	if !yield(s) {
		return false
	}
	for _, n := range s.nests() {
		for _, branch := range n.branches {
			if !branch.walk(yield) {
				return false
			}
		}
	}
	return true
}

// findNests puts each of the sharer's flows in the nest of the widest pool that tells it apart from another of them.
func (s *sharer) findNests() {
	dividing := dividingPools(s.flows)
	if len(dividing) == 0 {
		s.nesting = &nesting{loose: s.flows}
		return
	}

	s.nesting = &nesting{}
	nests := map[*pool]*nest{}
	// Each branch stands for a sharer of an inner pool. inners has those in a fixed order.
	branches := map[*sharer]*sharer{}
	var inners []*sharer
	for _, f := range s.flows {
		inner := f.sharerInWidest(dividing)
		if inner == nil {
			s.nesting.loose = append(s.nesting.loose, f)
			continue
		}

		n := nests[inner.pool]
		if n == nil {
			n = &nest{inner: inner.pool}
			nests[inner.pool] = n
			s.nesting.nests = append(s.nesting.nests, n)
		}
		n.flows = append(n.flows, f)

		branch := branches[inner]
		if branch == nil {
			branch = &sharer{Entitlement: inner.Entitlement, name: inner.name, pool: s.pool, level: s.level, wantLevel: s.wantLevel}
			branches[inner] = branch
			n.branches = append(n.branches, branch)
			inners = append(inners, inner)
		}
		branch.addToBranch(f)
	}

	for _, inner := range inners {
		branch := branches[inner]
		branch.Guarantee = inner.guaranteeOf(branch.flows)
		if inner.pool.terms.OfTenant {
			// Otherwise a tenant could pick weights that push its floors out of the operator's budget.
			branch.assured = rdma.MaxRate
		}
		branch.findNests()
	}
}

// sharerInWidest returns the flow's sharer in the widest of some pools, or nil if it draws on none of them.
func (f *flow) sharerInWidest(pools map[*pool]bool) (widest *sharer) {
	for _, s := range f.route {
		if !pools[s.pool] {
			continue
		}
		if widest == nil || compareWidth(s.pool, widest.pool) < 0 {
			widest = s
		}
	}
	return widest
}

// dividingPools returns those in which the flows belong to more than one sharer.
func dividingPools(flows []*flow) map[*pool]bool {
	seen := map[*pool]*sharer{}
	dividing := map[*pool]bool{}
	for _, f := range flows {
		for _, s := range f.route {
			if len(s.pool.sharers) == 1 {
				continue
			}
			if first := seen[s.pool]; first == nil {
				seen[s.pool] = s
			} else if first != s {
				dividing[s.pool] = true
			}
		}
	}
	return dividing
}

// compareWidth puts a pool before any that lies within it. Of two with as many QPs, the one with fewer sharers comes first.
func compareWidth(a, b *pool) int {
	return cmp.Or(cmp.Compare(b.qps, a.qps), cmp.Compare(len(a.sharers), len(b.sharers)), a.name.Compare(b.name))
}

// addToBranch puts a flow into a branch, whose level then holds the flow in the branch's pool.
func (s *sharer) addToBranch(f *flow) {
	s.flows = append(s.flows, f)
	f.leaves = slices.Clone(f.leaves) // the slice is shared with the route, and with like flows
	f.leaves[f.placeOf(s.pool)] = s
}

// guaranteeOf returns the part of the sharer's guarantee that falls to some of its flows, when it is spread evenly
// over the QPs that want it.
func (s *sharer) guaranteeOf(some []*flow) rdma.Kbps {
	if s.Guarantee == 0 || len(some) == len(s.flows) {
		return s.Guarantee
	}
	wanted := func(f *flow) rdma.Kbps { return f.most }
	if s.spread == nil {
		all := spansOf(s.flows, wanted)
		level := max(highestLevel(s.Guarantee, all.at), 1)
		s.spread = &spread{level: level, taken: max(all.at(level), 1)}
	}
	return portion(s.Guarantee, spansOf(some, wanted).at(s.spread.level), s.spread.taken)
}

// spread is the level at which a sharer's wants take up its guarantee, and what they take there.
type spread struct{ level, taken rdma.Kbps }

// nestClaim says what a nest takes of its sharer's part, at any level of the sharer.
type nestClaim struct {
	// loose are the flows directly in its branches, and inner the claims of the nests within those.
	loose spans
	inner []nestClaim
	most  rdma.Kbps
}

// claim returns the nest's claim, of no more than most. It counts the flows as if the pools that split them had no sharers,
// so that a nest's own split does not change what the nest gets.
func (n *nest) claim(most rdma.Kbps) nestClaim {
	claim := nestClaim{most: most}
	for _, branch := range n.branches {
		reach := func(f *flow) rdma.Kbps { return f.reachWithin(branch.pool) }
		claim.loose = append(claim.loose, spansOf(branch.loose(), reach)...)
		for _, within := range branch.nests() {
			claim.inner = append(claim.inner, within.claim(within.inner.left()))
		}
	}
	return claim
}

// at is what the nest takes at a level.
func (c *nestClaim) at(level rdma.Kbps) rdma.Kbps {
	taken := c.loose.at(level)
	for i := range c.inner {
		taken += c.inner[i].at(level)
	}
	return min(taken, c.most)
}

// reachWithin is what each of the flow's QPs would get from its pools that are narrower than outer and have only one sharer,
// if those had no nests.
func (f *flow) reachWithin(outer *pool) rdma.Kbps {
	most := f.most
	for _, s := range f.route {
		if len(s.pool.sharers) == 1 && compareWidth(outer, s.pool) < 0 {
			most = min(most, s.level)
		}
	}
	return max(most, f.least)
}

// nested reports whether a nest has had a say in the flow's share, or in those of the flows beside it.
func (f *flow) nested() bool {
	return slices.ContainsFunc(f.route, func(s *sharer) bool { return len(s.nests()) > 0 && s.wantLevel != unbounded })
}
