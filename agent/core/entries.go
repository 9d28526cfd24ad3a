package core

import (
	"cmp"
	"strings"
	"time"
	"unique"

	"qpacer/internal/stream"
	"qpacer/rdma"
)

// entries enters the QPs of one reading in the totals.
type entries struct {
	totals *totals
	// limits sums the QPs' limits, of which highest is the highest.
	limits  map[*line]*rdma.Kbps
	highest rdma.Kbps
	// lines are those of payers, and sums their limits.
	payers unique.Handle[payers]
	lines  []*line
	sums   []*rdma.Kbps
}

// linesOf returns the lines that a QP with these payers adds to. The first is its tenant's own.
func (e *entries) linesOf(who unique.Handle[payers]) []*line {
	if who == e.payers {
		return e.lines
	}
	p := who.Value()
	e.payers = who
	e.lines = append(e.lines[:0], e.totals.line(stream.Subject{Tenant: p.tenant}))
	for name := range strings.SplitSeq(p.policies, ",") {
		if l := e.totals.line(stream.Subject{Tenant: p.tenant, Policy: name}); name != "" && l != nil {
			e.lines = append(e.lines, l)
		}
	}
	e.sums = e.sums[:0]
	for _, l := range e.lines {
		if e.limits[l] == nil {
			e.limits[l] = new(rdma.Kbps)
		}
		e.sums = append(e.sums, e.limits[l])
	}
	return e.lines
}

// enter counts a QP's bytes up to a time. since stands in for when it was last counted, if that is not known.
func (e *entries) enter(t *tally, count counted, since, until time.Duration) {
	from := min(cmp.Or(t.at, since), until)
	sent, measured := t.take(count.tx, count.estimate)
	t.at = until
	if !measured {
		return
	}
	// A pacer's count is its process's word.
	most := uint64(min(float64(rdma.MaxQPRate.BytesPerSecond())*(until-from+time.Minute).Seconds(), 1<<62))
	sent = min(sent, most)
	governed := min(uint64(max(int64(sent)+count.excess, 0)), most)
	limit := rdma.Kbps(t.limit)
	part := rdma.Kbps(cmp.Or(t.part, t.limit))
	heldFrom := max(until-count.waited, from)
	if kbps(governed, until-from).Fills(limit) {
		heldFrom = from
	}
	if t.flags&frozen != 0 && limit != 0 {
		// The reading came a moment after the limit was raised or lifted.
		governed = min(governed, uint64(float64(limit.BytesPerSecond())*(until-from).Seconds()))
	}
	holder := t.payers.Value().holder
	for i, l := range e.linesOf(t.payers) {
		bytes := sent
		if l.Policy != "" {
			bytes = governed
		}
		l.TxBytes = l.TxBytes + bytes
		l.reports = 0
		if count.estimate {
			l.EstimatedBytes += bytes
		}
		l.growing = true
		l.measured.cover(from, until)
		if limit == 0 {
			l.OutsideBytes += bytes
		} else {
			l.capped.cover(from, until)
			*e.sums[i] += part
			e.highest = max(e.highest, limit)
		}
		if limit != 0 && (l.Policy == "" || l.Policy == holder) {
			l.held.cover(heldFrom, until)
		}
	}
}

// count adds a reading to the totals.
func (h *Host) count(d *device, read Reading) {
	if d.listings.blind() {
		return
	}
	now := read.middle()
	entering := entries{totals: &h.totals, limits: map[*line]*rdma.Kbps{}}
	for _, end := range read.Ended {
		if gone := d.counter.departed[end.Key]; gone != nil {
			entering.enter(&gone.tally, end.counted(), d.counter.countedAt, min(cmp.Or(gone.until, now), now))
			delete(d.counter.departed, end.Key)
		} else if q := d.qp(end.Key); q != nil {
			d.counter.file(q)
			entering.enter(&q.tally, end.counted(), d.counter.countedAt, now)
			// After the last estimate, a count under this key is of another QP. After the pacer's last, it may be this one's estimate.
			if end.Estimated {
				q.tally = tally{at: now}
			}
		}
	}
	d.counter.rejoin(d.qps)
	// The limits of QPs that have ended stand in only where none is left, or churn would multiply them.
	for line, limit := range entering.limits {
		if *limit != 0 && d.counter.limits[line].kbps == 0 {
			d.counter.limits[line] = limitSum{kbps: entering.highest}
		}
		*limit = 0
	}
	d.qps.each(read, func(q *qp, count *rdma.QPBytes) {
		// A count may be of another QP, whose number this one has been given since.
		if count.Birth == 0 || count.Birth == q.birth {
			d.counter.file(q)
			c := counted{tx: count.Usage(), estimate: count.Estimated}
			c.excess = d.sampler.takeExcess(q, count)
			c.waited = q.member.takeWait(count)
			entering.enter(&q.tally, c, d.counter.countedAt, now)
		}
	})
	for line, limit := range entering.limits {
		if lasted := now - d.counter.countedAt; *limit != 0 && lasted >= d.counter.limits[line].lasted {
			d.counter.limits[line] = limitSum{*limit, lasted}
		}
	}
	if d.counter.recount {
		for _, q := range d.qps {
			q.tally.flags &^= frozen
		}
	}
	d.counter.countedAt = max(now, 1)
	d.counter.recount = false
}
