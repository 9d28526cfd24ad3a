package control

import (
	"fmt"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/wire"
)

func TestTenantsLeaveTheOperatorsTheirPolicies(t *testing.T) {
	with := func(s *fleet.Snapshot, n int, name func(int) string) *fleet.Snapshot {
		var policies []*rules.Policy
		for i := range n {
			p, err := rules.Compile(policy.Spec{Name: name(i), MatchAll: true, Rate: "1Gbps"}, 1)
			if err != nil {
				t.Fatal(err)
			}
			policies = append(policies, p)
		}
		return s.WithPolicies(policies, nil)
	}
	full := with(&fleet.Snapshot{}, wire.MaxTenantPolicies, func(i int) string { return fmt.Sprintf("t%d:p", i) })
	if err := checkQuotas(full, with(full, wire.MaxPolicies, func(i int) string { return fmt.Sprint("p", i) })); err != nil {
		t.Error(err)
	}
	if checkQuotas(full, with(full, 1, func(int) string { return "late:p" })) == nil {
		t.Error("the tenants have more than their quota")
	}
}

func TestTenantsLeaveTheOperatorsTheirWaiters(t *testing.T) {
	var room waitingRoom
	fill := func(tenant string) (n int) {
		for room.enter(tenant) == nil {
			n++
		}
		return n
	}
	tenants := 0
	for i := range 100 {
		n := fill(fmt.Sprint("t", i))
		tenants += n
		if n > MaxWaitersPerTenant {
			t.Fatalf("one tenant has %d", n)
		}
	}
	room.leave("t0")
	if operators, again := fill(""), fill("t0"); tenants != maxTenantWaiters || operators != MaxWaiters || again != 1 {
		t.Errorf("the tenants got %d places, the operators %d, and one that left %d", tenants, operators, again)
	}
}
