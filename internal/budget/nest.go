package budget

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// Shares nest: a budget's weights and guarantees divide whatever its QPs get, also when another budget is
// the one that binds. So where some of a sharer's flows also draw on another pool that has sharers, they form a
// nest. It takes what its flows would have taken one by one, and splits that as the other pool would. Each
// branch may hold further nests. This follows BwE (Kumar and others, SIGCOMM 2015).

// nesting is how a sharer's flows are arranged.
type nesting struct {
	// loose are the flows that are in no nest.
	loose []*flow
	nests []*nest
}

// A nest is those of a sharer's flows that draw on one other pool, with a branch for each of that pool's sharers.
type nest struct {
	inner    *pool
	flows    []*flow
	branches []*sharer
}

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
	branches := map[*sharer]*sharer{}
	var owners []*sharer
	for _, f := range s.flows {
		var owner *sharer
		for _, other := range f.route {
			if dividing[other.pool] && (owner == nil || wider(other.pool, owner.pool) < 0) {
				owner = other
			}
		}
		if owner == nil {
			s.nesting.loose = append(s.nesting.loose, f)
			continue
		}
		n := nests[owner.pool]
		if n == nil {
			n = &nest{inner: owner.pool}
			nests[owner.pool] = n
			s.nesting.nests = append(s.nesting.nests, n)
		}
		if branches[owner] == nil {
			branches[owner] = &sharer{Entitlement: owner.Entitlement, name: owner.name, pool: s.pool, level: s.level, wantLevel: s.wantLevel}
			n.branches = append(n.branches, branches[owner])
			owners = append(owners, owner)
		}
		n.flows = append(n.flows, f)
		branches[owner].adopt(f)
	}
	for _, owner := range owners {
		branch := branches[owner]
		branch.Guarantee = owner.guaranteeOf(branch.flows)
		if owner.pool.terms.OfTenant {
			// Otherwise a tenant could pick weights that push its minimums out of the operator's budget.
			branch.assured = rdma.MaxRate
		}
		branch.findNests()
	}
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

// wider puts a pool before any that lies within it. Of two with the same QPs, the coarser comes first.
func wider(a, b *pool) int {
	return cmp.Or(cmp.Compare(b.qps, a.qps), cmp.Compare(len(a.sharers), len(b.sharers)), a.name.Compare(b.name))
}

// adopt makes a branch the flow's leaf in the branch's pool.
func (s *sharer) adopt(f *flow) {
	s.flows = append(s.flows, f)
	f.leaves = slices.Clone(f.leaves) // like flows share theirs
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

// nestClaim is what a nest takes of its sharer's part, at each of the sharer's levels.
type nestClaim struct {
	loose spans
	inner []nestClaim
	most  rdma.Kbps
}

// claim counts the flows as if the pools that split them had no sharers. A nest's own split then does not change what it gets.
func (n *nest) claim(most rdma.Kbps) nestClaim {
	claim := nestClaim{most: most}
	for _, branch := range n.branches {
		claim.loose = append(claim.loose, spansOf(branch.loose(), func(f *flow) rdma.Kbps { return f.evenReach(branch.pool) })...)
		for _, within := range branch.nests() {
			claim.inner = append(claim.inner, within.claim(within.inner.left()))
		}
	}
	return claim
}

func (c *nestClaim) at(level rdma.Kbps) rdma.Kbps {
	taken := c.loose.at(level)
	for i := range c.inner {
		taken += c.inner[i].at(level)
	}
	return min(taken, c.most)
}

// evenReach is what each of the flow's QPs would get from the pools with one sharer that are narrower than the one at
// work, if those had no nests.
func (f *flow) evenReach(atWork *pool) rdma.Kbps {
	most := f.most
	for _, s := range f.route {
		if len(s.pool.sharers) == 1 && wider(atWork, s.pool) < 0 {
			most = min(most, s.level)
		}
	}
	return max(most, f.least)
}

// nested reports whether a nest has had a say in the flow's share, or in those of the flows beside it.
func (f *flow) nested() bool {
	return slices.ContainsFunc(f.route, func(s *sharer) bool { return len(s.nests()) > 0 && s.wantLevel != unbounded })
}
