package e2e

import (
	"fmt"
	"testing"
)

const (
	capTenantA = `{"device_selector": "driver=bnxt_re", "qp_selector": "tenant=a", "rate": "5Gbps"}`
	capAll     = `{"match_all": true, "rate": "1Gbps"}`
)

func TestACapIsConfirmedAndANewQPIsBornWithIt(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("a", capTenantA).is(201).has(`name: a, rate: 5Gbps, rate_kbps: 5000000, scope: qp, expires_at: null, revision: 1, status: {state: enforced,
		qps: {enforced: 4, exempt: 0, pending: 0, unsupported: 0, rejected: 0, overridden: 0}, hosts: {acknowledged: 2, waiting: 0, disconnected: 0}}`)
	s.get(gpu1 + "/qps/2").has(`host: gpu-1, device: bnxt_re0, qpn: 2, type: RC, state: RTS, labels: {tenant: a}, stale: false,
		shaper: {status: enforced, reason: "", policy: a, requested_kbps: 5000000, applied_policy: a, applied_kbps: 5000000, allocated: true}`)
	s.get(sim+gpu1+"/qps/2/debugfs").says("shaper allocated : 1", "5000000 kbps")
	s.get(gpu1 + "/qps/4").has(`shaper: {status: unmanaged, policy: "", applied_kbps: 0}`)
	s.get(sim + gpu1 + "/qps/4").has(`rate_kbps: 0, modifies: 0`)

	s.send("POST "+sim+gpu1+"/qps", `{"type": "RC", "labels": {"tenant": "a"}, "traffic": {"op": "write", "rate": "20Gbps"}}`).
		is(201).has(`qpn: 5, state: RTS, rate_kbps: 5000000, modifies: 1`)
	s.await(sim+gpu1+"/qps/5", "tx_bytes: 1..").has("unshaped_bytes: 0")
	s.await("/v1/policies/a", "status: {state: enforced, qps.enforced: 5}")
}

func TestWhatADeviceCannotLimitIsRefusedOrReported(t *testing.T) {
	s := start(t, mixedFleet)
	for driver, c := range map[string]struct{ device, example, reason string }{
		"mlx5": {mlx5, "store/mlx5_0", "qp_type"},
		"efa":  {cloud, "cloud/efa_0", "no_rate_limit_support"},
	} {
		body := `{"device_selector": "driver=` + driver + `", "qp_selector": "tenant=a", "rate": "5Gbps"`
		s.storesNothing(func() {
			s.send("PUT /v1/policies/p", body+"}").fails(422, c.example, "selector", "allow_partial", "clamp").has(fmt.Sprintf(
				`plan: {accepted: false, qps.unsupported: 1, groups: [{status: unsupported, reason: %s, qps: 1, devices: 1, examples: [%s]}]}`, c.reason, c.example))
		})
		s.put(driver, body+`, "allow_partial": true}`).has(`status: {state: partial, qps: {enforced: 0, unsupported: 1}}`)
		s.get(c.device + "/qps/2").has(`shaper: {status: unsupported, reason: ` + c.reason + `, requested_kbps: 5000000, applied_policy: "", applied_kbps: 0}`)
		s.get(sim + c.device + "/qps/2").has(`rate_kbps: 0, modifies: 0`)
	}
	s.send("PUT /v1/policies/none", `{"device_selector": "driver=efa", "qp_selector": "tenant=later", "rate": "1Gbps"}`).fails(422, "any QP")
}

func TestABurstIsSetOnMlx5AndRefusedOnBnxt(t *testing.T) {
	s := start(t, mixedFleet)
	const burst = `"rate": "2Gbps", "max_burst_bytes": 65536, "typical_packet_bytes": 1400}`
	s.put("video", `{"qp_selector": "type=RAW_PACKET", `+burst).has(`status: {state: enforced, qps.enforced: 2}`)
	s.get(mlx5 + "/qps/3").has(`shaper: {status: enforced, applied_kbps: 2000000, allocated: null}`)
	const shaped = `rate_kbps: 2000000, max_burst_bytes: 65536, typical_packet_bytes: 1400`
	s.get(sim + mlx5 + "/qps/3").has(shaped)
	s.do("POST "+sim+mlx5+"/qps", `{"type": "RAW_PACKET"}`).has(shaped)
	s.send("PUT /v1/policies/b", `{"qp_selector": "tenant=b", `+burst).fails(422, "max_burst_bytes").has(`plan.groups.*.reason: [burst_unsupported]`)
}

