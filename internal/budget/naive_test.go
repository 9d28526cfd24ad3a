package budget

import (
	"cmp"
	"maps"
	"slices"

	"qpacer/rdma"
)

// This file is an allocator that shares no code with the real one, and is too slow for anything but tests.

// naive allocates centrally. First it divides all pools evenly among QPs, as if no budget had sharers. Then
// each pool with sharers, the widest first, divides again whatever its QPs got. Such a pool must hold any
// other wholly, or lie within it, or be apart from it.
func (w *world) naive() map[*simQP]rdma.Kbps {
	pools := w.pools()
	var all []*room
	for at, members := range pools {
		all = append(all, &room{members, w.spec(at.Budget).Rate})
	}
	rates := pour(w.qps(), &spec{}, all)

	widestFirst := func(a, b place) int {
		return cmp.Or(cmp.Compare(len(pools[b]), len(pools[a])), cmp.Compare(a.Budget, b.Budget))
	}
	for _, at := range slices.SortedFunc(maps.Keys(pools), widestFirst) {
		if w.spec(at.Budget).ShareBy == "" {
			continue
		}
		members := pools[at]
		got := &room{members: members}
		for _, q := range members {
			got.left += rates[q]
		}
		rooms := []*room{got}
		for other, others := range pools {
			rooms = append(rooms, &room{others, w.spec(other.Budget).Rate})
		}
		maps.Copy(rates, pour(members, w.spec(at.Budget), rooms))
	}
	return rates
}

// room is what some QPs may still be given together.
type room struct {
	members []*simQP
	left    rdma.Kbps
}

const drop = 2 * rdma.Mbps

// pour gives a drop at a time to the QP that a budget owes it most, among those that want more and have room.
func pour(qps []*simQP, by *spec, rooms []*room) map[*simQP]rdma.Kbps {
	type claimant struct {
		Entitlement
		got rdma.Kbps
	}
	type vessel struct {
		*simQP
		sharer *claimant
		rooms  []*room
		got    rdma.Kbps
	}
	give := func(v *vessel, rate rdma.Kbps) {
		v.got += rate
		v.sharer.got += rate
		for _, r := range v.rooms {
			r.left -= rate
		}
	}
	sharers := map[string]*claimant{}
	var open []*vessel
	for _, q := range qps {
		name := q.labels[by.ShareBy]
		if sharers[name] == nil {
			sharers[name] = &claimant{Entitlement: by.entitlement(name)}
		}
		v := &vessel{simQP: q, sharer: sharers[name]}
		for _, r := range rooms {
			if slices.Contains(r.members, q) {
				v.rooms = append(v.rooms, r)
			}
		}
		give(v, q.floor)
		open = append(open, v)
	}
	// Guarantees are met first, all in the same proportion.
	served := func(c *claimant) float64 {
		if c.got < c.Guarantee {
			return float64(c.got)/float64(c.Guarantee) - 1
		}
		return float64(c.got-c.Guarantee) / c.Weight
	}
	rates := map[*simQP]rdma.Kbps{}
	for len(open) > 0 {
		next := slices.MinFunc(open, func(a, b *vessel) int {
			return cmp.Or(cmp.Compare(served(a.sharer), served(b.sharer)), cmp.Compare(a.got, b.got))
		})
		full := slices.ContainsFunc(next.rooms, func(r *room) bool { return r.left < drop })
		if full || len(next.rooms) == 0 || next.got >= min(next.offered, next.ceiling) {
			rates[next.simQP] = next.got
			open = slices.DeleteFunc(open, func(v *vessel) bool { return v == next })
			continue
		}
		give(next, drop)
	}
	return rates
}
