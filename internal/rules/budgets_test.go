package rules

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/field"
	"qpacer/policy"
	"qpacer/rdma"
)

func report(r *Resolution, allotment budget.Allotment) (policy.Shaper, []policy.Standing) {
	return r.Report(Result{Outcome: policy.Outcome{Status: policy.Enforced}, Allotment: allotment})
}

func TestEveryBudgetThatMatchesHolds(t *testing.T) {
	high := policy.Spec{Name: "high", Rate: "40Gbps", Scope: policy.ScopeFleet, Priority: 5}
	low := policy.Spec{Name: "low", Rate: "9Gbps", Scope: policy.ScopeDevice}
	r := resolve(t, bnxt(), trainRC, high, low, policy.Spec{Name: "cap", Rate: "2Gbps"})
	if !r.Wins("high") || !r.Wins("cap") || !r.Wins("low") || r.Ceiling != 2*rdma.Gbps {
		t.Fatalf("got %+v", r)
	}
	for share, want := range map[uint32]string{1_000_000: "low", 2_000_000: "cap"} {
		shaper, others := report(r, budget.Allotment{Share: share, Binding: 1})
		lost := slices.ContainsFunc(others, func(s policy.Standing) bool { return s.Status != policy.Enforced })
		if shaper.Policy != want || shaper.Budget != "low" || !slices.Equal(shaper.Budgets, []string{"high", "low"}) || len(others) != 2 || lost {
			t.Errorf("with a share of %d: got %+v and %+v", share, shaper, others)
		}
	}
	for priority, want := range map[int32][]string{0: {"high", "low"}, 5: {"high"}, 6: nil} {
		r := resolve(t, bnxt(), trainRC, high, low, policy.Spec{Name: "exempt", Rate: policy.Unlimited, Priority: priority})
		if shaper, _ := report(r, r.Idle()); !slices.Equal(shaper.Budgets, want) || r.Wins("low") != (len(want) == 2) {
			t.Errorf("an exemption of priority %d leaves %v", priority, shaper.Budgets)
		}
	}
}

func TestOnlyTheBudgetThatFallsShortSaysSo(t *testing.T) {
	r := resolve(t, bnxt(), trainRC, policy.Spec{Name: "a", Rate: "1Gbps", Scope: policy.ScopeFleet}, policy.Spec{Name: "b", Rate: "2Gbps", Scope: policy.ScopeFleet})
	for reason, allotment := range map[policy.Reason]budget.Allotment{
		policy.BudgetTooSmall: {TooSmall: 0b10}, policy.AwaitingRoom: {Ungranted: 0b10}, policy.TooManyPools: {Overflowed: 0b10},
	} {
		allotment.Share = 8000
		shaper, others := report(r, allotment)
		for _, standing := range append(others, shaper.Standing) {
			if want := map[string]policy.Reason{"b": reason}[standing.Policy]; standing.Reason != want {
				t.Errorf("%s has the reason %q, want %q", standing.Policy, standing.Reason, want)
			}
		}
	}
}

func TestABudgetTooManyIsRejectedAndDisplacesNone(t *testing.T) {
	var policies []*Policy
	for i := range budget.MaxDraws + 1 {
		p, err := Compile(policy.Spec{Name: fmt.Sprint("b", i), MatchAll: true, Rate: "1Gbps", Scope: policy.ScopeDevice, Priority: int32(i)}, int64(i))
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
	}
	r := NewResolver(policies).For(bnxt()).Resolve(trainRC)
	if shaper, _ := report(r, r.Idle()); shaper.Policy != "b16" || shaper.Reason != policy.TooManyBudgets || len(shaper.Budgets) != budget.MaxDraws {
		t.Errorf("got %+v", shaper)
	}
}

func TestAQPCannotChooseALabelThatItsDeviceHas(t *testing.T) {
	device := bnxt()
	device.Host = "h"
	device.Labels = rdma.Labels{"rack": "r1"}
	class := rdma.Class{Type: rdma.RC, Labels: "job=j,rack=mine,tenant=train"}
	for key, want := range map[string]string{"rack": "r1", "job": "j", "host": "h", "type": "RC", "zone": ""} {
		r := resolve(t, device, class, policy.Spec{Name: "b", Rate: "1Gbps", Scope: policy.ScopeFleet, Per: key, ShareBy: "tenant"})
		if draw := r.Route(device).Draws[0]; draw.Value != want || draw.Sharer != "train" {
			t.Errorf("per %s: got %+v", key, draw)
		}
	}
}

func TestSharingIsChecked(t *testing.T) {
	type shares = map[string]policy.Share
	for _, c := range []struct {
		change       func(*policy.Spec)
		field, words string
	}{
		{func(s *policy.Spec) { s.Scope = policy.ScopeQP }, "share_by", "set scope"},
		{func(s *policy.Spec) { s.Per = "a b" }, "per", ""},
		{func(s *policy.Spec) { s.Per = "tenant" }, "per", "two different labels"},
		{func(s *policy.Spec) {
			s.ShareBy = ""
			s.Shares = shares{"a": {}}
		}, "shares", "share_by"},
		{func(s *policy.Spec) { s.Shares = shares{"*": {}} }, "shares", "not a value"},
		{func(s *policy.Spec) { s.Shares = shares{"a": {Weight: new(0.0)}} }, "shares.a.weight", "leave it out"},
		{func(s *policy.Spec) { s.Shares = shares{"a": {Guarantee: "5GB/s"}} }, "shares.a.guarantee", "byte"},
		{func(s *policy.Spec) { s.Shares = shares{"a": {Guarantee: "6Gbps"}, "b": {Guarantee: "5Gbps"}} }, "shares", "add up to 11Gbps"},
	} {
		spec := policy.Spec{Name: "b", MatchAll: true, Rate: "10Gbps", Scope: policy.ScopeFleet, ShareBy: "tenant"}
		c.change(&spec)
		if _, err := Compile(spec, 0); err == nil || field.Of(err) != c.field || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%+v: got %v, want a fault in %s", spec, err, c.field)
		}
	}
}

func TestSharesAreReadAsTyped(t *testing.T) {
	want := map[string]policy.Share{"llm": {Weight: new(2.0), Guarantee: "200Gbps"}, "etl": {Weight: new(0.5)}}
	for _, text := range []string{policy.SpellShares(want), " llm  Guarantee = 200Gbps, weight: 2 ;\r\n etl weight=.5;"} {
		if got, err := policy.ParseShares(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q reads as %v (%v)", text, policy.SpellShares(got), err)
		}
	}
	for _, text := range []string{"llm=2", "llm: wieght=2", "llm: weight=2Gbps", "llm; llm", "a: weight=1, b: weight=2"} {
		if got, err := policy.ParseShares(text); err == nil {
			t.Errorf("%q reads as %v", text, policy.SpellShares(got))
		}
	}
}
