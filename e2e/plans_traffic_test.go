package e2e

import (
	"testing"

	"qpacer/e2e/await"
)

func TestAPlanSaysWhatBecomesOfTheTraffic(t *testing.T) {
	// On each host, two QPs send 40.6 Gbps with their headers, one sends 1.01 and five are idle.
	s := start(t, `hosts: [{name: h, count: 2, devices: [{name: d, model: bnxt-p7, qps: [
		{count: 2, type: RC, labels: {tenant: a}, traffic: {op: write, rate: 40Gbps, message_bytes: 1048576}},
		{type: RC, labels: {tenant: a}, traffic: {op: write, rate: 1Gbps, message_bytes: 1048576}}, {count: 5, type: RC, labels: {tenant: a}},
		{type: RC, labels: {tenant: other}, traffic: {op: write, rate: 90Gbps}}]}]}]`)
	const (
		tenant  = `{"qp_selector": "tenant=a", `
		unheld  = "162000000..166500000"
		capped  = "81000000..83000000"
		noAlarm = "warnings.len: 1" // that bnxt_re cannot fully lift a limit
	)
	awaitTraffic := func(rate string) {
		t.Helper()
		s.await("/v1/usage?by=tenant&qp_selector=tenant=a", "items: [{measured_qps: 16, tx_kbps: "+rate+"}]")
	}
	// A report can come between reading the rates and planning, so a plan is asked for until it fits.
	wantPlan := func(line, body, pattern string) {
		t.Helper()
		await.Until(s.t, func() error { return s.do(line, body).field("plan").match(pattern) })
	}
	const put, remove = "PUT /v1/policies/p?dry_run=true", "DELETE /v1/policies/p?dry_run=true"
	awaitTraffic(unheld)
	wantPlan(put, tenant+`"rate": "20Gbps"}`, "traffic: {qps: 16, measured_qps: 16, before_kbps: "+unheld+", after_kbps: "+capped+"}, "+noAlarm)
	wantPlan(put, tenant+`"rate": "900Gbps", "scope": "fleet"}`, "traffic.after_kbps: "+unheld+", "+noAlarm)
	// The busy QPs get what the idle ones leave, and not only an equal share.
	wantPlan(put, tenant+`"rate": "100Gbps", "scope": "fleet"}`, "traffic.after_kbps: 99000000..100000000, "+noAlarm)
	wantPlan(put, tenant+`"rate": "30Gbps", "scope": "device"}`, "traffic.after_kbps: 59000000..60000000")
	wantPlan(put, tenant+`"rate": "900Mbps", "scope": "fleet"}`, "traffic.after_kbps: 899000..900000, warnings.0: ~at most 900Mbps")
	wantPlan(put, `{"qp_selector": "tenant=nobody", "rate": "1Gbps"}`, "traffic: {qps: 0, before_kbps: 0, after_kbps: 0}")
	// The other tenant's traffic does not hide the cut.
	wantPlan("POST /v1/apply?dry_run=true", `{"policies": [{"name": "wide", "qp_selector": "tenant=other", "rate": "95Gbps"}, `+
		tenant+`"name": "typo", "rate": "20Mbps"}]}`, `warnings.0: '~policy "typo" cuts'`)

	// The plan holds, and QPs at their limit may use all of a higher one.
	s.put("p", tenant+`"rate": "20Gbps"}`).has("plan.traffic.after_kbps: " + capped)
	awaitTraffic(capped)
	wantPlan(put, tenant+`"rate": "30Gbps"}`, "traffic: {before_kbps: "+capped+", after_kbps: 121000000..123000000}")
	wantPlan(remove, "", "traffic.after_kbps: 401000000..403000000")
	s.put("slow", `{"device_selector": "slow", "qp_selector": "tenant=other", "rate": "1Gbps"}`)
	wantPlan("PATCH /v1/hosts/h-1?dry_run=true", `{"labels": {"slow": "yes"}}`, "traffic: {qps: 1, after_kbps: 1000000}, warnings.0: ~cuts")

	s.powerOff()
	wantPlan(put, tenant+`"rate": "1Gbps"}`, "traffic: {qps: 16, measured_qps: 0, before_kbps: null, after_kbps: null}")
}
