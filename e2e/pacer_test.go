package e2e

import "testing"

const pacedJob = `pacer: true, labels: {tenant: a}, traffic: {op: write, rate: 20Gbps, message_bytes: 1048576}`

func TestThePacerLimitsWhatTheDeviceCannot(t *testing.T) {
	for model, c := range map[string]struct{ qpType, mechanism, words string }{
		"mlx5-cx7": {"RC", "software", "5Gbps each, in software."},
		"efa":      {"SRD", "software", "5Gbps each, in software."},
		"bnxt-p5":  {"RC", "software", "5Gbps each, in software."},
		"bnxt-p7":  {"RC", "hardware", "5Gbps each."},
	} {
		t.Run(model, func(t *testing.T) {
			s := start(t, oneDevice("model: "+model+", qps: [{type: "+c.qpType+", "+pacedJob+"}]"))
			s.plan("a", capAll5).has("groups: [{status: enforced, mechanism: " + c.mechanism + "}]").says(c.words)
			s.put("a", capAll5).has("status: {state: enforced, qps.enforced: 1}")
			s.get(dev + "/qps/2").has("pacer: true, shaper: {status: enforced, applied_kbps: 5000000, mechanism: " + c.mechanism + "}")
			s.await(dev+"/qps/2", "tx_kbps: 4900000..5100000")

			s.do("POST "+sim+dev+"/qps", `{"type": "`+c.qpType+`", "pacer": true, "traffic": {"op": "write", "rate": "20Gbps"}}`).has("qpn: 3, rate_kbps: 5000000")
			s.await(sim+dev+"/qps/3", "tx_bytes: 1..").has("unshaped_bytes: 0")
			if c.mechanism == "software" {
				s.fault(dev, "firmware_reset")
				s.get(sim + dev + "/qps/2").has("rate_kbps: 5000000, modifies: 0")
				s.remove("a")
				s.await(sim+dev+"/qps/2", "rate_kbps: 0")
			}
		})
	}
}

const capAll5 = `{"match_all": true, "rate": "5Gbps"}`

func TestAPlanSaysThatASoftwareBurstIsAtLeastAMessage(t *testing.T) {
	s := start(t, oneDevice("model: mlx5-cx7, qps: [{type: RC, "+pacedJob+"}, {type: RAW_PACKET, "+pacedJob+"}]"))
	s.plan("a", `{"match_all": true, "rate": "5Gbps", "max_burst_bytes": 16800}`).
		has("warnings.len: 1").
		says("cannot hold a burst below one message where it limits in software (1 QP now)", "(16800)")

	inHardware := `{"qp_selector": "type=RAW_PACKET", "rate": "5Gbps", "max_burst_bytes": 16800}`
	s.plan("a", inHardware).has("warnings.len: 0")
	s.plan("a", capAll5).has("warnings.len: 0")
}

func TestARefusalNamesQpacerRun(t *testing.T) {
	s := start(t, mixedFleet)
	for _, driver := range []string{"mlx5", "efa"} {
		s.send("PUT /v1/policies/p", `{"device_selector": "driver=`+driver+`", "qp_selector": "tenant=a", "rate": "5Gbps"}`).fails(422, "qpacer run")
	}
}

func TestThePacerChargesAReadToTheReader(t *testing.T) {
	s := start(t, oneDevice(`model: mlx5-cx7, qps: [
		{type: RC, pacer: true, labels: {role: reader}, traffic: {op: read, rate: 20Gbps, message_bytes: 1048576}, peer: {host: h, device: d, qpn: 3}},
		{type: RC, pacer: true, labels: {role: source}}]`))
	s.put("source", `{"qp_selector": "role=source", "rate": "1Gbps"}`)
	s.awaitReports(dev, 2)
	s.await(dev+"/qps/2", "rx_kbps: 19000000..")
	s.get(dev + "/qps/2/explain").has("held_back_by: nothing")

	s.put("reader", `{"qp_selector": "role=reader", "rate": "5Gbps"}`)
	s.await(dev+"/qps/2", "tx_kbps: 4900000..5100000, rx_kbps: 4900000..5100000")
	s.await(dev+"/qps/2/explain", "held_back_by: own_shaper").says("The pacer holds it back")
}

func TestAnApplicationThatGoesRoundThePacerIsReported(t *testing.T) {
	s := start(t, oneDevice("model: mlx5-cx7, qps: [{type: RC, "+pacedJob+"}]"))
	s.put("a", capAll5)
	s.fault(dev, "shaper_leak")
	s.await(dev+"/qps/2", "shaper: {status: rejected, reason: not_shaping, mechanism: software}")
	s.get(dev + "/qps/2/explain").says("goes round the pacer")
	s.await("/v1/findings", "items.*.code: [over_limit]").says("goes round the pacer")
}
