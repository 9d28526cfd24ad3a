package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

func card(driver rdma.Driver, slots uint32) rdma.Device {
	limit := &rdma.RateLimit{Supported: true, MinKbps: 8 * rdma.Mbps, MaxKbps: 100 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC}, Burst: new(false), Slots: &slots}
	return rdma.Device{Name: "d", Driver: driver, Capabilities: rdma.Capabilities{RateLimit: limit, LinkKbps: new(100 * rdma.Gbps)}}
}

// qps are sending RC QPs of one tenant that have no limit. Their numbers are pairs of a first and a count.
func qps(tenant string, numbers ...uint32) stream.QPGroup {
	group := stream.QPGroup{Class: rdma.Class{Type: rdma.RC, Labels: rdma.Labels{"tenant": tenant}.Set()}, State: rdma.RTS, QPNs: numbers}
	group.Shaper.Status = policy.Unmanaged
	return group
}

func limited(group stream.QPGroup, by string, rate rdma.Kbps) stream.QPGroup {
	group.Shaper.Status = policy.Enforced
	group.Shaper.Policy = by
	group.Shaper.AppliedPolicy = by
	group.Shaper.AppliedKbps = rate
	return group
}

func oneDevice(source rdma.Source, device rdma.Device, groups ...stream.QPGroup) *fleet.Snapshot {
	key := record.DeviceKey{Host: "h", Name: device.Name}
	host := record.Host{Name: "h"}
	if source.HasAgent() {
		host.Connection = "c"
	}
	return new(fleet.Snapshot).Apply(&record.Delta{
		Position: record.Position{Revision: 1}, Hosts: []record.Host{host}, Devices: []record.Device{{DeviceKey: key, Source: source, Description: device}},
		QPs: []record.Blob{{DeviceKey: key, Data: stream.Encode(stream.QPTable{Groups: groups})}},
	}, nil)
}

func with(t *testing.T, snapshot *fleet.Snapshot, specs ...policy.Spec) (after *fleet.Snapshot, names []string) {
	t.Helper()
	var policies []*rules.Policy
	for _, spec := range specs {
		spec.MatchAll = true
		p, err := rules.Compile(spec, 1)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
		names = append(names, p.Name)
	}
	return snapshot.WithPolicies(policies, nil), names
}

func planOf(t *testing.T, before *fleet.Snapshot, specs ...policy.Spec) *wire.Plan {
	t.Helper()
	after, names := with(t, before, specs...)
	draft, _ := ForPolicies(before, after, names, nil)
	return draft.Plan
}

// fares sums a plan's groups up as "POLICY STATUS REASON MECHANISM QPS; ...".
func fares(plan *wire.Plan) string {
	var parts []string
	for _, g := range plan.Groups {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprintln(g.Policy, g.Status, g.Reason, g.Mechanism, g.QPs)), " "))
	}
	return strings.Join(parts, "; ")
}

func TestWhatAPlanExpects(t *testing.T) {
	class := func(group stream.QPGroup, change func(*stream.QPGroup)) stream.QPGroup { change(&group); return group }
	capAt := func(name, tenant, rate string) policy.Spec {
		return policy.Spec{Name: name, QPSelector: "tenant=" + tenant, Rate: rate}
	}

	for name, c := range map[string]struct {
		before   *fleet.Snapshot
		specs    []policy.Spec
		want     string
		accepted bool
	}{
		"shapers go by number, across groups": {
			oneDevice(rdma.Simulated, card(rdma.BnxtRe, 3), qps("a", 2, 1, 5, 2), qps("b", 3, 2)), []policy.Spec{capAt("a", "a", "1Gbps"), capAt("b", "b", "1Gbps")},
			"a rejected no_shaper 2; a enforced hardware 1; b enforced hardware 2", false,
		},
		"a rate table keeps an entry free": {
			oneDevice(rdma.Simulated, card(rdma.Mlx5, 2), qps("a", 2, 4), qps("b", 6, 1)), []policy.Spec{capAt("a", "a", "1Gbps"), capAt("b", "b", "2Gbps")},
			"a enforced hardware 4; b rejected rate_table_full 1", false,
		},
		"a QP that cannot send yet waits": {
			oneDevice(rdma.Simulated, card(rdma.Mlx5, 8), class(qps("a", 2, 1), func(g *stream.QPGroup) { g.State = rdma.RTR })), []policy.Spec{capAt("a", "a", "1Gbps")},
			"a pending qp_state 1", true,
		},
		"a real mlx5 hides the application's limit": {
			oneDevice(rdma.Managed, card(rdma.Mlx5, 8), qps("a", 2, 1)), []policy.Spec{capAt("a", "a", "1Gbps")},
			"a unsupported own_limit_unknown 1", false,
		},
		"which overwrite accepts": {
			oneDevice(rdma.Managed, card(rdma.Mlx5, 8), qps("a", 2, 1)), []policy.Spec{{Name: "a", Rate: "1Gbps", Overwrite: true}},
			"a enforced hardware 1", true,
		},
		"the pacer takes what no hardware paces": {
			oneDevice(rdma.Managed, rdma.Device{Name: "d", Driver: rdma.EFA}, class(qps("a", 2, 2), func(g *stream.QPGroup) {
				g.Type = rdma.SRD
				g.Pacer = true
			})),
			[]policy.Spec{capAt("a", "a", "1Gbps")}, "a enforced software 2", true,
		},
		"an observed device limits nothing": {
			oneDevice(rdma.Observed, card(rdma.BnxtRe, 8), qps("a", 2, 1)), []policy.Spec{capAt("a", "a", "1Gbps")},
			"a unsupported observe_only 1", false,
		},
		"an imported card cannot go below its minimum either": {
			oneDevice(rdma.Imported, card(rdma.BnxtRe, 8), qps("a", 2, 2)), []policy.Spec{{Name: "a", Rate: "1Mbps", Scope: policy.ScopeDevice}},
			"a rejected budget_too_small 2", true,
		},
	} {
		if plan := planOf(t, c.before, c.specs...); fares(plan) != c.want || plan.Accepted != c.accepted {
			t.Errorf("%s: got %q, accepted = %v; want %q", name, fares(plan), plan.Accepted, c.want)
		}
	}
}

