package e2e

import (
	"testing"
)

// Agents leave the labels that no policy looks at out of their groups. Nothing that users see may show it.
func TestLabelsThatNoPolicyLooksAtAreSeenEverywhere(t *testing.T) {
	s := start(t, oneDevice(`model: bnxt-p7, qps: [
		{count: 2, type: RC, comm: train, labels: {tenant: a, job: one}, traffic: {op: write, rate: 2Gbps}},
		{count: 3, type: RC, comm: copy, labels: {tenant: a, job: two}, traffic: {op: write, rate: 5Gbps}}]`))
	s.put("tenant", `{"qp_selector": "tenant=a", "rate": "10Gbps"}`)
	s.get(dev + "/qps/4").has("comm: copy, labels: {tenant: a, job: two}, shaper.applied_policy: tenant")
	s.get("/v1/qps?qp_selector=job=one").has("items: [{qpn: 2, comm: train}, {qpn: 3}]")
	s.await("/v1/usage?by=job", "items: [{value: two, qps: 3, tx_kbps: 15000000..16000000}, {value: one, qps: 2}]")

	const byJob = `{"qp_selector": "job=two", "rate": "1Gbps", "priority": 1}`
	s.plan("job", byJob).has("changes.lowered: 3, qps.enforced: 3")
	s.plan("pools", `{"qp_selector": "tenant=a", "scope": "fleet", "per": "job", "rate": "1Gbps"}`).has("budgets: [{pools: 2, qps: 5}]")
	s.put("job", byJob).has("status: {state: enforced, qps.enforced: 3}")
	s.remove("job")
	s.get("/v1/qps?qp_selector=job=two").has("items.len: 3, items.0: {labels.job: two, shaper.applied_policy: tenant}")

	s.do("POST "+sim+dev+"/qps", `{"type": "RC", "labels": {"tenant": "a", "job": "three"}}`)
	s.await("/v1/qps?qp_selector=job=three", "items: [{qpn: 7}]")
	s.powerOff()
	s.plan("job", byJob).has("changes.lowered: 3")
}

// A host's like devices share one decoded table.
func TestAPlanTellsLikeDevicesApart(t *testing.T) {
	const qps = `model: bnxt-p7, qps: [{count: 2, type: RC, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}]`
	s := start(t, `hosts: [{name: h, devices: [{name: a, `+qps+`}, {name: b, `+qps+`}, {name: c, labels: {side: back}, `+qps+`}]}]`)
	s.put("p", `{"match_all": true, "rate": "50Gbps"}`)
	s.await("/v1/usage?by=type", "items: [{measured_qps: 6, tx_kbps: 60000000..62000000}]")
	s.plan("p", `{"match_all": true, "rate": "1Gbps"}`).has("traffic: {measured_qps: 6, after_kbps: 6000000}")
	s.plan("sides", `{"match_all": true, "scope": "fleet", "per": "side", "rate": "8Gbps"}`).has("traffic.after_kbps: 16000000")
}
