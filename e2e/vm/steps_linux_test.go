package vm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"qpacer/agent"
	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
)

// These tests show that a budget costs jobs that send in bursts no more than their shares do.

// stepper is a run of testdata/steps.c under the pacer, whose QPs have the label job=NAME.
type stepper struct {
	user       uint32
	name       string
	qps, bytes int
	pause      time.Duration
	inTurn     bool

	*process
}

func (s stepper) start(t *testing.T) stepper {
	t.Helper()
	manner := "together"
	if s.inTurn {
		manner = "turns"
	}
	s.process = start(t, s.user, "qpacer", "run", "--label", "job="+s.name, "--",
		"steps", plain, strconv.Itoa(s.qps), strconv.Itoa(s.bytes), strconv.FormatInt(s.pause.Milliseconds(), 10), manner)
	s.says(".")
	return s
}

func startBulk(t *testing.T) stepper {
	return stepper{user: bob, name: "bulk", qps: 2, bytes: 64 << 10}.start(t)
}

type step struct{ began, ended time.Duration }

// steps waits until those that began at a time or later have lasted so long, and returns them.
func (s stepper) steps(from, length time.Duration) (steps []step) {
	s.t.Helper()
	time.Sleep(from + length - monotonic())
	await.Within(s.t, patience, func() error {
		steps = nil
		for line := range strings.Lines(s.output()) {
			var began, ended float64
			if _, err := fmt.Sscanf(line, "%f %f\n", &began, &ended); err != nil {
				return fmt.Errorf("steps says: %s", line)
			}
			next := step{time.Duration(began * 1e9), time.Duration(ended * 1e9)}
			if next.began >= from {
				steps = append(steps, next)
			}
			if len(steps) > 0 && next.ended >= from+length {
				return nil
			}
		}
		return fmt.Errorf("%s has not ended a step since %s", s.name, from+length)
	})
	return steps
}

// mbps is the rate, as a limit counts it, of so many steps in so long.
func (s stepper) mbps(steps int, in time.Duration) float64 {
	return float64(steps*s.qps*s.bytes) * withHeaders * 8e-6 / in.Seconds()
}

// meanPace is its rate over some steps and the pauses between them.
func (s stepper) meanPace(steps []step) pace {
	from := steps[0].began
	to := steps[len(steps)-1].ended
	return pace{s.mbps(len(steps), to-from), from, to}
}

// slowest is the longest of some steps, less the time for which the guest did not run.
func (s *stalls) slowest(steps []step) (longest time.Duration) {
	for _, step := range steps {
		longest = max(longest, step.ended-step.began-s.during(step.began, step.ended))
	}
	return longest
}

// budgetedFleet has an agent at its default report interval.
func budgetedFleet(t *testing.T) *fleet {
	f := newFleet(t)
	f.enforcer("--report-interval", agent.DefaultReportInterval.String())
	return f
}

func (f *fleet) budget(rate string, shares map[string]policy.Share) {
	f.t.Helper()
	f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job", Scope: policy.ScopeFleet, Rate: rate, ShareBy: "job", Shares: shares})
}

func TestBudgetGoesWholeToQPsThatTakeTurns(t *testing.T) {
	f := budgetedFleet(t)
	f.budget("40Mbps", nil)
	job := stepper{user: alice, name: "turns", qps: 32, bytes: 256 << 10, inTurn: true}.start(t)
	tryThrice(t, func(stalls *stalls) error {
		steps := job.steps(monotonic(), agent.DefaultReportInterval)
		return stalls.fills(t, "32 QPs in turn", job.meanPace(steps), 40)
	})
}

func TestBudgetKeepsAShareThroughPauses(t *testing.T) {
	const fairMbps = 15
	f := budgetedFleet(t)
	f.budget(fmt.Sprint(3*fairMbps, "Mbps"), nil)
	startBulk(t)
	jobs := []stepper{
		stepper{user: alice, name: "brief", qps: 8, bytes: 64 << 10, pause: time.Second}.start(t),
		stepper{user: alice, name: "long", qps: 8, bytes: 64 << 10, pause: 6 * time.Second}.start(t),
	}
	tryThrice(t, func(stalls *stalls) (err error) {
		from := monotonic()
		for _, job := range jobs {
			steps := job.steps(from, 18*time.Second)
			got := job.mbps(1, stalls.slowest(steps))
			t.Logf("with rests of %s, the slowest of %d steps had %.0f%% of its fair share", job.pause, len(steps), 100*got/fairMbps)
			if got < 0.9*fairMbps {
				err = errors.Join(err, fmt.Errorf("with rests of %s, a step had only %.1f Mbps", job.pause, got))
			}
		}
		return err
	})
}

