package pacer

import (
	"time"

	"qpacer/rdma"
)

const (
	// maxInFlight bounds the packets that the library has counted and the device has yet to send: half a turn of the sequence numbers.
	maxInFlight = 1 << 23
	// strayPackets is how many may go uncounted before it matters.
	strayPackets = 16
	// A limit is broken only by more than its burst, a fiftieth, and leeway at its rate. That covers the library's catching up.
	rateTolerance = 1.02
	leeway        = 250 * time.Millisecond
	// suspicion is how long a QP that has got past the library is taken to be doing so.
	suspicion = 30 * time.Second
)

// counts are one reading of a QP.
type counts struct {
	at time.Duration
	// bytes and packets are the library's. They are read after sequenced, which the kernel's sequence numbers give.
	bytes, packets, sequenced uint64
}

// audit finds out whether a QP's sends get past its library. The zero audit starts at the next reading.
type audit struct {
	last    counts
	started bool
	// inFlight is the most packets that may have been counted and not yet sent.
	inFlight int64
	// debt is the least that the library's bucket can owe, in bytes.
	debt float64
	// limit is the present one. loosest is the loosest since the last reading that found more sent, and zero if there was none for a time.
	limit, loosest rdma.Limit
	suspectUntil   time.Duration
}

func (a *audit) setLimit(limit rdma.Limit) {
	a.limit = limit
	if limit.RateKbps == 0 || a.loosest.RateKbps == 0 {
		a.loosest = rdma.Limit{}
	} else {
		a.loosest = rdma.Limit{RateKbps: max(a.loosest.RateKbps, limit.RateKbps), MaxBurstBytes: max(a.loosest.MaxBurstBytes, limit.MaxBurstBytes)}
	}
}

// read reports whether the QP is under suspicion.
func (a *audit) read(now counts) (bypassed bool) {
	if !a.started {
		a.started = true
		a.last = now
		a.inFlight = int64(min(now.packets, maxInFlight))
	}
	if uncounted, overdrawn := a.sentUncounted(now), a.sentInDebt(now); uncounted || overdrawn || now.bytes < a.last.bytes {
		a.suspectUntil = now.at + suspicion
	}
	// A library hears of a lower limit only when it next has work, and may pay its debt at the old one until then.
	if now.bytes != a.last.bytes || a.loosest.RateKbps == 0 {
		a.loosest = a.limit
	}
	a.last = now
	return now.at < a.suspectUntil
}

// sentUncounted reports whether the device has sent more packets than the library has let through.
func (a *audit) sentUncounted(now counts) bool {
	counted := min(max(int64(now.packets-a.last.packets), -maxInFlight), 1<<48) // a refused post is taken back
	a.inFlight = min(a.inFlight+counted-int64(now.sequenced-min(a.last.sequenced, now.sequenced)), maxInFlight)
	if a.inFlight >= -strayPackets {
		return false
	}
	a.inFlight = 0
	return true
}

// sentInDebt reports whether the library has let work through although the QP was in debt all the while. However large
// its messages, a QP that keeps its limit never does that.
func (a *audit) sentInDebt(now counts) bool {
	perSecond := float64(a.loosest.Rate().BytesPerSecond())
	sent := float64(now.bytes - min(a.last.bytes, now.bytes))
	savings := float64(a.limit.MaxBurstBytes) + float64(a.limit.Rate().BytesPerSecond())*leeway.Seconds()
	if perSecond == 0 {
		a.debt = -savings
		return false
	}
	owed := a.debt - perSecond*rateTolerance*(now.at-a.last.at).Seconds()
	a.debt = max(owed+sent, -savings)
	return owed > 0 && sent > 0
}
