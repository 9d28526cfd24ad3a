package devicesim

import (
	"math"
	"sync"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// patiencePerQP is how long changes may pile up before links are shared again, for each QP that the
	// sharing has to visit. It keeps sharing to a small part of the time, however fast changes come.
	patiencePerQP = 2 * time.Microsecond
	// longestWait is how far ahead an event is looked for. A later one is looked for again, and cannot overflow.
	longestWait = 24 * time.Hour
)

// These bound the work of one catch-up. Each event in it costs a visit to every QP of the segment.
const (
	// After exactVisits, jobs may repeat their steps.
	exactVisits = 1 << 17
	// After mostVisits, and at least fewestEvents, bursts are cut short and jobs lose the time that is left.
	mostVisits   = 1 << 22
	fewestEvents = 256
)

// segment is a set of devices that peers have tied together, so that one's shapers bear on another's
// traffic. Most devices are alone in theirs. Its lock guards those devices and their QPs.
//
// A change slows its own QP at once and costs O(1). What it means for others on the link is worked
// out later, for a batch of changes together, and dated back to the end of the batch.
type segment struct {
	mu      sync.Mutex
	fabric  *Fabric
	devices []*Device
	qps     int
	// now is the time of the last sync. No QP has been advanced past it.
	now time.Duration
	// stale is set from a change until the links are shared again.
	stale bool
	// due is when the paces stop being good enough: patience runs out, or a burst, a step or a rest ends.
	due time.Duration
}

// sync brings the segment to the present.
func (s *segment) sync() { s.syncTo(s.fabric.clock()) }

// syncTo works off what has fallen due, so that any QP can be advanced to s.now. Time never goes back.
func (s *segment) syncTo(now time.Duration) {
	now = max(now, s.now)
	if now >= s.due {
		if s.stale {
			s.share()
		}
		s.followEvents(now)
	}
	s.now = now
}

// followEvents shares the links anew at each event up to now.
func (s *segment) followEvents(now time.Duration) {
	var ahead leap
	for events := 1; s.due <= now; events++ {
		s.now = s.due
		visits := events * s.qps
		if visits >= exactVisits && !ahead.allowed() {
			ahead = leap{from: s.now, until: now}
		}
		if visits >= mostVisits && events >= fewestEvents {
			s.emptyBuckets()
			s.shareIn(ahead)
			break
		}
		s.shareIn(ahead)
	}
	if ahead.allowed() {
		s.now = now
		s.share() // no job goes on repeating
	}
}

// changed notes that paces need working out again. It follows a sync.
func (s *segment) changed() {
	if !s.stale {
		s.stale = true
		s.due = min(s.due, s.now+time.Duration(s.qps)*patiencePerQP)
	}
}

func (s *segment) emptyBuckets() {
	for _, device := range s.devices {
		for _, q := range device.qps.all {
			q.advance(s.now)
			q.tokens = 0
		}
		for _, b := range device.buckets {
			b.advance(s.now)
			b.tokens = 0
		}
	}
}

// share gives every QP its pace from s.now on.
func (s *segment) share() { s.shareIn(leap{}) }

func (s *segment) shareIn(ahead leap) {
	stepping := false
	for _, device := range s.devices {
		device.load = [directions]float64{}
		for _, j := range device.jobs {
			j.moveOn(s.now, ahead)
			stepping = true
		}
	}
	bursting := false
	for _, device := range s.devices {
		for _, q := range device.qps.all {
			q.advance(s.now)
			q.pace = q.shapedPace()
			q.congested = false
			bursting = bursting || q.tokens >= 1
		}
		device.fitBuckets(s.now)
		for _, q := range device.qps.all {
			q.addLoad()
		}
	}
	for way := range directions {
		for _, device := range s.devices {
			device.fitLink(way)
		}
	}
	s.stale = false
	s.due = never
	if bursting {
		s.due = s.nextBurstEnd()
	}
	for _, device := range s.devices {
		if wait := device.chargeBuckets(); wait != never {
			s.due = min(s.due, s.now+wait)
		}
	}
	if stepping {
		s.due = min(s.due, s.nextJobEvent())
	}
}

func (s *segment) nextJobEvent() time.Duration {
	soonest := longestWait
	for _, device := range s.devices {
		for _, j := range device.jobs {
			soonest = min(soonest, j.nextEvent(s.now))
		}
	}
	return s.now + max(soonest, time.Nanosecond) // even the smallest step takes time
}

func (s *segment) nextBurstEnd() time.Duration {
	soonest := longestWait
	for _, device := range s.devices {
		for _, q := range device.qps.all {
			if excess := q.txRate() - q.limit(); q.tokens >= 1 && excess > 0 {
				soonest = min(soonest, timeToSpend(q.tokens, excess))
			}
		}
	}
	return s.now + soonest
}

// timeToSpend is how long saved-up bytes last at so many bytes a second above the rate.
func timeToSpend(tokens, excess float64) time.Duration {
	seconds := min(tokens/excess, longestWait.Seconds())
	return time.Duration(math.Ceil(seconds * 1e9))
}

// absorb moves another segment's devices into this one. The caller holds both locks.
func (s *segment) absorb(other *segment) {
	other.sync()
	s.sync()
	s.now = max(s.now, other.now)
	s.due = min(s.due, other.due)
	s.devices = append(s.devices, other.devices...)
	s.qps += other.qps
	s.changed()
	for _, device := range other.devices {
		device.segment.Store(s)
	}
}
