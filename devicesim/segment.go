package devicesim

import (
	"math"
	"sync"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// delayPerQP is how long changes may pile up before the paces are set again, for each QP of the segment.
	// Setting paces visits every QP, so the delay keeps it to a small part of the time, however fast changes come.
	delayPerQP = 2 * time.Microsecond
	// longestWait is how far ahead an event is looked for. A later one is looked for again, and cannot overflow.
	longestWait = 24 * time.Hour
)

// A catch-up follows the events since the last call: the ends of bursts, steps and rests. Each event costs a visit to
// every QP of the segment, and these bound that work.
const (
	// After exactVisits, jobs may repeat their steps.
	exactVisits = 1 << 17
	// After mostVisits, and at least fewestEvents, bursts are cut short and jobs lose the time that is left.
	mostVisits   = 1 << 22
	fewestEvents = 256
)

// segment is a set of devices whose QPs are connected, so that a limit on one device can slow the traffic
// of another. Most devices are alone in theirs. Its lock guards those devices and their QPs.
//
// A change slows its own QP at once and costs O(1). What it means for others on the link is worked
// out later, for a batch of changes together, and dated back to the end of the batch.
type segment struct {
	mu      sync.Mutex
	fabric  *Fabric
	devices []*Device
	// qps counts the QPs of all its devices.
	qps int
	// now is the time of the last sync. No QP has been advanced past it.
	now time.Duration
	// stale is set from a change until the paces are set again.
	stale bool
	// due is when the paces must be set again: the delay after a change is over, or a burst, a step or a rest ends.
	due time.Duration
}

// sync brings the segment to the present.
func (s *segment) sync() { s.syncTo(s.fabric.clock()) }

// syncTo works off what has fallen due, so that any QP can be advanced to s.now. Time never goes back.
func (s *segment) syncTo(now time.Duration) {
	now = max(now, s.now)
	if now >= s.due {
		if s.stale {
			s.setPaces()
		}
		s.followEvents(now)
	}
	s.now = now
}

// followEvents sets the paces anew at each event up to now.
func (s *segment) followEvents(now time.Duration) {
	var window repeatWindow
	for events := 1; s.due <= now; events++ {
		s.now = s.due
		visits := events * s.qps
		if visits >= exactVisits && !window.isOpen() {
			window = repeatWindow{from: s.now, until: now}
		}

		isOutOfTime := visits >= mostVisits && events >= fewestEvents
		if isOutOfTime {
			s.endBursts()
			s.setPacesIn(window)
			break
		}
		s.setPacesIn(window)
	}

	if window.isOpen() {
		s.now = now
		s.setPaces() // with no window, so that every job stops repeating
	}
}

// changed notes that the paces must be set again soon. The caller has synced the segment.
func (s *segment) changed() {
	if !s.stale {
		s.stale = true
		s.due = min(s.due, s.now+time.Duration(s.qps)*delayPerQP)
	}
}

// endBursts takes away the bytes that QPs and buckets have saved up.
func (s *segment) endBursts() {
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

// setPaces gives every QP its pace from s.now on, and finds out when that is next due.
func (s *segment) setPaces() { s.setPacesIn(repeatWindow{}) }

// setPacesIn is setPaces during a catch-up, in which jobs may repeat their steps.
func (s *segment) setPacesIn(window repeatWindow) {
	hasJobs := s.moveJobsOn(window)
	hasBursts := s.applyLimits()
	for way := range directions {
		for _, device := range s.devices {
			device.fitLink(way)
		}
	}

	s.stale = false
	s.due = never
	if hasBursts {
		s.due = s.nextBurstEnd()
	}
	for _, device := range s.devices {
		wait := device.updateSpending()
		if wait != never {
			s.due = min(s.due, s.now+wait)
		}
	}
	if hasJobs {
		s.due = min(s.due, s.nextJobEvent())
	}
}

// moveJobsOn ends the steps and rests that are due, and reports whether the segment has any job.
func (s *segment) moveJobsOn(window repeatWindow) (hasJobs bool) {
	for _, device := range s.devices {
		for _, j := range device.jobs {
			j.moveOn(s.now, window)
			hasJobs = true
		}
	}
	return hasJobs
}

// applyLimits gives each QP the pace that its shapers and its bucket allow, and adds up the load on each link.
// It reports whether any QP has bytes saved up for a burst.
func (s *segment) applyLimits() (hasBursts bool) {
	for _, device := range s.devices {
		device.load = [directions]float64{}
	}
	for _, device := range s.devices {
		for _, q := range device.qps.all {
			q.advance(s.now)
			q.pace = q.shapedPace()
			q.congested = false
			hasBursts = hasBursts || q.tokens >= 1
		}
		device.fitBuckets(s.now)
		for _, q := range device.qps.all {
			q.addLoad()
		}
	}
	return hasBursts
}

// nextJobEvent is the time at which a QP next finishes its step, or a job ends its rest.
func (s *segment) nextJobEvent() time.Duration {
	soonest := longestWait
	for _, device := range s.devices {
		for _, j := range device.jobs {
			soonest = min(soonest, j.nextEvent(s.now))
		}
	}
	return s.now + max(soonest, time.Nanosecond) // even the smallest step takes time
}

// nextBurstEnd is the time at which the first QP that is above its rate has spent its savings.
func (s *segment) nextBurstEnd() time.Duration {
	soonest := longestWait
	for _, device := range s.devices {
		for _, q := range device.qps.all {
			excess := q.txRate() - q.limit()
			if q.tokens >= 1 && excess > 0 {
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
