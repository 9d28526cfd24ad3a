package e2e

import "testing"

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
