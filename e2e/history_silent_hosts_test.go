package e2e

import (
	"testing"
	"time"
)

const (
	// threeSenders each have one QP of the tenant a, which wants 50 Gbps.
	threeSenders = `hosts: [{name: gpu, count: 3, devices: [{name: d, model: bnxt-p7, qps: [
		{type: RC, labels: {tenant: a}, traffic: {op: write, rate: 50Gbps, message_bytes: 1048576}}]}]}]`
	thirdSender = "/v1/hosts/gpu-3/devices/d"
)

func TestABudgetSaysWhatItsUseLeavesOut(t *testing.T) {
	s := start(t, threeSenders)
	const share = "39000000..41000000"
	s.put("b", `{"match_all": true, "rate": "120Gbps", "scope": "fleet", "share_by": "tenant"}`)
	s.await("/v1/policies/b/grants", "items.*.used_kbps: ["+share+", "+share+", "+share+"]")
	s.get("/v1/policies/b").has("status: {stale_qps: 0, stale_kbps: 0}")

	// The third is cut off before it has lowered its limit to a new grant.
	s.fault(thirdSender, "command_timeout")
	for range 9 {
		s.do("POST "+sim+"/v1/hosts/gpu-1/devices/d/qps", `{"type": "RC", "labels": {"tenant": "a"}, "traffic": {"op": "write", "rate": "50Gbps"}}`)
	}
	s.await("/v1/policies/b/grants", "items.2.granted_kbps: 1..20000000")
	s.fault(thirdSender, "partition")
	s.await(thirdSender, "connected: false")
	s.get("/v1/policies/b/grants").has("items.2: {granted_kbps: " + share + ", in_force_kbps: " + share + ", used_kbps: null}")
	for range 2 {
		s.get("/v1/policies/b").has("status: {stale_qps: 1, stale_kbps: " + share + "}")
		s.get("/v1/policies/b/pools").has("items: [{stale_qps: 1}]")
		s.get("/metrics").says(`qpacer_budget_stale_qps{policy="b"} 1`)
		s.do("PATCH /v1/hosts/gpu-3", `{"maintenance": true}`)
	}
}

func TestHistorySaysWhichHostsItLeavesOut(t *testing.T) {
	s := start(t, threeSenders)
	s.do("POST "+sim+thirdSender+"/qps", `{"type": "RC", "labels": {"tenant": "alone"}, "traffic": {"op": "write", "rate": "1Gbps"}}`)
	s.put("cap", `{"qp_selector": "tenant=a", "rate": "40Gbps"}`)
	s.await("/v1/history?by=policy", "items: [{limit_kbps: 110000000..}]")
	s.await("/v1/history?points=false", "items: [{value: a, missing: absent, estimated: false}, {value: alone}]")

	s.fault(thirdSender, "partition")
	s.await(thirdSender, "connected: false")
	const lacksIt = "estimated: true, missing: {hosts: 1, names: [gpu-3], ongoing: true}"
	s.get("/v1/history?by=policy&points=false").has("items: [{" + lacksIt + "}]")
	// A tenant that has no other host is listed too, and not taken to be idle.
	since := "/v1/history?from=" + time.Now().UTC().Add(10*time.Second).Format(time.RFC3339) + "&to=2100-01-01T00:00:00Z"
	s.await(since, "items: [{value: a, "+lacksIt+"}, {value: alone, tx_bytes: 0, "+lacksIt+"}]")
	s.do("PATCH /v1/hosts/gpu-3", `{"maintenance": true}`)
	s.await(since+"&tenant=a", "items.0: {points.0: {gap: true, tx_kbps: 79000000..81000000}, "+lacksIt+"}")

	s.do("DELETE "+sim+thirdSender+"/faults", "")
	s.await(since+"&tenant=a", "items.0: {missing: absent, gap_bytes: 1.., points.0.gap: true}")
}
