package budget

import (
	"testing"
	"time"

	"qpacer/rdma"
)

// judged is a shaper that is judged every five seconds, as at the default report interval.
type judged struct {
	Demand
	now        time.Duration
	showsWaits bool
}

const (
	period    = 5 * time.Second
	someLimit = 10 * rdma.Gbps
)

// sends lets some periods pass that are all alike, and returns the want.
func (j *judged) sends(periods int, s Sending) rdma.Kbps {
	s.Length = period
	s.Limit = someLimit
	s.ShowsWaits = j.showsWaits
	for range periods {
		j.now += period
		j.Judge(j.now, s, MemoryFor(2*period))
	}
	return j.Want()
}

func steadily(rate rdma.Kbps) Sending { return Sending{Mean: rate, Peak: rate} }

var (
	silently = Sending{}
	inBursts = Sending{Mean: someLimit / 20, Peak: someLimit}
)

func wants(t *testing.T, when string, got, want rdma.Kbps) {
	t.Helper()
	if got != want {
		t.Errorf("%s it wants %s, and should want %s", when, got, want)
	}
}

func TestAShareIsKeptThroughPausesAndLentAfterALongRest(t *testing.T) {
	var j judged
	wants(t, "after a burst", j.sends(1, inBursts), Hungry)
	wants(t, "after 85 s of rest", j.sends(17, silently), Hungry)
	wants(t, "after another burst", j.sends(1, inBursts), Hungry)
	wants(t, "with a trickle for 85 s", j.sends(17, steadily(1000)), Hungry)
	wants(t, "with a trickle for 90 s", j.sends(1, steadily(1000)), 1025)
}

func TestOnlyBurstsThatReachTheLimitAreHeldBack(t *testing.T) {
	var j judged
	lightly := Sending{Mean: someLimit / 100, Peak: someLimit / 10}
	check := func(when string, limit rdma.Kbps, want bool) {
		t.Helper()
		if got := j.BurstsFill(limit); got != want {
			t.Errorf("%s, bursts fill %s: %t", when, limit, got)
		}
	}
	j.sends(1, lightly)
	check("after light bursts", someLimit, false)
	j.sends(1, inBursts)
	j.sends(3, silently)
	check("in a pause", someLimit, true)
	check("after a raise", 2*someLimit, false)
	j.sends(18, lightly)
	check("after 90 s of light bursts", someLimit, false)
	j.sends(1, steadily(someLimit))
	check("with no pause", someLimit, false)
}

func TestALongRunLendsAsSoonAsItEnds(t *testing.T) {
	var j judged
	wants(t, "while it fills its limit", j.sends(3, steadily(someLimit)), Hungry)
	wants(t, "in the period that the run ends in", j.sends(1, steadily(someLimit/3)), Hungry)
	wants(t, "after a silent period", j.sends(1, silently), Idle)
}

func TestASteadySenderLendsWhatARaiseGaveItTooMuch(t *testing.T) {
	var j judged
	j.Glimpse(0, Sending{Length: GlimpseEvery, Limit: rdma.Gbps, Mean: rdma.Gbps}, MemoryFor(2*period))
	wants(t, "once it has filled a glimpse", j.Want(), Hungry)
	j.LimitChanged(rdma.Gbps, someLimit)
	wants(t, "under a higher limit", j.sends(1, steadily(4*rdma.Gbps)), 4_100_000)
	wants(t, "when its rate wobbles", j.sends(1, steadily(4_020_000)), 4_100_000)
}

func TestALightSenderUnderThePacerKeepsOnlyItsPeak(t *testing.T) {
	j := judged{showsWaits: true}
	wants(t, "with no wait", j.sends(1, Sending{Mean: 200, Peak: 1000}), 1025)
	wants(t, "between two requests", j.sends(5, silently), 1025)
	wants(t, "once work has waited", j.sends(1, Sending{Mean: 200, Peak: 1000, Waited: time.Millisecond}), Hungry)
}

func TestAHeartbeatInHardwareDoesNotKeepAWholeShare(t *testing.T) {
	var j judged
	// A hundred bytes a second are 4 kbps in their glimpse. At this want they take a tenth of a millisecond.
	wants(t, "with a heartbeat", j.sends(1, Sending{Mean: 1, Peak: 4}), 8*rdma.Mbps)
}

func TestLendingThatSlowedAShaperIsRemembered(t *testing.T) {
	const rate = 4 * rdma.Gbps
	lowered := func() *judged {
		j := new(judged)
		j.sends(3, steadily(rate))
		j.LimitChanged(someLimit, j.Want())
		wants(t, "when its rate falls with its limit", j.sends(1, steadily(rate*3/4)), Hungry)
		return j
	}

	j := lowered()
	wants(t, "when the rate stays low all the same", j.sends(1, steadily(rate*3/4)), 3_075_000)

	j = lowered()
	wants(t, "for 90 s after the rate has returned", j.sends(18, steadily(rate)), Hungry)
	wants(t, "after that", j.sends(1, steadily(rate)), 4_100_000)
	j.LimitChanged(someLimit, j.Want())
	j.sends(1, steadily(rate*3/4))
	wants(t, "for 180 s after a second mistake", j.sends(36, steadily(rate)), Hungry)
}
