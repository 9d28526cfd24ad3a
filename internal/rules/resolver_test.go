package rules

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

func bnxt() *Target {
	return &Target{Host: "gpu-1", Source: rdma.Simulated, Labels: rdma.Labels{"rack": "r1"}, Device: &rdma.Device{
		Name: "bnxt_re0", Driver: rdma.BnxtRe, Model: "bnxt-p7",
		Capabilities: rdma.Capabilities{RateLimit: &rdma.RateLimit{
			Supported: true, MinKbps: 8000, MaxKbps: 100 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC}, Burst: new(false),
		}},
	}}
}

var trainRC = rdma.Class{Type: rdma.RC, Labels: "job=7,tenant=train"}

func resolve(t *testing.T, device *Target, class rdma.Class, specs ...policy.Spec) *Resolution {
	t.Helper()
	var policies []*Policy
	for _, spec := range specs {
		spec.MatchAll = true
		p, err := Compile(spec, 1)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
	}
	return NewResolver(policies).For(device).Resolve(class)
}

func TestSelectorsSeeLabelsAndReservedKeys(t *testing.T) {
	for want, specs := range map[bool][]policy.Spec{
		true: {
			{DeviceSelector: "host=gpu-1,device=bnxt_re0,driver=bnxt_re,model=bnxt-p7,rack in (r1,r2),!spare"},
			{QPSelector: "type=rc,tenant=train,job>5"}, {QPSelector: "team!=x"},
		},
		false: {{DeviceSelector: "tenant=train"}, {QPSelector: "rack=r1"}, {QPSelector: "type!=RC"}, {QPSelector: "!job"}},
	} {
		for _, spec := range specs {
			spec.Name = "p"
			spec.Rate = "1Gbps"
			if got := resolve(t, bnxt(), trainRC, spec).Named("p") != nil; got != want {
				t.Errorf("%q %q: matches = %v", spec.DeviceSelector, spec.QPSelector, got)
			}
		}
	}
}

func TestTheResolversShortCutsChangeNoAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	word := func(words ...string) string { return words[random.IntN(len(words))] }
	var policies []*Policy
	for i := range 60 {
		term := func() string {
			return word("a", "b", "c") + word("=1", "==2", "!=1", " in (1,2,2)", " notin (3)", "", "=", ">1")
		}
		p, err := Compile(policy.Spec{Name: fmt.Sprint("p", i), Rate: word("1Gbps", "2Gbps"), QPSelector: word(term(), term()+","+term(), "type=RC,"+term())}, 1)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
	}
	remembering := NewResolver(policies).For(bnxt())
	for range 500 {
		labels := rdma.Labels{}
		for range random.IntN(4) {
			labels[word("a", "b", "c", "d")] = word("", "1", "2", "3")
		}
		class := rdma.Class{Type: rdma.QPType(word("RC", "UD")), Labels: labels.Set()}
		var want []string
		for _, p := range remembering.Policies() {
			if p.qps.Matches(&class) {
				want = append(want, p.Name)
			}
		}
		var got []string
		for _, verdict := range remembering.Resolve(class).Caps {
			got = append(got, verdict.Policy.Name)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v matches %v, want %v", class, got, want)
		}
	}
}

