package budget

import (
	"fmt"
	"slices"
	"testing"

	"qpacer/rdma"
)

func tenantBudgets(n int, rate rdma.Kbps) (specs []*spec) {
	for i := range n {
		specs = append(specs, fleetBudget(fmt.Sprint("t", i), rate).of("tenant", fmt.Sprint(i)))
	}
	return specs
}

func (w *world) accounts() (n int) {
	for _, h := range w.hosts {
		n += len(h.grantRecord.Accounts)
	}
	return n
}

// oneBusyHost has a busy QP of tenant 0 on the first of so many hosts, and twenty tenants' budgets of 40 Gbps.
func oneBusyHost(t *testing.T, hosts int) (*world, []*spec) {
	qps := make([][]*simQP, hosts)
	qps[0] = []*simQP{bnxt("tenant=0", busy)}
	w := newWorld(t, qps...)
	specs := tenantBudgets(20, 40*gbps)
	w.apply(specs...)
	w.pass(1)
	w.afterModify = w.checkSums
	return w, specs
}

// checkIdleHostsFit cuts every host off, and starts a QP of tenant 0 on each that has none. All must have their reserves.
func (w *world) checkIdleHostsFit(want rdma.Kbps) {
	w.t.Helper()
	for _, h := range w.hosts[1:] {
		h.cutOff()
		q := bnxt("tenant=0", busy)
		h.join(q)
		if q.limit != want || q.allotment.Ungranted != 0 {
			w.t.Fatalf("a new QP on %s has %+v, want %s", h.name, q.allotment, want)
		}
	}
	w.checkSums()
}

func TestAHostHasAccountsOnlyWhereItHasQPs(t *testing.T) {
	w, specs := oneBusyHost(t, 8)
	if got := w.accounts(); got != 1 {
		t.Errorf("there are %d accounts", got)
	}

	rewrites := w.rewrites
	specs[5] = specs[5].at(80 * gbps)
	w.apply(append(specs, fleetBudget("new", gbps).of("job", "x"))...)
	if w.rewrites != rewrites {
		t.Errorf("budgets with no QP caused %d writes", w.rewrites-rewrites)
	}

	w.hosts[3].join(bnxt("tenant=0", busy))
	w.pass(1)
	expect(t, w.qps(), 20)
	w.hosts[3].leave(0)
	w.pass(1)
	if got := w.accounts(); got != 1 {
		t.Errorf("there are %d accounts after the QP has gone", got)
	}
	w.checkIdleHostsFit(25 * rdma.Mbps)
}

func TestStandardReservesFitWhateverChanges(t *testing.T) {
	addHosts := func(w *world, n int) {
		for range n {
			h := w.addHost(nil)
			h.reconnect()
			w.rebalance()
			h.receive()
			h.join(bnxt("tenant=0", 0))
			h.leave(0)
		}
	}
	for name, c := range map[string]struct {
		change  func(*world, []*spec)
		reserve rdma.Kbps
	}{
		"a higher rate":    {func(w *world, s []*spec) { w.apply(s[0].at(48 * gbps)) }, 60 * rdma.Mbps},
		"a rename":         {func(w *world, s []*spec) { w.apply(s[0].named("other")) }, 50 * rdma.Mbps},
		"one more host":    {func(w *world, _ []*spec) { addHosts(w, 1) }, 25 * rdma.Mbps},
		"many more hosts":  {func(w *world, _ []*spec) { addHosts(w, 12) }, 12500},
		"one host fewer":   {func(w *world, _ []*spec) { w.hosts = w.hosts[:3] }, 50 * rdma.Mbps},
		"a restore":        {func(w *world, _ []*spec) { w.restore(w.backup(), "second"); w.reconnectAll() }, 50 * rdma.Mbps},
		"older agents":     {func(w *world, _ []*spec) { w.setOutdated(true) }, 50 * rdma.Mbps},
		"upgraded agents":  {func(w *world, _ []*spec) { w.setOutdated(true); w.setOutdated(false) }, 50 * rdma.Mbps},
		"a delete, undone": {func(w *world, s []*spec) { w.apply(); w.apply(s[0].at(s[0].Rate)) }, 50 * rdma.Mbps},
	} {
		t.Run(name, func(t *testing.T) {
			w, specs := oneBusyHost(t, 4)
			c.change(w, specs)
			w.pass(2)
			if got := w.accounts(); got != 1 && !w.hosts[0].outdated {
				t.Errorf("there are %d accounts", got)
			}
			w.checkIdleHostsFit(c.reserve)
		})
	}
}

func (w *world) reconnectAll() {
	for _, h := range w.hosts {
		h.reconnect()
	}
}

func (w *world) setOutdated(outdated bool) {
	for _, h := range w.hosts {
		h.outdated = outdated
	}
	w.settle()
}

func TestANewHostHasNoReserveUntilThereIsRoomForIt(t *testing.T) {
	w, _ := oneBusyHost(t, 3)
	w.hosts[0].cutOff()
	w.hosts[0].grantRecord.Accounts[0].Charged = 40*gbps - 2*50*rdma.Mbps

	late := w.addHost(nil)
	late.reconnect()
	w.settle()
	q := bnxt("tenant=0", busy)
	late.join(q)
	if q.allotment.Ungranted == 0 {
		t.Errorf("its QP has %+v", q.allotment)
	}
}

func TestAHostThatMissesADeleteStaysChargedForItsStandardReserve(t *testing.T) {
	w, specs := oneBusyHost(t, 2)
	idle := w.hosts[1]
	w.write()
	idle.cutOff()
	w.settle()
	w.apply(specs[0].at(specs[0].Rate))
	w.pass(2)

	idle.join(bnxt("tenant=0", busy))
	w.checkSums()
}

func TestStandardReservesGiveWayToFloors(t *testing.T) {
	w := newWorld(t, busyQPs(100, ""), nil, nil, nil)
	w.apply(fleetBudget("b", 801*rdma.Mbps))
	w.pass(1)
	if slices.ContainsFunc(w.qps(), func(q *simQP) bool { return q.allotment.TooSmall|q.allotment.Ungranted != 0 }) {
		t.Errorf("a QP has %+v", w.qps()[0].allotment)
	}

	w.hosts[0].leave(0)
	w.pass(1)
	if got := w.accounts(); got != 1 {
		t.Errorf("there are %d accounts once there is room again", got)
	}
}

func TestARebalanceDividesOnlyTheBudgetsThatQPsConnectWithAChange(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("tenant=0,job=x", busy)}, []*simQP{bnxt("tenant=1,job=x", busy)}, []*simQP{bnxt("tenant=2", busy)})
	w.apply(append(tenantBudgets(3, 40*gbps), fleetBudget("x", 10*gbps).of("job", "x"))...)
	w.pass(1)
	for host, want := range [][]string{{"t0", "t1", "x"}, {"t0", "t1", "x"}, {"t2"}} {
		f := w.fleet()
		f.Earlier = w.fleet()
		f.Hosts[host].QPs++
		var divided []string
		for _, p := range f.gather(nil).pools {
			if p.qps > 0 {
				divided = append(divided, p.terms.Name)
			}
		}
		slices.Sort(divided)
		if !slices.Equal(divided, want) {
			t.Errorf("a change on host %d divides %v, want %v", host, divided, want)
		}
	}
}
