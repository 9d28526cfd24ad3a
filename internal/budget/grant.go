package budget

import (
	"maps"
	"slices"
	"strings"

	"qpacer/rdma"
)

// aim is the grant that a host should come to have: a part for each sharer, and something spare.
type aim struct {
	parts []Part
	// bands has one for each part, and a last one for the spare.
	bands []band
}

// grant sets the grants of the pool's listening hosts from the solved division.
func (p *fleetPool) grant(written bool) {
	p.fair = p.ifAllBusy()
	aims := make([]aim, len(p.entries))
	var bands []*band
	for i, e := range p.entries {
		aims[i] = p.aimFor(e)
		for j := range aims[i].bands {
			bands = append(bands, &aims[i].bands[j])
		}
	}
	fit(bands, p.available)
	var kept rdma.Kbps
	for _, e := range p.entries {
		kept += e.kept(p.terms.Rate)
	}
	for i, e := range p.entries {
		var kbps rdma.Kbps
		for j, b := range aims[i].bands {
			kbps += b.value
			if j < len(aims[i].parts) {
				aims[i].parts[j].Kbps = b.value
			}
		}
		switch {
		case written && e.unlimited:
		case p.frozen:
			// Nothing rises, and so nothing falls but with the rate: it could not come back.
			kbps = portion(e.kept(p.terms.Rate), min(kept, p.terms.Rate), max(kept, 1))
		default:
			kbps = min(kbps, p.mostFor(e))
		}
		e.Grant = Grant{Pool: e.Pool, Kbps: kbps, Parts: aims[i].parts, TooSmall: slices.ContainsFunc(aims[i].parts, func(part Part) bool { return part.TooSmall })}
		if kbps >= e.Charged {
			p.charged += kbps - e.Charged
			e.Charged = kbps
			e.Of = p.terms.Rate
		}
		e.Under = 0
		if e.Of != p.terms.Rate {
			e.Under = p.terms.Rate
		}
	}
}

// mostFor is the highest grant that a host can have now.
func (p *fleetPool) mostFor(e *entry) rdma.Kbps {
	if p.charged > p.terms.Rate {
		return e.holds()
	}
	return e.Charged + p.terms.Rate - p.charged
}

// holds is what the host is known to have. Its charge is only an upper bound, so where the charges add
// up to more than the rate, granting that much might be a raise.
func (e *entry) holds() rdma.Kbps { return min(max(e.Kbps, e.inherited), e.Charged) }

// kept is what the host keeps of a frozen pool.
func (e *entry) kept(rate rdma.Kbps) rdma.Kbps { return min(e.holds(), e.shrunk(rate)) }

func (p *fleetPool) aimFor(e *entry) (a aim) {
	var largest, parted rdma.Kbps
	for _, s := range slices.SortedFunc(maps.Keys(e.flows), func(a, b *sharer) int { return strings.Compare(a.name, b.name) }) {
		paths := pathsOf(e.flows[s])
		for _, path := range slices.Sorted(maps.Keys(paths)) {
			present, _ := e.part(s.name, path)
			part := p.describe(paths[path])
			part.Sharer = s.name
			part.Path = path
			part.Fair = coarseFair(present.Fair, p.fair[s])
			a.parts = append(a.parts, part)
			a.bands = append(a.bands, p.bandFor(paths[path], present.Kbps))
			parted += present.Kbps
		}
		for _, f := range e.flows[s] {
			largest = max(largest, f.share)
		}
	}
	// A pool that binds nobody has some left over. With room for one more QP, it need not be rebalanced for that.
	spare := min(less(p.rate, p.given)/rdma.Kbps(len(p.entries)), largest)
	if spare < narrow.of(largest) {
		spare = 0 // only what rounding left
	}
	if !e.hungry() {
		spare += p.reserve
	}
	a.bands = append(a.bands, newBand(less(e.Kbps, parted), spare/2, spare, spare*2))
	return a
}

// pathsOf sorts one sharer's flows on one host into those that get a part of their own.
func pathsOf(flows []*flow) map[Path][]*flow {
	if slices.ContainsFunc(flows, (*flow).nested) {
		paths := map[Path][]*flow{}
		for _, f := range flows {
			path := f.path()
			paths[path] = append(paths[path], f)
		}
		if len(paths) > 1 {
			return paths
		}
	}
	return map[Path][]*flow{0: flows}
}

// describe says of some flows what their host could not tell from the size of their part.
func (p *fleetPool) describe(flows []*flow) Part {
	part := Part{HeldElsewhere: true}
	for _, f := range flows {
		place := f.placeOf(p.pool)
		part.HeldElsewhere = part.HeldElsewhere && tighter(slices.MinFunc(f.leaves, tighter), f.leaves[place]) < 0
		part.TooSmall = part.TooSmall || f.isShort(place) && f.lacksAnyway(place, p.available)
	}
	return part
}

// bandFor returns the band of the part that some flows of one host need.
func (p *fleetPool) bandFor(flows []*flow, present rdma.Kbps) band {
	var fair, floors, needs, largest, top rdma.Kbps
	for _, f := range flows {
		fair += (f.share - f.uncovered(f.placeOf(p.pool), f.share)) * f.qps
		floors += f.Floor * f.qps
		needs += f.need() * f.qps
		largest = max(largest, f.share)
	}
	if fair < floors {
		slack := toleranceFor(p.grown, p.qps).of(fair)
		return newBand(present, fair-slack, fair, min(fair+slack, floors-1))
	}
	// The host's own division puts all of any error on its largest shares.
	for _, f := range flows {
		if f.share >= largest-largest/4 {
			top += f.share * f.qps
		}
	}
	slack := toleranceFor(p.grown, p.qps).of(top)
	return newBand(present, max(fair-slack, needs-narrow.of(needs), floors), fair, fair+slack)
}
