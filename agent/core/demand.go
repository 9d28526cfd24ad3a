package core

import (
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// member is what a QP has while it draws on budgets.
type member struct {
	// shaper is nil until the budgets are next shared.
	shaper *shaper
	// tx and waited are the QP's counts at the last reading, if it has been counted.
	tx     uint64
	waited time.Duration
	// tallied is how much of the wait the running totals have, once hasTallied.
	tallied time.Duration
	// sent is its rate in the last report interval, unless it is unmeasured: that ended with no counts for it.
	sent rdma.Kbps
	// joinBy is set while its owner waits to make the transition that lets it send.
	joinBy deadline

	counted, hasTallied, unmeasured bool
}

// count adds what is new in a reading to the QP's shaper.
func (m *member) count(count *rdma.QPBytes) {
	s := m.shaper
	switch {
	case m.counted && count.Tx >= m.tx:
		s.bytes += count.Tx - m.tx
		// Each of a shaper's QPs tells of the same waits.
		s.newlyWaited = max(s.newlyWaited, count.Waited-m.waited)
	case m.counted:
		s.restart()
	}
	m.tx = count.Tx
	m.waited = count.Waited
	m.counted = true
	s.read = true
}

// takeWait returns for how long work has waited for the QP's bucket since the last call. m may be nil.
func (m *member) takeWait(count *rdma.QPBytes) (waited time.Duration) {
	if m == nil {
		return 0
	}
	if m.hasTallied {
		waited = max(count.Waited-m.tallied, 0)
	}
	m.tallied = count.Waited
	m.hasTallied = true
	return waited
}

// DrawsOnBudgets reports whether any QP has a share of a budget, and so whether readings for Gauged would be of any use.
func (h *Host) DrawsOnBudgets() bool {
	return slices.ContainsFunc(h.devices, func(d *device) bool { return len(d.shapers.all) > 0 })
}

// Gauged takes in a reading between two reports: one that Work.Mark or Work.Glimpse asked for, or with judge one from
// the middle of the interval. Each step towards fair shares takes a measurement, so the latter halves the
// time that they take to follow a change. It reports whether a want has risen, for which Decide should be called at once.
func (h *Host) Gauged(name string, read Reading, judge bool) (rose bool) {
	d := h.device(name)
	if d == nil {
		return false
	}
	if d.counter.recount {
		h.count(d, read)
	}
	rose = h.gaugeShapers(d, read, func(g *gauge) {
		if judge {
			g.judge(read.Moment, h.config.ReportInterval)
		}
	})
	h.reshare = h.reshare || judge || rose
	return rose
}

// gaugeShapers adds a reading to the gauge of each shaper that it covers, and then hands the gauge to judge. It reports
// whether the reading raised a want.
func (h *Host) gaugeShapers(d *device, read Reading, judge func(*gauge)) (rose bool) {
	d.qps.each(read, func(q *qp, count *rdma.QPBytes) {
		if q.shaper() != nil {
			q.member.count(count)
		}
	})
	memory := budget.MemoryFor(h.config.ReportInterval)
	for _, s := range d.shapers.all {
		if !s.read {
			continue
		}
		s.read = false
		s.waited += s.newlyWaited
		s.newlyWaited = 0
		wantRose := s.glimpse(read.Moment, memory)
		rose = rose || wantRose
		judge(&s.gauge)
		// Counts from before the last change of a limit cannot begin a measurement of it.
		if !s.marked.isSet() && d.limitedAt <= read.Before {
			s.mark(read.Moment)
		}
	}
	return rose
}

// noteUnmeasured takes the budgets' QPs that a report interval's reading leaves out to be hungry, so
// that they share evenly.
func (l qpList) noteUnmeasured(read Reading) {
	counts := read.Counts
	for _, q := range l {
		if q.shaper() == nil || !q.traits().Active(q.state) {
			continue
		}
		for len(counts) > 0 && counts[0].QPN < q.qpn {
			counts = counts[1:]
		}
		q.member.unmeasured = len(counts) == 0 || counts[0].QPN != q.qpn
		if q.member.unmeasured {
			q.member.sent = 0
			q.member.shaper.demand = budget.Wanting(budget.Hungry)
		}
	}
}

// watch returns the devices that have shapers to watch, and counts their QPs, each time that a glimpse is due. A host that
// is measured about that often anyway needs none.
func (h *Host) watch(now uptime.Instant) (glimpse []string, qps int) {
	watched := func(d *device) bool { return d.shapers.watched }
	if h.config.ReportInterval <= 2*budget.GlimpseEvery || !slices.ContainsFunc(h.devices, watched) {
		h.glimpseAt = 0
		return nil, 0
	}
	if h.glimpseAt != 0 && !h.glimpseAt.passed(now) {
		return nil, 0
	}

	h.glimpseAt = after(now, budget.GlimpseEvery)
	for _, d := range h.devices {
		switch {
		case !watched(d):
		case d.busy():
			d.due.add(dueMark) // which waits for the answers
		default:
			glimpse = append(glimpse, d.description.Name)
			qps += len(d.qps)
		}
	}
	return glimpse, qps
}
