package plan

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func TestAPlanWarnsOfRaisesThatAFrozenBudgetCannotGive(t *testing.T) {
	budgetAt := func(rate string) policy.Spec { return policy.Spec{Name: "b", Rate: rate, Scope: policy.ScopeFleet} }
	group := limited(qps("a", 2, 1), "cap", 10*rdma.Gbps)
	group.Shaper.Budget = "b"
	group.Shaper.Budgets = []string{"b"}
	sound, _ := with(t, oneDevice(rdma.Simulated, card(rdma.BnxtRe, 8), group), budgetAt("40Gbps"), policy.Spec{Name: "cap", Rate: "10Gbps"})
	reported := sound.Host("h").Host
	reported.Digest = &sound.Host("h").DesiredDigest
	sound = sound.Apply(&record.Delta{
		Position: sound.Position, Hosts: []record.Host{reported, {Name: "away"}},
		Devices: []record.Device{{DeviceKey: record.DeviceKey{Host: "away", Name: "d"}, Source: rdma.Simulated, Description: card(rdma.BnxtRe, 8)}},
	}, nil)
	frozen := sound.WithGrantRecords(map[string]*budget.GrantRecord{"away": {Doubted: true}})
	looserCap := policy.Spec{Name: "cap", Rate: "30Gbps"}
	for name, c := range map[string]struct {
		before *fleet.Snapshot
		specs  []policy.Spec
		warns  bool
	}{
		"a higher budget":   {frozen, []policy.Spec{budgetAt("80Gbps"), looserCap}, true},
		"only a looser cap": {frozen, []policy.Spec{looserCap}, true},
		"a lower budget":    {frozen, []policy.Spec{budgetAt("5Gbps")}, false},
		"with no restore":   {sound, []policy.Spec{looserCap}, false},
	} {
		if warnings := fmt.Sprint(planOf(t, c.before, c.specs...).Warnings); strings.Contains(warnings, `"b" can raise no grant`) != c.warns {
			t.Errorf("%s: the warnings are %s", name, warnings)
		}
	}
}
