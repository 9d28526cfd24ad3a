package core

import (
	"math"
	"slices"
	"sync"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// spareClaims are too many to allocate for each sharing.
var spareClaims = sync.Pool{New: func() any { return new([]budget.QP) }}

// shareBudgets gives each shaper that draws on a budget its share, and orders the limits that follow.
func (h *Host) shareBudgets(now uptime.Instant) {
	spare := spareClaims.Get().(*[]budget.QP)
	defer spareClaims.Put(spare)
	*spare = h.claims((*spare)[:0])
	if h.intervalEnded {
		h.intent.sharing.EndInterval()
	}
	h.rewritten = false
	h.intervalEnded = false
	h.bid = h.intent.sharing.Divide(h.intent.budgets, *spare)

	claims := *spare
	for _, d := range h.devices {
		d.watched = false
		for i, s := range d.budgeted {
			heldBack := d.allot(s, &claims[i])
			h.raisesWait = h.raisesWait || heldBack
		}
		claims = claims[len(d.budgeted):]
		d.allStale = d.allStale || len(h.intent.budgets) > 0
		d.convergeStale()
	}
	if h.raisesWait {
		h.endWaits(now)
	}
}

// claims appends what each device's shapers ask of their budgets, in the order of its list of them.
func (h *Host) claims(claims []budget.QP) []budget.QP {
	for _, d := range h.devices {
		if !d.resolver.HasBudgets() {
			d.budgeted = nil
			d.buckets = nil
			continue
		}
		d.gatherShapers(h.rewritten)
		for _, s := range d.budgeted {
			claims = append(claims, s.claim())
		}
	}
	return claims
}

func (s *shaper) claim() budget.QP {
	claim := budget.QP{Route: s.route, Members: uint32(len(s.qps)), Allotment: s.allotment}
	claim.Want = s.demand.Want()
	for _, q := range s.qps {
		own := q.ownClaim()
		claim.Floor = max(claim.Floor, own.Floor)
		claim.Ceiling = min(claim.Ceiling+own.Ceiling, rdma.MaxQPRate)
		claim.Sent += q.member.sent
		claim.Unmeasured = claim.Unmeasured || q.member.unmeasured
		if q.Lifted {
			claim.Lifted += q.inForce().Rate() - min(q.inForce().Rate(), q.mayHold())
		}
	}
	if s.number != 0 {
		claim.Held = heldIn(s.number, s.qps).sum()
		return claim
	}
	q := s.qps[0]
	claim.Held = q.mayHold()
	belowCap := claim.Held < claim.Ceiling
	claim.Pauses = belowCap && s.demand.BurstsFill(claim.Held)
	if claim.Held != 0 && !q.traits().Settable(q.state) { // a paused QP's limit cannot change
		claim.Claim = budget.Claim{Floor: claim.Held, Want: claim.Held, Ceiling: claim.Held}
		claim.Paused = true
	}
	return claim
}

// ownClaim has the bounds of the QP's own limit.
func (q *qp) ownClaim() budget.Claim { return q.resolution.Claim(q.Application.Rate(), budget.Hungry) }

// allot gives a shaper's QPs what the division gave it, and reports whether that is less than it will be once
// others have been lowered.
func (d *device) allot(s *shaper, claim *budget.QP) (heldBack bool) {
	heldBack = claim.Waiting
	s.allotment = claim.Allotment
	s.allotment.Waiting = false
	share := rdma.Kbps(s.allotment.Share)
	d.watched = d.watched || share < claim.Ceiling && s.demand.Watched()
	if s.number == 0 {
		s.waits = heldBack
		update(d, &s.qps[0].allotment, s.allotment)
		update(d, &s.qps[0].place, place{})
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
		update(d, &q.allotment, allotment)
		update(d, &q.place, place{Sharing: sharing, sharedBy: uint32(len(s.qps))})
	}
	return heldBack
}

// depthFor lets a bucket save up a hundredth of a second at its fair share, however much of that it has lent.
// An occasional message then goes at once.
func depthFor(fair rdma.Kbps) uint32 {
	return uint32(min(fair.BytesPerSecond()/100, math.MaxUint32))
}

// endWaits lets a shaper wait for room only while answers are to come that could make it. Then one with no limit gets its floor.
func (h *Host) endWaits(now uptime.Instant) {
	answersToCome := slices.ContainsFunc(h.devices, (*device).busy)
	outOfPatience := func(q *qp) bool { return q.member.joinBy.passed(now) }
	for _, d := range h.devices {
		for _, s := range d.budgeted {
			if s.waits && (!answersToCome || slices.ContainsFunc(s.qps, outOfPatience)) {
				s.waits = false
				d.converge(s.qps)
			}
		}
	}
}
