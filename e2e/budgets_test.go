package e2e

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/e2e/await"
)

// limits returns the rates in force on the simulated QPs, as one snapshot, and their sum.
func (s *system) limits() (rates []float64, sum float64) {
	s.t.Helper()
	for _, qp := range s.get("/sim/v1/qps").items() {
		rates = append(rates, qp.number("rate_kbps"))
		sum = sum + qp.number("rate_kbps")
	}
	return rates, sum
}

// awaitShares waits for the simulated QPs' rates, and fails if they add up to more than a budget on the way.
func (s *system) awaitShares(budgetKbps float64, shares string) {
	s.t.Helper()
	await.Until(s.t, func() error {
		if rates, sum := s.limits(); sum > budgetKbps {
			s.t.Fatalf("the limits %.0f exceed the budget of %.0f", rates, budgetKbps)
		}
		return s.get("/sim/v1/qps").match("items.*.rate_kbps: [" + shares + "]")
	})
}

const twoBusyHosts = `hosts: [{name: h, count: 2, devices: [{name: d, model: bnxt-p7, qps: [{count: 2, type: RC, ` + flooding + `}]}]}]`

func TestADeviceBudget(t *testing.T) {
	s := start(t, twoBusyHosts)
	const body = `{"match_all": true, "rate": "12Gbps", "scope": "device"}`
	s.plan("b", body).has("budgets: [{policy: b, qps: 4, budget_kbps: 24000000, min_share_kbps: 6000000, max_share_kbps: 6000000}]")
	s.put("b", body).has("status: {state: enforced, qps.enforced: 4, budget_kbps: 24000000, overcommit_kbps: 0}")
	s.awaitShares(24e6, "6000000, 6000000, 6000000, 6000000")

	// Opening another QP gains nothing.
	s.do("POST /sim/v1/hosts/h-1/devices/d/qps", `{"type": "RC", "traffic": {"rate": "80Gbps"}}`).has("rate_kbps: 1..4000000")
	s.awaitShares(24e6, "4000000, 4000000, 4000000, 6000000, 6000000")
	s.await("/v1/policies/b", "status: {granted_kbps: 24000000, used_kbps: 23800000..24200000}")
	s.await("/v1/hosts/h-1/devices/d/qps/2/explain", `held_back_by: own_shaper, qp.shaper: {budget: b, applied_kbps: 4000000},
		policies: [{policy: b, scope: device, won: true, budget.budget_kbps: 24000000}]`)
	s.get("/metrics").says(`qpacer_budget_bytes_per_second{policy="b"} 3e+09`, `qpacer_budget_granted_bytes_per_second{policy="b"}`, `qpacer_budget_used_bytes_per_second{policy="b"}`)
}

func TestAFleetBudgetFollowsDemand(t *testing.T) {
	s := start(t, twoBusyHosts)
	const even = "9500000..10000000, 9500000..10000000, 9500000..10000000, 9500000..10000000"
	s.put("b", `{"match_all": true, "rate": "40Gbps", "scope": "fleet"}`).has(`status: {state: enforced, budget_kbps: 40000000, overcommit_kbps: 0},
		plan.budgets: [{qps: 4, max_share_kbps: 10000000}]`)
	s.awaitShares(40e6, even)
	offer := func(traffic string) {
		for _, qpn := range []string{"2", "3"} {
			s.do("PATCH /sim/v1/hosts/h-2/devices/d/qps/"+qpn, `{"traffic": `+traffic+`}`)
		}
	}
	offer("null")
	s.awaitShares(40e6, "19000000.., 19000000.., 1..1000000, 1..1000000")
	s.await("/v1/policies/b", "status: {granted_kbps: 38000000..40000000, used_kbps: 38000000..40200000}")
	s.await("/v1/policies/b/grants", "items: [{host: h-1, qps: 2, granted_kbps: 38000000..}, {host: h-2, used_kbps: 0}]")
	offer(`{"rate": "80Gbps"}`)
	s.awaitShares(40e6, even)

	s.do("PATCH /v1/policies/b"+wait, `{"rate": "8Gbps"}`).has("status: {state: enforced, overcommit_kbps: 0}")
	s.awaitShares(8e6, "1900000.., 1900000.., 1900000.., 1900000..")
}

func TestSteadyDemandCausesNoModify(t *testing.T) {
	s := start(t, twoBusyHosts)
	s.put("b", `{"match_all": true, "rate": "40Gbps", "scope": "fleet"}`)
	s.await("/v1/policies/b", "status.used_kbps: 39000000..40200000")
	sent := s.get("/sim/v1/qps").field("items.*.modifies").body
	s.awaitReports("/v1/hosts/h-1/devices/d", 8)
	s.get("/sim/v1/qps").has("items.*.modifies: " + sent)
}

