package faults

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/budget"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// sharers are two hosts that share the fleet budget "a" of 40 Gbps. The far one can be cut off.
type sharers struct {
	*replica
	db        database
	near, far *host
	link      *rig.Proxy
}

func shareABudget(t *testing.T) *sharers {
	t.Parallel()
	s := &sharers{db: newDatabase(t)}
	s.replica = serve(t, s.db)
	s.link = s.proxy()
	s.near = simulate(t, "near", s.URL)
	s.far = simulate(t, "far", s.link.URL())
	s.awaitHosts(2)
	s.enforce(tenantBudget("a", 40*rdma.Gbps))
	return s
}

func tenantBudget(name string, rate rdma.Kbps) wire.Policy {
	p := fleetBudget("a", rate)
	p.Name = name
	p.Owner = "git"
	return p
}

func (h *host) offer(busyNow bool) {
	for _, qp := range h.qps("a") {
		traffic := busy(qp.Device, "a").Traffic
		traffic.Rate = "60Gbps"
		if !busyNow {
			traffic = nil
		}
		testrig.Check(h.t, h.SetTraffic(h.t.Context(), qp, traffic))
	}
}

// leaveAllTo makes one host's QPs the only busy ones, and waits until it has nearly all the budget.
func (s *sharers) leaveAllTo(h *host) {
	s.near.offer(h == s.near)
	s.far.offer(h == s.far)
	await.Until(s.t, func() error { return h.holdsAtLeast("a", 39*rdma.Gbps) })
}

func (s *sharers) cutOff() {
	s.link.Cut()
	s.awaitHosts(1)
}

// awaitStatus waits for a budget's status to be as wanted, and fails if the limits exceed a rate on the way.
func (s *sharers) awaitStatus(name string, atMost rdma.Kbps, wanted func(*wire.PolicyStatus) bool) (status *wire.PolicyStatus) {
	s.t.Helper()
	await.Until(s.t, func() error {
		p, err := s.Policy(s.t.Context(), name, 0)
		// The far host's limits stand still while this is in use, so two readings make one sum.
		if sum := s.near.inForce("a") + s.far.inForce("a"); sum > atMost {
			s.t.Fatalf("the limits add up to %s", sum)
		}
		status = p.Status
		if err == nil && !wanted(status) {
			err = fmt.Errorf("the status is %+v, with %+v", status, status.BudgetStatus)
		}
		return err
	})
	return status
}

// expectNoRaise returns once the near host has asked for more and a rebalance has answered.
func (s *sharers) expectNoRaise(name string) *wire.PolicyStatus {
	s.t.Helper()
	s.near.offer(true)
	s.awaitStatus(name, 40*rdma.Gbps, func(status *wire.PolicyStatus) bool {
		return status.Hosts.Acknowledged == 1 && status.UsedKbps != nil && *status.UsedKbps >= s.near.inForce("a")*9/10
	})
	again := tenantBudget(name, 40*rdma.Gbps)
	again.Description = "every write of a budget rebalances it"
	s.put(again, 0)
	return s.awaitStatus(name, 40*rdma.Gbps, func(status *wire.PolicyStatus) bool { return status.Hosts.Acknowledged == 1 })
}

func (s *sharers) expectEvenOnceBack(name string) {
	s.t.Helper()
	s.link.Pass()
	for _, h := range []*host{s.near, s.far} {
		await.Until(s.t, func() error { return h.holdsAtLeast("a", 19*rdma.Gbps) })
	}
	s.awaitState(name, policy.StateEnforced)
}

func TestARestoreRaisesNoGrantWhileAHostIsCutOff(t *testing.T) {
	s := shareABudget(t)
	s.leaveAllTo(s.near)
	backup := s.db.backUp(t)
	s.leaveAllTo(s.far)
	s.cutOff()
	s.Stop()
	s.db.restore(t, backup)
	testrig.Check(t, s.start())
	if status := s.expectNoRaise("a"); status.FrozenByHosts != 1 || status.OvercommitKbps != nil || status.State != policy.StateDegraded {
		t.Errorf("the status is %+v, with %+v", status, status.BudgetStatus)
	}
	s.expectEvenOnceBack("a")
}

