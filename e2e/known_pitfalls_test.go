package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"qpacer/e2e/await"
	"qpacer/internal/inventory/inventorytest"
)

// Each test here is a fault that users of a similar tool have reported.

const flooding = "traffic: {rate: 80Gbps, message_bytes: 1048576}"

// awaitBytesPerSecond waits until a QP has sent at a rate, within 1%, by the test's own clock.
func (s *system) awaitBytesPerSecond(qp string, want float64) {
	s.t.Helper()
	type reading struct {
		before, after time.Time
		bytes         float64
	}
	read := func() (r reading) {
		r.before = time.Now()
		r.bytes = s.get(sim + qp).number("tx_bytes")
		r.after = time.Now()
		return r
	}
	first := read()
	await.Until(s.t, func() error {
		last := read()
		sent := last.bytes - first.bytes
		lowest := sent / last.after.Sub(first.before).Seconds()
		highest := sent / last.before.Sub(first.after).Seconds()
		if lowest >= 0.99*want && highest <= 1.01*want {
			return nil
		}
		if last.after.Sub(last.before) < first.after.Sub(first.before)/2 { // a slow first reading would blur every result
			first = last
		}
		return fmt.Errorf("it sends %.0f to %.0f B/s, want %.0f", lowest, highest, want)
	})
}

func TestPitfallALargeRateOverflows(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC, "+flooding+"}]"))
	s.put("p", `{"match_all": true, "rate_kbps": 40960000}`)
	s.awaitBytesPerSecond(dev+"/qps/2", 5_120_000_000)
	s.storesNothing(func() {
		s.send("PUT /v1/policies/p", `{"match_all": true, "rate_kbps": 4294967296, "clamp": true}`).fails(400, "rate", "32-bit")
	})
	s.send("POST "+sim+dev+"/qps/2/modify", `{"rate_kbps": 4294967296}`).fails(400, "rate_kbps")
}

func TestPitfallCapabilityIsAssumedFromTheModel(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: able, model: mlx5-cx6dx, qps: [{type: RAW_PACKET}]},
		{name: unable, model: mlx5-cx6dx, rate_limit: {supported: false}, qps: [{type: RAW_PACKET}]}]}]`)
	s.send("PUT /v1/policies/p", capAll).fails(422, "h/unable")
	s.put("p", `{"match_all": true, "rate": "1Gbps", "allow_partial": true}`)
	s.get("/v1/qps").has(`items: [{device: able, shaper.status: enforced}, {device: unable, shaper.reason: no_rate_limit_support}]`)
}

func TestPitfallAKiloIs1024(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC, traffic: {rate: 1Gbps, message_bytes: 256}}]"))
	s.put("p", `{"match_all": true, "rate": "10000kbps"}`).has("rate_kbps: 10000")
	s.get("/metrics").says(`qpacer_policy_rate_bytes_per_second{policy="p",scope="qp"} 1.25e+06`)
	s.awaitBytesPerSecond(dev+"/qps/2", 1_250_000)
}

func TestPitfallPortDataIsScaledByLanes(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: narrow, model: mlx5-cx5, link_kbps: 25000000}, {name: wide, model: bnxt-p7}]}]`)
	for _, name := range []string{"narrow", "wide"} {
		device := "/v1/hosts/h/devices/" + name
		s.setCounter(device, 1, "port_xmit_data", 1000)
		s.await(device+"/counters", "ports.0.counters.port_xmit_data: 1000").has("ports.0.xmit_bytes: 4000")
		s.get("/metrics").says(`qpacer_port_data_bytes_total{host="h",device="` + name + `",port="1",role="uplink",direction="transmit"} 4000`)
	}
}

func TestPitfallOneUnreadableCounterLosesAll(t *testing.T) {
	card := inventorytest.BnxtRe()
	card.Counters = map[string]string{"ports/1/counters/symbol_error": "N/A (no PMA)", "ports/1/counters/link_downed": "42"}
	s, _ := observe(t, card)
	s.await(observed+"/counters", "ports.0.counters: {link_downed: 42, symbol_error: absent}")
}

func TestPitfallAMissingCounterIsShownAsZero(t *testing.T) {
	s := start(t, oneDevice("model: mlx5-cx5"))
	s.await(dev+"/counters", "ports.0.counters.out_of_buffer: 0").has("ports.0.counters.tx_bytes: absent")
	if metrics := s.get("/metrics").body; strings.Contains(metrics, `name="tx_bytes"`) || !strings.Contains(metrics, `name="out_of_buffer"`) {
		t.Error("the metrics should have out_of_buffer, and no tx_bytes")
	}
}

func TestPitfallARefusedRateIsResentForEver(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, rate_limit: {slots: 1}, qps: [{count: 2, type: RC}]"))
	s.put("p", `{"match_all": true, "rate": "1Gbps", "allow_partial": true}`).has("status.qps.rejected: 1")
	sent := s.get(sim + dev + "/qps").field("items.*.modifies").body
	s.put("unrelated", `{"qp_selector": "tenant=other", "rate": "2Gbps"}`)
	s.awaitReports(dev, 5)
	s.get(sim + dev + "/qps").has("items.*.modifies: " + sent)
}

func TestPitfallAnEmptyStartIsTakenAsIntent(t *testing.T) {
	onEachShaper(t, flooding, func(s *system) {
		s.put("p", capAll)
		const limited = "rate_kbps: 1000000, unshaped_bytes: "
		unshaped := s.get(sim + dev + "/qps/2").text("unshaped_bytes")
		s.stopServer()
		s.fault(dev, "agent_restart")
		s.get(sim + dev + "/qps/2").has(limited + unshaped)
		s.serve()
		s.await("/v1/policies/p", "status.state: enforced")
		s.get(sim + dev + "/qps/2").has(limited + unshaped + ", modifies: 1")
	})
}
