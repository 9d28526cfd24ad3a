package faults

import (
	"fmt"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// twoHosts returns a server with a host that is near, and one that is behind a link.
func twoHosts(t *testing.T, serve func(*testing.T, database) *replica) (server *replica, near, far *host, link *rig.Proxy) {
	server = serve(t, newDatabase(t))
	link = server.proxy()
	near = simulate(t, "near", server.URL)
	far = simulate(t, "far", link.URL())
	server.awaitHosts(2)
	return server, near, far, link
}

func TestASilentPartitionIsReportedAndLiftsNothing(t *testing.T) {
	t.Parallel()
	server, near, far, link := twoHosts(t, serve)
	server.enforce(limit("a", rdma.Gbps))
	untouched := far.untouched("a")

	link.Silence()
	silenced := time.Now()
	status := server.awaitState("a", policy.StateDegraded)
	if took := time.Since(silenced); took > brisk.Lease+5*time.Second || status.Hosts != (policy.HostCounts{Acknowledged: 1, Disconnected: 1}) {
		t.Errorf("degraded after %s with hosts %+v, want one cut off within 5s of the lease", took, status.Hosts)
	}
	server.awaitFinding("far", wire.HostDisconnected, true)
	qps, err := server.QPs(t.Context(), client.Filter{Policy: "a"}, client.Page{})
	if err != nil || len(qps.Items) != 4 {
		t.Fatalf("want 4 QPs, got %+v (%v)", qps.Items, err)
	}
	for _, qp := range qps.Items {
		if qp.Stale != (qp.Host == "far") {
			t.Errorf("stale is %t for a QP of %s", qp.Stale, qp.Host)
		}
	}

	server.put(limit("a", 2*rdma.Gbps), 0)
	await.Until(t, func() error { return near.holds("a", 2*rdma.Gbps) })
	far.open("a", rdma.Gbps)
	untouched()

	link.Pass()
	server.awaitState("a", policy.StateEnforced)
	testrig.Check(t, far.holds("a", 2*rdma.Gbps))
	server.awaitFinding("far", wire.HostDisconnected, false)
}

func TestAPolicyExpiresOnAHostThatIsCutOff(t *testing.T) {
	t.Parallel()
	server, _, far, link := twoHosts(t, serve)
	server.enforce(limit("a", rdma.Gbps))
	defer far.untouched("a")()
	brief := limit("b", rdma.Gbps)
	brief.TTL = "15s"
	expiry := *server.put(brief, await.Patience).ExpiresAt
	link.Silence()
	testrig.Check(t, far.holds("b", rdma.Gbps))

	await.Until(t, func() error {
		// bnxt_re cannot remove a shaper, so its QP goes to the maximum.
		if qps := far.qps("b"); rdma.Kbps(qps[0].RateKbps) != 100*rdma.Gbps || qps[1].RateKbps != 0 {
			return fmt.Errorf("still limited: %+v", qps)
		}
		return nil
	})
	if early := time.Until(expiry); early > 0 {
		t.Errorf("the limit was lifted %s early", early)
	}
}

func TestAnAgentsRestartWhileCutOffLiftsAndResendsNothing(t *testing.T) {
	t.Parallel()
	server, _, far, link := twoHosts(t, serve)
	server.enforce(limit("a", rdma.Gbps))
	untouched := far.untouched("a")

	link.Cut()
	server.awaitHosts(1)
	testrig.Check(t, far.Inject(t.Context(), "far", bnxt, "agent_restart"))
	untouched()
	far.open("a", rdma.Gbps)

	link.Pass()
	if status := server.awaitState("a", policy.StateEnforced); status.QPs.Enforced != 6 {
		t.Errorf("want 6 QPs enforced, got %+v", status)
	}
	server.enforce(limit("b", rdma.Gbps))
	untouched()
}

func TestASlowHostHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	server, near, far, link := twoHosts(t, serveWithLongLeases)
	link.Silence()
	for _, rate := range []rdma.Kbps{rdma.Gbps, 2 * rdma.Gbps} {
		onlyNear := limit("b", rate)
		onlyNear.DeviceSelector = "host=near"
		server.put(limit("a", rate), 0)
		server.enforce(onlyNear)
		testrig.Check(t, near.holds("a", rate))
	}
	// The slow host still has its lease, so none of that waited for it to lapse.
	if status := server.put(limit("a", 2*rdma.Gbps), 0).Status; status.Hosts != (policy.HostCounts{Acknowledged: 1, Waiting: 1}) {
		t.Errorf("want one host still awaited, got %+v", status)
	}
	link.Pass()
	server.awaitState("a", policy.StateEnforced)
	testrig.Check(t, far.holds("a", 2*rdma.Gbps))
}

