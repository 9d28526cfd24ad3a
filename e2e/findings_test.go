package e2e

import (
	"fmt"
	"testing"

	"qpacer/e2e/await"
	"qpacer/internal/stream"
)

func TestStuckCountersAreNoticedUnderTrafficOnly(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, qps: [{type: RC, `+flooding+`}]}, {name: idle, model: bnxt-p7, qps: [{type: RC}]}]}]`)
	s.fault("/v1/hosts/h/devices/idle", "stats_length_mismatch")
	s.fault(dev, "stats_length_mismatch")
	s.await("/v1/findings", "items.len: 1..")
	frozen := s.get(dev + "/counters").text("ports.0.counters.tx_bytes")
	s.awaitReports(dev, 2)
	s.get("/v1/findings").has("items: [{code: counters_stuck, severity: warning, host: h, device: d, since: ~Z, detail: ~tx_bytes}]")
	s.get(dev + "/counters").has("ports.0.counters.tx_bytes: " + frozen)
	s.get(dev + "/qps/2").has("tx_kbps: 1..")

	s.do("DELETE "+sim+dev+"/faults", "")
	s.await("/v1/findings", "items: []")
}

func TestALeakingShaperIsNotCalledEnforced(t *testing.T) {
	onEachShaper(t, flooding, func(s *system) {
		s.put("p", capAll).has("status.state: enforced")
		s.fault(dev, "shaper_leak")
		s.await("/v1/policies/p", "status: {state: degraded, qps: {enforced: 0, rejected: 1}}")
		s.get(dev + "/qps/2/explain").has("qp.shaper: {status: rejected, reason: not_shaping}, held_back_by: nothing")
		s.get("/v1/findings?code=over_limit&host=h").has("items: [{severity: critical, device: d, detail: ~QP 2}]")
		s.get("/v1/findings?code=slots_low").has("items: []")
		s.get("/metrics").says(`qpacer_findings{code="over_limit",severity="critical"} 1`)

		s.do("DELETE "+sim+dev+"/faults", "")
		s.await("/v1/policies/p", "status.state: enforced")
		s.get("/v1/findings").has("items: []")
	})
}

func TestLimitsComeBackAfterAFirmwareReset(t *testing.T) {
	onEachShaper(t, flooding, func(s *system) {
		s.put("p", capAll)
		// A fall from here to 0 would pass for a wrap, were the reset not known.
		const high = 1<<32 - 100
		s.setCounter(dev, 1, "out_of_sequence", high)
		s.await(dev+"/counters", fmt.Sprint("ports.0.counters.out_of_sequence: ", high))

		s.fault(dev, "firmware_reset")
		s.await(sim+dev+"/qps/2", "rate_kbps: 1000000, modifies: 2..")
		s.awaitReports(dev, 1)
		s.await(dev+"/qps/2", "shaper.status: enforced, tx_kbps: 990000..1010000")
		s.get(sim + dev + "/counters").has("ports.0.counters.out_of_sequence: 0")
		s.get(dev + "/counters").has(fmt.Sprint("ports.0.counters.out_of_sequence: ", high))
	})
}

func TestSlotsLow(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, rate_limit: {slots: 10}, qps: [{count: 8, type: RC}]"))
	s.put("p", capAll)
	s.get("/v1/findings").has("items: []")
	qpn := s.do("POST "+sim+dev+"/qps", `{"type": "RC"}`).text("qpn")
	s.await("/v1/findings", "items: [{code: slots_low, device: d, detail: ~9 of 10}]")
	s.get(dev).has("slots_used: 9")
	s.do("DELETE "+sim+dev+"/qps/"+qpn, "")
	s.await("/v1/findings", "items: []")
}

func TestAHostThatComesBackDifferent(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, qps: [{type: RC}]}, {name: gone, model: bnxt-p7, qps: [{type: RC}]}]}]`)
	s.put("p", capAll)
	s.powerOff()
	s.simulate(oneDevice("model: bnxt-p7, rate_limit: {supported: false}, qps: [{type: RC}]"))
	s.await("/v1/findings", "items: [{code: capabilities_changed, device: d, detail: ~rate_limit}, {code: device_missing, device: gone}]")
	s.await("/v1/policies/p", "status: {state: degraded, qps: {enforced: 0, unsupported: 1}}")
	s.get("/v1/hosts/h/devices/gone").has("connected: false, missing: true, qps: 0")
	s.send("DELETE /v1/hosts/h/devices/gone", "").is(204)
	s.get("/v1/findings").has("items.*.code: [capabilities_changed]")
}

func TestASecondHostOfOneNameIsRefused(t *testing.T) {
	s := start(t, oneDevice("model: mlx5-cx7"))
	await.Until(s.t, func() error {
		_ = await.Receive(s.t, "the stream to end", s.connect("h", stream.Encode(greeting())))
		return s.get("/v1/findings").match("items: [{code: duplicate_host, severity: critical, host: h}]")
	})
	s.get(dev).has("connected: true, driver: mlx5")
}
