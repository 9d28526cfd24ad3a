package core

import (
	"cmp"
	"math"
	"slices"
	"time"

	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

const (
	// maxStrikes is how many intervals in a row a QP must exceed its limit to be called not shaping.
	maxStrikes = 2
	// A limit is exceeded by more than a hundredth, a burst and a few packets.
	tolerance  = 1.01
	slackBytes = 64 << 10
)

// Reading is the byte counts of a device's QPs. Taking it in sorts them.
type Reading struct {
	Moment
	Counts []rdma.QPBytes
	// Ended were taken just before them, and only for Measured.
	Ended []Ended
	// Evidence is also only for Measured, and may be nil.
	Evidence *Evidence
}

// Moment is when byte counts were read: between the two, as uptime.Instant.Elapsed gives them.
type Moment struct {
	Before, After time.Duration
	// Vague is set where they are too far apart to judge a QP's demand by.
	Vague bool
}

func (m Moment) middle() time.Duration { return m.Before + (m.After-m.Before)/2 }

// meter holds a QP's byte counts at the start of the present interval.
type meter struct {
	tx, rx uint64
	// peak is the loosest limit of the interval, in kbps, or 0 if the QP had none for part of it.
	peak uint32
}

func (m *meter) limitChanged(to rdma.Limit) {
	if m.peak != 0 {
		m.peak = max(m.peak, to.RateKbps)
	}
	if to.RateKbps == 0 {
		m.peak = 0
	}
}

// flow is what the measurements say of a QP, besides its rates.
type flow uint8

const (
	// metered: the meter has counts.
	metered flow = 1 << iota
	// estimated: they come from packet counts.
	estimated
	// receives: the QP receives much more than it sends.
	receives
	// readsKnown: the back end can tell. reads: the QP's own READs bring it data.
	readsKnown
	reads
)

func (f flow) has(bits flow) bool { return f&bits != 0 }

func (f flow) with(bits flow, on bool) flow {
	if on {
		return f | bits
	}
	return f &^ bits
}

func kbps(bytes uint64, over time.Duration) rdma.Kbps {
	return rdma.Kbps(min(math.Round(float64(bytes)/125/max(over, 1).Seconds()), float64(rdma.MaxQPRate)))
}

// each pairs the counts with the device's QPs.
func (d *device) each(read Reading, visit func(*qp, *rdma.QPBytes)) {
	for i := 1; i < len(read.Counts); i++ {
		if read.Counts[i].QPN < read.Counts[i-1].QPN {
			slices.SortFunc(read.Counts, func(a, b rdma.QPBytes) int { return cmp.Compare(a.QPN, b.QPN) })
			break
		}
	}
	qps := d.qps
	for i := range read.Counts {
		count := &read.Counts[i]
		for len(qps) > 0 && qps[0].qpn < count.QPN {
			qps = qps[1:]
		}
		if len(qps) > 0 && qps[0].qpn == count.QPN {
			visit(qps[0], count)
			qps = qps[1:]
		}
	}
}

// Measured ends one of a device's report intervals and starts the next. The sample comes with its
// counters, and gains the rates.
func (h *Host) Measured(now uptime.Instant, name string, read Reading, sample stream.Sample) {
	d := h.device(name)
	if d == nil {
		return
	}
	h.countSample(d, read)
	sample.Traffic = stream.NewTraffic(len(read.Counts))
	var readRates stream.Traffic
	elapsed := read.middle() - d.measured.middle()
	longest := read.After - d.measured.Before
	provenOver := d.provenOver(read.Evidence, longest)
	d.each(read, func(q *qp, count *rdma.QPBytes) {
		flow := q.flow.with(estimated, count.Estimated) | metered
		rates, setApart := d.endReadInterval(q, count, elapsed)
		// Counts that fall, or change their source, start afresh.
		if flow == q.flow && count.Tx >= q.meter.tx && count.Rx >= q.meter.rx {
			sent := count.Tx - q.meter.tx
			received := count.Rx - q.meter.rx
			sample.Traffic = sample.Traffic.Append(q.qpn, kbps(sent, elapsed), kbps(received, elapsed))
			if setApart {
				readRates = readRates.AppendReads(q.qpn, rates)
			}
			d.police(q, count, longest, provenOver[q])
			// The margin keeps it from changing often.
			flow = flow.with(receives, received/2 > sent || flow.has(receives) && received > sent)
			if q.member != nil {
				q.member.sent = kbps(sent, elapsed)
			}
		}
		fetches := rates.Usage > rates.Out
		update(d, &q.flow, flow.with(readsKnown, count.ReadsKnown).with(reads, count.Reads || fetches))
		peak := q.inForce().RateKbps
		if d.limited > read.Before || q.isUnsure() {
			peak = q.meter.peak // the counts may be from before its present limit
		}
		q.meter = meter{tx: count.Tx, rx: count.Rx, peak: peak}
	})
	sample.Traffic = append(sample.Traffic, readRates...)
	if d.reset != nil {
		sample.SinceReset = max(now.Since(*d.reset), 1)
	}
	d.measured = read.Moment
	d.sample = &sample
	h.gaugeShapers(d, read, func(g *gauge) { g.endInterval(read.Moment, h.config.ReportInterval) })
	d.renewUnseenLimits()
	d.noteUnmeasured(read)
	// Each device's reading comes here, and together they end one interval.
	if next := &h.intent.nextInterval; *next == 0 || next.passed(now) {
		h.intervalEnded = true
		*next = after(now, h.config.ReportInterval/2)
	}
	h.reshare = h.reshare || len(h.intent.budgets) > 0
}

// police checks what a QP sent, in at most so long, against the limit that its device confirmed.
//
// A software limit is judged by what goes round the pacer, which never splits a message. A hardware limit is judged by an
// exact count, or else by the device's Evidence. An estimate proves nothing, and the pacer's count is of work posted, which
// may be waiting in the device or be a READ's data.
func (d *device) police(q *qp, count *rdma.QPBytes, within time.Duration, provenOver bool) {
	if q.meter.peak == 0 {
		return
	}
	escaped := count.Bypassed
	if q.traits().Mechanism == policy.Hardware {
		exact := !count.Estimated && !q.resolution.Class().Pacer
		escaped = provenOver || exact && float64(count.Tx-q.meter.tx) > q.allowedBytes(within)
	}
	strikes := uint8(0)
	if escaped {
		strikes = min(q.strikes+1, maxStrikes)
	}
	update(d, &q.strikes, strikes)
}

// renewUnseenLimits sets those limits again that an application could have replaced without a trace.
func (d *device) renewUnseenLimits() {
	if !d.resolver.HidesOwnLimits() {
		return
	}
	for _, q := range d.qps {
		if q.resolution.OwnLimitUnknown {
			d.renew(q)
		}
	}
}

// renew has a policy's limit set again. If the QP is out of reach, that ends its being reported as enforced.
func (d *device) renew(q *qp) {
	if q.certainty == confirmed && q.call == noCall && q.traits().Settable(q.state) && q.managed() {
		q.doubt(0)
		q.renewing = true
		d.touch(q)
	}
}