func TestBudgetLetsALightSenderGoAtOnceAndLendsTheRest(t *testing.T) {
	f := budgetedFleet(t)
	light := stepper{user: alice, name: "light", qps: 1, bytes: 16 << 10, pause: time.Second}
	// Under a cap that it never meets, its requests have only the bulk job's work to compete with.
	f.pace(policy.Spec{DeviceSelector: "device=" + plain, QPSelector: "job=bulk", Rate: "25Mbps"})
	bulk := startBulk(t)
	alone := light.start(t)
	unlimited := watchStalls(t.Context()).slowest(alone.steps(monotonic(), 5*time.Second))
	alone.kill()

	f.budget("25Mbps", map[string]policy.Share{"light": {Guarantee: "20Mbps"}})
	light = light.start(t)
	tryThrice(t, func(stalls *stalls) error {
		from := monotonic()
		worst := stalls.slowest(light.steps(from, 15*time.Second))
		lent := bulk.meanPace(bulk.steps(from+10*time.Second, 5*time.Second))
		t.Logf("the worst round trip took %s, against %s with no limit; the bulk job has %.1f Mbps", worst, unlimited, lent.mbps)
		if worst > 2*max(unlimited, 10*time.Millisecond) {
			return errors.New("the light sender waited")
		}
		lost := stalls.during(lent.from, lent.to).Seconds() / (lent.to - lent.from).Seconds()
		if lent.mbps < 20*(1-lost) {
			return errors.New("it kept a guarantee that it does not need")
		}
		return nil
	})
}

// during waits for so long, and returns the times of the steps that rank 0 ended meanwhile, in order of size.
func (r mpiRun) during(length time.Duration) (times []time.Duration) {
	before := strings.LastIndex(r.output(), "\n") + 1
	time.Sleep(length)
	for line := range strings.Lines(r.output()[before:]) {
		var number int
		var ms float64
		if _, err := fmt.Sscanf(line, "step %d: %fms\n", &number, &ms); err == nil {
			times = append(times, time.Duration(ms*float64(time.Millisecond)))
		}
	}
	if len(times) == 0 {
		r.t.Fatalf("no step ended in %s", length)
	}
	slices.Sort(times)
	return times
}

// sent is the rate of all QPs that a selector matches, once each has been measured.
func (f *fleet) sent(selector string) (sum rdma.Kbps) {
	f.t.Helper()
	qps, err := f.QPs(f.t.Context(), client.Filter{QPSelector: selector}, client.Page{})
	testrig.Check(f.t, err)
	for _, qp := range qps.Items {
		if qp.TxKbps != nil {
			sum += *qp.TxKbps
		}
	}
	return sum
}

func TestBudgetDoesNotSlowAnMPIJobThatNeedsHalfOfIt(t *testing.T) {
	for _, mode := range []mpiMode{allreduce, rotate} {
		t.Run(string(mode), func(t *testing.T) {
			f := newFleet(t)
			// This is the shortest interval at which an agent remembers bursts for as long as by default. It lends five times as often.
			f.enforcer("--report-interval", "2s")
			job := mpiJob{stack: overUCX, mode: mode, ranks: 4, steps: 100_000, bytes: 32 << 10, user: alice, launcher: underPacer}.start(t)
			tryThrice(t, func(stalls *stalls) error {
				before := job.during(5 * time.Second)
				budget := 2 * f.sent("job=paced")
				f.budget(budget.String(), nil)
				began := monotonic()
				under := job.during(10 * time.Second)
				stalled := stalls.during(began, monotonic())
				_, err := f.DeletePolicy(t.Context(), "paced", client.Options{Wait: time.Minute})
				testrig.Check(t, err)
				after := job.during(3 * time.Second)

				// The emulated machine's own speed drifts.
				free := max(before[len(before)/2], after[len(after)/2])
				median := under[len(under)/2]
				worst := under[len(under)-1]
				t.Logf("under %s a step takes %s, and the slowest of %d took %s; with no policy, %s and %s", budget, median, len(under), worst, free, before[len(before)-1])
				if median > free*11/10 {
					return errors.New("the budget slows it")
				}
				if worst-stalled > 500*time.Millisecond {
					return errors.New("the budget stalled it")
				}
				return nil
			})
		})
	}
}
