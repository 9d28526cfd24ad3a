package core

import (
	"math"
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

// sampler keeps what a device needs from one report interval to the next, besides each QP's meter.
type sampler struct {
	// began is when the present interval began.
	began Moment
	// unsent is the latest sample, until a server has been sent it.
	unsent *stream.Sample
	// readMeters are those of the QPs that have one.
	readMeters map[*qp]*readMeter
}

func (s *sampler) forget(q *qp) { delete(s.readMeters, q) }

// meter holds a QP's byte counts at the start of the present interval.
type meter struct {
	tx, rx uint64
	// loosest is the highest limit of the interval, in kbps, or 0 if the QP had none for part of it.
	loosest uint32
}

func (m *meter) limitChanged(to rdma.Limit) {
	if m.loosest != 0 {
		m.loosest = max(m.loosest, to.RateKbps)
	}
	if to.RateKbps == 0 {
		m.loosest = 0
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
	elapsed := read.middle() - d.sampler.began.middle()
	longest := read.After - d.sampler.began.Before
	provenOver := d.qps.provenOver(read.Evidence, longest)
	d.qps.each(read, func(q *qp, count *rdma.QPBytes) {
		flow := q.flow.with(estimated, count.Estimated) | metered
		rates, setApart := d.sampler.endReadInterval(q, count, elapsed)
		// Counts that fall, or change their source, start afresh.
		if flow == q.flow && count.Tx >= q.meter.tx && count.Rx >= q.meter.rx {
			sent := count.Tx - q.meter.tx
			received := count.Rx - q.meter.rx
			sample.Traffic = sample.Traffic.Append(q.qpn, kbps(sent, elapsed), kbps(received, elapsed))
			if setApart {
				readRates = readRates.AppendReads(q.qpn, rates)
			}
			update(&d.changes, &q.strikes, q.strikesAfter(count, longest, provenOver[q]))
			// A QP becomes a receiver at twice what it sends, and stays one down to as much, so that this seldom changes.
			staysReceiver := flow.has(receives) && received > sent
			flow = flow.with(receives, received/2 > sent || staysReceiver)
			if q.member != nil {
				q.member.sent = kbps(sent, elapsed)
			}
		}
		fetches := rates.Usage > rates.Out
		update(&d.changes, &q.flow, flow.with(readsKnown, count.ReadsKnown).with(reads, count.Reads || fetches))
		loosest := q.inForce().RateKbps
		if d.limitedAt > read.Before || q.isUnsure() {
			loosest = q.meter.loosest // the counts may be from before its present limit
		}
		q.meter = meter{tx: count.Tx, rx: count.Rx, loosest: loosest}
	})
	sample.Traffic = append(sample.Traffic, readRates...)
	if d.reset != nil {
		sample.SinceReset = max(now.Since(*d.reset), 1)
	}
	d.sampler.began = read.Moment
	d.sampler.unsent = &sample
	h.gaugeShapers(d, read, func(g *gauge) { g.endInterval(read.Moment, h.config.ReportInterval) })
	d.renewUnseenLimits()
	d.qps.noteUnmeasured(read)
	// Each device's reading comes here, and together they end one interval.
	if h.intent.nextInterval == 0 || h.intent.nextInterval.passed(now) {
		h.intervalEnded = true
		h.intent.nextInterval = after(now, h.config.ReportInterval/2)
	}
	h.reshare = h.reshare || len(h.intent.budgets) > 0
}

// strikesAfter checks what the QP sent, in at most so long, against its confirmed limit, and returns its new count of strikes.
//
// A software limit is judged by what goes round the pacer, which never splits a message. A hardware limit is judged by an
// exact count, or else by the device's Evidence. An estimate proves nothing, and the pacer's count is of work posted, which
// may be waiting in the device or be a READ's data.
func (q *qp) strikesAfter(count *rdma.QPBytes, within time.Duration, provenOver bool) uint8 {
	if q.meter.loosest == 0 {
		return q.strikes
	}
	escaped := count.Bypassed
	if q.traits().Mechanism == policy.Hardware {
		exact := !count.Estimated && !q.resolution.Class().Pacer
		escaped = provenOver || exact && float64(count.Tx-q.meter.tx) > q.allowedBytes(within)
	}
	if escaped {
		return min(q.strikes+1, maxStrikes)
	}
	return 0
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
	atRest := q.certainty == confirmed && q.call == noCall
	if atRest && q.traits().Settable(q.state) && q.managed() {
		q.doubt(0)
		q.cause = unseenOwner
		d.touch(q)
	}
}
