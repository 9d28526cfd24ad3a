package e2e

import (
	"os"
	"strings"
	"testing"

	"qpacer/internal/inventory/inventorytest"
)

func toolOutput(s *system, file string) string {
	text, err := os.ReadFile("../internal/inventory/testdata/" + file)
	s.must(err)
	return string(text)
}

func TestSeveralHostsAreNotImportedAsOne(t *testing.T) {
	s := start(t, "")
	s.storesNothing(func() {
		s.send("POST /v1/hosts/lab/import", toolOutput(s, "two-hosts.txt")).fails(400, "alpha", "beta", "qpacer import FILE")
	})
}

func TestARenamedCardStaysOneDevice(t *testing.T) {
	s := start(t, "")
	s.do("POST /v1/hosts/lab/import", toolOutput(s, "renamed-before.txt")+"link bnxt_re0/1 lqpn 9 type RC state RTS pid 7 comm job \nlink bnxt_re0/1 tx_bytes 5 \n")
	s.do("PATCH "+imported, `{"labels": {"rail": "0"}, "capabilities": {"rate_limit": {"slots": 16}}}`)
	s.storesNothing(func() { s.do("POST /v1/hosts/lab/import?dry_run=true", toolOutput(s, "renamed.txt")) })
	s.send("POST /v1/hosts/lab/import", toolOutput(s, "renamed.txt")).is(200).has("warnings: [~bnxt_re0 is now named rocep1s0]")
	const kept = `qps: 1, labels: {rail: "0"}, capabilities.rate_limit.slots: 16`
	s.get("/v1/devices").has("items: [{name: rocep1s0, " + kept + "}]")
	s.get("/v1/hosts/lab/devices/rocep1s0/counters").has("ports.0.counters.tx_bytes: 5")

	// Two cards that trade names each keep their own.
	other := strings.ReplaceAll(toolOutput(s, "renamed-before.txt"), "0000:0001", "0000:0002")
	s.do("POST /v1/hosts/lab/import", other)
	s.do("POST /v1/hosts/lab/import", strings.NewReplacer("bnxt_re0", "rocep1s0", "rocep1s0", "bnxt_re0").Replace(other+toolOutput(s, "renamed.txt")))
	s.get("/v1/devices").has("items: [{name: bnxt_re0, " + kept + "}, {name: rocep1s0, qps: 0, labels.rail: absent}]")

	// Functions of one card may share its GUID.
	s.do("POST /v1/hosts/twins/import", toolOutput(s, "renamed-before.txt")+toolOutput(s, "renamed.txt"))
	s.storesNothing(func() { s.do("POST /v1/hosts/twins/import", toolOutput(s, "renamed.txt")) })
}

func TestPatchMergesCapabilities(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7"))
	card := inventorytest.Mlx5()
	const device, policy = "/v1/hosts/lab/devices/rocep94s0", `{"device_selector": "host=lab", "qp_selector": "type=RAW_PACKET", "rate": "1Gbps", "max_burst_bytes": 4096}`
	s.do("POST /v1/hosts/lab/import", card.Devinfo()+inventorytest.QPListing(card))
	s.put("p", policy).says("PATCH", "capabilities.rate_limit.burst")
	s.get("/v1/nvme/queue-depth?initiator=lab/rocep94s0&target=h/d&requested=1024").has("upstream.depth: 128, assumption: ~PATCH")

	const patch = `{"capabilities": {"rate_limit": {"burst": true}, "integrity_offload": false, "max_ah": null}}`
	const merged = `source: imported, qps: 1, firmware: 22.40.1000,
		capabilities: {max_qp: 131072, max_ah: null, rate_limit: {supported: true, max_kbps: 100000000, qp_types: [RAW_PACKET], burst: true}}`
	s.storesNothing(func() { s.send("PATCH "+device+"?dry_run=true", patch).is(200).has(merged) })
	s.send("PATCH "+device, patch).is(200).has(merged).has("plan.groups: [{policy: p, status: enforced}]")
	s.get(device).has(merged)
	s.get("/v1/nvme/queue-depth?initiator=lab/rocep94s0&target=h/d&requested=1024").has("upstream.depth: 256")
	s.do("POST /v1/hosts/lab/import", card.Devinfo())
	s.get(device).has("capabilities.rate_limit.burst: true")

	s.do("PUT /v1/hosts/shop/devices/d", `{"driver": "mlx5"}`)
	s.storesNothing(func() {
		s.do("PATCH "+device, `{"capabilities": {"rate_limit": {"qp_types": ["raw_packet"]}}}`)
		s.send("PATCH "+dev, patch).fails(409, "agent")
		s.send("PATCH "+device, `{}`).fails(400, "labels", "capabilities")
		s.send("PATCH "+device, `{"capabilities": null}`).fails(400, "capabilities")
		s.send("PATCH "+device, `{"capabilities": {"rate_limit": {"min_kbps": 200000000}}}`).fails(400, "capabilities.rate_limit.min_kbps")
		// Each of these would store the card as unable to limit anything.
		s.send("PATCH /v1/hosts/shop/devices/d", patch).fails(400, "capabilities.rate_limit.supported")
		s.send("PUT "+device, `{"driver": "mlx5", "capabilities": {"rate_limit": {"burst": true}}}`).fails(400, "capabilities.rate_limit.supported")
	})
}

