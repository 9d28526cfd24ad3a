package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/agent/linux/linuxtest"
	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

const (
	imported = "/v1/hosts/lab/devices/bnxt_re0"
	observed = "/v1/hosts/real/devices/bnxt_re0"
)

// observe runs qpacer agent on a made-up machine. It sets PATH, so its test cannot be parallel.
func observe(t *testing.T, cards ...inventorytest.Device) (*system, *linuxtest.Machine) {
	s := newSystem(t)
	machine := linuxtest.New(t, cards...)
	t.Setenv("PATH", machine.Bin)
	testrig.Agent(t, daemon.AgentConfig{Name: "real", Labels: rdma.Labels{"rack": "r7"}, Machine: machine.Config(nil)}, s.uplink())
	s.await(observed, "connected: true")
	return s, machine
}

func TestAnObservedHost(t *testing.T) {
	s, machine := observe(t, inventorytest.BnxtRe(), inventorytest.Mlx5())
	s.get("/v1/hosts/real").has("connected: true, labels: {rack: r7}, devices: 2")
	s.get(observed).has("source: observed, driver: bnxt_re, firmware: 230.1.0, capabilities: {max_qp_wr: 4351, rate_limit: {min_kbps: 8000, qp_types: [RC]}}")
	s.get(observed + "/qps/26").has("pid: 4100, comm: trainer, peer.qpn: 27, tx_kbps: null, shaper: {status: unmanaged, applied_kbps: 1000000, allocated: true}")
	s.await(observed+"/counters", "ports.0: {counters.tx_bytes: 4000, xmit_bytes: 4000}")

	const body = `{"qp_selector": "comm=trainer", "rate": "2Gbps"`
	s.send("PUT /v1/policies/p", body+"}").fails(422, "only observed")
	s.put("p", body+`, "allow_partial": true}`).has("status: {state: partial, qps: {enforced: 0, unsupported: 1}}")
	s.get(observed + "/qps/26").has("shaper: {status: unsupported, reason: observe_only, applied_kbps: 1000000}")
	s.send("POST /v1/hosts/real/import", inventorytest.BnxtRe().Devinfo()).fails(409, "connected")

	machine.Set(inventorytest.BnxtRe())
	s.await("/v1/findings", "items: [{code: device_missing, host: real, device: rocep94s0}]")
}

func TestImport(t *testing.T) {
	s := start(t, "")
	card := inventorytest.BnxtRe()
	text := "root@lab:~# ibv_devinfo -v\n" + card.Devinfo() + "root@lab:~# rdma -j resource show qp\n" + inventorytest.QPListing(card)
	const whole = `source: imported, connected: false, driver: bnxt_re, firmware: 230.1.0, qps: 2,
		capabilities: {max_qp: 131072, max_qp_wr: 4351, link_layer: Ethernet, rate_limit: {supported: true, max_kbps: 100000000, qp_types: [RC]}}`
	s.send("POST /v1/hosts/lab/import", text).is(200).has("devices: [{" + whole + "}], warnings: []").says(`"max_mr_size":18446744073709551615`)
	s.get(imported + "/qps").has("items: [{qpn: 1, type: GSI, kernel_owned: true}, {qpn: 26, comm: trainer, stale: false, tx_kbps: null}]")
	s.get("/v1/nvme/queue-depth?initiator=lab/bnxt_re0&target=lab/bnxt_re0&requested=1024").has("by_capability.depth: 1024")
	s.get("/v1/findings").has("items: []")

	first := s.get(imported).body
	poorer := func(guid string) string {
		return "hca_id: bnxt_re0\n\tnode_guid: " + guid + "\n\tvendor_id: 0x14e4\n\tvendor_part_id: 5984\n"
	}
	for name, again := range map[string]string{"twice": text, "from Windows": "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), "poorer": poorer(card.GUID)} {
		s.storesNothing(func() { s.do("POST /v1/hosts/lab/import", again) })
		if now := s.get(imported).body; now != first {
			t.Errorf("importing %s changed the device:\n%s%s", name, first, now)
		}
	}

	s.do("POST /v1/hosts/lab/import", poorer("0200:00ff:fe00:0009"))
	s.get(imported).has(`node_guid: "0200:00ff:fe00:0009", firmware: null, qps: 0, capabilities: {max_qp_wr: null, rate_limit: null}`)

	s.storesNothing(func() {
		for _, text := range []string{"", "bash: ibv_devinfo: command not found\n", "\x00\xff\x00", "{}"} {
			s.send("POST /v1/hosts/other/import", text).fails(400, "ibv_devinfo -v")
		}
	})
}

