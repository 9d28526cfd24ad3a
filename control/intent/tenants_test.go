package intent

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
