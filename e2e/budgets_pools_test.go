package e2e

import (
	"fmt"
	"testing"

	"qpacer/internal/budget"
)

// twoRacks has the tenants llm and etl on two hosts of one rack and on one of another. etl has thrice the QPs.
const twoRacks = `hosts:
- {name: a, count: 2, labels: {rack: r1}, devices: &devices [{name: d, model: bnxt-p7, qps: [
    {type: RC, labels: {tenant: llm}, ` + flooding + `}, {count: 3, type: RC, labels: {tenant: etl}, ` + flooding + `}]}]}
- {name: b, labels: {rack: r2}, devices: *devices}`

func TestAddingABudgetRaisesNothing(t *testing.T) {
	s := start(t, twoBusyHosts)
	s.put("tenant", `{"match_all": true, "rate": "40Gbps", "scope": "fleet"}`)
	s.put("link", `{"device_selector": "host=h-1", "rate": "50Gbps", "scope": "device", "priority": 9}`).
		has("status.state: enforced, plan.changes: {raised: 0, lowered: 0}")
	s.awaitShares(40e6, "10000000, 10000000, 10000000, 10000000")

	// What the device's budget withholds goes to the other host.
	s.do("PATCH /v1/policies/link"+wait, `{"rate": "10Gbps"}`).has("plan: {changes.lowered: 2, budgets: [{qps: 2, max_share_kbps: 5000000}]}")
	s.awaitShares(40e6, "4900000..5000000, 4900000..5000000, 14800000.., 14800000..")
	s.await("/v1/hosts/h-1/devices/d/qps/2/explain", `qp.shaper: {budget: link, budgets: [link, tenant], policy: link}, message: ~from budget "link",
		policies: [{policy: link, won: true, binds: true, why: ~binds}, {policy: tenant, won: true, status: enforced, why: ~gives the QP less}]`)
	s.get("/v1/policies/tenant").has("status.qps: {enforced: 4, overridden: 0}")
}

func TestPoolsAreSharedByWeightAndGuarantee(t *testing.T) {
	s := start(t, twoRacks)
	s.put("uplinks", `{"qp_selector": "tenant", "rate": "60Gbps", "scope": "fleet", "per": "rack", "share_by": "tenant",
		"shares": {"llm": {"weight": 2, "guarantee": "15 gbit/s"}, "gone": {}}}`).
		has(`shares: {llm: {weight: 2, guarantee: 15Gbps}, gone.weight: 1}, status: {state: enforced, pools: 2, budget_kbps: 120000000, overcommit_kbps: 0},
		plan.budgets: [{qps: 12, pools: 2, min_share_kbps: 2499000..2500000, max_share_kbps: 44999000..45000000}], warnings.1: ~tenant=gone`)
	const full = `items: [{pool: r1, share: etl, qps: 6, granted_kbps: 14800000..15200000, used_kbps: 14500000..15500000}, {pool: r1, share: llm, qps: 2, granted_kbps: 44500000..45500000},
		{pool: r2, share: etl, qps: 3}, {pool: r2, share: llm, qps: 1, used_kbps: 44000000..46000000}]`
	s.await("/v1/policies/uplinks/pools", full)
	s.get("/v1/hosts/b/devices/d/qps/2/explain").has("policies: [{pool: r2, share: llm, why: ~rack=r2}]")
	s.get("/metrics").says(`qpacer_pool_granted_bytes_per_second{policy="uplinks",pool="r2",share="llm"}`, `qpacer_budget_pools{policy="uplinks"} 2`)

	// The guarantee is lent, and comes back.
	s.do("PATCH /sim/v1/hosts/b/devices/d/qps/2", `{"traffic": null}`)
	s.await("/v1/policies/uplinks/pools", "items.2.granted_kbps: 59000000..")
	s.do("PATCH /sim/v1/hosts/b/devices/d/qps/2", `{"traffic": {"rate": "80Gbps"}}`)
	s.await("/v1/policies/uplinks/pools", full)

	// A patch merges into the shares, and a new label moves a host to another pool.
	s.do("PATCH /v1/policies/uplinks"+wait, `{"shares": {"gone": null, "llm": {"guarantee": null}}}`).has("shares.llm.weight: 2")
	s.do("PATCH /v1/hosts/a-2", `{"labels": {"rack": "r2"}}`)
	s.await("/v1/policies/uplinks/pools", `items: [{pool: r1, qps: 3, granted_kbps: 19700000..20300000}, {pool: r1, qps: 1},
		{pool: r2, qps: 6}, {pool: r2, qps: 2, granted_kbps: 39500000..40500000}]`)
	s.await("/v1/policies/uplinks", "status: {state: enforced, overcommit_kbps: 0}")
	s.send("PATCH /v1/policies/uplinks", `{"shares": {"etl": {"guarantee": "61Gbps"}}}`).fails(400, "add up to 61Gbps").has("field: shares")
}

func TestADeviceBudgetHasAPoolForEachValue(t *testing.T) {
	s := start(t, twoRacks)
	s.put("b", `{"device_selector": "host=b", "rate": "6Gbps", "scope": "device", "per": "tenant"}`).has("status: {pools: 2, granted_kbps: 12000000}")
	s.get("/v1/policies/b/pools").has("items: [{host: b, device: d, pool: etl, qps: 3, granted_kbps: 6000000}, {pool: llm, qps: 1}]")
	s.plan("b", `{"device_selector": "host=b", "rate": "6Gbps", "scope": "device", "per": "tennant"}`).field("warnings").says("check per")
}

func TestBudgetsAndPoolsPastTheirLimitsAreRefused(t *testing.T) {
	qps := ""
	for i := range budget.MaxPoolsPerHost + 2 {
		qps += fmt.Sprintf("{type: RC, labels: {job: j%d}},", i)
	}
	s := start(t, oneDevice("model: bnxt-p7, qps: ["+qps+"]"))
	const perJob = `{"match_all": true, "rate": "1Gbps", "scope": "fleet", "per": "job"`
	s.send("PUT /v1/policies/jobs", perJob+"}").fails(422, "256 pools on a host")
	s.put("jobs", perJob+`, "allow_partial": true}`).has("status: {state: degraded, qps: {enforced: 256, rejected: 2}}")
	s.remove("jobs")

	const one = `{"qp_selector": "job=j0", "rate": "1Gbps", "scope": "device"}`
	for i := range budget.MaxDraws {
		s.put(fmt.Sprint("b", i), one)
	}
	s.send("PUT /v1/policies/another", one).fails(422, "can draw on 16 budgets")
}