func TestABudgetWithCapsAndExemptions(t *testing.T) {
	var qps []string
	for _, name := range []string{"plain", "capped", "free"} {
		qps = append(qps, "{type: RC, labels: {n: "+name+"}, "+flooding+"}")
	}
	s := start(t, oneDevice("model: bnxt-p7, qps: ["+strings.Join(qps, ",")+"]"))
	s.put("cap", `{"qp_selector": "n=capped", "rate": "1Gbps"}`)
	s.put("free", `{"qp_selector": "n=free", "rate": "unlimited", "priority": 1}`)
	s.put("wide", `{"match_all": true, "rate": "50Gbps", "scope": "device", "priority": -1}`)
	s.put("b", `{"match_all": true, "rate": "10Gbps", "scope": "fleet"}`).has("status: {state: enforced, qps: {enforced: 2, overridden: 1}}")
	s.awaitShares(10e6, "8500000..9000000, 1000000, 0")
	s.get("/v1/policies/cap").has("status: {state: enforced, qps.enforced: 1}")
	s.get("/v1/policies/wide").has("status: {state: enforced, qps: {enforced: 2, overridden: 1}}")
	s.get(dev + "/qps/3").has("shaper: {applied_policy: cap, budget: b, budgets: [b, wide]}")
	s.get(dev + "/qps/4/explain").has("qp.shaper.status: exempt, policies: [{policy: free, won: true}, {policy: b, won: false, why: ~exemption}, {policy: wide}]")
}

func TestABudgetBelowItsQPsMinimums(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"device", "fleet"} {
		t.Run(scope, func(t *testing.T) {
			s := start(t, oneDevice("model: bnxt-p7, qps: [{count: 3, type: RC}]"))
			body := `{"match_all": true, "rate": "20Mbps", "scope": "` + scope + `"`
			s.send("PUT /v1/policies/b", body+"}").fails(422, "minimum").has("plan.budgets: [{overcommit_kbps: 4000}]")
			s.put("b", body+`, "allow_partial": true}`).has("status: {state: degraded, qps.rejected: 3, overcommit_kbps: 4000}")
			s.get(dev + "/qps/2").has("shaper: {status: rejected, reason: budget_too_small, applied_kbps: 8000}")
			s.get("/metrics").says(`qpacer_budget_overcommit_bytes_per_second{policy="b"} 500000`)
			s.do("DELETE "+sim+dev+"/qps/2", "")
			s.await("/v1/policies/b", "status: {state: enforced, overcommit_kbps: 0}")
		})
	}
}

func TestSharesOnMlx5HaveAtMost16Levels(t *testing.T) {
	var qps []string
	for i := 1; i <= 40; i++ {
		qps = append(qps, fmt.Sprintf("{type: RAW_PACKET, traffic: {rate: %dMbps}}", 5*i*i))
	}
	s := start(t, oneDevice("model: mlx5-cx7, qps: ["+strings.Join(qps, ",")+"]"))
	s.put("b", `{"match_all": true, "rate": "80Gbps", "scope": "device"}`)
	await.Until(s.t, func() error {
		rates, sum := s.limits()
		levels := map[float64]bool{}
		for _, rate := range rates {
			levels[rate] = true
		}
		if sum > 80e6 {
			t.Fatalf("the limits add up to %.0f", sum)
		}
		if len(levels) < 4 || len(levels) > 16 || levels[0] {
			return fmt.Errorf("the shares have %d levels: %.0f", len(levels), rates)
		}
		return s.get("/v1/policies/b").match("status: {state: enforced, used_kbps: 76000000..}")
	})
}

func TestAHostThatCannotFitItsGrantDegradesTheBudget(t *testing.T) {
	t.Parallel()
	t.Run("a paused QP holds more than the lowered budget", func(t *testing.T) {
		s := start(t, oneDevice("model: bnxt-p7, qps: [{count: 2, type: RC, "+flooding+"}]"))
		s.put("b", `{"match_all": true, "rate": "40Gbps", "scope": "fleet"}`)
		s.modify(dev+"/qps/2", `{"state": "SQD"}`)
		s.do("PATCH /v1/policies/b"+wait, `{"rate": "8Gbps"}`).has("status: {state: degraded, overcommit_kbps: 1..}")
		s.modify(dev+"/qps/2", `{"state": "RTS"}`)
		s.await("/v1/policies/b", "status: {state: enforced, overcommit_kbps: 0}")
	})
	t.Run("a silent device holds what another host needs", func(t *testing.T) {
		s := start(t, twoBusyHosts)
		s.do("POST /sim/v1/hosts/h-1/devices/d/qps", `{"type": "RC", "labels": {"n": "a"}, "traffic": {"rate": "80Gbps"}}`)
		s.await("/v1/fleet", "qps: 5")
		s.put("b", `{"qp_selector": "n=a", "rate": "100Mbps", "scope": "fleet"}`).has("status.state: enforced")
		s.fault("/v1/hosts/h-1/devices/d", "command_timeout")
		s.do("POST /sim/v1/hosts/h-2/devices/d/qps", `{"type": "RC", "labels": {"n": "a"}}`)
		s.await("/v1/policies/b", "status: {state: degraded, qps.pending: 2, overcommit_kbps: 1..8000}")
		s.get("/v1/hosts/h-2/devices/d/qps/4").has("shaper: {reason: awaiting_room, applied_kbps: 8000}")
	})
}

func TestALoweredDeviceBudgetShowsWhatACutOffHostStillHolds(t *testing.T) {
	s := start(t, twoBusyHosts)
	s.put("b", `{"match_all": true, "rate": "12Gbps", "scope": "device"}`)
	s.powerOff()
	s.do("PATCH /v1/policies/b", `{"rate": "4Gbps"}`).has("status: {state: degraded, budget_kbps: 8000000, granted_kbps: 24000000, overcommit_kbps: 16000000}")
}