func TestPlansShowDevicesWithNoAgent(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	s.put("p", capAll)
	s.storesNothing(func() {
		s.send("POST /v1/hosts/lab/import?dry_run=true", inventorytest.Mlx5().Devinfo()).is(200).
			has("plan.groups: [{policy: p, source: imported, status: enforced, qp_types: [RAW_PACKET], message: ~could be limited}]")
		s.send("PUT /v1/hosts/shop/devices/d?dry_run=true", `{"driver": "efa", "capabilities": {"rate_limit": {"supported": false}}}`).is(200).
			has("plan.groups: [{policy: p, source: declared, status: unsupported, reason: no_rate_limit_support, qp_types: []}]")
	})
	s.do("POST /v1/hosts/lab/import", inventorytest.Mlx5().Devinfo()+inventorytest.QPListing(inventorytest.Mlx5()))
	s.do("PUT /v1/hosts/shop/devices/d", `{"driver": "mlx5"}`)

	// They are in the plan, but cause no refusal and leave the state alone.
	s.put("p", `{"match_all": true, "rate": "2Gbps"}`).has(`status: {state: enforced, qps: {enforced: 1, unsupported: 0}, hosts: {acknowledged: 1, disconnected: 0}},
		plan: {accepted: true, groups: [{source: declared, reason: capabilities_unknown}, {source: imported, reason: qp_type, qps: 1}, {source: simulated, status: enforced}]}`)
	s.plan("q", `{"device_selector": "host=lab", "rate": "1Gbps"}`).has("accepted: true, warnings: [~no agent]")
}

// Real hosts' output is other people's material, so it is kept outside the repository.
func TestCapturesThroughTheRoute(t *testing.T) {
	const folder = "../../shared/captures"
	index, err := os.ReadFile(filepath.Join(folder, "index.json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("no folder of captures beside the checkout")
	}
	var captures []struct {
		File, Tool string
		Expect     []map[string]json.RawMessage
	}
	if err := errors.Join(err, json.Unmarshal(index, &captures)); err != nil || len(captures) == 0 {
		t.Fatalf("the index lists %d captures: %v", len(captures), err)
	}
	paths := map[string]string{
		"name": "name", "driver": "driver", "vendor_id": "vendor_id", "vendor_part_id": "vendor_part_id", "fw_ver": "firmware",
		"ports": "capabilities.ports", "max_qp": "capabilities.max_qp", "max_qp_wr": "capabilities.max_qp_wr",
		"min_kbps": "capabilities.rate_limit.min_kbps", "max_kbps": "capabilities.rate_limit.max_kbps", "pacing_qp_types": "capabilities.rate_limit.qp_types",
	}
	s := start(t, "")
	for i, capture := range captures {
		s.run(capture.File, func(s *system) {
			text, err := os.ReadFile(filepath.Join(folder, capture.File))
			s.must(err)
			route := fmt.Sprintf("POST /v1/hosts/host-%d/import", i)
			a := s.send(route, string(text))
			if strings.HasPrefix(capture.Tool, "rdma link") {
				a.fails(400, "ibv_devinfo")
				return
			}
			a.is(200).has(fmt.Sprint("devices.len: ", len(capture.Expect)))
			for j, device := range capture.Expect {
				for key, raw := range device {
					want := string(raw)
					id := 0
					if _, err := fmt.Sscanf(want, `"0x%x"`, &id); err == nil {
						want = fmt.Sprint(id)
					}
					if paths[key] != "" && want != "null" && want != `"other"` {
						a.has(fmt.Sprintf("devices.%d.%s: %s", j, paths[key], want))
					}
				}
			}
			last := s.get("/v1/audit?limit=1").text("items.0.id")
			s.do(route, string(text))
			s.get("/v1/audit?limit=1").has("items.0.id: " + last)
		})
	}
}