func TestPrecedence(t *testing.T) {
	r := resolve(t, bnxt(), trainRC,
		policy.Spec{Name: "exempt", Rate: policy.Unlimited}, policy.Spec{Name: "b", Rate: "1Gbps"}, policy.Spec{Name: "low", Rate: "10Mbps", Priority: -1},
		policy.Spec{Name: "a", Rate: "1Gbps"}, policy.Spec{Name: "high", Rate: "50Gbps", Priority: 1}, policy.Spec{Name: "0-faster", Rate: "2Gbps"})
	var got []string
	for _, verdict := range r.Caps {
		got = append(got, verdict.Policy.Name)
	}
	if want := []string{"high", "a", "b", "0-faster", "exempt", "low"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestVerdicts(t *testing.T) {
	with := func(edit func(*Target)) *Target { device := bnxt(); edit(device); return device }
	for _, c := range []struct {
		device *Target
		class  rdma.Class
		spec   policy.Spec
		want   policy.Outcome
		kbps   uint32
	}{
		{bnxt(), trainRC, policy.Spec{Rate: "8Mbps"}, policy.Outcome{Status: policy.Enforced}, 8000},
		{bnxt(), trainRC, policy.Spec{Rate: "100Gbps"}, policy.Outcome{Status: policy.Enforced}, 100_000_000},
		{bnxt(), trainRC, policy.Spec{Rate: "7999kbps"}, policy.Outcome{Status: policy.Rejected, Reason: policy.BelowMin}, 0},
		{bnxt(), trainRC, policy.Spec{Rate: "100000001kbps"}, policy.Outcome{Status: policy.Rejected, Reason: policy.AboveMax}, 0},
		{bnxt(), trainRC, policy.Spec{Rate: "1kbps", Clamp: true}, policy.Outcome{Status: policy.Enforced, Reason: policy.Clamped}, 8000},
		{bnxt(), trainRC, policy.Spec{Rate: "1Tbps", Clamp: true}, policy.Outcome{Status: policy.Enforced, Reason: policy.Clamped}, 100_000_000},
		{bnxt(), trainRC, policy.Spec{Rate: "1Gbps", TypicalPacketBytes: 1500}, policy.Outcome{Status: policy.Unsupported, Reason: policy.BurstUnsupported}, 0},
		{bnxt(), rdma.Class{Type: rdma.UD}, policy.Spec{Rate: "1Gbps"}, policy.Outcome{Status: policy.Unsupported, Reason: policy.QPType}, 0},
		{bnxt(), rdma.Class{Type: "GSI"}, policy.Spec{Rate: policy.Unlimited}, policy.Outcome{Status: policy.Exempt}, 0},
		{bnxt(), rdma.Class{Type: rdma.RC, Kernel: true}, policy.Spec{Rate: "1Gbps"}, policy.Outcome{Status: policy.Unsupported, Reason: policy.KernelOwned}, 0},
		{with(func(d *Target) { d.Capabilities.RateLimit = nil }), trainRC, policy.Spec{Rate: "1Gbps"}, policy.Outcome{Status: policy.Unsupported, Reason: policy.CapabilitiesUnknown}, 0},
		{with(func(d *Target) { d.Capabilities.RateLimit = &rdma.RateLimit{} }), trainRC, policy.Spec{Rate: "1Gbps"}, policy.Outcome{Status: policy.Unsupported, Reason: policy.NoRateLimitSupport}, 0},
		{with(func(d *Target) { d.Source = rdma.Observed }), trainRC, policy.Spec{Rate: "1Gbps"}, policy.Outcome{Status: policy.Unsupported, Reason: policy.ObserveOnly}, 0},
	} {
		c.spec.Name = "p"
		if got := resolve(t, c.device, c.class, c.spec).Caps[0]; got.Outcome != c.want || got.Limit.RateKbps != c.kbps {
			t.Errorf("%s on %+v: got %v at %d kbps, want %v at %d", c.spec.Rate, c.class, got.Outcome, got.Limit.RateKbps, c.want, c.kbps)
		}
	}
}

func TestAQPReportsItsWinnerAndCarriesTheBestThatItCan(t *testing.T) {
	r := resolve(t, bnxt(), trainRC, policy.Spec{Name: "tiny", Rate: "1kbps"}, policy.Spec{Name: "usual", Rate: "1Gbps"})
	goal := r.Goal(Holding{}, budget.Allotment{})
	shaper, others := r.Report(Result{Outcome: goal.Reached()})
	if goal.Policy != "usual" || shaper.Standing != (policy.Standing{Outcome: policy.Outcome{Status: policy.Rejected, Reason: policy.BelowMin}, Policy: "tiny"}) || !reflect.DeepEqual(others, []policy.Standing{{Outcome: policy.Outcome{Status: policy.Overridden}, Policy: "usual"}}) {
		t.Errorf("goal %+v, shaper %+v, others %+v", goal, shaper, others)
	}
}

func TestGoal(t *testing.T) {
	rate := func(kbps uint32) rdma.Limit { return rdma.Limit{RateKbps: kbps} }
	capped := []policy.Spec{{Name: "p", Rate: "1Gbps"}}
	refused := []policy.Spec{{Name: "p", Rate: "1kbps"}}
	ours := Setting{Limit: rate(2_000_000), Policy: "p"}
	for _, c := range []struct {
		what   string
		specs  []policy.Spec
		driver rdma.Driver
		has    Holding
		want   Setting
	}{
		{"an application's lower limit stays", capped, rdma.BnxtRe, Holding{Application: rate(9000)}, Setting{Limit: rate(9000)}},
		{"its higher one does not", capped, rdma.BnxtRe, Holding{Application: rate(5_000_000)}, Setting{Limit: rate(1_000_000), Policy: "p"}},
		{"but comes back", nil, rdma.BnxtRe, Holding{ours, rate(5_000_000)}, Setting{Limit: rate(5_000_000)}},
		{"bnxt_re lifts to its maximum", nil, rdma.BnxtRe, Holding{Setting: ours}, Setting{Limit: rate(100_000_000), Lifted: true}},
		{"mlx5 lifts with 0", nil, rdma.Mlx5, Holding{Setting: ours}, Setting{}},
		{"nothing to lift takes no shaper", nil, rdma.BnxtRe, Holding{}, Setting{}},
		{"a refused change keeps the old limit", refused, rdma.BnxtRe, Holding{Setting: ours}, ours},
		{"but not a deleted policy's", refused, rdma.Mlx5, Holding{Setting: Setting{Limit: rate(9000), Policy: "gone"}}, Setting{}},
	} {
		device := bnxt()
		device.Driver = c.driver
		if got := resolve(t, device, trainRC, c.specs...).Goal(c.has, budget.Allotment{}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.what, got, c.want)
		}
	}
}

func TestState(t *testing.T) {
	for _, c := range []struct {
		qps          policy.Counts
		hosts        policy.HostCounts
		allowPartial bool
		want         policy.State
	}{
		{policy.Counts{Rejected: 1}, policy.HostCounts{Waiting: 1, Disconnected: 1}, false, policy.StateConverging},
		{policy.Counts{Enforced: 1}, policy.HostCounts{Disconnected: 1}, true, policy.StateDegraded},
		{policy.Counts{Rejected: 1}, policy.HostCounts{}, true, policy.StateDegraded},
		{policy.Counts{Pending: 1, Failing: 1}, policy.HostCounts{}, true, policy.StateDegraded},
		{policy.Counts{Unsupported: 1}, policy.HostCounts{}, false, policy.StateDegraded},
		{policy.Counts{Unsupported: 1}, policy.HostCounts{}, true, policy.StatePartial},
		{policy.Counts{Overridden: 1}, policy.HostCounts{Acknowledged: 1}, false, policy.StateIdle},
		{policy.Counts{Enforced: 1, Pending: 1}, policy.HostCounts{Acknowledged: 1}, false, policy.StateEnforced},
	} {
		if got := (&Policy{Spec: policy.Spec{AllowPartial: c.allowPartial}}).State(c.qps, c.hosts); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestRateTableKeepsAnEntryForChanges(t *testing.T) {
	rate := func(kbps uint32) rdma.Limit { return rdma.Limit{RateKbps: kbps} }
	table := NewRateTable(3)
	table.Make(Move{To: rate(1), QPs: 2})
	table.Make(Move{To: rate(2), QPs: 1})
	for move, want := range map[Move]bool{
		{To: rate(2), QPs: 5}: true, {To: rate(3), QPs: 1}: false,
		{From: rate(1), To: rate(3), QPs: 2}: true, {From: rate(1), To: rate(3), QPs: 1}: false,
	} {
		if got := table.Admits(move); got != want {
			t.Errorf("%+v: admitted = %v", move, got)
		}
	}
	var moves Moves[Move]
	for _, move := range []Move{{From: rate(2), QPs: 1}, {To: rate(3), QPs: 1}, {To: rate(4), QPs: 1}} {
		moves.Add(move, move)
	}
	if refused := moves.Arrange(table, func(m Move) { table.Make(m) }); len(refused) != 1 || refused[0].To != rate(4) {
		t.Errorf("a freed entry goes to the first that waits, but refused were %+v", refused)
	}
}
