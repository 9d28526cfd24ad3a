package e2e

import (
	"fmt"
	"testing"
)

func TestMeasuredRatesAndUsage(t *testing.T) {
	s := start(t, `hosts: [{name: h, count: 2, labels: {rack: r1}, devices: [{name: d, model: bnxt-p7, qps: [
		{count: 2, type: RC, labels: {tenant: loud}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}},
		{type: RC, labels: {tenant: quiet}, traffic: {op: write, rate: 3Gbps, message_bytes: 1048576}}, {type: RC}]}]}]`)
	const qp = "/v1/hosts/h-1/devices/d/qps/2"
	s.await(qp, "tx_kbps: 10100000..10200000") // the payload and its headers
	s.await("/v1/usage?by=tenant", `items: [{value: loud, qps: 4, tx_kbps: 40400000..40800000}, {value: quiet, qps: 2}, {value: "", qps: 2, tx_kbps: 0}]`)
	s.put("p", `{"qp_selector": "tenant=loud", "rate": "1Gbps"}`)
	s.await(qp, "tx_kbps: 995000..1005000")
	s.await("/v1/usage?by=tenant", `items: [{value: quiet, limited_qps: 0}, {value: loud, tx_kbps: 3980000..4020000, limited_qps: 4, limit_kbps: 4000000}, {value: ""}]`)
	s.get("/v1/usage?by=rack").has("items: [{value: r1, qps: 8}]")

	s.do("PATCH "+sim+qp, `{"traffic": null}`)
	s.await(qp, "tx_kbps: 0")
	s.get("/v1/findings").has("items: []")
	s.powerOff()
	s.get("/v1/usage?by=rack").has("items: [{qps: 8, tx_kbps: null}]")
}

func TestAReadIsLimitedAtTheResponder(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, qps: [{type: RC}]}]}, {name: source, devices: [{name: d, model: bnxt-p7, qps: [{type: RC}]}]}]`)
	const reader, source = dev + "/qps/2", "/v1/hosts/source/devices/d/qps/2"
	s.put("reader", `{"device_selector": "host=h", "rate": "100Mbps"}`)
	s.do("PATCH "+sim+reader, `{"traffic": {"op": "read", "rate": "20Gbps", "message_bytes": 1048576}, "peer": {"host": "source", "device": "d", "qpn": 2}}`)
	s.await(reader, "rx_kbps: 20000000..20500000, tx_kbps: 1..10000, peer: {host: source, device: d, qpn: 2}")
	s.get(reader + "/explain").has("held_back_by: nothing")

	s.put("source", `{"device_selector": "host=source", "rate": "2Gbps"}`)
	s.await(source, "tx_kbps: 1990000..2010000")
	s.await(reader+"/explain", "qp.rx_kbps: 1990000..2010000, held_back_by: peer_shaper").has("peer: {host: source, shaper.applied_policy: source}, message: ~source/d")
}

func TestACounterKeepsCountingPastAWrapOrAReset(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: bits32, model: mlx5-cx6dx}, {name: bits64, model: bnxt-p7}]}]`)
	for _, step := range []struct {
		device, counter string
		raw, total      uint64
	}{
		{"bits32", "out_of_sequence", 1<<32 - 10, 1<<32 - 10},
		{"bits32", "out_of_sequence", 5, 1<<32 + 5},
		{"bits32", "out_of_sequence", 900, 1<<32 + 900},
		{"bits32", "out_of_sequence", 1, 1<<32 + 901},
		{"bits64", "tx_bytes", 9000, 9000},
		{"bits64", "tx_bytes", 100, 9100},
	} {
		device := "/v1/hosts/h/devices/" + step.device
		counter := "ports.0.counters." + step.counter + ": "
		s.setCounter(device, 1, step.counter, step.raw)
		s.await(device+"/counters", fmt.Sprint(counter, step.total))
		s.get(sim + device + "/counters").has(fmt.Sprint(counter, step.raw))
	}
}

