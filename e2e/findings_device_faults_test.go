package e2e

import "testing"

func TestAResetAndADeviceThatTakesNoCommandAreFindings(t *testing.T) {
	onEachShaper(t, flooding, func(s *system) {
		s.put("p", capAll)
		s.awaitReports(dev, 1)
		s.get("/v1/findings").has("items: []")

		s.fault(dev, "command_timeout")
		s.fault(dev, "firmware_reset")
		s.await("/v1/findings", `total: 2, items: [{code: device_failing, severity: critical, device: d, detail: ~QP 2}, {code: device_reset, severity: warning}]`)
		s.get("/v1/findings?severity=critical").has("total: 1, items: [{code: device_failing}]")
		s.get("/v1/devices").has("items: [{findings: [device_failing, device_reset]}]")
		s.get("/v1/findings?limit=1").has("total: 2, items.len: 1")
		s.get("/metrics").says(`qpacer_findings{code="device_failing",severity="critical"} 1`, `qpacer_findings{code="device_reset",severity="warning"} 1`)

		s.do("DELETE "+sim+dev+"/faults", "")
		s.await("/v1/findings", "items: [{code: device_reset}]")
	})
}

func TestALiftedLimitThatStillHoldsIsAFinding(t *testing.T) {
	s := start(t, oneDevice(`model: bnxt-p7, qps: [
		{type: RC, labels: {tenant: fast}, traffic: {op: write, rate: 125Gbps}}, {type: RC, labels: {tenant: slow}, traffic: {op: write, rate: 50Gbps}}]`))
	s.put("p", capAll)
	s.remove("p")
	s.await("/v1/findings", "items: [{code: residual_limit, severity: warning, device: d, detail: ~1 QP}]")
	s.await("/v1/usage?by=tenant", `items: [{value: fast, limited_qps: 1, residual_qps: 1, limit_kbps: 100000000}, {value: slow, limited_qps: 0, residual_qps: 0}]`)
	s.await(dev+"/qps/2/explain", "held_back_by: own_shaper, message: ~lifted")

	s.do("PATCH "+sim+dev+"/qps/2", `{"traffic": {"rate": "60Gbps"}}`)
	s.await("/v1/findings", "items: []")
}
