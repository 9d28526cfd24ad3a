// Package inventorytest describes two cards, and writes what the tools would print of them. All of it
// follows the documented layouts, and none of it came from hardware.
package inventorytest

import (
	"fmt"
	"strings"

	"qpacer/rdma"
)

// Device is a card with one Ethernet port, up at 100 Gbps.
type Device struct {
	Name, PCIAddress string
	// Module is the driver that its PCI function is bound to.
	Module           string
	VendorID, PartID uint32
	Firmware, GUID   string
	MinKbps, MaxKbps uint32
	PacedTypes       []rdma.QPType
	Burst            bool
	QPs              []rdma.QP
	// Shapers are what debugfs shows, by QPN. A QP that is not here has none allocated.
	Shapers map[uint32]rdma.ShaperState
	// Counters are files' contents, by their paths below the device's directory.
	Counters map[string]string
}

// BnxtRe is a P7 card that paces RC, with the kernel's QP 1 and a user's RC QP 26 at 1 Gbps.
func BnxtRe() Device {
	return Device{
		Name: "bnxt_re0", PCIAddress: "0000:3b:00.0", Module: "bnxt_en", VendorID: 0x14e4, PartID: 0x1760,
		Firmware: "230.1.0", GUID: "0200:00ff:fe00:0001",
		MinKbps: 8000, MaxKbps: 100_000_000, PacedTypes: []rdma.QPType{rdma.RC},
		QPs: []rdma.QP{
			{QPN: 1, Class: rdma.Class{Type: "GSI", Kernel: true}, State: rdma.RTS, Owner: rdma.Owner{Comm: "ib_core"}},
			{
				QPN: 26, Class: rdma.Class{Type: rdma.RC, Labels: "comm=trainer"}, State: rdma.RTS,
				Owner: rdma.Owner{PID: 4100, Comm: "trainer"}, Peer: &rdma.Peer{QPN: 27},
			},
		},
		Shapers: map[uint32]rdma.ShaperState{26: {Allocated: true, RateKbps: 1_000_000}},
		Counters: map[string]string{
			"ports/1/hw_counters/lifespan": "10", "ports/1/hw_counters/tx_bytes": "4000",
			"ports/1/counters/port_xmit_data": "1000",
		},
	}
}

// Mlx5 is a ConnectX-6 Dx under a udev name that paces RAW_PACKET, with a user's RC QP 300.
func Mlx5() Device {
	return Device{
		Name: "rocep94s0", PCIAddress: "0000:5e:00.0", Module: "mlx5_core", VendorID: 0x15b3, PartID: 0x101d,
		Firmware: "22.40.1000", GUID: "0200:00ff:fe00:0002",
		MinKbps: 1, MaxKbps: 100_000_000, PacedTypes: []rdma.QPType{rdma.RawPacket},
		QPs: []rdma.QP{{
			QPN: 300, Class: rdma.Class{Type: rdma.RC, Labels: "comm=backup"}, State: rdma.RTS,
			Owner: rdma.Owner{PID: 4200, Comm: "backup"}, Peer: &rdma.Peer{QPN: 301},
		}},
		Counters: map[string]string{
			"ports/1/hw_counters/lifespan": "10", "ports/1/hw_counters/out_of_buffer": "7",
			"ports/1/counters/port_xmit_data": "250",
		},
	}
}

const devinfoLayout = `hca_id:	%s
	transport:			InfiniBand (0)
	fw_ver:				%s
	node_guid:			%s
	vendor_id:			0x%04x
	vendor_part_id:			%d
	phys_port_cnt:			1
	max_mr_size:			0xffffffffffffffff
	max_qp:				131072
	max_qp_wr:			4351
	device_cap_flags:		0x00001000
					RC_RNR_NAK_GEN
	max_cq:				65536
	max_mr:				262144
	max_pd:				32768
	max_ah:				16384
	tso_caps:
		max_tso:			262144
		supported_qp:
					SUPPORT_UD
	packet_pacing_caps:
		qp_rate_limit_min:	%dkbps
		qp_rate_limit_max:	%dkbps
%s	tag matching not supported
		port:	1
			state:			PORT_ACTIVE (4)
			link_layer:		Ethernet
			active_width:		4X (2)
			active_speed:		25.0 Gbps (32)
			phys_state:		LINK_UP (5)

`

// Devinfo is the device's part of "ibv_devinfo -v", without most of the lines that qpacer passes over.
func (d Device) Devinfo() string {
	var paced strings.Builder
	if d.MaxKbps > 0 {
		paced.WriteString("\t\tsupported_qp:\n")
		for _, t := range d.PacedTypes {
			fmt.Fprintf(&paced, "\t\t\t\t\tSUPPORT_%s\n", t)
		}
	}
	if d.Burst {
		paced.WriteString("\t\tsupport_burst_control:\tYES\n")
	}
	vendor := d.VendorID
	if vendor == 0x15b3 {
		vendor = 0x02c9 // verbs gives Mellanox's OUI, not its PCI id
	}
	return fmt.Sprintf(devinfoLayout, d.Name, d.Firmware, d.GUID, vendor, d.PartID, d.MinKbps, d.MaxKbps, paced.String())
}

// QPListing is the output of "rdma -j resource show qp".
func QPListing(devices ...Device) string {
	var entries []string
	for index, d := range devices {
		for _, qp := range d.QPs {
			entry := fmt.Sprintf(`{"ifindex":%d,"ifname":%q,"port":1,"lqpn":%d`, index, d.Name, qp.QPN)
			if qp.Peer != nil {
				entry += fmt.Sprintf(`,"rqpn":%d`, qp.Peer.QPN)
			}
			entry += fmt.Sprintf(`,"type":%q,"state":%q,"sq-psn":0`, qp.Type, qp.State)
			if !qp.Kernel {
				entry += fmt.Sprintf(`,"pid":%d`, qp.PID)
			}
			entries = append(entries, entry+fmt.Sprintf(`,"comm":%q}`, qp.Comm))
		}
	}
	return "[" + strings.Join(entries, ",") + "]\n"
}
