package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// randomBudgets returns three budgets, most of them of the fleet, and a grant in each pool that they may have.
func randomBudgets(t *testing.T, random *rand.Rand) (policies []*rules.Policy, grants budget.Grants) {
	for i := range 3 {
		spec := policy.Spec{
			Name: fmt.Sprint("b", i), MatchAll: true, Rate: pick(random, "10Gbps", "40Gbps"), QPSelector: pick(random, "", "job=1", "job=2"),
			Scope: pick(random, policy.ScopeFleet, policy.ScopeFleet, policy.ScopeFleet, policy.ScopeDevice),
		}
		if random.IntN(2) == 0 {
			spec.Per = pick(random, "rail", "job")
		} else {
			spec.ShareBy = pick(random, "", "rail", "job")
		}
		p, err := rules.Compile(spec, 1)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
		for _, value := range []string{"", "1", "2"} {
			grants.Pools = append(grants.Pools, budget.Grant{Pool: budget.Pool{Budget: p.Name, Value: value}, Kbps: p.Kbps / 2})
		}
	}
	return policies, grants
}

func TestRoutesThatDevicesShareGiveTheSharesOfTheirOwn(t *testing.T) {
	limit := &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RC}, Slots: new(uint32(64))}
	spared := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		policies, grants := randomBudgets(t, random)
		resolver := rules.NewResolver(policies)
		var routes routeCache
		var shared, own []budget.QP
		for i := range 4 {
			device := &rules.Target{Host: "h", Source: rdma.Simulated, Labels: rdma.Labels{"rail": pick(random, "1", "2")}, Device: &rdma.Device{
				Name: fmt.Sprint("d", i), Driver: pick(random, rdma.BnxtRe, rdma.BnxtRe, rdma.Mlx5), Capabilities: rdma.Capabilities{RateLimit: limit},
			}}
			routes.turnTo(device)
			var ownRoutes routeCache
			ownRoutes.turnTo(device)
			for range 5 {
				resolution := resolver.For(device).Resolve(rdma.Class{Type: rdma.RC, Labels: pick[rdma.LabelSet](random, "job=1", "job=2")})
				if len(resolution.Drawn) == 0 {
					continue
				}
				claim := resolution.Claim(0, pick(random, rdma.Gbps/10, rdma.Gbps, budget.Hungry))
				shared = append(shared, budget.QP{Route: routes.of(resolution), Claim: claim})
				own = append(own, budget.QP{Route: ownRoutes.of(resolution), Claim: claim})
				if routes.of(resolution).Device != device.Name {
					spared++
				}
			}
		}

		got := (&budget.Host{Grants: grants}).Divide(shared)
		want := (&budget.Host{Grants: grants}).Divide(own)
		sameShare := func(a, b budget.QP) bool { return a.Share == b.Share }
		if !slices.EqualFunc(shared, own, sameShare) || !slices.Equal(got.Uses, want.Uses) {
			t.Fatalf("seed %d: got %+v, want %+v", seed, shared, own)
		}
	}
	if spared < 500 {
		t.Errorf("only %d QPs had another device's route", spared)
	}
}
