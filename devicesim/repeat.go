package devicesim

import (
	"math"
	"time"
)

// A job can make millions of steps between two readings. So a long catch-up times a few, and sends
// the rest as one steady flow at their mean pace. That is exact for a job that no other one slows.

// timedSteps is how many steps a job's period is taken from.
const timedSteps = 4

// repeatWindow is the part of a catch-up in which jobs may repeat. The zero window is closed.
type repeatWindow struct{ from, until time.Duration }

func (w repeatWindow) isOpen() bool { return w.until != 0 }

// repeat is a job's state in a repeatWindow.
type repeat struct {
	// timed counts the steps that the job has made from since on.
	timed int
	since time.Duration
	// steps is how many the job is sending as one, while it is repeating.
	steps float64
}

// startRepeat is called as a step begins. It times the job, and reports whether the job has started to repeat.
func (j *job) startRepeat(now time.Duration, window repeatWindow) bool {
	if !window.isOpen() {
		return false
	}
	if j.repeat.since < window.from {
		j.repeat = repeat{since: now}
		return false
	}
	j.repeat.timed++
	if j.repeat.timed < timedSteps {
		return false
	}

	period := (now - j.repeat.since).Seconds() / float64(j.repeat.timed)
	// The last whole step is left out of the flow, so that the flow ends in time even if rounding slows it.
	steps := math.Floor((window.until-now).Seconds()/period) - 1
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

// endRepeat counts the steps that the flow has made. A member that other traffic has slowed
// goes on with the step that it is in.
func (j *job) endRepeat(now time.Duration) {
	j.phase = resting
	j.wakes = now // the flow has had its pauses
	for _, q := range j.members {
		unfinished := min(math.Ceil(q.step.left/j.messages), j.repeat.steps)
		q.step.count(uint64(j.repeat.steps - unfinished))
		if unfinished > 0 {
			leftOfThisStep := q.step.left - (unfinished-1)*j.messages
			q.step.left = max(leftOfThisStep, math.SmallestNonzeroFloat64) // 0 would mean finished
			j.phase = sending
			j.began = now
		}
	}
}