func TestPrecedence(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	for _, step := range []struct{ name, fields, winner, kbps string }{
		{"m", `"rate": "5Gbps"`, "m", "5000000"},
		{"z", `"rate": "2Gbps"`, "z", "2000000"},
		{"b", `"rate": "2Gbps"`, "b", "2000000"},
		{"low", `"rate": "1Gbps", "priority": -1`, "b", "2000000"},
		{"free", `"rate": "unlimited"`, "b", "2000000"},
		{"high", `"rate": "9Gbps", "priority": 1`, "high", "9000000"},
	} {
		s.put(step.name, `{"match_all": true, `+step.fields+`}`)
		s.get(dev + "/qps/2").has("shaper: {status: enforced, policy: " + step.winner + "}")
		s.get(sim + dev + "/qps/2").has("rate_kbps: " + step.kbps)
	}
	s.get("/v1/policies/m").has(`status: {state: idle, qps: {enforced: 0, overridden: 1}}`)
	s.remove("high")
	s.get(dev + "/qps/2").has("shaper: {policy: b, applied_kbps: 2000000}")
}

func TestAWinnerThatCannotHoldLeavesTheNextBestInForce(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	s.put("tiny", `{"match_all": true, "rate": "1Mbps", "allow_partial": true}`).has(`status: {state: degraded, qps.rejected: 1}`)
	s.put("base", capAll)
	s.get(dev + "/qps/2").has(`shaper: {status: rejected, reason: below_min, policy: tiny, requested_kbps: 1000, applied_policy: base, applied_kbps: 1000000}`)
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")
}

func TestClamp(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	for _, c := range []struct{ rate, reason, kbps string }{{"1Mbps", "below_min", "8000"}, {"200Gbps", "above_max", "100000000"}} {
		body := `{"match_all": true, "rate": "` + c.rate + `"`
		s.send("PUT /v1/policies/p", body+"}").fails(422, "clamp").has("plan.groups: [{status: rejected, reason: " + c.reason + "}]")
		s.put("p", body+`, "clamp": true}`).has("status.state: enforced")
		s.get(dev + "/qps/2").has("shaper: {status: enforced, reason: clamped, applied_kbps: " + c.kbps + "}")
		s.get(sim + dev + "/qps/2").has("rate_kbps: " + c.kbps)
	}
}

func TestLifting(t *testing.T) {
	onEachShaper(t, "", func(s *system) {
		reason := `""`
		kbps := "0"
		if s.get(dev).text("driver") == "bnxt_re" {
			reason = "lifted_to_max"
			kbps = "100000000"
		}
		lifted := func(status string) {
			s.t.Helper()
			s.get(dev + "/qps/2").has(fmt.Sprintf("shaper: {status: %s, reason: %s, applied_kbps: %s}", status, reason, kbps))
			s.get(sim + dev + "/qps/2").has("rate_kbps: " + kbps)
		}
		s.put("cap", capAll)
		s.put("free", `{"match_all": true, "rate": "unlimited", "priority": 1}`).has(`rate: unlimited, status: {state: enforced, qps.exempt: 1}`)
		lifted("exempt")
		s.remove("free")
		s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")
		s.remove("cap")
		lifted("unmanaged")
	})
}

func TestAnApplicationsOwnLimit(t *testing.T) {
	onEachShaper(t, "", func(s *system) {
		const qp = dev + "/qps/2"
		s.put("cap", capAll)
		s.modify(qp, `{"rate_kbps": 9000000}`)
		s.await(sim+qp, "rate_kbps: 1000000")

		s.modify(qp, `{"rate_kbps": 300000}`)
		s.await(qp, "shaper: {status: enforced, reason: application_lower, requested_kbps: 1000000, applied_kbps: 300000}")
		s.put("cap", `{"match_all": true, "rate": "100Mbps"}`)
		s.get(sim + qp).has("rate_kbps: 100000")
		s.remove("cap")
		s.get(sim + qp).has("rate_kbps: 300000")

		s.modify(qp, `{"rate_kbps": 9000000}`)
		s.await(qp, "shaper: {status: unmanaged, applied_kbps: 9000000}")
	})
}

func TestAQPGetsItsRateInTheFirstStateThatTakesOne(t *testing.T) {
	onEachShaper(t, "state: INIT", func(s *system) {
		const qp = dev + "/qps/2"
		states := map[string][]string{"bnxt_re": {"INIT", "RTR"}, "mlx5": {"INIT", "RTR", "RTS"}}[s.get(dev).text("driver")]
		s.put("cap", capAll).has("status: {state: enforced, qps: {pending: 1, enforced: 0}}, plan.qps.pending: 1")
		for i, next := range states[1:] {
			s.await(qp, "state: "+states[i]).has("shaper: {status: pending, reason: qp_state, applied_kbps: 0}")
			s.get(sim + qp).has("modifies: 0")
			s.modify(qp, `{"state": "`+next+`"}`)
		}
		s.get(sim + qp).has("rate_kbps: 1000000, modifies: 1, state: " + states[len(states)-1])
		s.await(qp, "shaper.status: enforced")
	})
}

