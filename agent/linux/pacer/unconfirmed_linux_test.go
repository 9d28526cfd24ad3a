package pacer_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"testing"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

// awaitQPs waits until the card has so many QPs, and returns them.
func (m *machine) awaitQPs(count int) (qps []wire.QP) {
	m.t.Helper()
	eventually(m.t, func() error {
		list, err := m.QPs(m.t.Context(), client.Filter{}, client.Page{})
		qps = list.Items
		if err == nil && len(qps) != count {
			err = fmt.Errorf("the QPs are %+v, want %d", qps, count)
		}
		return err
	})
	return qps
}

func (m *machine) awaitCounts(want policy.Counts) {
	m.t.Helper()
	eventually(m.t, func() error {
		p, err := m.Policy(m.t.Context(), "p", 0)
		if err == nil && p.Status.QPs != want {
			err = fmt.Errorf("the policy is %+v", *p.Status)
		}
		return err
	})
}

// unlist restarts the agent on a kernel that it must not ask about QPs.
func (m *machine) unlist() {
	m.stopAgent()
	m.card.locked(func() { m.card.description.QPsUnlisted = true })
	m.startAgent()
}

func TestAJobsDEVXQPsShowInItsPolicysStatus(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.serves()
	qpn := uint32(a.do("devx", 0x123456))
	m.await(qpn, func(qp wire.QP) bool {
		return because(policy.Unreachable)(qp) && qp.Type == "RC" && int(qp.PID) == a.Process.Pid
	})
	m.awaitCounts(policy.Counts{Enforced: 1, Unsupported: 1})

	m.stopAgent()
	m.startAgent()
	m.awaitCounts(policy.Counts{Enforced: 1, Unsupported: 1})

	a.do("undevx", 0)
	m.awaitCounts(policy.Counts{Enforced: 1})
	a.do("devx", 0x123457)
	m.awaitQPs(2)
	a.kill()
	m.awaitQPs(0)
}

func TestADEVXQPCannotTakeTheNumberOfAnother(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	victim := m.serves()
	other := m.serves()
	other.do("devx", int(victim.qpn))
	m.awaitCounts(policy.Counts{Enforced: 2, Unsupported: 1})
	m.await(victim.qpn, enforced(policy.Software, 1))

	// The kernel's QP comes second this time, and is not under the pacer.
	other.do("devx", 5)
	m.awaitQPs(4)
	m.ownQP(5)
	m.await(5, func(qp wire.QP) bool { return int(qp.PID) == os.Getpid() })
	m.awaitQPs(5)
}

func TestJobsAreLimitedWhereTheKernelMustNotBeAsked(t *testing.T) {
	m := newMachine(t, rcPacing)
	m.unlist()
	m.put(crawl)
	a := m.serves()
	m.await(a.qpn, func(qp wire.QP) bool { return enforced(policy.Software, 1)(qp) && qp.Type == "RC" && qp.Peer != nil })

	// The next agent knows of the limit, and so lifts it.
	m.stopAgent()
	m.startAgent()
	m.await(a.qpn, enforced(policy.Software, 1))
	_, err := m.DeletePolicy(t.Context(), "p", client.Options{})
	check(t, err)
	a.awaitPosted(2)

	a.do("destroy", 0)
	m.awaitQPs(0)
	a.connect(false)
	m.awaitQPs(1)
	a.kill()
	m.awaitQPs(0)
}

func TestClaimingANumberFirstKeepsNoQPFromItsLimit(t *testing.T) {
	m := newMachine(t, noPacing)
	m.unlist()
	m.put(crawl)
	a := m.run(nil)
	a.qpn = uint32(a.do("create", 0))

	fd, memory := m.ownQP(a.qpn)
	c := m.dial()
	c.send(hello(""), fd)
	c.send(report(0, 1, a.qpn, stateRTS, 0))
	c.ask()

	a.start()
	if !a.isHeld() {
		t.Error("the QP was born with no limit")
	}
	m.awaitQPs(2)
	if limit := binary.NativeEndian.Uint64(memory[32:]); limit != 0 {
		t.Errorf("the other's limit went to the claimant: %d kbps", limit)
	}
}

func TestAQPThatTheKernelCannotReadIsLimitedLikeItsNeighbours(t *testing.T) {
	m := newMachine(t, noPacing)
	m.put(crawl)
	a := m.run(nil)
	a.qpn = uint32(a.do("create", 0))
	broken := a.qpn
	m.card.locked(func() { m.card.failing = map[uint32]error{broken: errors.New("the firmware fails")} })

	a.start()
	if !a.isHeld() {
		t.Error("the QP was born with no limit")
	}
	a.connect(false)
	m.awaitCounts(policy.Counts{Enforced: 2})

	m.card.locked(func() { m.card.failing = nil })
	m.put(policy.Spec{Rate: "2kbps"})
	m.await(broken, enforced(policy.Software, 2))
	m.awaitQPs(2)
}
