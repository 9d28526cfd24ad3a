package pacer_test

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"qpacer/agent/linux/pacer"
	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// At this rate a message of 1 MiB takes hours.
var crawl = policy.Spec{Rate: "1kbps"}

func TestAQPIsBornWithASoftwareLimitThatFollowsItsPolicy(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.run(rdma.Labels{"job": "a"})
	a.connect(false)
	if !a.isHeld() {
		t.Fatal("the QP's first messages were not limited")
	}
	m.await(a.qpn, enforced(policy.Software, 1))
	m.await(a.qpn, func(qp wire.QP) bool { return qp.Pacer && qp.Labels == "job=a,tenant=alice" })

	// A stopped process reads its limit before its next post.
	check(t, a.Process.Signal(syscall.SIGSTOP))
	m.put(policy.Spec{Rate: "1Gbps"})
	m.await(a.qpn, enforced(policy.Software, 1_000_000))
	check(t, a.Process.Signal(syscall.SIGCONT))
	a.awaitPosted(2)

	m.put(crawl)
	for range 2 { // a QP that is connected again is born limited again
		a.do("move", stateErr)
		a.do("move", stateReset)
		a.start()
		if !a.isHeld() {
			t.Fatal("the QP lost its limit in RESET")
		}
	}
	_, err := m.DeletePolicy(t.Context(), "p", client.Options{})
	check(t, err)
	a.awaitPosted(6)

	a.do("destroy", 0)
	eventually(t, func() error {
		if _, err := m.QP(t.Context(), "h", device, a.qpn); !client.Is(err, wire.NotFound) {
			return fmt.Errorf("the QP is still there: %w", err)
		}
		return nil
	})
}

// It would pass for a QP without the pacer, and have a policy refused that the host can enforce.
func TestAListingLeavesOutAQPThatEndedDuringIt(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	ending := m.run(nil)
	staying := m.run(nil)
	for _, a := range []*app{ending, staying} {
		a.connect(false)
		m.await(a.qpn, enforced(policy.Software, 1))
	}
	// The agent's own listing is held up, so that the next is the test's.
	held := make(chan struct{})
	stall := make(chan struct{})
	defer close(stall)
	m.card.locked(func() { m.card.listed = func() { close(held); <-stall } })
	<-held
	// The agent is kept busy with an earlier report, so that it has yet to hear of the QP's end.
	m.card.locked(func() { m.card.stall = stall })
	ending.do("move", stateErr)
	eventually(t, func() (err error) {
		m.card.locked(func() {
			if m.card.stall != nil {
				err = errors.New("the agent has not asked about the QP")
			}
		})
		return err
	})

	m.card.locked(func() { m.card.listed = func() { ending.do("destroy", 0) } })
	qps, err := m.server.Wrap([]pacer.Device{m.card})[0].QPs(t.Context(), nil)
	if err != nil || len(qps) != 1 || qps[0].QPN != staying.qpn || !qps[0].Pacer {
		t.Errorf("want only QP %d, under the pacer, got %+v (%v)", staying.qpn, qps, err)
	}
}

func TestHardwareComesFirst(t *testing.T) {
	m := newMachine(t, rcPacing)
	m.put(policy.Spec{Rate: "5Gbps"})
	a := m.run(nil)
	outside := func() (kbps uint32) {
		m.card.locked(func() { kbps = m.card.limits[a.qpn] })
		return kbps
	}
	if kbps := a.connect(true); kbps != 5_000_000 || a.isHeld() {
		t.Fatalf("the transition carried %d kbps, or the library limits the QP too", kbps)
	}
	m.await(a.qpn, enforced(policy.Hardware, 5_000_000))
	if outside() != 0 {
		t.Error("the limit was set a second time")
	}

	// The library tells of the application's own rate, which the driver would not show.
	a.do("rate", 1_000_000)
	m.await(a.qpn, because(policy.ApplicationLower))
	a.do("rate", 9_000_000)
	m.await(a.qpn, enforced(policy.Hardware, 5_000_000))
	if outside() != 5_000_000 {
		t.Errorf("the device has %d kbps after the application raised its rate", outside())
	}

	// A provider that takes no rate with a transition: the application waits while it is set from outside.
	a.connect(false)
	if outside() != 5_000_000 {
		t.Errorf("the QP could send with a limit of %d kbps", outside())
	}
	m.await(a.qpn, enforced(policy.Hardware, 5_000_000))
}

func TestALimitMovesToHardwareThatTurnsOutToPace(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.serves()
	m.card.locked(func() { m.card.description.Capabilities.RateLimit = &rcPacing })
	m.await(a.qpn, enforced(policy.Hardware, 1))
	a.awaitPosted(2)
}

func TestEveryByteIsCounted(t *testing.T) {
	m := newMachine(t, noPacing)
	a := m.run(nil)
	writes := 0
	a.connect(false)
	m.await(a.qpn, func(qp wire.QP) bool {
		writes = a.do("write", mebibyte)
		return qp.TxKbps != nil && *qp.TxKbps > 0 && !qp.Estimated
	})
	// These two QPs are gone before the next reading: one is destroyed, and the other's process is killed.
	a.do("write", mebibyte)
	a.do("destroy", 0)
	a.connect(false)
	a.do("write", mebibyte)
	a.kill()
	eventually(t, func() error {
		history, err := m.History(t.Context(), client.HistoryQuery{By: "tenant", TotalsOnly: true}, client.Page{})
		if want := uint64(writes+2) * 1_063_440; err == nil && (len(history.Items) != 1 || history.Items[0].TxBytes != want) {
			err = fmt.Errorf("history has %+v, want %d bytes", history.Items, want)
		}
		return err
	})
}