func TestAPlanNamesWhyAQPIsUnreachable(t *testing.T) {
	group := qps("a", 2, 1)
	group.Unreachable = "the agent lacks CAP_SYS_PTRACE"
	plan := planOf(t, oneDevice(rdma.Managed, card(rdma.BnxtRe, 8), group), policy.Spec{Name: "a", Rate: "1Gbps"})
	if fares(plan) != "a unsupported unreachable 1" || !strings.Contains(plan.Groups[0].Message, group.Unreachable) {
		t.Errorf("got %+v", plan.Groups)
	}
}

func TestAPlanCountsTheLimitsThatChange(t *testing.T) {
	before, _ := with(t, oneDevice(rdma.Simulated, card(rdma.BnxtRe, 64),
		limited(qps("a", 2, 1), "p", rdma.Gbps), limited(qps("b", 3, 2), "p", rdma.Gbps), qps("c", 5, 4)), policy.Spec{Name: "p", QPSelector: "tenant in (a,b)", Rate: "1Gbps"})
	plan := planOf(t, before, policy.Spec{Name: "p", QPSelector: "tenant in (b,c)", Rate: "2Gbps"})
	if want := (wire.Changes{Lifted: 1, Raised: 2, Lowered: 4}); plan.Changes != want {
		t.Errorf("got %+v, want %+v", plan.Changes, want)
	}
}

func TestAnImportedDeviceGetsThePlanOfItsSimulatedCopy(t *testing.T) {
	seen := map[policy.Reason]bool{}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		device := card([]rdma.Driver{rdma.BnxtRe, rdma.Mlx5, "other"}[random.IntN(3)], 1+random.Uint32N(8))
		var groups []stream.QPGroup
		for i := range uint32(1 + random.IntN(4)) {
			group := qps(fmt.Sprint("t", random.IntN(3)), 10*i, 1+random.Uint32N(4))
			group.Type = []rdma.QPType{rdma.RC, rdma.RC, rdma.RC, rdma.UD}[random.IntN(4)]
			group.Kernel = random.IntN(10) == 0
			group.State = []rdma.QPState{rdma.RTS, rdma.RTS, rdma.RTS, rdma.RTR, rdma.Init, rdma.Err}[random.IntN(6)]
			groups = append(groups, group)
		}
		var specs []policy.Spec
		for i := range 1 + random.IntN(3) {
			specs = append(specs, policy.Spec{
				Name: fmt.Sprint("p", i), QPSelector: []string{"", "tenant=t0", "tenant=t1", "tenant=t2"}[random.IntN(4)], Clamp: random.IntN(2) == 0,
				Rate: []string{"1Mbps", "20Mbps", "1Gbps", "2Gbps", "200Gbps"}[random.IntN(5)], Scope: []policy.Scope{policy.ScopeQP, policy.ScopeQP, policy.ScopeDevice, policy.ScopeFleet}[random.IntN(4)],
			})
		}
		// A device with no agent is also listed where it has no QP, as that is all that its plan can say.
		expected := func(source rdma.Source) (withQPs []wire.Group) {
			for _, g := range planOf(t, oneDevice(source, device, groups...), specs...).Groups {
				g.Source = ""
				g.Message = ""
				seen[g.Reason] = true
				if g.QPs > 0 {
					withQPs = append(withQPs, g)
				}
			}
			return withQPs
		}
		imported := expected(rdma.Imported)
		simulated := expected(rdma.Simulated)
		if !reflect.DeepEqual(imported, simulated) {
			t.Fatalf("seed %d:\n imported %+v\nsimulated %+v", seed, imported, simulated)
		}
	}

	for _, reason := range []policy.Reason{policy.NoShaper, policy.RateTableFull, policy.BudgetTooSmall, policy.QPState} {
		if !seen[reason] {
			t.Errorf("no plan had %s", reason)
		}
	}
}