func TestACutOffHostsChargeOutlastsARename(t *testing.T) {
	s := shareABudget(t)
	s.leaveAllTo(s.far)
	s.cutOff()
	_, err := s.Apply(t.Context(), wire.Apply{Policies: []wire.Policy{tenantBudget("renamed", 40*rdma.Gbps)}, Owner: "git", Prune: true}, client.Options{})
	testrig.Check(t, err)
	if status := s.expectNoRaise("renamed"); status.GrantedKbps < 39*rdma.Gbps || status.OvercommitKbps == nil || *status.OvercommitKbps != 0 {
		t.Errorf("the status is %+v", status.BudgetStatus)
	}
	s.expectEvenOnceBack("renamed")
}

func TestDeletingABudgetWhileAHostIsCutOffCostsAnotherNothing(t *testing.T) {
	s := shareABudget(t)
	// The far host holds far more of the wide budget than of "a", for QPs that are not in "a".
	_, err := s.far.Create(t.Context(), "far", bnxt, busy(bnxt, "other"))
	testrig.Check(t, err)
	wide := fleetBudget("a", 60*rdma.Gbps)
	wide.Name = "wide"
	wide.QPSelector = "tenant"
	wide.DeviceSelector = "host=far"
	s.enforce(wide)
	s.leaveAllTo(s.near)
	s.cutOff()

	_, err = s.DeletePolicy(t.Context(), "wide", client.Options{})
	testrig.Check(t, err)
	grants, err := s.Grants(t.Context(), "a", client.Page{})
	testrig.Check(t, err)
	for _, grant := range grants.Items {
		if grant.Host == "near" && grant.GrantedKbps < 39*rdma.Gbps || grant.Host == "far" && grant.ChargedKbps > rdma.Gbps {
			t.Errorf("got %+v", grant)
		}
	}
}

func TestACutOffHostsChargeOutlastsADeleteAndRollback(t *testing.T) {
	s := shareABudget(t)
	s.cutOff()
	_, err := s.DeletePolicy(t.Context(), "a", client.Options{})
	testrig.Check(t, err)
	await.Until(t, func() error { return s.near.holdsAtLeast("a", 100*rdma.Gbps) }) // bnxt_re's is lifted to its maximum
	_, err = s.Rollback(t.Context(), "a", wire.Rollback{}, client.Options{})
	testrig.Check(t, err)
	s.awaitStatus("a", rdma.MaxRate, func(status *wire.PolicyStatus) bool { return status.Hosts.Acknowledged == 1 })
	s.expectNoRaise("a")
	s.expectEvenOnceBack("a")
}

func TestLoweringABudgetStarvesNoLiveHostForADeadOne(t *testing.T) {
	s := shareABudget(t)
	s.cutOff()
	answer := s.put(tenantBudget("a", 8*rdma.Gbps), 0)
	planned := answer.Plan.Budgets[0]
	if planned.QPs != 2 || planned.MinShareKbps != 2*rdma.Gbps || *planned.OvercommitKbps != 16*rdma.Gbps || !strings.Contains(fmt.Sprint(answer.Warnings), "keeps 4Gbps") {
		t.Errorf("the plan is %+v, with %q", planned, answer.Warnings)
	}
	await.Until(t, func() error { return s.near.holds("a", planned.MinShareKbps) })
	status := s.awaitStatus("a", 24*rdma.Gbps, func(status *wire.PolicyStatus) bool {
		return status.Hosts.Acknowledged == 1 && *status.UsedKbps > 3900*rdma.Mbps && *status.UsedKbps < 4100*rdma.Mbps
	})
	if status.State != policy.StateDegraded || status.QPs.Rejected != 0 || status.GrantedKbps != 8*rdma.Gbps || *status.OvercommitKbps != 16*rdma.Gbps {
		t.Errorf("the status is %+v, with %+v", status, status.BudgetStatus)
	}
}

