package core

import (
	"slices"
	"sync"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// spareClaims keeps the memory of the last sharing. Without it BenchmarkReportInterval/device, in package agent, takes a
// fifth longer.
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
	h.bid = h.intent.sharing.Divide(*spare)
	h.bidBudgets = h.intent.budgets
	h.sharings++

	claims := *spare
	for _, d := range h.devices {
		d.shapers.watched = false
		for i, s := range d.shapers.all {
			heldBack := d.shapers.allot(s, &claims[i])
			h.raisesWait = h.raisesWait || heldBack
		}
		claims = claims[len(d.shapers.all):]
		if len(h.intent.budgets) > 0 {
			d.due.add(dueAllQPs)
		}
		convergeStale(d)
	}
	if h.raisesWait {
		h.endWaits(now)
	}
}

// claims appends what each device's shapers ask of their budgets, in the order of its list of them.
func (h *Host) claims(claims []budget.QP) []budget.QP {
	var routes routeCache
	for _, d := range h.devices {
		if !d.resolver.HasBudgets() {
			d.shapers.all = nil
			d.shapers.buckets = nil
			continue
		}
		routes.turnTo(&d.target)
		d.shapers.gather(d.qps, &routes, h.rewritten)
		for _, s := range d.shapers.all {
			claims = append(claims, s.claim())
		}
	}
	return claims
}

// claim is what the shaper asks of its budgets, and what it holds of them now.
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

// endWaits lets a shaper wait for room only while answers are to come that could make it. Then one with no limit gets its floor.
func (h *Host) endWaits(now uptime.Instant) {
	answersToCome := slices.ContainsFunc(h.devices, (*device).busy)
	outOfPatience := func(q *qp) bool { return q.member.joinBy.passed(now) }
	for _, d := range h.devices {
		for _, s := range d.shapers.all {
			if s.waits && (!answersToCome || slices.ContainsFunc(s.qps, outOfPatience)) {
				s.waits = false
				converge(d, s.qps)
			}
		}
	}
}
