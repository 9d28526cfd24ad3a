package core

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	"qpacer/internal/plumbing/uptime"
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

func (e *entries) linesOf(who unique.Handle[payers]) []*line {
	if who == e.payers {
		return e.lines
	}
	p := who.Value()
	e.payers, e.lines = who, append(e.lines[:0], e.totals.line(stream.Subject{Tenant: p.tenant}))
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

// countSample adds a report interval's reading to the totals. They are published once every device has
// given its own, as a part of the host's bytes would make one step too low and the next too high.
func (h *Host) countSample(d *device, read Reading) {
	if d.sampled { // another device has missed a round
		h.publish()
	}
	if t := &h.totals; !t.started {
		t.started = true
		t.origin = read.middle()
	}
	h.count(d, read)
	d.sampled = true
	if !d.blind() {
		d.forgetDeparted()
	}
	if !slices.ContainsFunc(h.devices, func(d *device) bool { return !d.sampled }) {
		h.publish()
	}
}

func (h *Host) publish() {
	t := &h.totals
	limits := map[*line]rdma.Kbps{}
	var first, last time.Duration
	for _, d := range h.devices {
		if d.sampled && d.countedAt != 0 {
			first = min(cmp.Or(first, d.countedAt), d.countedAt)
			last = max(last, d.countedAt)
		}
		for l, limit := range d.limits {
			limits[l] += limit.kbps
		}
		d.sampled = false
		clear(d.limits)
	}
	if last == 0 {
		return
	}
	next := &stream.Totals{ID: t.id, Clock: max(last-t.origin, 0), Interval: h.config.ReportInterval, Resumed: t.resumed, Lines: make([]stream.Total, 0, len(t.lines))}
	next.TxBytes = new(t.ended.txBytes)
	for _, l := range t.lines {
		if l.growing {
			l.grewAt = next.Clock
			l.growing = false
		}
		if l.Policy == "" {
			*next.TxBytes += l.TxBytes
		}
		l.Measured, l.Capped, l.Held = l.measured.close(first), l.capped.close(first), l.held.close(first)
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

// savedTotals is the third part of the saved state. It must be stored durably before totals are sent, so that they never fall.
type savedTotals struct {
	Version int            `cbor:"1,keyasint"`
	ID      string         `cbor:"2,keyasint"`
	Clock   time.Duration  `cbor:"3,keyasint"`
	At      uptime.Instant `cbor:"4,keyasint"`
	Lines   []stream.Total `cbor:"5,keyasint,omitempty"`
	// Devices are those that have been counted. Their tallies do not outlast the boot.
	Devices map[string]savedCounting `cbor:"6,keyasint,omitempty"`
	// Ended and EndedBytes are as endedLines has them.
	Ended      []stream.EndedTotal `cbor:"7,keyasint,omitempty"`
	EndedBytes uint64              `cbor:"8,keyasint,omitempty"`
}

type savedCounting struct {
	CountedAt time.Duration  `cbor:"1,keyasint"`
	Groups    []savedTallies `cbor:"2,keyasint,omitempty"`
}

// savedTallies is the tallies that have the same payers.
type savedTallies struct {
	Tenant   string       `cbor:"1,keyasint,omitempty"`
	Policies string       `cbor:"2,keyasint,omitempty"`
	Holder   string       `cbor:"3,keyasint,omitempty"`
	QPs      []savedTally `cbor:"4,keyasint"`
}

type savedTally struct {
	_                    struct{} `cbor:",toarray"`
	QPN                  uint32
	Birth, Counted, Last uint64
	At                   time.Duration
	Limit                uint32
	Flags                tallyFlags
}

// TotalsRevision grows when SaveTotals has something new.
func (h *Host) TotalsRevision() uint64 { return h.totals.rounds }

// SaveTotals returns the running totals, with how much of each QP's bytes they hold.
func (h *Host) SaveTotals(now uptime.Instant) []byte {
	t := &h.totals
	saved := savedTotals{Version: savedVersion, ID: t.id, At: now, Ended: t.ended.newest, EndedBytes: t.ended.txBytes, Devices: map[string]savedCounting{}}
	if t.started {
		saved.Clock = now.Elapsed - t.origin
	}
	for _, l := range t.lines {
		total := l.Total
		total.Measured.Time = l.measured.before + l.measured.sum
		total.Capped.Time = l.capped.before + l.capped.sum
		total.Held.Time = l.held.before + l.held.sum
		saved.Lines = append(saved.Lines, total)
	}
	slices.SortFunc(saved.Lines, func(a, b stream.Total) int { return a.Compare(b.Subject) })
	for _, d := range h.devices {
		if d.countedAt != 0 {
			saved.Devices[d.description.Name] = savedCounting{d.countedAt, d.savedTallies()}
		}
	}
	return stream.Encode(saved)
}

func (d *device) savedTallies() (groups []savedTallies) {
	index := map[unique.Handle[payers]]int{}
	add := func(key Key, t *tally) {
		at, known := index[t.payers]
		if !known {
			p := t.payers.Value()
			at = len(groups)
			index[t.payers] = len(groups)
			groups = append(groups, savedTallies{Tenant: p.tenant, Policies: p.policies, Holder: p.holder})
		}
		groups[at].QPs = append(groups[at].QPs, savedTally{QPN: key.QPN, Birth: key.Birth, Counted: t.counted, Last: t.last, At: t.at, Limit: t.limit, Flags: t.flags &^ frozen})
	}
	for _, q := range d.qps {
		if d.departed[q.key()] == nil {
			d.file(q)
			add(q.key(), &q.tally)
		}
	}
	for key, gone := range d.departed {
		add(key, &gone.tally)
	}
	return groups
}

// RestoreTotals lets a new host go on with its predecessor's totals, after RestoreHoldings. Without it the host begins new ones.
func (h *Host) RestoreTotals(now uptime.Instant, data []byte) error {
	saved, err := stream.Decode[savedTotals](data)
	if err != nil {
		return err
	} else if saved.Version != savedVersion {
		return errLaterRelease
	}
	restored := &stream.Totals{ID: saved.ID, Clock: saved.Clock + now.Since(saved.At), Lines: saved.Lines, Ended: saved.Ended}
	if err := restored.Check(); err != nil {
		return err
	}
	t := &h.totals
	t.id = saved.ID
	t.started = true
	t.origin = now.Elapsed - restored.Clock
	t.published = restored
	t.resumed = restored.Clock
	t.ended = endedLines{newest: saved.Ended, count: len(saved.Ended), txBytes: saved.EndedBytes}
	for _, total := range saved.Lines {
		t.lines[total.Subject] = &line{Total: total, growing: true, measured: coverage{before: total.Measured.Time}, capped: coverage{before: total.Capped.Time}, held: coverage{before: total.Held.Time}}
	}
	for name, counting := range saved.Devices {
		if d := h.device(name); d != nil && saved.At.Boot == now.Boot {
			d.restoreCounting(now.Elapsed, counting)
		}
	}
	return nil
}

func (d *device) restoreCounting(now time.Duration, saved savedCounting) {
	d.countedAt = saved.CountedAt
	for _, q := range d.qps {
		q.tally = tally{} // one that has no saved tally was born since
	}
	for _, group := range saved.Groups {
		who := unique.Make(payers{group.Tenant, group.Policies, group.Holder})
		for _, q := range group.QPs {
			t := tally{counted: q.Counted, last: q.Last, at: q.At, payers: who, limit: q.Limit, flags: q.Flags}
			if t.flags&guessed != 0 {
				t.last = 0
				t.at = now // nobody estimated meanwhile
			}
			d.departed[Key{q.QPN, q.Birth}] = &departed{tally: t, until: now}
		}
	}
}