func TestADeviceErrorIsRetried(t *testing.T) {
	onEachShaper(t, "", func(s *system) {
		s.put("cap", capAll)
		s.fault(dev, "command_timeout")
		s.put("cap", `{"match_all": true, "rate": "2Gbps"}`).has("status: {state: degraded, qps.pending: 1}")
		s.get(dev + "/qps/2").has("shaper: {status: pending, reason: device_error, requested_kbps: 2000000, applied_kbps: 1000000}")
		s.do("DELETE "+sim+dev+"/faults", "").is(204)
		s.await("/v1/policies/cap", "status.state: enforced")
		s.get(sim + dev + "/qps/2").has("rate_kbps: 2000000")
	})
}

func TestAFreedShaperGoesToAQPThatHadNone(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, rate_limit: {slots: 2}, qps: [{count: 3, type: RC}]"))
	s.send("PUT /v1/policies/cap", capAll).fails(422, "no shaper").has("plan.qps: {enforced: 2, rejected: 1}")
	s.put("cap", `{"match_all": true, "rate": "1Gbps", "allow_partial": true}`).has("status: {state: degraded, qps: {enforced: 2, rejected: 1}}")
	s.get("/v1/qps?status=rejected").has("items: [{qpn: 4, shaper: {reason: no_shaper, allocated: false, applied_kbps: 0}}]")
	s.get(sim + dev + "/qps/4/debugfs").says("shaper allocated : 0")
	s.get("/v1/policies/cap/groups").has("items: [{status: rejected, reason: no_shaper, qps: 1}, {status: enforced, qps: 2}]")

	s.send("DELETE "+sim+dev+"/qps/2", "").is(204)
	s.await("/v1/policies/cap", "status: {state: enforced, qps: {enforced: 2, rejected: 0}}")
	s.get(sim + dev + "/qps").has("items.*.rate_kbps: [1000000, 1000000]")
}

func TestAFullRateTable(t *testing.T) {
	s := start(t, oneDevice(`model: mlx5-cx6dx, rate_limit: {slots: 3}, qps: [
		{type: RAW_PACKET, labels: {n: a}}, {type: RAW_PACKET, labels: {n: b}}, {type: RAW_PACKET, labels: {n: c}}]`))
	s.put("a", `{"qp_selector": "n=a", "rate": "1Gbps"}`)
	s.put("b", `{"qp_selector": "n=b", "rate": "2Gbps"}`)
	s.send("PUT /v1/policies/c", `{"qp_selector": "n=c", "rate": "3Gbps"}`).fails(422, "rate table")
	s.put("c", `{"qp_selector": "n=c", "rate": "3Gbps", "allow_partial": true}`).has("status.state: degraded")
	s.get(dev + "/qps/4").has("shaper: {status: rejected, reason: rate_table_full, applied_kbps: 0}")

	// The entry that is kept free lets a rate change without passing through 0, so in one command.
	s.put("a", `{"qp_selector": "n=a", "rate": "4Gbps"}`).has("status.state: enforced")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 4000000, modifies: 2")

	s.put("b", `{"qp_selector": "n=b", "rate": "4Gbps"}`)
	s.get("/v1/policies/c" + wait).has("status.state: enforced")
	s.get(sim + dev + "/qps").has("items.*.rate_kbps: [4000000, 4000000, 3000000]")
}

func TestAPolicyThatSelectsNothingAppliesToWhatComesLater(t *testing.T) {
	s := start(t, "")
	s.put("cap", capAll).is(201).has("status.state: idle, warnings: [~selects no device]")
	s.simulate(oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	s.await("/v1/policies/cap", "status: {state: enforced, qps.enforced: 1}")

	// Nobody allowed this one, so it degrades the policy. That is still no reason to refuse what is unchanged.
	s.do("POST "+sim+dev+"/qps", `{"type": "UD"}`)
	s.await("/v1/policies/cap", "status: {state: degraded, qps.unsupported: 1}")
	s.put("cap", capAll).is(200).has("revision: 1")
	s.remove("cap")
	s.do("POST /v1/policies/cap/rollback"+wait, `{"revision": 1}`).has("status.state: degraded")
}

func TestARateThatMlx5StoredDuringAPauseIsPutBack(t *testing.T) {
	s := start(t, oneDevice("model: mlx5-cx6dx, qps: []"))
	s.put("p", `{"match_all": true, "rate": "1Gbps"}`)
	s.do("POST "+sim+dev+"/qps", `{"type": "RAW_PACKET", "state": "SQE"}`).has("qpn: 2, rate_kbps: 1000000")
	s.modify(dev+"/qps/2", `{"rate_kbps": 50000000}`)
	s.modify(dev+"/qps/2", `{"state": "RTS"}`)
	s.modify(dev+"/qps/2", `{"state": "RTS"}`) // this one applies the stored rate
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")
}