func TestACommandTimeoutHoldsUpNoOtherDevice(t *testing.T) {
	t.Parallel()
	server, near, far, _ := twoHosts(t, serve)
	server.enforce(limit("a", rdma.Gbps))
	testrig.Check(t, far.Inject(t.Context(), "far", bnxt, "command_timeout"))

	status := server.put(limit("a", 2*rdma.Gbps), await.Patience).Status
	if status.State != policy.StateDegraded || status.QPs.Enforced != 3 || status.QPs.Pending != 1 {
		t.Errorf("want degraded, with 3 QPs enforced and 1 pending, got %+v", status)
	}
	testrig.Check(t, near.holds("a", 2*rdma.Gbps))
	if qps := far.qps("a"); rdma.Kbps(qps[0].RateKbps) != rdma.Gbps || rdma.Kbps(qps[1].RateKbps) != 2*rdma.Gbps {
		t.Errorf("want the old limit on the stuck device and the new on its neighbour, got %+v", qps)
	}

	testrig.Check(t, far.ClearFaults(t.Context(), "far", bnxt))
	server.awaitState("a", policy.StateEnforced)
	testrig.Check(t, far.holds("a", 2*rdma.Gbps))
}

func (h *host) inForce(tenant string) (sum rdma.Kbps) {
	for _, qp := range h.qps(tenant) {
		sum += rdma.Kbps(qp.RateKbps)
	}
	return sum
}

func TestAHostThatIsCutOffStaysChargedForItsGrant(t *testing.T) {
	t.Parallel()
	server, near, far, link := twoHosts(t, serve)
	budget := limit("a", 20*rdma.Gbps)
	budget.Scope = policy.ScopeFleet
	server.enforce(budget)

	// Its QPs fall idle, which would hand its half to the other host if anyone could know.
	link.Silence()
	for _, qp := range far.qps("a") {
		testrig.Check(t, far.SetTraffic(t.Context(), qp, nil))
	}
	server.awaitState("a", policy.StateDegraded)
	// A raise makes the server share the budget out again, now without the host.
	*budget.RateKbps = 30 * rdma.Gbps
	server.put(budget, 0)
	await.Until(t, func() error { return near.holdsAtLeast("a", 19*rdma.Gbps) })
	grants, err := server.Grants(t.Context(), "a", client.Page{})
	testrig.Check(t, err)
	held := far.inForce("a")
	if grant := grants.Items[0]; grant.Host != "far" || grant.Connected || grant.ChargedKbps < held || held < 9*rdma.Gbps {
		t.Errorf("the host holds %s, and its account is %+v", held, grant)
	}
	if sum := held + near.inForce("a"); sum > *budget.RateKbps {
		t.Errorf("the limits add up to %s", sum)
	}

	link.Pass()
	await.Until(t, func() error { return near.holdsAtLeast("a", 28*rdma.Gbps) })
}

func (h *host) holdsAtLeast(tenant string, want rdma.Kbps) error {
	if sum := h.inForce(tenant); sum < want {
		return fmt.Errorf("the limits on %s add up to %s, want at least %s", h.name, sum, want)
	}
	return nil
}
