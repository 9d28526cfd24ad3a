package e2e

import "testing"

func TestTheFaultPartitionCutsOneHostOffUntilCleared(t *testing.T) {
	const cutOff, other = "/v1/hosts/h-1/devices/d", "/v1/hosts/h-2/devices/d"
	s := start(t, twoBusyHosts)
	s.put("a", capAll)
	s.fault(cutOff, "partition")
	s.await(cutOff, "connected: false")
	s.fault(cutOff, "agent_restart")

	s.do("PATCH /v1/policies/a", `{"rate": "2Gbps"}`)
	s.await(sim+other+"/qps/2", "rate_kbps: 2000000")
	s.awaitReports(other, 3)
	s.get(cutOff).has("connected: false")
	s.get(sim + cutOff + "/qps/2").has("rate_kbps: 1000000")

	s.do("DELETE "+sim+cutOff+"/faults", "")
	s.await("/v1/policies/a", "status: {state: enforced, qps.enforced: 4}")
	s.get(sim + cutOff + "/qps/2").has("rate_kbps: 2000000")
}
