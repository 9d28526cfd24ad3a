package e2e

import "testing"

func TestTurnsInHardwareShapersRaiseBudgetUnderused(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: ["+sendingInTurn("job", false)+"]"))
	s.put("wide", `{"match_all": true, "rate": "100Gbps", "scope": "device"}`)
	s.put("b", budgetOf4)
	s.await("/v1/findings?code=budget_underused", `items: [{severity: warning, host: "", detail: '~budget "b" holds QPs back'}]`).
		says("qpacer run", "cap", "raise")
	s.remove("wide")
	s.remove("b")
	s.await("/v1/findings", "items: []")
}

func TestBurstsThatABudgetDoesNotHoldBackRaiseNoFinding(t *testing.T) {
	t.Parallel()
	for name, capRate := range map[string]string{"nothing holds them": "1Gbps", "a cap holds them": "50Mbps"} {
		t.Run(name, func(t *testing.T) {
			s := start(t, oneDevice("model: bnxt-p7, qps: [{count: 2, type: RC, traffic: {rate: 100Mbps, step_bytes: 3000000, pause: 600ms}}]"))
			s.put("cap", `{"match_all": true, "rate": "`+capRate+`"}`)
			s.put("b", `{"match_all": true, "rate": "100Gbps", "scope": "fleet"}`)
			s.awaitSteps(dev+"/qps/2", 2, func() {})
			s.awaitSteps(dev+"/qps/2", 3, func() { s.get("/v1/findings").has("items: []") })
		})
	}
}
