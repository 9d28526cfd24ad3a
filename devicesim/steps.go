package devicesim

import (
	"math"
	"slices"
	"time"

	"qpacer/devicesim/hw"
)

// job is the QPs of a device that step together. Each sends its bytes, and when all have, they rest.
type job struct {
	jobKey
	// members send in this order if the job has in_turn.
	members []*qp
	phase   phase
	// began is when the present step began, and wakes is when the present rest ends.
	began, wakes time.Duration
	repeat       repeat
}

// jobKey is what the QPs of one job have in common.
type jobKey struct {
	// entry stands for one entry of a fleet file, as all QPs made from an entry share their attributes.
	entry *hw.Attributes
	stepPlan
}

// stepPlan is how traffic steps.
type stepPlan struct {
	// messages is the size of one QP's step, and 0 for steady traffic.
	messages float64
	pause    time.Duration
	inTurn   bool
}

// phase is what a job is doing.
type phase int

const (
	sending phase = iota
	resting
	// repeating sends many steps as one steady flow. No job stays in it between calls.
	repeating
)

// stepper is one QP's part in a job.
type stepper struct {
	// job is nil once the QP has other traffic. Its counts stay.
	job *job
	// left is the messages that it has yet to send in this step.
	left float64
	// allowed is the most messages a second that the job lets it send: 0 while it has to wait for another member or for the next step.
	allowed float64
	// steps counts the steps that it has finished. total is how long they all took, and last how long the latest did.
	// Each is timed from the start of the job's step.
	steps       uint64
	total, last time.Duration
}

func (q *qp) inJob() bool { return q.step != nil && q.step.job != nil }

// joinJob puts a QP whose traffic steps into its job. It takes part in a step that is under way.
func (q *qp) joinJob(s *segment) {
	if q.traffic == nil || q.traffic.plan.messages == 0 {
		return
	}
	s.sync()
	d := q.device
	key := jobKey{q.Attributes, q.traffic.plan}
	j := d.jobs[key]
	if j == nil {
		j = &job{jobKey: key, began: s.now}
		if d.jobs == nil {
			d.jobs = map[jobKey]*job{}
		}
		d.jobs[key] = j
	}

	if q.step == nil {
		q.step = &stepper{}
	}
	q.step.job = j
	if j.phase == sending {
		q.step.left = j.messages
	}
	j.members = append(j.members, q)
	s.changed()
}

// leaveJob drops what the QP has yet to send, so that the others no longer wait for it.
func (q *qp) leaveJob() {
	if !q.inJob() {
		return
	}
	j := q.step.job
	at := slices.Index(j.members, q)
	j.members = slices.Delete(j.members, at, at+1)
	if len(j.members) == 0 {
		delete(q.device.jobs, j.jobKey)
	}
	q.step.job = nil
	q.step.left = 0
	q.step.allowed = 0
}

// moveOn ends the step or the rest if that is due, and says which QPs may send from now on.
func (j *job) moveOn(now time.Duration, window repeatWindow) {
	done := j.advance(now)
	if j.phase == repeating {
		if !done && window.isOpen() {
			return
		}
		j.endRepeat(now)
	}
	if j.phase == sending && done {
		j.phase = resting
		j.wakes = now + j.pause
	}
	if j.phase == resting && j.wakes <= now {
		j.begin(now, window)
	}
	if j.phase != repeating {
		j.allowSenders()
	}
}

// advance brings the members up to date, and reports whether all have finished.
func (j *job) advance(now time.Duration) (done bool) {
	done = true
	for _, q := range j.members {
		q.advance(now)
		if q.step.left > 0 && q.timeLeft() == 0 {
			q.send(q.step.left) // what rounding to nanoseconds has left over
			q.step.left = 0
		}
		hasJustFinished := q.step.left == 0 && q.step.allowed > 0 && j.phase == sending
		if hasJustFinished {
			q.step.last = now - j.began
			q.step.count(1)
		}
		done = done && q.step.left == 0
	}
	return done
}

// count adds finished steps, each of which took as long as the latest.
func (s *stepper) count(steps uint64) {
	s.steps += steps
	s.total += time.Duration(steps) * s.last
}

// begin starts the next step.
func (j *job) begin(now time.Duration, window repeatWindow) {
	j.began = now
	if j.startRepeat(now, window) {
		return
	}
	j.phase = sending
	for _, q := range j.members {
		q.step.left = j.messages
	}
}

// allowSenders lets each member send that has not finished its step, or with in_turn only the first such member.
func (j *job) allowSenders() {
	restMustWait := false
	for _, q := range j.members {
		q.step.allowed = 0
		if q.step.left > 0 && !restMustWait {
			q.step.allowed = math.Inf(1)
			restMustWait = j.inTurn
		}
	}
}

// nextEvent is how long it is until a member finishes or the rest ends, at the present paces.
func (j *job) nextEvent(now time.Duration) time.Duration {
	if j.phase == resting {
		return j.wakes - now
	}
	soonest := longestWait
	for _, q := range j.members {
		if q.step.left > 0 {
			soonest = min(soonest, q.timeLeft())
		}
	}
	return soonest
}

// timeLeft is how long a member needs for the rest of its step.
func (q *qp) timeLeft() time.Duration {
	if q.pace == 0 {
		return longestWait
	}
	seconds := min(q.step.left/q.pace, longestWait.Seconds())
	return time.Duration(math.Round(seconds * 1e9))
}
