package core_test

import (
	"math"
	"time"
)

// job is one process's traffic, as a fluid: its QPs each send a step's bytes, together or in turn, and then it rests.
type job struct {
	qps       []*fakeQP
	stepBytes float64
	pause     time.Duration
	inTurn    bool

	// left has what each QP has yet to send of this step.
	left []float64
	// resting is what is left of the pause, and sending how long this step has taken.
	resting, sending float64
	// took has the seconds of each step that has ended.
	took []float64
	// sent has the bytes of each QP, with their fractions.
	sent []float64
}

// linkRate is what a QP with no limit sends, in bytes a second.
const linkRate = 100e9 / 8

func newJob(qps []*fakeQP, stepBytes float64, pause time.Duration, inTurn bool) *job {
	j := &job{qps: qps, stepBytes: stepBytes, pause: pause, inTurn: inTurn, left: make([]float64, len(qps)), sent: make([]float64, len(qps))}
	j.begin()
	return j
}

func (j *job) begin() {
	for i := range j.left {
		j.left[i] = j.stepBytes
	}
}

func (j *job) stop() { j.resting = math.Inf(1) }

// run lets some seconds pass under the device's present limits.
func (j *job) run(device *fake, seconds float64) {
	for seconds > 1e-9 {
		if j.resting > 0 {
			rested := min(j.resting, seconds)
			j.resting -= rested
			seconds -= rested
			continue
		}
		seconds -= j.send(device, seconds)
	}
}

// send goes on until a QP has finished its part, for so many seconds at most, and returns how long that was.
func (j *job) send(device *fake, most float64) (seconds float64) {
	var active []int
	for i, left := range j.left {
		if left > 1e-3 && (!j.inTurn || len(active) == 0) {
			active = append(active, i)
		}
	}
	if len(active) == 0 {
		j.took = append(j.took, j.sending)
		j.sending = 0
		j.resting = j.pause.Seconds()
		j.begin()
		return 0
	}
	seconds = most
	for _, i := range active {
		seconds = min(seconds, j.left[i]/j.rateOf(device, i, len(active)))
	}
	for _, i := range active {
		bytes := seconds * j.rateOf(device, i, len(active))
		j.left[i] -= bytes
		j.sent[i] += bytes
		j.qps[i].bytes.Tx = uint64(j.sent[i])
	}
	for _, q := range j.qps {
		if q.sharing.Shaper != 0 {
			q.bytes.Waited += time.Duration(seconds * float64(time.Second))
		}
	}
	j.sending += seconds
	return seconds
}

// rateOf is a QP's bytes a second while so many of the job's are sending.
func (j *job) rateOf(device *fake, i, sending int) float64 {
	q := j.qps[i]
	switch limit := float64(device.heldTo(q).BytesPerSecond()); {
	case limit == 0:
		return linkRate
	case q.sharing.Shaper != 0:
		return limit / float64(sending)
	default:
		return limit
	}
}

// stepUnder is how long a step takes if the device's limits stay as they are.
func (j *job) stepUnder(device *fake) float64 {
	var longest, sum float64
	for i := range j.qps {
		longest = max(longest, j.stepBytes/j.rateOf(device, i, len(j.qps)))
		sum += j.stepBytes / j.rateOf(device, i, 1)
	}
	if j.inTurn {
		return sum
	}
	return longest
}
