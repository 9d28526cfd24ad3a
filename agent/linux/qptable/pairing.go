package qptable

import (
	"slices"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

// A Span is a QP as netlink showed it just before and just after the handles were queried.
type Span struct{ Before, After kernel.QP }

// A pairing says that some QPs have some handles, as many of each, in no known order. Both are indexes
// into the arguments of match.
type pairing struct{ qps, handles []int }

// match finds which handles belong to which QPs. A query by handle gives no QP number, so it goes by
// state, remote QPN and sequence numbers. A QP that it is not sure of is in no pairing: the handles
// may include some of QPs that are not given, such as a parent process's.
func match(qps []Span, handles []kernel.Reading) (pairings []pairing) {
	// look is what a query shows that traffic does not change.
	type look struct {
		state rdma.QPState
		peer  uint32
	}
	alike := map[look]*pairing{}
	var looks []look
	for i, qp := range qps {
		l := look{qp.Before.State, qp.Before.Peer}
		if l != (look{qp.After.State, qp.After.Peer}) {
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
			otherType := func(i int) bool { return qps[i].Before.Type != qps[p.qps[0]].Before.Type }
			if len(p.qps) == len(p.handles) && !slices.ContainsFunc(p.qps, otherType) {
				pairings = append(pairings, p)
			}
		}
	}
	return pairings
}

// split parts QPs that look alike by their sequence numbers. If some QP fits no handle, as when a
// retransmission has set its number back, the numbers are not to be trusted and all stay together.
func (whole pairing) split(qps []Span, handles []kernel.Reading) (parts []pairing) {
	freeQPs := slices.Clone(whole.qps)
	freeHandles := slices.Clone(whole.handles)
	for len(freeQPs) > 0 {
		part := pairing{qps: []int{freeQPs[0]}}
		freeQPs = freeQPs[1:]
		// Take in the handles that fit a QP of the part, and the QPs that those fit, until no more come.
		nextHandle := 0
		for nextQP := 0; nextQP < len(part.qps); nextQP++ {
			qp := qps[part.qps[nextQP]]
			freeHandles = move(freeHandles, &part.handles, func(h int) bool { return qp.fits(handles[h]) })
			for ; nextHandle < len(part.handles); nextHandle++ {
				handle := handles[part.handles[nextHandle]]
				freeQPs = move(freeQPs, &part.qps, func(q int) bool { return qps[q].fits(handle) })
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

// fits reports whether a handle's sequence numbers lie between the QP's two readings.
func (s Span) fits(handle kernel.Reading) bool {
	sendFits := between(s.Before.SendPSN, handle.SendPSN, s.After.SendPSN)
	receiveFits := !connected(s.Before.Type) || between(s.Before.ReceivePSN, handle.ReceivePSN, s.After.ReceivePSN)
	return sendFits && receiveFits
}

// connected reports whether netlink gives a remote QPN and a receive sequence number for this type.
func connected(t rdma.QPType) bool { return t == rdma.RC || t == rdma.UC }

func between(first, psn, last uint32) bool { return advance(first, psn) <= advance(first, last) }

// advance is how far a sequence number has moved, if it has not gone all the way round.
func advance(from, to uint32) uint32 { return (to - from) % kernel.PSNs }
