package inventory_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/internal/inventory"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

func sample(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestANameWithNoPIDIsTheKernels(t *testing.T) {
	qps := read(t, sample(t, "kernel-qp.txt")).Devices[0].QPs
	same(t, qps[0].Class, rdma.Class{Type: rdma.RC, Kernel: true})
	same(t, qps[1].Class, rdma.Class{Type: rdma.RC, Labels: "comm=trainer"})
}

func TestEveryProcessNameBecomesALabel(t *testing.T) {
	qp := read(t, sample(t, "comm.txt")).Devices[0].QPs[0]
	same(t, qp.Labels, "comm=VLLM__Worker_TP")
	same(t, qp.Comm, "VLLM::Worker_TP")
}

func TestEffectiveSpeedIsTheLinks(t *testing.T) {
	same(t, read(t, sample(t, "effective-speed.txt")).Devices[0].Device.Capabilities.LinkKbps, new(200*rdma.Gbps))
}

func TestOtherToolsDrawNoWarning(t *testing.T) {
	for _, text := range []string{
		sample(t, "false-warning.txt"),
		"mlx5_ib 393216 0\nib_core 434176 8 rdma_cm,mlx5_ib\nmlx5_0 port 1 ==> ib0 (Up)\nbnxt_re0 0200000000000001\n" + bnxtDevinfo,
		bnxtDevinfo + "I then took the link bnxt_re0/1 down.\n$ rdma res show qp link bnxt_re0/1 lqpn 26\n" + bnxtQPs,
	} {
		result := read(t, text)
		same(t, len(result.Devices), 1)
		same(t, result.Warnings, nil)
	}
	same(t, read(t, bnxtCounters+"device node GUID\n------ ------\nbnxt_re0 0200000000000001\n"), read(t, bnxtCounters))
}

func TestIbstat(t *testing.T) {
	result := read(t, sample(t, "ibstat.txt"))
	same(t, result.Warnings, nil)
	same(t, result.Devices[0].Device, rdma.Device{
		Name: "mlx5_0", Driver: rdma.Mlx5, Model: "mlx5-cx7", Firmware: "28.39.1002", NodeGUID: "0200:0000:0000:0001",
		VendorID: new(uint32(0x02c9)), VendorPartID: new(uint32(4129)),
		Capabilities: rdma.Capabilities{Ports: new(uint32(1)), LinkKbps: new(400 * rdma.Gbps), LinkLayer: "InfiniBand"},
	})
	same(t, result.Devices[1].Device.Capabilities.LinkKbps, new(200*rdma.Gbps))
	down := read(t, strings.ReplaceAll(sample(t, "ibstat.txt"), "Active", "Down"))
	same(t, down.Devices[0].Device.Capabilities.LinkKbps, nil)
}

func TestSummariesOnlyFillGaps(t *testing.T) {
	for summary, want := range map[string]rdma.Device{
		"0: bnxt_re0: node_type ca fw 1.2 node_guid 0200:00ff:fe00:0001 sys_image_guid 0200:00ff:fe00:0009 \n":     {Firmware: "1.2", NodeGUID: "0200:00ff:fe00:0001"},
		`[{"ifindex":0,"ifname":"bnxt_re0","node_type":"ca","fw":"1.2","node_guid":"0200:00ff:fe00:0001"}]` + "\n": {Firmware: "1.2", NodeGUID: "0200:00ff:fe00:0001"},
		"Infiniband device 'bnxt_re0' port 1 status:\n\tstate: 4: ACTIVE\n\trate: 25 Gb/sec (1X EDR)\n\tlink_layer: Ethernet\n": {
			Capabilities: rdma.Capabilities{LinkKbps: new(25 * rdma.Gbps), LinkLayer: "Ethernet"},
		},
	} {
		want.Name = "bnxt_re0"
		want.Driver = rdma.BnxtRe
		same(t, read(t, summary), inventory.Result{Devices: []rdma.Inventory{{Device: want}}})
		same(t, read(t, summary+bnxtDevinfo+summary), read(t, bnxtDevinfo))
	}
	if _, err := inventory.Read([]byte(bnxtDevinfo + "CA 'bnxt_re0'\nNode GUID: 0x0200000000000002\n")); err == nil {
		t.Error("a second card of the same name was merged")
	}
}

func TestAP7ThatShowsNoPacingIsToldWhatItNeeds(t *testing.T) {
	card := inventorytest.BnxtRe()
	card.MinKbps = 0
	card.MaxKbps = 0
	warns(t, read(t, card.Devinfo()), "rdma-core 62")
}

func TestASubnetManagementDeviceIsNoCard(t *testing.T) {
	both := sample(t, "smi-device.txt")
	card, smi, _ := strings.Cut(both, "CA 'smi0'")
	const listed = "2: planes: node_type ca fw 40.47.1000 node_guid 0200:0000:0000:00a1 sys_image_guid 0200:0000:0000:00a1 type smi parent mlx5_0 \n"
	for _, text := range []string{both, "CA 'smi-mlx5_0'" + smi + card, card + "CA 'planes'" + smi, card + listed} {
		result := read(t, text)
		same(t, result.Devices, read(t, card).Devices)
		warns(t, result, "subnet manager")
	}
	for _, alone := range []string{"CA 'smi0'" + smi, listed} {
		if _, err := inventory.Read([]byte(alone)); err == nil || !strings.Contains(err.Error(), "subnet manager") {
			t.Errorf("%.20q alone: got %v", alone, err)
		}
	}
	same(t, len(read(t, strings.Replace(card, "mlx5_0", "smith0", 1)).Devices), 1)
}

func TestAToolThatFailedIsReported(t *testing.T) {
	result := read(t, sample(t, "ibstat-aborted.txt"))
	same(t, len(result.Devices), 1)
	warns(t, result, "ibstat stopped at mlx5_1")
	for _, complaint := range []string{"Failed to open device", "Failed to query port 1 props", "Segmentation fault (core dumped)", "error: Operation not permitted"} {
		warns(t, read(t, bnxtDevinfo+bnxtQPs+complaint+"\n"), complaint)
	}
}
