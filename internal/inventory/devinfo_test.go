package inventory_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

var bnxtDevinfo = inventorytest.BnxtRe().Devinfo()

func wholeBnxtRe() rdma.Device {
	return rdma.Device{
		Name: "bnxt_re0", Driver: rdma.BnxtRe, Model: "bnxt-p7", Firmware: "230.1.0", NodeGUID: "0200:00ff:fe00:0001",
		VendorID: new(uint32(0x14e4)), VendorPartID: new(uint32(0x1760)),
		Capabilities: rdma.Capabilities{
			MaxQP: new(uint32(131072)), MaxQPWR: new(uint32(4351)), MaxPD: new(uint32(32768)), MaxCQ: new(uint32(65536)),
			MaxAH: new(uint32(16384)), MaxMR: new(uint32(262144)), MaxMRSize: new(uint64(math.MaxUint64)),
			Ports: new(uint32(1)), LinkKbps: new(rdma.Kbps(100_000_000)), LinkLayer: "Ethernet",
			RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 8000, MaxKbps: 100_000_000, QPTypes: []rdma.QPType{rdma.RC}},
		},
	}
}

func TestDevinfo(t *testing.T) {
	result := read(t, bnxtDevinfo)
	same(t, result.Devices, []rdma.Inventory{{Device: wholeBnxtRe()}})
	same(t, result.Warnings, nil)
}

func TestDevinfoLeavesUnknownWhatItDoesNotSay(t *testing.T) {
	result := read(t, `hca_id: rdmap0s6
	transport: InfiniBand (0)
	node_guid: 0000:0000:0000:0000
	phys_port_cnt: 1
		port: 1
			state: PORT_ACTIVE (4)
			link_layer: Ethernet
`)
	same(t, result.Devices, []rdma.Inventory{{Device: rdma.Device{
		Name: "rdmap0s6", Driver: rdma.UnknownDriver,
		Capabilities: rdma.Capabilities{Ports: new(uint32(1)), LinkLayer: "Ethernet"},
	}}})
	same(t, result.Warnings, nil)
}

func TestPacing(t *testing.T) {
	const rates = "qp_rate_limit_min: 1kbps\nqp_rate_limit_max: 25000000kbps\n"
	paces := func(types ...rdma.QPType) *rdma.RateLimit {
		return &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: 25_000_000, QPTypes: types}
	}
	withBurst := paces(rdma.RawPacket)
	withBurst.Burst = new(true)
	for name, c := range map[string]struct {
		lines string
		want  *rdma.RateLimit
	}{
		"RC before rdma-core 62": {rates + "supported_qp:\nUnknown flags: 0x4", paces(rdma.RC)},
		"names and flags":        {rates + "supported_qp:\nSUPPORT_RAW_PACKET\nSUPPORT_UD\nUnknown flags: 0x8", paces(rdma.UC, rdma.UD, rdma.RawPacket)},
		"other lists around it": {
			"rss_caps:\nsupported_qp:\nSUPPORT_UD\n" + rates + "supported_qp:\nSUPPORT_RC\nsw_parsing_caps:\nsupported_qp:\nSUPPORT_RAW_PACKET",
			paces(rdma.RC),
		},
		"zero, then another's list": {
			"qp_rate_limit_min: 0kbps\nqp_rate_limit_max: 0kbps\nsupported_qp:\nSUPPORT_RAW_PACKET",
			&rdma.RateLimit{QPTypes: []rdma.QPType{}},
		},
		"burst":             {rates + "supported_qp:\nSUPPORT_RAW_PACKET\nsupport_burst_control: YES", withBurst},
		"warning in a list": {rates + "supported_qp:\nlibibverbs: Warning: no driver\nSUPPORT_RC", paces(rdma.RC)},
		"types grepped out": {rates + "supported_qp:", paces()},
		"max_sge twice":     {"max_sge: 30\n" + rates + "supported_qp:\nSUPPORT_RC\nmax_sge: 1", paces(rdma.RC)},
		"maximum cut short": {"qp_rate_limit_min: 1kbps\nqp_rate_limit_max: 25", nil},
		"past 32 bits":      {"qp_rate_limit_min: 1kbps\nqp_rate_limit_max: 4294967296kbps", nil},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, read(t, "hca_id: mlx5_0\n"+c.lines).Devices[0].Device.Capabilities.RateLimit, c.want)
		})
	}
}

