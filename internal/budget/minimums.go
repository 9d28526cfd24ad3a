package budget

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// No device can set a limit below its floor, so a QP is given that whatever its part of a pool. Parts are worked
// out as if there were no floors. Each sharer on each host then pays for its floors out of its own part, and what that
// does not cover is taken from nobody: it is reported, and the pool is overcommitted by so much.

// firm is what the flow counts for in a pool, however low the level.
func (f *flow) firm() rdma.Kbps {
	if f.paused {
		return f.least
	}
	return 0
}

// trifleDivisor bounds the floors that sharers are given beyond their parts. Where guarantees take up a whole pool, a
// few other QPs would otherwise take it past its rate.
const trifleDivisor = 100

// leastFor returns what each sharer gets of an amount whatever it is entitled to: its firm floors, and if there is
// room for all of those, its assured ones, or all if they are a trifle.
func leastFor(sharers []*sharer, amount rdma.Kbps) []rdma.Kbps {
	firm := make([]rdma.Kbps, len(sharers))
	assured := make([]rdma.Kbps, len(sharers))
	trifle := amount / trifleDivisor / rdma.Kbps(max(len(sharers), 1))
	var sum rdma.Kbps
	for i, s := range sharers {
		var floors rdma.Kbps
		for _, f := range s.flows {
			firm[i] += f.firm() * f.qps
			floors += f.least * f.qps
		}
		assured[i] = max(firm[i], min(floors, s.assured))
		if floors <= trifle {
			assured[i] = floors
		}
		sum += assured[i]
	}
	if sum > amount {
		return firm
	}
	return assured
}

// A payer is one host's flows under one level of one pool. Paused flows are left out, as they have been paid for.
type payer struct {
	flows []*flow
	// part is what the pool gives them, and floors what they cannot do without.
	part, floors rdma.Kbps
}

// payFloors follows the first pass, whose shares are at their floors where a level is lower.
func (d *division) payFloors() {
	for _, p := range d.pools {
		payers, spent := p.payers()
		// What rounding has left, or a strict pool has held back, may just cover some.
		slices.SortStableFunc(payers, func(a, b *payer) int { return cmp.Compare(a.shortfall(), b.shortfall()) })
		left := less(p.rate, spent)
		for _, payer := range payers {
			more := min(payer.shortfall(), left)
			payer.part += more
			left -= more
			payer.pay(p)
		}
	}
}

// payers returns those with a floor above their level, and what all the pool's flows have had of it.
func (p *pool) payers() (payers []*payer, spent rdma.Kbps) {
	spent = p.given
	for _, top := range p.sharers {
		for s := range top.tree {
			var byHost map[string]*payer
			for _, f := range s.loose() {
				if f.Floor > s.level && !f.paused && byHost[f.host] == nil {
					if byHost == nil {
						byHost = map[string]*payer{}
					}
					byHost[f.host] = &payer{}
					payers = append(payers, byHost[f.host])
				}
			}
			for _, f := range s.loose() {
				if payer := byHost[f.host]; payer != nil && !f.paused {
					part := min(f.share, s.level)
					payer.flows = append(payer.flows, f)
					payer.part += part * f.qps
					payer.floors += f.Floor * f.qps
					spent -= (f.share - part) * f.qps
				}
			}
		}
	}
	return payers, spent
}

func (p *payer) shortfall() rdma.Kbps { return less(p.floors, p.part) }

// pay lowers the payer's shares until they fit its part or are all at their floors, and notes what is then not covered.
func (p *payer) pay(from *pool) {
	var shares spans
	for _, f := range p.flows {
		shares = shares.with(span{least: f.Floor, most: f.share, qps: f.qps})
	}
	level := highestLevel(p.part, shares.at)
	for _, f := range p.flows {
		f.setShare(clamp(level, f.Floor, f.share))
		if p.shortfall() == 0 {
			continue
		}
		if f.covered == nil {
			f.covered = slices.Repeat([]rdma.Kbps{f.Floor}, len(f.route))
		}
		covered := portion(f.Floor, p.part, p.floors)
		f.covered[f.placeOf(from)] = covered
		from.uncovered += (f.Floor - covered) * f.qps
	}
}

// uncovered is how much of one QP's limit the pool at a place on the route does not pay for.
func (f *flow) uncovered(place int, limit rdma.Kbps) rdma.Kbps {
	if f.covered == nil {
		return 0
	}
	return less(min(limit, f.Floor), f.covered[place])
}

// isShort reports whether the pool at a place on the route pays for less than the flow's floor.
func (f *flow) isShort(place int) bool { return f.uncovered(place, f.Floor) > 0 }

// lacksAnyway reports whether a pool that is short of the flow's floor would be so with its whole rate, and not only
// with what hosts that are away have left of it.
func (f *flow) lacksAnyway(place int, available rdma.Kbps) bool {
	s := f.route[place]
	rate := s.pool.terms.Rate
	return available >= rate || s.floors > rate || f.covered[place] < portion(f.Floor, available, rate)
}
