package e2e

import "testing"

const research = `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, link_kbps: 400000000, qps: [
	{count: 9, type: RC, labels: {org: research, team: vision}, traffic: {op: write, rate: 100Gbps}},
	{count: 1, type: RC, labels: {org: research, team: speech}, traffic: {op: write, rate: 100Gbps}},
	{count: 2, type: RC, labels: {org: product, team: search}, traffic: {op: write, rate: 100Gbps}}]}]}]`

func TestATeamsGuaranteeHoldsWhenItsOrganisationsShareBinds(t *testing.T) {
	s := start(t, research)
	s.put("all", `{"qp_selector": "org", "rate": "80Gbps", "scope": "fleet", "share_by": "org"}`)
	s.put("research", `{"qp_selector": "org=research", "rate": "80Gbps", "scope": "fleet", "share_by": "team", "shares": {"speech": {"guarantee": "30Gbps"}}}`).
		has("status.state: enforced, plan: {changes: {lowered: 9, raised: 1}, budgets: [{min_share_kbps: 555000..556000, max_share_kbps: 34999000..35000000}]}")
	s.await("/v1/usage?by=team", `items: [{value: search, tx_kbps: 39000000..40500000},
		{value: speech, tx_kbps: 34000000..35500000}, {value: vision, tx_kbps: 4800000..5100000}]`)
	s.await("/v1/policies/research/pools", "items: [{share: speech, used_kbps: 34000000..35500000}, {share: vision, used_kbps: 4800000..5100000}]")
	s.await("/v1/policies/all", "status: {state: enforced, overcommit_kbps: 0}")
	s.await(dev+"/qps/2/explain", "qp.shaper.budget: all, policies: [{policy: all, binds: true}, {policy: research, why: ~divide what its QPs get}]")
}

func TestATenantsIdleQPsTakeNothingFromAnothersGuarantee(t *testing.T) {
	// The idle QPs' minimums come to 960 Mbps.
	s := start(t, `hosts: [{name: a, devices: [{name: d, model: bnxt-p7, qps: [{type: RC, labels: {tenant: llm}, `+flooding+`}]}]},
		{name: b, devices: [{name: d, model: bnxt-p7, qps: [{count: 120, type: RC, labels: {tenant: crowd}}]}]}]`)
	const body = `{"match_all": true, "rate": "1Gbps", "scope": "fleet", "share_by": "tenant", "shares": {"llm": {"guarantee": "500Mbps"}}`
	s.send("PUT /v1/policies/b", body+"}").fails(422, "120 of the 121 QPs").has("plan.budgets: [{overcommit_kbps: 709000..711000, max_share_kbps: 749000..750100}]")
	s.put("b", body+`, "allow_partial": true}`)
	s.await("/v1/policies/b", "status: {state: degraded, qps: {enforced: 1, rejected: 120}, overcommit_kbps: 690000..720000}")
	s.await("/v1/hosts/a/devices/d/qps/2", "shaper: {status: enforced, applied_kbps: 740000..760000}")
	s.await("/v1/hosts/b/devices/d/qps/2/explain", "qp.shaper: {reason: budget_too_small, applied_kbps: 8000}, policies: [{why: ~their part}]")

	// They fit while the guarantee is lent, and it comes back.
	s.do("PATCH /sim/v1/hosts/a/devices/d/qps/2", `{"traffic": null}`)
	s.await("/v1/policies/b", "status: {state: enforced, overcommit_kbps: 0}")
	s.do("PATCH /sim/v1/hosts/a/devices/d/qps/2", `{"traffic": {"rate": "80Gbps"}}`)
	s.await("/v1/hosts/a/devices/d/qps/2", "shaper: {status: enforced, applied_kbps: 740000..760000}")
}