func TestALimitOutlastsItsAgent(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.run(nil)
	a.connect(false)
	m.await(a.qpn, enforced(policy.Software, 1))
	m.stopAgent()
	if !a.isHeld() {
		t.Fatal("the limit went with the agent")
	}
	late := m.run(nil)
	late.connect(false)
	if late.isHeld() {
		t.Fatal("a QP was limited with no agent")
	}

	m.startAgent()
	m.await(late.qpn, enforced(policy.Software, 1))
	m.await(a.qpn, enforced(policy.Software, 1))
	if posted := a.do("posted", 0); posted != 1 || !late.isHeld() {
		t.Fatalf("%d writes got through the restart, or the later QP is not limited", posted)
	}

	// An agent that has lost its state still lifts what no policy asks for.
	m.stopAgent()
	_, err := m.DeletePolicy(t.Context(), "p", client.Options{})
	check(t, err)
	m.stateDir = t.TempDir()
	m.startAgent()
	a.awaitPosted(2)
}

func TestALimitEndsAtItsExpiryWithNoAgent(t *testing.T) {
	for name, launcher := range map[string][]string{"plain": nil, "with a clock of its own": {"unshare", "--time", "--monotonic", "86400"}} {
		t.Run(name, func(t *testing.T) {
			if launcher != nil && exec.Command(launcher[0], append(launcher[1:], "true")...).Run() != nil {
				t.Skip("this user cannot make a time namespace")
			}
			m := newMachine(t, noPacing)
			a := m.run(nil, launcher...)
			a.connect(false)
			m.put(crawl)
			m.await(a.qpn, enforced(policy.Software, 1))
			if !a.isHeld() {
				t.Fatal("the QP is not limited")
			}
			expiry := time.Now().Add(5 * time.Second)
			m.put(policy.Spec{Rate: crawl.Rate, ExpiresAt: &expiry})
			m.stopAgent()
			a.awaitPosted(2)
			if early := time.Until(expiry); early > 0 {
				t.Errorf("the limit ended %s early", early)
			}
		})
	}
}

func TestASlowAgentIsNotWaitedForAndThenCatchesUp(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	stall := make(chan struct{})
	m.card.locked(func() { m.card.stall = stall })
	a := m.run(nil)
	a.connect(false)
	if a.isHeld() {
		t.Error("the QP has a limit that nobody gave it")
	}
	m.await(a.qpn, func(qp wire.QP) bool { return qp.State == rdma.RTS && qp.Shaper.Status == policy.Unsupported })
	close(stall)
	m.await(a.qpn, enforced(policy.Software, 1))
	if !a.isHeld() {
		t.Error("the QP is not limited")
	}
}

func TestAQPThatIsPostedToDirectlyIsNotEnforced(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.run(nil)
	a.connect(false)
	m.await(a.qpn, enforced(policy.Software, 1))
	a.do("direct", 0)
	m.await(a.qpn, func(qp wire.QP) bool { return qp.Shaper.Reason == policy.Unreachable && qp.Shaper.AppliedKbps == 0 })

	// One that the library does not know of shows in its sequence numbers.
	a.connect(false)
	m.await(a.qpn, enforced(policy.Software, 1))
	m.await(a.qpn, func(qp wire.QP) bool {
		m.card.locked(func() { m.card.sequenced[a.qpn] += 1000 })
		return qp.Shaper.Reason == policy.NotShaping
	})
}

func TestAProcessSharesOneBucketAmongItsQPsThroughARestart(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(policy.Spec{Rate: "1kbps", Scope: policy.ScopeDevice})
	a := m.run(nil)
	a.connect(false)
	first := a.qpn
	if !a.isHeld() {
		t.Fatal("the first QP is not limited")
	}
	a.connect(false)
	if a.do("write", 64) != 0 {
		t.Fatal("the second QP sent while the first had their bucket in debt")
	}
	sharedByTwo := func(qp wire.QP) bool { return enforced(policy.Software, 1)(qp) && qp.Shaper.SharedBy == 2 }
	m.await(first, sharedByTwo)

	m.stopAgent()
	m.startAgent()
	m.await(a.qpn, sharedByTwo)
	if a.do("posted", 0) != 0 {
		t.Fatal("the bucket's debt went with the agent")
	}

	// An agent that has lost its state still lifts what no policy asks for.
	m.stopAgent()
	_, err := m.DeletePolicy(t.Context(), "p", client.Options{})
	check(t, err)
	m.stateDir = t.TempDir()
	m.startAgent()
	a.awaitPosted(1)
}

func TestABucketHoldsQPsThatHardwarePacesToo(t *testing.T) {
	m := newMachine(t, rcPacing)
	m.put(policy.Spec{Rate: "1kbps", Scope: policy.ScopeDevice})
	a := m.run(nil)
	if kbps := a.connect(true); kbps != 1 || !a.isHeld() {
		t.Fatalf("the transition carried %d kbps, or the QP is in no bucket", kbps)
	}
	m.await(a.qpn, enforced(policy.Hardware, 1))
}

// Between two such messages a QP sends nothing for many report intervals, and must not be taken for idle.
func TestABudgetDoesNotStarveLargeMessages(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(policy.Spec{Rate: "8Mbps", Scope: policy.ScopeDevice})
	large := m.run(nil)
	busy := m.run(nil)
	large.connect(false)
	busy.connect(false)
	for range 4 {
		large.do("write", mebibyte)
	}
	written := 0
	eventually(t, func() error {
		for ; written-busy.do("posted", 0) < 16; written++ {
			busy.do("write", 16<<10)
		}
		if posted := large.do("posted", 0); posted < 4 {
			return fmt.Errorf("%d of the large messages have gone", posted)
		}
		return nil
	})
}
