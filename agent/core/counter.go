package core

import (
	"strings"
	"time"
	"unique"

	"qpacer/internal/rules"
	"qpacer/rdma"
)

// counter is a device's part in the running totals. It knows whose bytes each QP's are, also once the QP has gone.
type counter struct {
	// target is the device, whose tenant stands for a QP that has none.
	target *rules.Target
	// countedAt is when the device's QPs were last counted, or 0 if they never have been.
	countedAt time.Duration
	// recount is set while some tally is frozen, so that a reading parts the bytes before a change from those after.
	recount  bool
	departed map[Key]*departed
	// unstamped are the times that the next Decide fills in, as some events come with no time.
	unstamped []*time.Duration
	// limits has the sum of each line's limits, in the longest part of this round in which it had any.
	limits map[*line]limitSum
	// sampled is set once the device has been measured in this round.
	sampled bool
	// filed is the last QP that was given its payers. Its neighbours mostly have the same.
	filed struct {
		resolution *rules.Resolution
		payers     unique.Handle[payers]
	}
}

func newCounter(target *rules.Target) counter {
	return counter{target: target, departed: map[Key]*departed{}, limits: map[*line]limitSum{}}
}

// limitSum is the sum of the limits of a line's QPs, and for how long that held.
type limitSum struct {
	kbps   rdma.Kbps
	lasted time.Duration
}

// departed is the tally of a QP that is gone, or that an earlier agent counted. It waits for the QP's last
// count, or for the QP to turn up again.
type departed struct {
	tally
	// until is when the QP went, or 0 until Decide.
	until time.Duration
	// readings counts the reports' readings that it has waited through.
	readings int
}

// arrive starts the tally of a QP that is new to the agent.
func (c *counter) arrive(q *qp) {
	if c.countedAt == 0 {
		q.tally.flags = inherited
	} else {
		c.unstamped = append(c.unstamped, &q.tally.at)
	}
}

// depart keeps the tally of a QP that is going.
func (c *counter) depart(q *qp) {
	if c.countedAt == 0 || c.departed[q.key()] != nil {
		return
	}
	c.file(q)
	gone := &departed{tally: q.tally}
	c.departed[q.key()] = gone
	c.unstamped = append(c.unstamped, &gone.until)
}

func (c *counter) stamp(now time.Duration) {
	for _, at := range c.unstamped {
		if *at == 0 {
			*at = now
		}
	}
	c.unstamped = nil
}

// freeze keeps a QP's payers as they are until the next reading, and reports whether that is new.
func (c *counter) freeze(q *qp) bool {
	if c.countedAt == 0 || q.tally.flags&frozen != 0 {
		return false
	}
	c.file(q)
	q.tally.flags |= frozen
	c.recount = true
	return true
}

// file brings a QP's payers and limit up to date, unless they are frozen.
func (c *counter) file(q *qp) {
	t := &q.tally
	if t.flags&frozen != 0 {
		return
	}
	var holder string
	t.limit = 0
	if q.Policy != "" && q.strikes < maxStrikes && q.inForce().RateKbps != 0 {
		holder = q.Policy
		t.limit = q.inForce().RateKbps
	}
	t.part = 0
	if q.place.sharedBy > 1 {
		t.part = min(t.limit, max(q.sharing.RateKbps/q.place.sharedBy, 1))
	}
	if t.flags&misfiled == 0 && t.payers != (unique.Handle[payers]{}) && t.payers.Value().holder == holder {
		return
	}
	if last := &c.filed; last.resolution != q.resolution || last.payers.Value().holder != holder {
		last.resolution = q.resolution
		last.payers = unique.Make(c.payersOf(q, holder))
	}
	t.payers = c.filed.payers
	t.flags = t.flags &^ misfiled
}

func (c *counter) payersOf(q *qp, holder string) payers {
	tenant, labelled := q.resolution.Class().Labels.Lookup(rdma.KeyTenant)
	if !labelled {
		tenant, _ = c.target.Lookup(rdma.KeyTenant)
	}
	var names []string
	for _, governor := range [...]*rules.Verdict{q.resolution.Cap, q.resolution.TenantCap, refusedWinner(q.resolution)} {
		if governor != nil {
			names = append(names, governor.Policy.Name)
		}
	}
	for _, drawn := range q.resolution.Drawn {
		names = append(names, drawn.Policy.Name)
	}
	return payers{tenant, strings.Join(names, ","), holder}
}

// rejoin gives their tallies back to the QPs that are still there.
func (c *counter) rejoin(qps qpList) {
	for key, gone := range c.departed {
		if q := qps.find(key); q != nil {
			if q.tally.flags&begun == 0 {
				q.tally = gone.tally
				q.tally.flags |= misfiled
			}
			delete(c.departed, key)
		}
	}
}

// forgetDeparted gives up on last counts that two reports' readings have not brought.
func (c *counter) forgetDeparted() {
	for key, gone := range c.departed {
		gone.readings++
		if gone.readings >= 2 {
			delete(c.departed, key)
		}
	}
}
