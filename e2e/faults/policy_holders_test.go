package faults

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestAHostCountsFromTheMomentThatAPolicyIsSent(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	simulate(t, "one", server.URL)
	server.awaitHosts(1)
	unheard := greet(t, server, "two")
	server.put(limit("a", rdma.Gbps), 0)
	unheard.push()
	unheard.Close()
	server.awaitConnected("two", false)

	narrowed := limit("a", rdma.Gbps)
	narrowed.DeviceSelector = "host=one"
	if status := server.put(narrowed, await.Patience).Status; status.State != policy.StateDegraded || status.Hosts.Disconnected != 1 {
		t.Errorf("a host may still be throttled, and the status is %+v", status)
	}
	greet(t, server, "two")
	server.awaitState("a", policy.StateEnforced)
}

func TestAPolicyThatCannotLetGoOfAQPIsDegraded(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	h := simulate(t, "one", server.URL)
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
	testrig.Check(t, h.Inject(t.Context(), "one", mlx5, "command_timeout"))

	narrowed := limit("a", rdma.Gbps)
	narrowed.DeviceSelector = "driver=bnxt_re"
	if status := server.put(narrowed, await.Patience).Status; status.State != policy.StateDegraded {
		t.Errorf("a QP is still throttled, and the status is %+v", status)
	}
	testrig.Check(t, h.ClearFaults(t.Context(), "one", mlx5))
	server.awaitState("a", policy.StateEnforced)
}

func TestAHostThatEnforcesNothingDegradesNothingByBeingAway(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	simulate(t, "one", server.URL)
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
	hello := streamtest.Greeting("reader", streamtest.Group(2, "other"))
	hello.Hello.Source = rdma.Observed
	connect(t, server, "reader", hello).Close()
	server.awaitConnected("reader", false)
	server.expectState("a", policy.StateEnforced)
	server.enforce(limit("b", rdma.Gbps))
}

func TestADeletedPolicyNamesWhoStillHoldsIt(t *testing.T) {
	t.Parallel()
	server := serve(t, newDatabase(t))
	link := server.proxy()
	stuck := simulate(t, "one", server.URL)
	simulate(t, "two", link.URL())
	server.awaitHosts(2)
	apply := func(names ...string) wire.Applied {
		set := wire.Apply{Owner: "git", Prune: true}
		for _, name := range names {
			set.Policies = append(set.Policies, limit(name, rdma.Gbps))
		}
		answer, err := server.Apply(t.Context(), set, client.Options{Wait: await.Patience})
		testrig.Check(t, err)
		return answer
	}
	apply("a", "b")
	link.Cut()
	server.awaitHosts(1)
	testrig.Check(t, stuck.Inject(t.Context(), "one", mlx5, "command_timeout"))

	const want = "one device_error [mlx5_0] 1; two disconnected [bnxt_re0 mlx5_0] 2; "
	first := apply("b")
	again := apply("b")
	later, err := server.Holders(t.Context(), "a", 0, client.Page{})
	testrig.Check(t, err)
	for when, holders := range map[string][]wire.Holder{"the prune": first.Holders, "its repetition": again.Holders, "a later question": later.Items} {
		var got strings.Builder
		for _, h := range holders {
			fmt.Fprintf(&got, "%s %s %v %d; ", h.Host, h.Reason, h.Devices, h.QPs)
		}
		if got.String() != want {
			t.Errorf("%s got %q, want %q", when, &got, want)
		}
	}

	link.Pass()
	testrig.Check(t, stuck.ClearFaults(t.Context(), "one", mlx5))
	await.Until(t, func() error {
		left, err := server.Holders(t.Context(), "a", 0, client.Page{})
		if err == nil && len(left.Items) > 0 {
			err = fmt.Errorf("still held: %+v", left.Items)
		}
		return err
	})
}

func TestAfterARestoreAHostMayHoldAnythingUntilItReports(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	server := serve(t, db)
	link := server.proxy()
	simulate(t, "one", server.URL)
	simulate(t, "two", link.URL())
	server.awaitHosts(2)
	server.enforce(on("one", limit("a", rdma.Gbps)))
	backup := db.backUp(t)
	server.enforce(limit("a", rdma.Gbps))
	link.Cut()
	server.Stop()
	db.restore(t, backup)

	testrig.Check(t, server.start())
	server.awaitHosts(1)
	if status := server.put(on("one", limit("a", rdma.Gbps)), await.Patience).Status; status.State != policy.StateDegraded {
		t.Errorf("a host is still throttled, and the status is %+v", status)
	}
	link.Pass()
	server.awaitState("a", policy.StateEnforced)
}