func TestADeviceThatJavaScriptRoundedCanBePutBack(t *testing.T) {
	s := start(t, "")
	s.do("POST /v1/hosts/lab/import", inventorytest.BnxtRe().Devinfo())
	rounded := strings.Replace(s.get(imported).body, "18446744073709551615", "18446744073709552000", 1)
	s.send("PUT "+imported, rounded).is(200).says(`"max_mr_size":18446744073709551615`)
}

func TestPlansOnRealHostsNames(t *testing.T) {
	s := start(t, "")
	old := inventorytest.BnxtRe()
	old.MinKbps = 0
	old.MaxKbps = 0
	s.do("POST /v1/hosts/old/import", old.Devinfo())
	s.do("POST /v1/hosts/lab/import", toolOutput(s, "comm.txt"))
	s.do("POST /v1/hosts/nvme/import", toolOutput(s, "kernel-qp.txt"))
	plan := func(devices, qps string) *answer {
		return s.plan("p", `{"device_selector": "`+devices+`", "qp_selector": "`+qps+`", "rate": "1Gbps"}`)
	}
	plan("host=old", "").has("groups: [{reason: no_rate_limit_support, message: ~rdma-core 62}]")
	plan("host=lab,driver=BNXT_RE,model in (BNXT-P7)", "comm=VLLM__Worker_TP,type!=gsi").has("groups: [{status: enforced, qps: 1}]")
	plan("host=nvme", "!comm").has("groups: [{reason: kernel_owned, qps: 1}]")
	for _, raw := range []string{"comm=VLLM::Worker_TP", "type=RC,comm in (a, VLLM::Worker_TP)"} {
		s.send("PUT /v1/policies/p", `{"qp_selector": "`+raw+`", "rate": "1Gbps"}`).fails(400, "VLLM__Worker_TP")
	}
}

func TestGaugesAreGaugesInTheMetrics(t *testing.T) {
	card := inventorytest.BnxtRe()
	card.Counters = map[string]string{"ports/1/hw_counters/active_qps": "100", `ports/1/hw_counters/Up,"32"`: "7"}
	s, machine := observe(t, card)
	s.await(observed+"/counters", "ports.0.counters.active_qps: 100")
	machine.Write(machine.DevicePath(card.Name, "ports/1/hw_counters/active_qps"), "80")
	s.await(observed+"/counters", "ports.0.counters.active_qps: 80")
	const port = `{host="real",device="bnxt_re0",port="1",role="uplink",name=`
	metrics := s.get("/metrics")
	metrics.says("# TYPE qpacer_port_hw_level gauge\nqpacer_port_hw_level"+port+`"active_qps"} 80`, "qpacer_port_hw_total"+port+`"Up,\"32\""} 7`)
	if strings.Count(metrics.body, "active_qps\"") != 1 {
		t.Error("active_qps is also a counter")
	}
}

func TestASaturatedCounterIsAFinding(t *testing.T) {
	card := inventorytest.Mlx5()
	card.Counters = map[string]string{"ports/1/counters/port_xmit_data": "4294967295", "ports/1/counters/link_downed": "255"}
	s, machine := observe(t, inventorytest.BnxtRe(), card)
	const counters = "/v1/hosts/real/devices/rocep94s0/counters"
	s.await("/v1/findings?code=counter_saturated", "items: [{severity: warning, device: rocep94s0, detail: ~port_xmit_data on port 1}]")
	s.get(counters).has("ports.0.saturated: [link_downed, port_xmit_data]")

	machine.Write(machine.DevicePath(card.Name, "ports/1/counters_ext/port_xmit_data_64"), "90000001000")
	machine.Write(machine.DevicePath(card.Name, "ports/1/counters/link_downed"), "0")
	s.await(counters, "ports.0: {xmit_bytes: 360000004000, saturated: absent, counters.link_downed: 255}")
	s.get("/v1/findings").has("items: []")
}
