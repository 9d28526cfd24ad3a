package simapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestQPsAreWalkedToAnyState(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	for _, device := range []string{"gpu-1/bnxt_re0", "store-1/mlx5_0", "cloud-1/efa_0"} {
		for _, state := range rdma.QPStates {
			for _, kernel := range []bool{false, true} {
				body := fmt.Sprintf(`{"type": "ud", "state": %q, "kernel_owned": %t}`, strings.ToLower(string(state)), kernel)
				if got := call[devicesim.QP](b, "POST "+device+"/qps", body); got.State != state || got.Kernel != kernel || got.Modifies != 0 {
					t.Errorf("%s %s: got %+v", device, body, got)
				}
			}
		}
	}
}

func TestPatchChangesOnlyWhatItNames(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	const reader, source, other = "gpu-1/bnxt_re0/qps/20", "gpu-3/bnxt_re0/qps/20", "gpu-2/bnxt_re0/qps/2"
	if got := call[devicesim.QP](b, "PATCH "+reader, `{"peer": {"host": "gpu-2", "device": "bnxt_re0", "qpn": 2}}`); got.Traffic.Op != "read" {
		t.Errorf("its traffic became %+v", got.Traffic)
	}
	left := b.qp(source).Peer
	taken := b.qp(other).Peer
	if left != nil || *taken != (rdma.Peer{Host: "gpu-1", Device: "bnxt_re0", QPN: 20}) {
		t.Errorf("the old peer has %+v and the new one %+v", left, taken)
	}
	if got := call[devicesim.QP](b, "PATCH "+reader, `{"traffic": null}`); got.Traffic != nil || got.Peer == nil {
		t.Errorf("got %+v", got)
	}
	b.must("PATCH "+reader, `{"peer": null}`)
	b.pass(time.Second)
	if got := b.qp(reader); got.Peer != nil || got.TxBytes+got.RxBytes != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestWriteMeansSendWhereThereIsNoOtherWay(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	for qpType, want := range map[string]string{"UD": "send", "RAW_PACKET": "send", "UC": "write"} {
		body := fmt.Sprintf(`{"type": %q, "traffic": {"op": "write", "rate": "1Gbps"}}`, qpType)
		if got := call[devicesim.QP](b, "POST store-1/mlx5_0/qps", body).Traffic.Op; got != want {
			t.Errorf("a %s QP does %s, want %s", qpType, got, want)
		}
	}
}

func TestAQPThatOffersZeroIsIdle(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	b.must("PATCH gpu-1/bnxt_re0/qps/2", `{"traffic": {"op": "write", "rate": "0Gbps"}}`)
	b.pass(time.Second)
	if got := b.qp("gpu-1/bnxt_re0/qps/2"); got.Traffic != nil || got.TxBytes != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestPagesCoverEveryQPOnce(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	for _, list := range []string{"/sim/v1/qps?", "/sim/v1/qps?label=tenant=train&", "gpu-2/bnxt_re0/qps?", "/sim/v1/devices?"} {
		whole := call[wire.List[json.RawMessage]](b, "GET "+list+"limit=1000", "").Items
		var paged []json.RawMessage
		var page wire.List[json.RawMessage]
		for cursor := ""; len(paged) == 0 || cursor != ""; cursor = page.Next {
			page = call[wire.List[json.RawMessage]](b, "GET "+list+"limit=3&cursor="+cursor, "")
			paged = append(paged, page.Items...)
		}
		if !reflect.DeepEqual(paged, whole) {
			t.Errorf("%s: %d items in pages, and %d at once", list, len(paged), len(whole))
		}
	}
	if got := call[wire.List[devicesim.QP]](b, "GET /sim/v1/qps?label=tenant=backup,role=source", "").Items; len(got) != 1 || got[0].Host != "gpu-3" {
		t.Errorf("two labels select %+v", got)
	}
}

func TestNoLinkOfTheDemoIsFull(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	b.pass(time.Second)
	byTenant := map[string]uint64{}
	for _, qp := range call[wire.List[devicesim.QP]](b, "GET /sim/v1/qps?limit=1000", "").Items {
		tenant, _ := qp.Labels.Lookup("tenant")
		byTenant[tenant] += qp.TxBytes
		if qp.Traffic == nil || qp.Traffic.StepBytes != nil {
			continue
		}
		if offered, _ := rdma.ParseRate(qp.Traffic.Rate); max(qp.TxBytes, qp.RxBytes) < offered.BytesPerSecond() {
			t.Errorf("%s QP %d offers %s but moves %d bytes", qp.Host, qp.QPN, offered, qp.TxBytes)
		}
	}
	if cnps, present := call[rdma.Counters](b, "GET store-1/mlx5_0/counters", "").Ports[0].Counters["rp_cnp_handled"]; !present || cnps > 0 {
		t.Errorf("the link of the jobs that step has had %d CNPs (counted: %t)", cnps, present)
	}
	for tenant, sent := range byTenant {
		if tenant != "batch" && sent*3 > byTenant["batch"]*2 {
			t.Errorf("%s sends %d bytes, too near to batch's %d", tenant, sent, byTenant["batch"])
		}
	}
}

func TestNVMeConnectsAtTheNegotiatedDepth(t *testing.T) {
	b := newBench(t, parse(t, `hosts: [{name: h, devices: [{name: a, model: bnxt-p7}, {name: b, model: mlx5-cx5, max_qp_wr: 128}, {name: full, model: mlx5-cx5, max_qp: 0}]}]`))
	got := call[simapi.NVMeConnection](b, "POST /sim/v1/nvme-connections", `{"initiator": "h/a", "target": "h/b", "requested": 128}`)
	if got.Depth != (rdma.Depth{Depth: 32, SQSize: 31, LimitedBy: rdma.ByTarget}) || got.Initiator.MaxSendWR != 97 ||
		!got.Initiator.Kernel || got.Target.State != rdma.RTS || got.Target.Peer.Device != "a" {
		t.Errorf("got %+v", got)
	}
	if errno := call[simapi.ModifyResult](b, "POST h/a/qps/2/modify", `{"rate_kbps": 8000}`).Errno; errno != rdma.ENOENT {
		t.Errorf("modifying the kernel's QP gives %q", errno)
	}
	status, _ := b.send("POST /sim/v1/nvme-connections", `{"initiator": "h/full", "target": "h/b"}`)
	if left := call[wire.List[devicesim.QP]](b, "GET h/b/qps", "").Items; status != http.StatusConflict || len(left) != 1 {
		t.Errorf("a full initiator gives %d, and leaves the target %d QPs", status, len(left))
	}
}

func TestAdminRouteMakesQPs(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	admin := func(body string) efa.Completion { return call[efa.Completion](b, "POST cloud-1/efa_0/admin", body) }
	handle := admin(`{"opcode": "create_qp", "qp_type": "srd", "pd": 1, "uar": 1, "send_cq_idx": 1, "recv_cq_idx": 1, "labels": {"a": "b"}}`).QPHandle
	admin(fmt.Sprintf(`{"opcode": 2, "qp_handle": %d, "qp_state": "init"}`, handle))
	path := fmt.Sprintf("cloud-1/efa_0/qps/%d", handle)
	if got := b.qp(path); got.State != rdma.Init || got.Labels != "a=b" {
		t.Errorf("got %+v", got)
	}
	if got := admin(`{"opcode": "DEALLOC_PD", "pd": 1}`); got.Status != efa.ResourceBusy || *got.StatusCode != 7 || got.Errno != rdma.EINVAL {
		t.Errorf("got %+v", got)
	}
	admin(fmt.Sprintf(`{"opcode": "DESTROY_QP", "qp_handle": %d}`, handle))
	if status, _ := b.send("GET "+path, ""); status != http.StatusNotFound {
		t.Errorf("the destroyed QP gives %d", status)
	}
}

func TestFaultsReachTheDevice(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	const device = "gpu-1/bnxt_re0"
	txBytes := func() uint64 {
		return call[rdma.Counters](b, "GET "+device+"/counters", "").Ports[0].Counters["tx_bytes"]
	}
	b.must("POST "+device+"/faults", `{"kind": "stats_length_mismatch"}`)
	b.must("POST "+device+"/faults", `{"kind": "set_counter", "port": 1, "name": "tx_bytes", "value": 42}`)
	b.must("POST "+device+"/faults", `{"kind": "command_timeout"}`)
	b.pass(time.Second)
	got := txBytes()
	errno := call[simapi.ModifyResult](b, "POST "+device+"/qps/2/modify", `{"rate_kbps": 8000}`).Errno
	if got != 42 || errno != rdma.ETIMEDOUT {
		t.Errorf("tx_bytes is %d, and a modify gives %q", got, errno)
	}
	b.must("DELETE "+device+"/faults", "")
	running := txBytes()
	b.must("POST "+device+"/faults", `{"kind": "firmware_reset"}`)
	if after := txBytes(); running <= 42 || after != 0 {
		t.Errorf("tx_bytes is %d once cleared, and %d after a reset", running, after)
	}
}

func TestAgentsRestartWhileApplicationsWork(t *testing.T) {
	b := newBench(t, parse(t, `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, qps: [{type: RC}]}]}]`))
	b.must("POST h/d/qps/2/modify", `{"rate_kbps": 9000}`)
	b.must("POST h/d/faults", `{"kind": "agent_restart"}`) // before Run, too
	ctx, cancel := context.WithCancel(t.Context())
	var running, working sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { b.sim.Run(ctx) })
	working.Go(func() {
		for range 20 {
			if status, answer := b.send("POST h/d/qps", `{"type": "RC"}`); status != http.StatusCreated {
				t.Error(status, answer)
			}
		}
	})
	for range 3 {
		<-b.dials
		b.must("POST h/d/faults", `{"kind": "agent_restart"}`)
	}
	working.Wait()
	if got := b.qp("h/d/qps/2"); got.RateKbps != 9000 || got.Modifies != 1 {
		t.Errorf("after the restarts: %+v", got)
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	b.must("POST cloud-1/efa_0/faults", `{"kind": "command_timeout"}`)
	before := b.must("GET /sim/v1/qps?limit=1000", "")
	const gpu, cloud, nvme = "gpu-1/bnxt_re0", "cloud-1/efa_0", "POST /sim/v1/nvme-connections"
	for _, c := range []struct {
		route, body string
		status      int
		detail      string
	}{
		{"GET /sim/v2", "", 404, "no route"},
		{"PUT " + gpu + "/qps", "", 405, "does not take PUT"},
		{"GET gpu-9/bnxt_re0/qps", "", 404, `no host "gpu-9"`},
		{"GET gpu-1/%00/counters", "", 404, "no device"},
		{"GET " + gpu + "/qps/99", "", 404, "no QP 99"},
		{"GET " + gpu + "/qps/4294967298", "", 400, "^qpn:"},
		{"GET " + gpu + "/qps/2?limit=1", "", 400, "unknown query parameter"},
		{"GET " + gpu + "/qps?limit=1001", "", 400, "^limit:"},
		{"GET /sim/v1/qps?cursor=c2ltLXFwczp4", "", 400, "^cursor:"},
		{"GET /sim/v1/devices?cursor=c2ltLWRldmljZXM6eA", "", 400, "^cursor:"},
		{"GET /sim/v1/qps?label=tenant", "", 400, "^label:"},
		{"GET store-1/mlx5_0/qps/2/debugfs", "", 404, "only bnxt_re"},
		{"POST " + gpu + "/qps", `{"type": `, 400, "not valid JSON"},
		{"POST " + gpu + "/qps", `{}`, 400, "^type:"},
		{"POST " + gpu + "/qps", `{"type": "RC", "count": 2}`, 400, `unknown field "count"`},
		{"POST " + gpu + "/qps", `{"type": "UC"}`, 400, "^type: .*EINVAL"},
		{"POST " + gpu + "/qps", `{"type": "RC", "max_send_wr": 4352}`, 400, "^max_send_wr: .*4351"},
		{"POST " + gpu + "/qps", `{"type": "RC", "mtu": 1500}`, 400, "^mtu:"},
		{"POST " + gpu + "/qps", `{"type": "RC", "labels": {"a": "\u0000"}}`, 400, "^labels:"},
		{"POST " + gpu + "/qps", `{"type": "RC", "traffic": {"rate": "1Gbps", "message_bytes": 0}}`, 400, "^traffic.message_bytes:"},
		{"POST " + gpu + "/qps", `{"type": "RC", "peer": {"qpn": 2}}`, 400, "^peer: .*no host"},
		{"POST " + gpu + "/qps", `{"comm": "` + strings.Repeat("x", 1<<20) + `"}`, 413, "limit"},
		{"POST " + cloud + "/qps", `{"type": "SRD"}`, 503, "ETIME.*clear its faults"},
		{"DELETE " + cloud + "/qps/2", "", 503, "ENODEV"},
		{"PATCH " + gpu + "/qps/20", `{"peer": null, "traffic": {"rate": "1000"}}`, 400, "^traffic.rate:"},
		{"PATCH " + gpu + "/qps/2", `{"traffic": null, "peer": {"host": "gpu-3", "device": "bnxt_re0", "qpn": 20}}`, 409, "^peer: .*has a peer"},
		{"PATCH " + gpu + "/qps/2", `{"peer": {"host": "gpu-1", "device": "bnxt_re0", "qpn": 2}}`, 400, "its own peer"},
		{"PATCH " + gpu + "/qps/2", `{"peer": {"host": "cloud-1", "device": "efa_0", "qpn": 2}}`, 400, "of type RC"},
		{"POST " + gpu + "/qps/2/modify", `{}`, 400, "^rate_kbps:"},
		{"POST " + gpu + "/qps/2/modify", `{"rate_kbps": 4294967296}`, 400, "^rate_kbps: .*4294967295"},
		{"POST " + gpu + "/qps/2/modify", `{"state": "UP"}`, 400, "^state:"},
		{"POST " + gpu + "/qps/2/modify", `{"state": "RTS", "rate_kbps": 8000, "max_burst_bytes": 1}`, 400, "with no state"},
		{"POST " + gpu + "/admin", `{"opcode": "ALLOC_PD"}`, 400, "no admin queue"},
		{"POST " + cloud + "/admin", `{}`, 400, "^opcode: .*REG_MR"},
		{"POST " + cloud + "/admin", `{"opcode": "MAKE_PD"}`, 400, "^opcode: .*ALLOC_PD"},
		{"POST " + cloud + "/admin", `{"opcode": "DEREG_MR", "pd": 1}`, 400, "^pd: .*l_key"},
		{"POST " + gpu + "/faults", `{"kind": "fire"}`, 400, "^kind: .*shaper_leak"},
		{"POST " + gpu + "/faults", `{"kind": "shaper_leak", "port": 1}`, 400, "only set_counter"},
		{"POST " + cloud + "/faults", `{"kind": "stats_length_mismatch"}`, 400, "^kind: .*bnxt_re"},
		{"POST " + gpu + "/faults", `{"kind": "set_counter", "port": 1, "name": "tx_bytes"}`, 400, "^value:"},
		{"POST " + gpu + "/faults", `{"kind": "set_counter", "port": 2, "name": "tx_bytes", "value": 1}`, 400, "^port:"},
		{"POST " + gpu + "/faults", `{"kind": "set_counter", "name": "tx_bytes", "value": 1}`, 400, "^port: .*on port 1"},
		{"POST cloud-1/efa_0/faults", `{"kind": "set_counter", "port": 1, "name": "cmds_err", "value": 1}`, 400, "^port: .*leave port out"},
		{"POST " + gpu + "/faults", `{"kind": "set_counter", "port": 1, "name": "nothing", "value": 1}`, 400, "^name:"},
		{nvme, `{"initiator": "gpu-1", "target": "gpu-2/bnxt_re0"}`, 400, "^initiator:"},
		{nvme, `{"initiator": "gpu-1/bnxt_re0", "target": "gpu-2/x"}`, 404, "^target:"},
		{nvme, `{"initiator": "gpu-1/bnxt_re0", "target": "gpu-2/bnxt_re0", "requested": 0}`, 400, "^requested:"},
		{nvme, `{"initiator": "gpu-1/bnxt_re0", "target": "cloud-1/efa_0"}`, 422, "^target: .*no RC"},
	} {
		status, answer := b.send(c.route, c.body)
		var problem wire.Problem
		if err := json.Unmarshal([]byte(answer), &problem); err != nil || status != c.status || !regexp.MustCompile(c.detail).MatchString(problem.Detail) {
			t.Errorf("%s %.100s: %d %s want %d and %s", c.route, c.body, status, answer, c.status, c.detail)
		}
	}
	if b.must("GET /sim/v1/qps?limit=1000", "") != before {
		t.Error("the QPs have changed")
	}
}

func TestTheDemoLeavesAPatchedQPsTrafficAlone(t *testing.T) {
	b := newBench(t, simapi.DemoFleet())
	b.must("PATCH gpu-4/bnxt_re0/qps/18", `{"traffic": {"op": "write", "rate": "30Gbps"}}`)
	for qpn, want := range map[uint32]string{18: "30Gbps", 19: "5Gbps"} {
		err := b.sim.SetTraffic(rdma.Peer{Host: "gpu-4", Device: "bnxt_re0", QPN: qpn}, &devicesim.Traffic{Op: devicesim.OpWrite, Rate: "5Gbps"})
		if got := b.qp(fmt.Sprint("gpu-4/bnxt_re0/qps/", qpn)).Traffic.Rate; err != nil || got != want {
			t.Errorf("QP %d offers %s, want %s: %v", qpn, got, want, err)
		}
	}
}