func TestLikeCardsAreJudgedApart(t *testing.T) {
	plain := inventorytest.BnxtRe()
	plain.Name = "bnxt_re1"
	plain.MinKbps = 0
	plain.MaxKbps = 0
	devices := read(t, bnxtDevinfo+plain.Devinfo()).Devices
	same(t, devices[0].Device.Capabilities.RateLimit.Supported, true)
	same(t, devices[1].Device.Capabilities.RateLimit.Supported, false)
}

func TestDriverAndModel(t *testing.T) {
	for _, c := range []struct {
		name         string
		vendor, part uint32
		want         string
	}{
		{"rocep1s0", 0x02c9, 4099, "mlx4 mlx4-cx3"},
		{"ibp1s0", 0x02c9, 26428, "mlx4 "},
		{"ibp1s0", 0x02c9, 25204, "mthca "},
		{"ibp1s0", 0x02c9, 4113, "mlx5 mlx5-cib"},
		{"rocep1s0", 0x02c9, 4121, "mlx5 mlx5-cx5"},
		{"rocep1s0", 0x15b3, 4129, "mlx5 mlx5-cx7"},
		{"rocep1s0", 0x02c9, 4126, "mlx5 "},
		{"rocep1s0", 0x02c9, 41692, "mlx5 mlx5-bf3"},
		{"mlx5_0", 0x14e4, 0x1750, "bnxt_re bnxt-p5"},
		{"rdmap0s6", 0x1d0f, 0xefa1, "efa efa"},
		{"soft", 0x626d74, 1, "siw "},
		{"rxe_eth0", 0, 0, "rxe "},
		{"novel_rdma_0", 0x1234, 1, "novel_rdma "},
		{"rocep1s0", 0x1234, 1, "unknown "},
	} {
		d := read(t, fmt.Sprintf("hca_id: %s\nvendor_id: 0x%04x\nvendor_part_id: %d\n", c.name, c.vendor, c.part)).Devices[0].Device
		same(t, fmt.Sprintf("%s %s", d.Driver, d.Model), c.want)
	}
}

func TestLinkIsTheFastestPortThatIsUp(t *testing.T) {
	const port = "port: %d\nstate: %s\nlink_layer: %s\nactive_width: %s\nactive_speed: %s\n"
	c := read(t, "hca_id: mlx4_0\n"+
		fmt.Sprintf(port, 1, "PORT_DOWN (1)", "InfiniBand", "4X (2)", "100.0 Gbps (128)")+
		fmt.Sprintf(port, 2, "PORT_ACTIVE (4)", "InfiniBand", "1X (1)", "10.0 Gbps (4)")+
		fmt.Sprintf(port, 3, "PORT_ACTIVE (4)", "Ethernet", "12X (8)", "2.5 Gbps (1)")+
		fmt.Sprintf(port, 4, "PORT_ACTIVE (4)", "InfiniBand", "4X (2)", "invalid speed (0)")).Devices[0].Device.Capabilities
	same(t, c.LinkKbps, new(rdma.Kbps(30_000_000)))
	same(t, c.LinkLayer, "Ethernet")
}

func TestIntegrityOffload(t *testing.T) {
	text := strings.Replace(bnxtDevinfo, "0x00001000", "0x40001000", 1)
	same(t, read(t, text).Devices[0].Device.Capabilities.IntegrityOffload, new(true))
}

func TestFragmentTakesItsNameFromTheCommand(t *testing.T) {
	for _, options := range []string{"-d hca7 -v", "-vd hca7", "-dhca7", "--ib-dev=hca7", "-v -d 'hca7' | cut -d x"} {
		d := read(t, "[me@host ~]$ /usr/bin/ibv_devinfo "+options+"\nmax_qp: 64\n").Devices[0].Device
		same(t, d.Name, "hca7")
		same(t, d.Capabilities.MaxQP, new(uint32(64)))
	}
}
