package core

import (
	"math"

	"qpacer/internal/budget"
	"qpacer/rdma"
)

// This file turns the result of a division into what each QP is to have.

// allot gives a shaper's QPs what the division gave it, and reports whether that is less than it will be once
// others have been lowered.
func (set *shaperSet) allot(s *shaper, claim *budget.QP) (heldBack bool) {
	heldBack = claim.Waiting
	s.allotment = claim.Allotment
	s.allotment.Waiting = false
	share := rdma.Kbps(s.allotment.Share)
	set.watched = set.watched || share < claim.Ceiling && s.demand.Watched()
	if !s.isBucket() {
		s.waits = heldBack
		update(set.changes, &s.qps[0].allotment, s.allotment)
		update(set.changes, &s.qps[0].place, place{})
		return heldBack
	}

	held := heldIn(s.number, s.qps)
	// A further QP costs a bucket's budgets nothing, so it need not wait for room.
	s.waits = heldBack && held.sum() == 0
	// The bucket that some QPs are leaving goes on at its whole rate, so theirs may not rise until they are out of it.
	if most := max(held.inside, claim.Floor); held.elsewhere != 0 && share > most {
		share = most
		heldBack = true
	}
	sharing := rdma.Sharing{Shaper: s.number, RateKbps: uint32(share), DepthBytes: depthFor(claim.Fair)}
	for _, q := range s.qps {
		allotment := s.allotment
		allotment.Share = uint32(min(share, q.ownClaim().Ceiling))
		update(set.changes, &q.allotment, allotment)
		update(set.changes, &q.place, place{Sharing: sharing, sharedBy: uint32(len(s.qps))})
	}
	return heldBack
}

// depthFor lets a bucket save up a hundredth of a second at its fair share, however much of that it has lent.
// An occasional message then goes at once.
func depthFor(fair rdma.Kbps) uint32 {
	return uint32(min(fair.BytesPerSecond()/100, math.MaxUint32))
}
