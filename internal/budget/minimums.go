package budget

import (
	"cmp"
	"slices"

	"qpacer/rdma"
)

// No device can set a limit below its floor, so a QP is given that whatever its part of a pool. Parts are worked
// out as if there were no floors. Each sharer on each host then pays for its floors out of its own part. What that
// does not cover is taken from nobody: it is reported, and the pool is overcommitted by so much.

// fixed is what each of the flow's QPs takes of a pool however low the level. Only a paused limit is fixed.
func (f *flow) fixed() rdma.Kbps {
	if f.paused {
		return f.least
	}
	return 0
}

// smallFloorsDivisor bounds the floors that sharers are given beyond their parts, to 1% of a pool in all. Where guarantees
// take up a whole pool, a few other QPs would otherwise take it past its rate.
const smallFloorsDivisor = 100

// leastFor returns what each sharer gets of an amount whatever it is entitled to. It always gets its fixed limits. If there
// is room to do so for all sharers, it also gets its floors as far as they are assured, or whole if they are small.
func leastFor(sharers []*sharer, amount rdma.Kbps) []rdma.Kbps {
	fixed := make([]rdma.Kbps, len(sharers))
	withFloors := make([]rdma.Kbps, len(sharers))
	small := amount / smallFloorsDivisor / rdma.Kbps(max(len(sharers), 1))
	var sum rdma.Kbps
	for i, s := range sharers {
		var floors rdma.Kbps
		for _, f := range s.flows {
			fixed[i] += f.fixed() * f.qps
			floors += f.least * f.qps
		}
		withFloors[i] = max(fixed[i], min(floors, s.assured))
		if floors <= small {
			withFloors[i] = floors
		}
		sum += withFloors[i]
	}

	if sum > amount {
		return fixed
	}
	return withFloors
}

// A payer is the flows that pay for their floors together: those of one host under one sharer or branch of a pool. Paused
// flows are left out, as they have been paid for.
type payer struct {
	flows []*flow
	// part is what the pool gives them, and floors what they cannot do without.
	part, floors rdma.Kbps
}

// payFloors follows the first pass, which has left each share at its floor even where a level is lower. It takes that excess
// from the same payer's other shares, and notes what remains uncovered.
func (d *division) payFloors() {
	for _, p := range d.pools {
		payers, spent := p.payers()
		// What rounding has left, or a strict pool has held back, may be just enough for the smallest shortfalls.
		slices.SortStableFunc(payers, func(a, b *payer) int { return cmp.Compare(a.shortfall(), b.shortfall()) })
		left := subOrZero(p.rate, spent)
		for _, payer := range payers {
			more := min(payer.shortfall(), left)
			payer.part += more
			left -= more
			payer.pay(p)
		}
	}
}

// payers returns the pool's payers that have a floor above their level. spent is what the pool has given, without the excess
// of those floors.
func (p *pool) payers() (payers []*payer, spent rdma.Kbps) {
	spent = p.given
	for _, top := range p.sharers {
		for s := range top.tree {
			var byHost map[string]*payer
			for _, f := range s.loose() {
				floorAboveLevel := f.Floor > s.level && !f.paused
				if !floorAboveLevel || byHost[f.host] != nil {
					continue
				}
				if byHost == nil {
					byHost = map[string]*payer{}
				}
				byHost[f.host] = &payer{}
				payers = append(payers, byHost[f.host])
			}

			for _, f := range s.loose() {
				payer := byHost[f.host]
				if payer == nil || f.paused {
					continue
				}
				part := min(f.share, s.level)
				payer.flows = append(payer.flows, f)
				payer.part += part * f.qps
				payer.floors += f.Floor * f.qps
				spent -= (f.share - part) * f.qps
			}
		}
	}
	return payers, spent
}

func (p *payer) shortfall() rdma.Kbps { return subOrZero(p.floors, p.part) }

// pay lowers the payer's shares until they fit its part or are all at their floors, and notes what is then not covered.
func (p *payer) pay(from *pool) {
	var shares spans
	for _, f := range p.flows {
		shares = shares.with(span{least: f.Floor, most: f.share, qps: f.qps})
	}
	level := highestLevel(p.part, shares.at)
	for _, f := range p.flows {
		f.setShare(clamp(level, f.Floor, f.share))
	}
	if p.shortfall() == 0 {
		return
	}

	for _, f := range p.flows {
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
	return subOrZero(min(limit, f.Floor), f.covered[place])
}

// isShort reports whether the pool at a place on the route pays for less than the flow's floor.
func (f *flow) isShort(place int) bool { return f.uncovered(place, f.Floor) > 0 }

// shortAtFullRate reports whether a pool that is short of the flow's floor would be so with its whole rate, and not only
// with what hosts that are away have left of it.
func (f *flow) shortAtFullRate(place int, available rdma.Kbps) bool {
	s := f.route[place]
	rate := s.pool.terms.Rate
	if available >= rate || s.floors > rate {
		return true
	}
	// With the whole rate, what is covered would grow by rate/available.
	return f.covered[place] < portion(f.Floor, available, rate)
}
