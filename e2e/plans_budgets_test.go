package e2e

import (
	"testing"

	"qpacer/e2e/await"
)

// lent has the fleet budget b of 40 Gbps, nearly all of which the idle host's two QPs have lent to the busy host's two.
func lent(t *testing.T) *system {
	s := start(t, `hosts: [{name: busy, devices: [{name: d, model: bnxt-p7, qps: [{count: 2, type: RC, labels: {tenant: a}, `+flooding+`}]}]},
		{name: idle, devices: [{name: d, model: bnxt-p7, qps: [{count: 2, type: RC, labels: {tenant: a}}]}]}]`)
	s.put("b", `{"match_all": true, "rate": "40Gbps", "scope": "fleet"}`)
	s.await("/v1/usage?by=tenant", "items: [{tx_kbps: 39500000..40500000}]")
	s.await("/v1/hosts/busy/devices/d/qps/2", "shaper.applied_kbps: 19500000..")
	return s
}

// awaitPlan asks until a plan fits, as a report can come between planning and reading the rates.
func (s *system) awaitPlan(line, body, pattern string) {
	s.t.Helper()
	await.Until(s.t, func() error { return s.do(line+"?dry_run=true", body).field("plan").match(pattern) })
}

func TestAPlanComparesLikeWithLike(t *testing.T) {
	s := lent(t)
	for name, c := range map[string]struct{ line, body, changes string }{
		"a new description":           {"PATCH /v1/policies/b", `{"description": "the same"}`, "{lowered: 0, raised: 0}"},
		"a budget that binds nothing": {"PUT /v1/policies/c", `{"match_all": true, "rate": "90Gbps", "scope": "device"}`, "{lowered: 0, raised: 0}"},
		"a cap that binds nothing":    {"PUT /v1/policies/c", `{"match_all": true, "rate": "30Gbps"}`, "{lowered: 0, raised: 0}"},
		"a higher rate":               {"PATCH /v1/policies/b", `{"rate": "50Gbps"}`, "{lowered: 0, raised: 4}"},
		"a lower rate":                {"PATCH /v1/policies/b", `{"rate": "30Gbps"}`, "{lowered: 4, raised: 0}"},
	} {
		s.run(name, func(s *system) { s.do(c.line+"?dry_run=true", c.body).has("plan.changes: " + c.changes) })
	}
	s.awaitPlan("PATCH /v1/policies/b", `{"description": "the same"}`, "traffic.qps: 0, warnings.len: 0")
	s.awaitPlan("PATCH /v1/policies/b", `{"rate": "50Gbps"}`, "traffic: {qps: 4, before_kbps: 39500000..40500000, after_kbps: 49900000..50000000}")
}

// With every QP busy each device would get 20 Gbps, and the device budget would bind nothing.
func TestAPlanCountsWhatChangesOnlyAtThePresentLoad(t *testing.T) {
	s := lent(t)
	const link = `{"match_all": true, "rate": "25Gbps", "scope": "device"}`
	s.awaitPlan("PUT /v1/policies/link", link, "changes: {lowered: 2, lowered_by_load: 2, raised: 0}, traffic: {qps: 2, after_kbps: 24900000..25000000}")
	s.put("link", link)
	s.await("/v1/usage?by=tenant", "items: [{tx_kbps: 24500000..25500000}]")
	s.awaitPlan("DELETE /v1/policies/link", "", `changes: {lowered: 0, raised: 2, raised_by_load: 2}, warnings.0: ~raises the limit of 2 QPs,
		traffic: {before_kbps: 24500000..25500000, after_kbps: 39900000..40000000}`)
}

func TestAPlansTrafficAllowsForWhatIdleQPsLendInOtherBudgets(t *testing.T) {
	s := lent(t)
	s.put("narrow", `{"device_selector": "host=busy", "rate": "10Gbps", "scope": "fleet"}`)
	s.await("/v1/usage?by=tenant", "items: [{tx_kbps: 9800000..10200000}]")
	s.awaitPlan("DELETE /v1/policies/narrow", "", "changes.raised: 2, traffic.after_kbps: 39900000..40000000")
	s.remove("narrow")
	s.await("/v1/usage?by=tenant", "items: [{tx_kbps: 39500000..40500000}]")
}

func TestAPlanCountsASharedShaperOnce(t *testing.T) {
	// One process has eight QPs under the pacer, of which one has a cap, and another has one.
	s := start(t, oneDevice(`model: efa, qps: [{count: 7, type: SRD, pacer: true, comm: many, `+flooding+`},
		{type: SRD, pacer: true, comm: many, labels: {slow: "yes"}, `+flooding+`}, {type: SRD, pacer: true, comm: one, `+flooding+`}]`))
	s.put("cap", `{"qp_selector": "slow=yes", "rate": "1Gbps"}`)
	for _, scope := range []string{"fleet", "device"} {
		s.awaitPlan("PUT /v1/policies/b", `{"match_all": true, "rate": "10Gbps", "scope": "`+scope+`"}`, `qps.enforced: 9, changes.lowered: 8, traffic.after_kbps: 9000000..10000000,
			budgets: [{qps: 9, granted_kbps: 10000000, overcommit_kbps: 0, min_share_kbps: 1000000, max_share_kbps: 5000000}]`)
	}
	s.put("b", `{"match_all": true, "rate": "10Gbps", "scope": "fleet"}`).has("status: {state: enforced, overcommit_kbps: 0}")
	s.await(dev+"/qps/2", "shaper: {shared_by: 8, applied_kbps: 4900000..5000000}")
	s.awaitPlan("PATCH /v1/policies/b", `{"description": "the same"}`, "changes: {lowered: 0, raised: 0}")
	// No QP fills its own limit, but together they fill their shaper's. The capped one keeps its limit, and would send more.
	s.awaitPlan("PATCH /v1/policies/b", `{"rate": "20Gbps"}`, "changes: {lowered: 0, raised: 9, raised_by_load: 1}, traffic.after_kbps: 19000000..20000000")
}

func TestAPlanFollowsAHostIntoAnotherPool(t *testing.T) {
	s := start(t, twoRacks)
	s.put("racks", `{"match_all": true, "rate": "48Gbps", "scope": "fleet", "per": "rack"}`)
	s.awaitPlan("PATCH /v1/hosts/b", `{"labels": {"rack": "r1"}}`, "changes: {lowered: 4, raised: 0}, traffic.after_kbps: 15900000..16000000")
	s.awaitPlan("PATCH /v1/hosts/b", `{"labels": {"rack": "r3"}}`, "changes: {lowered: 0, raised: 0}, traffic.qps: 0")
}
