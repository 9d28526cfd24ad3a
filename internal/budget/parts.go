package budget

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"qpacer/rdma"
)

// Part is what a grant holds for one sharer. Where a nest has divided that further, there is a part for each of the
// sharer's paths: the host sees only its own flows of the nest, so it could not work out the same division.
type Part struct {
	Sharer string    `json:"sharer,omitempty" cbor:"1,keyasint,omitempty"`
	Kbps   rdma.Kbps `json:"kbps" cbor:"2,keyasint,omitempty"`
	// HeldElsewhere is set where other pools bind all of these QPs. The host could not tell, as the part is just what they get.
	HeldElsewhere bool `json:"held_elsewhere,omitempty" cbor:"3,keyasint,omitempty"`
	// Path is 0 for a part that is the whole sharer's.
	Path Path `json:"path,omitempty" cbor:"4,keyasint,omitempty"`
	// TooSmall is set where the part is less than these QPs' floors, and would be with every host connected.
	TooSmall bool `json:"too_small,omitempty" cbor:"5,keyasint,omitempty"`
	// Fair is at most what each of the sharer's QPs would get of the pool if all QPs were busy, and at least two thirds of it.
	Fair rdma.Kbps `json:"fair,omitempty" cbor:"6,keyasint,omitempty"`
}

func (p Part) compare(other Part) int {
	return cmp.Or(strings.Compare(p.Sharer, other.Sharer), cmp.Compare(p.Path, other.Path))
}

// A Path is a hash of all the pools and sharers of a route, in any order. It is stored, and hosts and servers of
// different releases must agree on it, so the way in which it is made must never change.
type Path uint32

// through adds a pool and a sharer to a path.
func (p Path) through(pool Pool, sharer string) Path {
	hash := sha256.Sum256([]byte(strings.Join([]string{pool.Budget, pool.Value, pool.Device, sharer}, "\x00")))
	return p + Path(binary.BigEndian.Uint32(hash[:]))
}

func (f *flow) path() (path Path) {
	for _, s := range f.route {
		path = path.through(s.pool.name, s.name)
	}
	return path
}

// part returns what the grant holds for a sharer on a path, and whether it has such a part.
func (g *Grant) part(sharer string, path Path) (Part, bool) {
	sought := Part{Sharer: sharer, Path: path}
	if i, found := slices.BinarySearchFunc(g.Parts, sought, Part.compare); found {
		return g.Parts[i], true
	}
	return sought, false
}

func (g *Grant) hasPaths() bool {
	return slices.ContainsFunc(g.Parts, func(part Part) bool { return part.Path != 0 })
}

// BySharer returns the grants as an agent of level 1 can read them: with one part for each sharer, which has only Sharer,
// Kbps and HeldElsewhere.
func (g *Grants) BySharer() Grants {
	plain := *g
	plain.Pools = slices.Clone(g.Pools)
	for i, grant := range g.Pools {
		var parts []Part
		for _, part := range grant.Parts {
			if len(parts) == 0 || parts[len(parts)-1].Sharer != part.Sharer {
				parts = append(parts, Part{Sharer: part.Sharer, HeldElsewhere: true})
			}
			whole := &parts[len(parts)-1]
			whole.Kbps += part.Kbps
			whole.HeldElsewhere = whole.HeldElsewhere && part.HeldElsewhere
		}
		plain.Pools[i].Parts = parts
	}
	return plain
}

// A grantee is a sharer of a host's pool, with what the server has said of it.
type grantee struct {
	*sharer
	part Part
}

// granteeKey names a grantee. Its path is 0 unless the grant has a part for that path alone.
type granteeKey struct {
	sharer string
	path   Path
}

// grantee returns the grantee to which a route leads in the pool. That is one for the route's path alone if the grant has a
// part for that path, and otherwise one for the whole sharer. path is a function because it is costly and seldom needed.
func (p *hostPool) grantee(sharer string, path func() Path) *grantee {
	key := granteeKey{sharer: sharer}
	if p.hasPaths {
		if part, found := p.grant.part(sharer, path()); found {
			key.path = part.Path
		}
	}
	if p.grantees[key] == nil {
		p.grantees[key] = &grantee{sharer: p.addSharer(sharer)}
	}
	return p.grantees[key]
}

// newcomersDivisor bounds what the floors of a sharer's new QPs may take from the other sharers' parts, to 5% of the grant.
// They need that until the server has heard of them.
const newcomersDivisor = 20

// followGrant makes each part of the grant its grantee's guarantee. It comes after the last call of grantee.
func (p *hostPool) followGrant() {
	for _, part := range p.grant.Parts {
		// A change of policies can end a path. Its part then goes to the grantee of the whole sharer.
		g := cmp.Or(p.grantees[granteeKey{part.Sharer, part.Path}], p.grantees[granteeKey{sharer: part.Sharer}])
		if g != nil {
			part.Kbps += g.part.Kbps
			g.part = part
		}
	}

	for _, g := range p.grantees {
		g.Guarantee = g.part.Kbps
		if !g.part.TooSmall {
			g.assured = g.part.Kbps + p.rate/newcomersDivisor
		}
	}
}

// ifAllBusy returns what each QP of each of the pool's sharers would get of it, if all were busy and had no other pool.
func (p *pool) ifAllBusy() map[*sharer]rdma.Kbps {
	var guarantees rdma.Kbps
	var weights float64
	for _, s := range p.sharers {
		if s.qps > 0 {
			guarantees += s.Guarantee
			weights += s.Weight
		}
	}

	// Hosts that are away may leave less than the guarantees add up to.
	fractionMet := min(float64(p.rate)/float64(max(guarantees, 1)), 1)
	rest := float64(subOrZero(p.rate, guarantees))
	each := make(map[*sharer]rdma.Kbps, len(p.sharers))
	for _, s := range p.sharers {
		if s.qps > 0 {
			part := float64(s.Guarantee)*fractionMet + rest*s.Weight/weights
			each[s] = rdma.Kbps(part) / s.qps
		}
	}
	return each
}
