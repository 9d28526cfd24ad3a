package e2e

import (
	"fmt"
	"testing"
)

// escape starts a job of the user ann that is not under the pacer, on a card that cannot pace it.
func (s *system) escape(device, rate string) (qp string) {
	s.t.Helper()
	body := fmt.Sprintf(`{"type": "RC", "labels": {"user": "ann", "slurm_job": "77"}, "traffic": {"op": "write", "rate": %q}}`, rate)
	qp = device + "/qps/" + s.do("POST "+sim+device+"/qps", body).text("qpn")
	s.await(qp, "shaper.status: unsupported, tx_kbps: 1..")
	return qp
}

const annsPacedJob = "model: mlx5-cx7, qps: [{type: RC, pacer: true, labels: {user: ann}}]"

func TestAJobThatEscapesThePacerKeepsNoLimitFromBeingLowered(t *testing.T) {
	s := start(t, oneDevice(annsPacedJob))
	s.put("budget", `{"qp_selector": "user=ann", "rate": "8Gbps", "scope": "fleet"}`)
	s.put("loser", `{"qp_selector": "user=ann", "rate": "7Gbps"}`)
	s.put("winner", `{"qp_selector": "user=ann", "rate": "6Gbps"}`)
	s.escape(dev, "20Gbps")

	s.do("PATCH /v1/policies/budget"+wait, `{"rate": "4Gbps"}`).has("status: {state: degraded, qps: {enforced: 1, unsupported: 1}}").says("already")
	s.do("PATCH /v1/policies/loser"+wait, `{"rate": "1Gbps"}`).has("status.state: degraded")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")

	s.storesNothing(func() {
		s.send("PATCH /v1/policies/budget", `{"rate": "5Gbps"}`).fails(422)
		s.send("PUT /v1/policies/new", `{"qp_selector": "user=ann", "rate": "500Mbps"}`).fails(422)
	})
}

func TestALowerRateIsStillRefusedForWhatItBreaksItself(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("p", onBothGPUs("5Gbps"))
	s.put("partial", `{"qp_selector": "tenant=a", "rate": "5Gbps", "scope": "device", "allow_partial": true}`)
	s.storesNothing(func() {
		s.send("PATCH /v1/policies/p", `{"rate": "1kbps"}`).fails(422, "minimum")
		s.send("PATCH /v1/policies/p", `{"rate": "1Gbps", "device_selector": ""}`).fails(422)
		s.send("PATCH /v1/policies/partial", `{"rate": "1Gbps", "allow_partial": false}`).fails(422)
	})
}

func TestAJobThatSendsMoreThanAPolicyAllowsIsNamed(t *testing.T) {
	s := start(t, "hosts: [{name: h, count: 2, devices: [{name: d, "+annsPacedJob+"}]}]")
	const first, second = "/v1/hosts/h-1/devices/d", "/v1/hosts/h-2/devices/d"
	s.put("p", `{"qp_selector": "user=ann", "rate": "3Gbps", "scope": "fleet", "per": "user", "allow_partial": true}`)
	s.escape(first, "2Gbps")
	s.get("/v1/findings").has("items: []")

	// Only the two together pass the budget.
	qp := s.escape(second, "2Gbps")
	s.await("/v1/findings", "items: [{code: unlimited_traffic, severity: critical, host: h-1, device: d}, {host: h-2}]").says("slurm_job=77", "user=ann", `\"p\"`)
	// One host's findings still go by the whole pool, and leave the others' dates alone.
	since := s.get("/v1/findings").text("items.1.since")
	s.get("/v1/findings?host=h-1").has("items: [{code: unlimited_traffic, host: h-1}]")
	s.get("/v1/devices?limit=1").has("items: [{host: h-1, findings: [unlimited_traffic]}]")
	s.get("/v1/findings?host=h-2").says(since)
	s.get("/metrics").says(`qpacer_findings{code="unlimited_traffic",severity="critical"} 2`)

	s.put("p", `{"qp_selector": "user=ann", "rate": "3Gbps", "scope": "device", "allow_partial": true}`)
	s.await("/v1/findings", "items: []")
	s.put("p", `{"qp_selector": "user=ann", "rate": "1Gbps", "allow_partial": true}`)
	s.await("/v1/findings", "items.*.host: [h-1, h-2]")
	s.do("DELETE "+sim+qp, "")
	s.await("/v1/findings", "items.*.host: [h-1]")
}
