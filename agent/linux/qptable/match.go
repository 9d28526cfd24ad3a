package linux

import (
	"slices"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// A span is a QP as netlink showed it just before and just after the handles were queried.
type span struct{ before, after kernel.QP }

// A pairing says that some QPs have some handles, as many of each, in no known order. Both are indexes
// into the arguments of match.
type pairing struct{ qps, handles []int }

// match finds which handles belong to which QPs. A query by handle gives no QP number, so it goes by
// state, remote QPN and sequence numbers. A QP that it is not sure of is in no pairing: the handles
// may include some of QPs that are not given, such as a parent process's.
func match(qps []span, handles []kernel.Reading) (pairings []pairing) {
	type look struct {
		state rdma.QPState
		peer  uint32
	}
	alike := map[look]*pairing{}
	var looks []look
	for i, qp := range qps {
		l := look{qp.before.State, qp.before.Peer}
		if l != (look{qp.after.State, qp.after.Peer}) {
			continue
		}
		if alike[l] == nil {
			alike[l] = &pairing{}
			looks = append(looks, l)
		}
		alike[l].qps = append(alike[l].qps, i)
	}
	for i, handle := range handles {
		if p := alike[look{handle.State, handle.Peer}]; p != nil {
			p.handles = append(p.handles, i)
		}
	}
	for _, l := range looks {
		for _, p := range alike[l].split(qps, handles) {
			// A limit that suits one type may not suit another.
			otherType := func(i int) bool { return qps[i].before.Type != qps[p.qps[0]].before.Type }
			if len(p.qps) == len(p.handles) && !slices.ContainsFunc(p.qps, otherType) {
				pairings = append(pairings, p)
			}
		}
	}
	return pairings
}

// split parts QPs that look alike by their sequence numbers. If some QP fits no handle, as when a
// retransmission has set its number back, the numbers are not to be trusted and all stay together.
func (whole pairing) split(qps []span, handles []kernel.Reading) (parts []pairing) {
	freeQPs := slices.Clone(whole.qps)
	freeHandles := slices.Clone(whole.handles)
	for len(freeQPs) > 0 {
		part := pairing{qps: []int{freeQPs[0]}}
		freeQPs = freeQPs[1:]
		// Take in the handles that fit a QP of the part, and the QPs that those fit, until no more come.
		for next, nextHandle := 0, 0; next < len(part.qps); next++ {
			freeHandles = move(freeHandles, &part.handles, func(h int) bool { return qps[part.qps[next]].fits(handles[h]) })
			for ; nextHandle < len(part.handles); nextHandle++ {
				freeQPs = move(freeQPs, &part.qps, func(q int) bool { return qps[q].fits(handles[part.handles[nextHandle]]) })
			}
		}
		if len(part.handles) < len(part.qps) {
			return []pairing{whole}
		}
		parts = append(parts, part)
	}
	return parts
}

// move takes the indexes that pass a test out of from, and appends them to another list.
func move(from []int, to *[]int, test func(int) bool) []int {
	return slices.DeleteFunc(from, func(i int) bool {
		taken := test(i)
		if taken {
			*to = append(*to, i)
		}
		return taken
	})
}

func (s span) fits(handle kernel.Reading) bool {
	return between(s.before.SendPSN, handle.SendPSN, s.after.SendPSN) &&
		(!connected(s.before.Type) || between(s.before.ReceivePSN, handle.ReceivePSN, s.after.ReceivePSN))
}

// connected reports whether netlink gives a remote QPN and a receive sequence number for this type.
func connected(t rdma.QPType) bool { return t == rdma.RC || t == rdma.UC }

func between(first, psn, last uint32) bool { return advance(first, psn) <= advance(first, last) }

// advance is how far a sequence number has moved, if it has not gone all the way round.
func advance(from, to uint32) uint32 { return (to - from) % kernel.PSNs }
