package pacer

import (
	"time"

	"qpacer/rdma"
)

const (
	// maxInFlight bounds the packets that the library has counted and the device has yet to send: half of all sequence numbers.
	maxInFlight = 1 << 23
	// strayPackets is how many may go uncounted before it matters.
	strayPackets = 16
	// A QP may go over its limit by its burst, by 2%, and by what the limit allows in leeway. The library needs that to catch up.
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
	// limit is the present limit. loosest is the loosest limit since the last reading at which the QP had sent more.
	// It is zero if the QP has been without a limit at any time since then.
	limit, loosest rdma.Limit
	// suspectUntil is when the QP stops being reported as bypassing its library.
	suspectUntil time.Duration
}

func (a *audit) setLimit(limit rdma.Limit) {
	a.limit = limit
	if limit.RateKbps == 0 || a.loosest.RateKbps == 0 {
		a.loosest = rdma.Limit{}
	} else {
		a.loosest = rdma.Limit{RateKbps: max(a.loosest.RateKbps, limit.RateKbps), MaxBurstBytes: max(a.loosest.MaxBurstBytes, limit.MaxBurstBytes)}
	}
}

// read takes in a reading, and reports whether the QP is under suspicion.
func (a *audit) read(now counts) (bypassed bool) {
	if !a.started {
		a.started = true
		a.last = now
		a.inFlight = int64(min(now.packets, maxInFlight))
	}

	uncounted := a.sentUncounted(now)
	overdrawn := a.sentInDebt(now)
	countFell := now.bytes < a.last.bytes
	if uncounted || overdrawn || countFell {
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
	// The library's count can fall, as a refused post is taken back. The bounds keep a false count from overflowing.
	counted := min(max(int64(now.packets-a.last.packets), -maxInFlight), 1<<48)
	sent := int64(now.sequenced - min(a.last.sequenced, now.sequenced))
	a.inFlight = min(a.inFlight+counted-sent, maxInFlight)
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
