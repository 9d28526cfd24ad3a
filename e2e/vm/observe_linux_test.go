package vm

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/wire"
)

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestTheReadOnlyAgentNamesOwnersAndEstimatesRates(t *testing.T) {
	f := newFleet(t)
	f.unit("qpacer-agent.service")
	f.put(policy.Spec{Name: "cap", QPSelector: "user=alice", Rate: "1Gbps", AllowPartial: true})

	tryThrice(t, func(*stalls) error { return compareEstimate(t, f) })
	driverHas(t, 0)
}

func compareEstimate(t *testing.T, f *fleet) error {
	// perftest's figure is for the time between its margins, and an estimate is of the second before it is
	// read. So the job keeps to a steady rate, which the emulated machine can carry even under load.
	const seconds, margin = 14 * time.Second, 2 * time.Second
	job := perftest{device: paced, user: alice, launcher: []string{"stdbuf", "-oL"}, flags: []string{
		"-q", "2", "-D", "14", "-f", "2", "--rate_limit_type=SW", "--rate_limit=0.02", "--burst_size=2",
	}}.start(t)
	job.says("#bytes")
	began := time.Now()
	f.qps("tenant=alice,comm=ib_write_bw", 2, sending, fares(policy.Unsupported, policy.ObserveOnly, 0), func(qp wire.QP) error {
		if !qp.Estimated || int(qp.PID) != job.Process.Pid {
			return fmt.Errorf("want an estimate for process %d", job.Process.Pid)
		}
		return nil
	})
	var weighted, covered float64
	time.Sleep(margin - time.Since(began))
	for last := time.Now(); time.Since(began) < seconds-margin; time.Sleep(pollInterval) {
		usage, err := f.Usage(t.Context(), "tenant", client.Filter{QPSelector: "tenant=alice"}, client.Page{})
		testrig.Check(t, err)
		if len(usage.Items) == 1 && usage.Items[0].MeasuredQPs == 2 {
			// A busy machine is asked less often, and is slower then.
			since := time.Since(last).Seconds()
			weighted = weighted + since*float64(*usage.Items[0].TxKbps)/1000
			covered = covered + since
			last = time.Now()
		}
	}
	estimate := weighted / covered
	own := megabits(t, job.wait())
	t.Logf("estimated %.1f Mbps with headers, where ib_write_bw reports %.1f Mbps of payload: %+.1f%%", estimate, own, 100*(estimate/own-1))
	if !(math.Abs(estimate/own-1) <= 0.1) {
		return errors.New("that is not within 10%")
	}
	return nil
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	makeQPs(t, bob, "hold", 2)
	contains(t, run(t, "qpacer", "doctor"), "rxe0 (rxe)", "the device limits no QP", "in hardware: RC QPs, from 8Mbps to 100Gbps", "could limit 2", "ok       the guard")

	for want, p := range map[string]*process{
		"cannot be reached: 2": start(t, alice, "qpacer", "doctor"),
		"CAP_SYS_PTRACE":       start(t, alice, "qpacer", "agent", "--enforce"),
		"host's PID namespace": start(t, root, "unshare", "--pid", "--fork", "--mount-proc", "qpacer", "agent", "--enforce"),
	} {
		if p.result() == nil {
			t.Errorf("%s succeeded", p.Args)
		}
		contains(t, p.output(), want)
	}
}
