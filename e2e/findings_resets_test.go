package e2e

import "testing"

func TestAResetSaysWhetherTheLimitsAreBack(t *testing.T) {
	s := start(t, oneDevice(`model: bnxt-p7, qps: [{type: RC, count: 2}]`))
	s.put("p", capAll)
	s.fault(dev, "command_timeout")
	s.fault(dev, "firmware_reset")
	s.await("/v1/findings?code=device_reset", "items: [{detail: ~still do not hold on 2 QPs}]")
	s.do("DELETE "+sim+dev+"/faults", "")
	s.await("/v1/findings", "items: [{code: device_reset, detail: ~hold again}]")
}

func TestAResetThatTakesNoLimitIsNoFinding(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("p", `{"device_selector": "host=gpu-2", "rate": "1Gbps"}`)
	const limited = "/v1/hosts/gpu-2/devices/bnxt_re0"
	for _, device := range []string{gpu1, mlx5, limited} {
		s.fault(device, "firmware_reset")
	}
	s.await("/v1/findings?host=gpu-2", "items: [{code: device_reset}]")
	s.awaitReports(gpu1, 2)
	s.awaitReports(mlx5, 2)
	s.get("/v1/findings").has("items: [{host: gpu-2}]")
}
