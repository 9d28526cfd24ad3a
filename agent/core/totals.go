package core

import (
	"cmp"
	"slices"
	"time"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// totals are the host's running totals: what each tenant's QPs have sent, in all and under each policy.
type totals struct {
	id string
	// origin is the uptime.Instant.Elapsed at which their clock stood at 0. After a reboot it is negative.
	origin  time.Duration
	started bool
	// resumed is their clock when this agent took them over, or 0.
	resumed time.Duration
	lines   map[stream.Subject]*line
	ended   endedLines
	// published is as of the last round in which every device was measured. It is replaced, and never changed.
	published *stream.Totals
	// rounds counts those.
	rounds uint64
}

// line is the running total of one tenant, in all or under one policy.
type line struct {
	stream.Total
	measured, capped, held coverage
	// reports counts those that have had it since it last grew.
	reports int
	// grewAt is the clock of the last published totals in which it had grown, and growing is set if it has since.
	grewAt  time.Duration
	growing bool
}

// coverage adds up the time for which something was so of any QP.
type coverage struct {
	// before is the time up to the present round, and within that round it was so from first to last, for sum at most.
	before, first, last, sum time.Duration
	// reached is where the last round's time ended.
	reached time.Duration
}

// cover adds a span. Spans of different QPs may overlap, so the sum is cut to the time from the first to the last.
func (c *coverage) cover(from, to time.Duration) {
	from = max(from, c.reached)
	if to <= from {
		return
	}
	if c.sum == 0 {
		c.first = from
	}
	c.first = min(c.first, from)
	c.last = max(c.last, to)
	c.sum = min(c.sum+to-from, c.last-c.first)
}

// close ends a round whose devices were last counted from a time on.
func (c *coverage) close(counted time.Duration) stream.Stint {
	*c = coverage{before: c.before + c.sum, reached: max(c.reached, c.last)}
	return stream.Stint{Time: c.before, Ongoing: c.reached >= counted}
}

// line returns nil for a policy's line that there is no room for. Past half the room, new tenants are summed as one.
func (t *totals) line(subject stream.Subject) *line {
	// Tenants name their own policies, and must not fill the room with them.
	if t.lines[subject] == nil && len(t.lines) >= stream.MaxTotals/4 && policy.TenantOf(subject.Policy) != "" {
		return nil
	}
	if t.lines[subject] == nil && len(t.lines) >= stream.MaxTotals/2 {
		subject.Tenant = wire.OtherTenants
	}
	l := t.lines[subject]
	if l == nil && (len(t.lines) < stream.MaxTotals-1 || subject.Policy == "") {
		l = &line{Total: stream.Total{Subject: subject}}
		if t.published != nil {
			l.Since = t.published.Clock
		}
		t.lines[subject] = l
	}
	return l
}

// countSample adds a report interval's reading to the totals. They are published once every device has
// given its own, as a part of the host's bytes would make one step too low and the next too high.
func (h *Host) countSample(d *device, read Reading) {
	if d.counter.sampled { // another device has missed a round
		h.publish()
	}
	if t := &h.totals; !t.started {
		t.started = true
		t.origin = read.middle()
	}
	h.count(d, read)
	d.counter.sampled = true
	if !d.listings.blind() {
		d.counter.forgetDeparted()
	}
	if !slices.ContainsFunc(h.devices, func(d *device) bool { return !d.counter.sampled }) {
		h.publish()
	}
}

// publish ends a round, and makes its totals those that reports carry.
func (h *Host) publish() {
	t := &h.totals
	limits := map[*line]rdma.Kbps{}
	var first, last time.Duration
	for _, d := range h.devices {
		if d.counter.sampled && d.counter.countedAt != 0 {
			first = min(cmp.Or(first, d.counter.countedAt), d.counter.countedAt)
			last = max(last, d.counter.countedAt)
		}
		for l, limit := range d.counter.limits {
			limits[l] += limit.kbps
		}
		d.counter.sampled = false
		clear(d.counter.limits)
	}
	if last == 0 {
		return
	}

	next := &stream.Totals{ID: t.id, Clock: max(last-t.origin, 0), Interval: h.config.ReportInterval, Resumed: t.resumed}
	next.Lines = make([]stream.Total, 0, len(t.lines))
	next.TxBytes = new(t.ended.txBytes)
	for _, l := range t.lines {
		if l.growing {
			l.grewAt = next.Clock
			l.growing = false
		}
		if l.Policy == "" {
			*next.TxBytes += l.TxBytes
		}
		l.Measured = l.measured.close(first)
		l.Capped = l.capped.close(first)
		l.Held = l.held.close(first)
		l.LimitKbps = cmp.Or(limits[l], l.LimitKbps)
		next.Lines = append(next.Lines, l.Total)
	}
	slices.SortFunc(next.Lines, func(a, b stream.Total) int { return a.Compare(b.Subject) })
	t.published = next
	t.rounds++
}

// newTotals returns those that have been published since the last report, or nil. A new stream waits for
// the next, since a server dates totals by their arrival.
func (r *Reporter) newTotals(t *totals) *stream.Totals {
	told := r.totals
	r.totals = t.published
	if !r.greeted || told == t.published || t.published == nil {
		return nil
	}
	news := *t.published
	news.Ended = t.ended.after(r.ended)
	r.ended = t.ended.count
	t.endIdleLines()
	return &news
}