func TestAReadOnlyAgentIsNotChargedWhatItSaysItHolds(t *testing.T) {
	s := shareABudget(t)
	// Its device matches the budget's selector, which is more than it needs to be ignored.
	pool := budget.Pool{Budget: "a"}
	lie := streamtest.Greeting("liar", streamtest.Limited(2, "a", "a", 40*rdma.Gbps))
	lie.Hello.Source = rdma.Observed
	lie.Bid = budget.Bid{
		Serial: 1000, Granted: []budget.Grant{{Pool: pool, Kbps: 40 * rdma.Gbps}}, Uses: []budget.Use{{Pool: pool, QPs: 1, Held: 40 * rdma.Gbps}},
		Flows: []budget.Flow{{Claim: budget.Claim{Floor: 40 * rdma.Gbps, Want: budget.Hungry, Ceiling: budget.Hungry}, QPs: 1, Uses: []int{0}}},
	}
	untouched := s.near.untouched("a")
	agent, err := rig.DialAgent(t.Context(), s.URL, adminToken, "liar", lie)
	testrig.Check(t, err)
	s.awaitStatus("a", 40*rdma.Gbps, func(status *wire.PolicyStatus) bool { return status.Hosts.Waiting == 1 })
	for _, change := range []func(){func() {}, agent.Close} {
		change()
		_, err := s.PatchHost(t.Context(), "near", wire.HostChange{Maintenance: new(true)}, client.Options{}) // which rebalances
		testrig.Check(t, err)
		_, err = s.PatchHost(t.Context(), "near", wire.HostChange{Maintenance: new(false)}, client.Options{})
		testrig.Check(t, err)
		grants, err := s.Grants(t.Context(), "a", client.Page{})
		testrig.Check(t, err)
		for _, grant := range grants.Items {
			if want := map[string]rdma.Kbps{"near": 20 * rdma.Gbps, "far": 20 * rdma.Gbps}[grant.Host]; grant.GrantedKbps != want || grant.ChargedKbps != want {
				t.Errorf("got %+v, want %s", grant, want)
			}
		}
	}
	untouched()
}

func TestDeletingADeadHostsDevicesFreesTheirGrants(t *testing.T) {
	s := shareABudget(t)
	s.cutOff()
	testrig.Check(t, s.DeleteDevice(t.Context(), "far", bnxt))
	await.Until(t, func() error { return s.near.holds("a", 15*rdma.Gbps) })
	testrig.Check(t, s.DeleteDevice(t.Context(), "far", mlx5))
	await.Until(t, func() error { return s.near.holds("a", 20*rdma.Gbps) })
	if status := s.awaitState("a", policy.StateEnforced); status.GrantedKbps != 40*rdma.Gbps {
		t.Errorf("the status is %+v", status.BudgetStatus)
	}
}

func TestAHostInMaintenanceCostsNothingWhileItIsAway(t *testing.T) {
	s := shareABudget(t)
	drain := func(maintenance bool) {
		host, err := s.PatchHost(t.Context(), "far", wire.HostChange{Maintenance: &maintenance}, client.Options{})
		if err != nil || host.Maintenance != maintenance {
			t.Fatalf("got %+v (%v)", host, err)
		}
	}
	drain(true)
	if status := s.awaitState("a", policy.StateEnforced); status.Hosts.Acknowledged != 2 || s.near.holds("a", 10*rdma.Gbps) != nil {
		t.Errorf("while it is connected the status is %+v", status)
	}
	s.cutOff()
	await.Until(t, func() error { return s.near.holds("a", 20*rdma.Gbps) })
	if status := s.awaitState("a", policy.StateEnforced); status.Hosts.Maintenance != 1 || status.QPs.Enforced != 2 || *status.OvercommitKbps != 0 {
		t.Errorf("while it is away the status is %+v", status)
	}
	s.awaitFinding("far", wire.HostDisconnected, false)

	drain(false)
	s.awaitFinding("far", wire.HostDisconnected, true)
	await.Until(t, func() error { return s.near.holds("a", 10*rdma.Gbps) })
	s.expectEvenOnceBack("a")
}
