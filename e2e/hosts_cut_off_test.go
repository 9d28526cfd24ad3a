package e2e

import "testing"

// cutOff parts the host of a device from the server, and waits until the server knows.
func (s *system) cutOff(device string) {
	s.t.Helper()
	s.fault(device, "partition")
	s.await(device, "connected: false")
}

// onBothGPUs is a cap on two QPs of gpu-1 and two of gpu-2.
func onBothGPUs(rate string) string {
	return `{"device_selector": "rack=r1", "qp_selector": "tenant=a", "rate": "` + rate + `"}`
}

func TestACutOffHostIsEnforcedOnlyAtTheRateThatItConfirmed(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("p", onBothGPUs("5Gbps"))
	s.cutOff(gpu1)

	s.do("PUT /v1/policies/other", `{"qp_selector": "tenant=b", "rate": "1Gbps"}`)
	s.get("/v1/policies/p").has("status: {state: degraded, qps: {enforced: 4, pending: 0}}")
	s.plan("p", onBothGPUs("5Gbps")).has("qps: {enforced: 4, pending: 0}")

	const halfConfirmed = "[{status: pending, reason: unconfirmed, qps: 2, examples: [gpu-1/bnxt_re0]}, {status: enforced, qps: 2}]"
	s.do("PUT /v1/policies/p", onBothGPUs("1Gbps")).has("plan: {qps: {enforced: 2, pending: 2}, groups: " + halfConfirmed + "}")
	s.await("/v1/policies/p", "status: {state: degraded, qps: {enforced: 2, pending: 2}}")
	s.get("/v1/policies/p/groups").has("items: " + halfConfirmed)

	s.do("DELETE "+sim+gpu1+"/faults", "")
	s.await("/v1/policies/p", "status: {state: enforced, qps: {enforced: 4, pending: 0}}")
}

func TestADrainedHostIsInNoGroupAndStillHoldsItsLimit(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("p", onBothGPUs("5Gbps"))
	s.cutOff(gpu1)
	s.do("PATCH /v1/hosts/gpu-1", `{"maintenance": true}`)

	const onlyGPU2 = "[{status: enforced, qps: 2, examples: [gpu-2/bnxt_re0]}]"
	changed := s.put("p", onBothGPUs("1Gbps")).has("status: {state: enforced, qps.enforced: 2, hosts.maintenance: 1}")
	changed.has("plan: {qps.enforced: 2, changes.lowered: 2, groups: " + onlyGPU2 + "}").says("1 host in maintenance")
	s.get("/v1/policies/p/groups").has("items: " + onlyGPU2)
	s.plan("q", `{"device_selector": "host=gpu-1", "rate": "1Gbps"}`).has("accepted: true, groups: [], warnings: [~maintenance]")

	s.remove("p")
	s.get("/v1/policies/p/holders").has("items: [{host: gpu-1, reason: maintenance, qps: 2}]")
	s.get(sim + gpu1 + "/qps/2").has("rate_kbps: 5000000")

	s.do("DELETE "+sim+gpu1+"/faults", "")
	s.await("/v1/policies/p/holders", "items: []")
}