func TestRepresentorsKeepTheirOwnCounters(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [
		{name: d, model: mlx5-cx6dx, representors: 2, qps: [{type: RC, vf: 1}]},
		{name: blind, model: mlx5-cx6dx, representors: 1, vport_counters: false},
		{name: writer, model: bnxt-p7, qps: [{type: RC, traffic: {op: write, rate: 1Gbps}, peer: {host: h, device: d, qpn: 2}}]}]}]`)
	s.await(dev+"/counters", "ports.2.counters.vport_rx_write_requests: 1..").has(`device: {rx_write_requests: 0, vport_rx_write_requests: absent}, ports: [
		{port: 1, role: uplink}, {port: 2, role: representor, counters: {vport_rx_write_requests: 0, rx_write_requests: absent}}, {port: 3, role: representor}]`)
	s.await("/v1/hosts/h/devices/blind/counters", "ports.1.role: representor").has("ports.1.counters.vport_rx_write_requests: absent")
	s.get("/metrics").says(`qpacer_port_hw_total{host="h",device="d",port="2",role="representor",name="vport_rx_write_requests"} 0`)
}

func TestEFAsCountersComeFromItsAdminQueue(t *testing.T) {
	s := start(t, oneDevice("model: efa, max_pd: 2, qps: [{type: SRD, traffic: {rate: 1Gbps}}]"))
	s.get(dev).has("capabilities.max_pd: 2")
	s.await(dev+"/counters", "device.submitted_cmds: 1.., ports.0.counters: {tx_bytes: 1.., send_wrs: 1..}")
	s.do("POST "+sim+dev+"/admin", `{"opcode": "ALLOC_PD"}`).has(`status: SUCCESS, errno: "", pd: 2`)
	s.do("POST "+sim+dev+"/admin", `{"opcode": "ALLOC_PD"}`).has("status: RESOURCE_ALLOCATION_FAILURE, errno: ENOMEM")
	s.await(dev+"/counters", "device.cmds_err: 1")

	s.fault(dev, "command_timeout")
	s.await(dev+"/counters", "ports.0.counters.tx_bytes: absent")
	s.do("DELETE "+sim+dev+"/faults", "")
	s.await(dev+"/counters", "ports.0.counters.tx_bytes: 1..")
}

func TestQueueDepth(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [{name: bnxt, model: bnxt-p7}, {name: mlx5, model: mlx5-cx7}, {name: efa, model: efa},
		{name: small, model: bnxt-p7, max_qp_wr: 803}, {name: shallow, model: bnxt-p7, max_qp_wr: 128},
		{name: least, model: bnxt-p7, max_qp_wr: 8}, {name: tiny, model: bnxt-p7, max_qp_wr: 7}]}]`)
	s.do("PUT /v1/hosts/h/devices/unknown", `{"driver": "mlx5"}`)
	depth := func(initiator, target, query string) *answer {
		return s.send("GET /v1/nvme/queue-depth?initiator=h/"+initiator+"&target=h/"+target+query, "")
	}
	depth("bnxt", "mlx5", "").has("by_capability: {depth: 128, sqsize: 127, limited_by: requested}, upstream: {depth: 128, sqsize: 127, limited_by: requested}")
	depth("bnxt", "mlx5", "&requested=1024").has("by_capability.depth: 1024, upstream: {depth: 256, sqsize: 255, limited_by: upstream_max}")
	depth("bnxt", "mlx5", "&requested=1024&metadata=true").has("upstream: {depth: 128, limited_by: metadata}")
	depth("mlx5", "bnxt", "&requested=1024").has("upstream: {depth: 128, limited_by: initiator_integrity_offload}")
	depth("small", "bnxt", "&requested=1024").has("by_capability: {depth: 200, limited_by: initiator_max_qp_wr}")
	depth("bnxt", "shallow", "&requested=128").has("by_capability: {depth: 32, sqsize: 31, limited_by: target_max_qp_wr}")
	depth("bnxt", "least", "").has("by_capability: {depth: 2, sqsize: 1}")
	depth("bnxt", "tiny", "").fails(422, "target", "max_qp_wr")
	depth("efa", "bnxt", "").fails(422, "initiator", "RC")
	depth("bnxt", "unknown", "").fails(422, "unknown")
	depth("bnxt", "none", "").fails(404, "none")

	s.send("POST /sim/v1/nvme-connections", `{"initiator": "h/bnxt", "target": "h/small", "requested": 512}`).is(201).has("depth: 200, sqsize: 199, target.max_send_wr: 601")
	s.send("POST /sim/v1/nvme-connections", `{"initiator": "h/bnxt", "target": "h/efa"}`).fails(422, "RC")
	s.send("POST /sim/v1/hosts/h/devices/small/qps", `{"type": "RC", "max_send_wr": 804}`).fails(400, "max_qp_wr")
}

func TestNoPolicyLimitsTheKernelsQPs(t *testing.T) {
	s := start(t, mixedFleet)
	s.do("POST /sim/v1/nvme-connections", `{"initiator": "gpu-1/bnxt_re0", "target": "gpu-2/bnxt_re0", "labels": {"tenant": "nvme"}}`)
	s.await("/v1/fleet", "qps: 12")
	const body = `{"qp_selector": "tenant=nvme", "rate": "1Gbps"`
	s.send("PUT /v1/policies/p", body+"}").fails(422, "kernel")
	s.put("p", body+`, "allow_partial": true}`).has("status: {state: partial, qps.unsupported: 2}")
	s.get(gpu1 + "/qps/5").has("kernel_owned: true, comm: nvme_rdma, peer.host: gpu-2, shaper: {status: unsupported, reason: kernel_owned}")
	s.get(sim + gpu1 + "/qps/5").has("modifies: 0")
}
