package plan

import (
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// sharesOf40 has one QP that its cap holds to 30 Gbps of a budget of 40, which three idle QPs have lent it.
func sharesOf40(t *testing.T) *fleet.Snapshot {
	drawing := func(group stream.QPGroup) stream.QPGroup {
		group.Shaper.Budget = "b"
		group.Shaper.Budgets = []string{"b"}
		return group
	}
	busy := drawing(limited(qps("a", 2, 1), "cap", 30*rdma.Gbps))
	idle := drawing(limited(qps("b", 3, 3), "b", 3*rdma.Gbps))
	s, _ := with(t, oneDevice(rdma.Simulated, card(rdma.BnxtRe, 8), busy, idle),
		policy.Spec{Name: "b", Rate: "40Gbps", Scope: policy.ScopeFleet}, policy.Spec{Name: "cap", Rate: "30Gbps"})
	reported := s.Host("h").Host
	reported.Digest = &s.Host("h").DesiredDigest
	return s.Apply(&record.Delta{Position: s.Position, Hosts: []record.Host{reported}}, nil)
}

func TestAPlanComparesSharesAsIfAllQPsWereBusy(t *testing.T) {
	weighted := policy.Spec{Name: "b", Rate: "40Gbps", Scope: policy.ScopeFleet, ShareBy: "tenant"}
	for name, c := range map[string]struct {
		spec policy.Spec
		want wire.Changes
	}{
		"a looser cap":        {policy.Spec{Name: "cap", Rate: "35Gbps"}, wire.Changes{}},
		"a tighter cap":       {policy.Spec{Name: "cap", Rate: "20Gbps"}, wire.Changes{Lowered: 1, LoweredByLoad: 1}},
		"sharing by a label":  {weighted, wire.Changes{Raised: 1, Lowered: 3}},
		"a tighter budget":    {policy.Spec{Name: "c", Rate: "20Gbps", Scope: policy.ScopeDevice}, wire.Changes{Lowered: 4}},
		"a budget of as much": {policy.Spec{Name: "c", Rate: "40Gbps", Scope: policy.ScopeDevice}, wire.Changes{}},
	} {
		if got := planOf(t, sharesOf40(t), c.spec).Changes; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
