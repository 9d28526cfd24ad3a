package devicesim

import (
	"math"
	"time"
)

// A job can make millions of steps between two readings. So a long catch-up times a few, and sends
// the rest as one steady flow at their mean pace. That is exact for a job that no other one slows.

// timedSteps is how many steps a job's period is taken from.
const timedSteps = 4

// leap is the part of a catch-up in which jobs may repeat. The zero leap allows none.
type leap struct{ from, until time.Duration }

func (l leap) allowed() bool { return l.until != 0 }

// repeat is a job's state in a leap.
type repeat struct {
	// timed steps have been made since a moment in the leap.
	timed int
	since time.Duration
	// steps is how many the job is sending as one, while it is repeating.
	steps float64
}

// startRepeat is called as a step begins. It times the job, and reports whether that now repeats.
func (j *job) startRepeat(now time.Duration, ahead leap) bool {
	if !ahead.allowed() {
		return false
	}
	if j.repeat.since < ahead.from {
		j.repeat = repeat{since: now}
		return false
	}
	j.repeat.timed++
	if j.repeat.timed < timedSteps {
		return false
	}

	period := (now - j.repeat.since).Seconds() / float64(j.repeat.timed)
	// The last whole step is left to be followed, so that the flow ends in time even if rounding slows it.
	steps := math.Floor((ahead.until-now).Seconds()/period) - 1
	if steps < 2 {
		return false
	}
	j.phase = repeating
	j.repeat = repeat{steps: steps}
	for _, q := range j.members {
		q.step.left = steps * j.messages
		q.step.allowed = j.messages / period
	}
	return true
}

// endRepeat counts the steps that the flow has made. A member that others have slowed goes on with the one that it is in.
func (j *job) endRepeat(now time.Duration) {
	j.phase = resting
	j.wakes = now // the flow has had its pauses
	for _, q := range j.members {
		unfinished := min(math.Ceil(q.step.left/j.messages), j.repeat.steps)
		q.step.count(uint64(j.repeat.steps - unfinished))
		if unfinished > 0 {
			q.step.left = max(q.step.left-(unfinished-1)*j.messages, math.SmallestNonzeroFloat64)
			j.phase = sending
			j.began = now
		}
	}
}
