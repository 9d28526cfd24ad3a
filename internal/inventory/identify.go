package inventory

import (
	"regexp"
	"strings"

	"qpacer/rdma"
)

// Mellanox has two vendor ids: verbs reports its IEEE OUI, and sysfs its PCI id.
const (
	mellanoxOUI = 0x02c9
	mellanoxPCI = 0x15b3
)

var vendorDrivers = map[uint32]rdma.Driver{
	0x1077: "qedr", 0x1137: "usnic", 0x1414: "mana", 0x1425: "cxgb4", 0x14e4: rdma.BnxtRe,
	0x15ad: "vmw_pvrdma", 0x19e5: "hns", 0x1d0f: rdma.EFA, 0x1dd8: "ionic", 0x1ded: "erdma",
	0x8086: "irdma", 0x626d74: "siw", 0xffffff: "rxe",
}

// selfNaming are the drivers that name their devices after themselves, until udev renames them.
var selfNaming = []rdma.Driver{
	rdma.BnxtRe, rdma.Mlx5, rdma.EFA, "cxgb4", "erdma", "hfi1", "hns", "i40iw", "ionic", "irdma", "mana",
	"mlx4", "mthca", "ocrdma", "qedr", "qib", "rxe", "siw", "usnic", "vmw_pvrdma",
}

var (
	numberedName = regexp.MustCompile(`^([a-z][a-z0-9_]*?)_?\d+$`)
	// givenName starts the names that udev and people give.
	givenName = regexp.MustCompile(`^(ib|roce|iw|opa|rdma|hca|nic|eth|net)`)
)

// models names parts by their PCI device ids. The virtual function 0x101e serves several generations.
var models = map[rdma.Driver]map[uint32]rdma.Text{
	rdma.BnxtRe: {0x1750: "bnxt-p5", 0x1751: "bnxt-p5", 0x1752: "bnxt-p5", 0x1760: "bnxt-p7", 0xd818: "bnxt-p7"},
	rdma.Mlx5: {
		0x1011: "mlx5-cib", 0x1012: "mlx5-cib", 0x1013: "mlx5-cx4", 0x1014: "mlx5-cx4",
		0x1015: "mlx5-cx4lx", 0x1016: "mlx5-cx4lx",
		0x1017: "mlx5-cx5", 0x1018: "mlx5-cx5", 0x1019: "mlx5-cx5", 0x101a: "mlx5-cx5",
		0x101b: "mlx5-cx6", 0x101c: "mlx5-cx6", 0x101d: "mlx5-cx6dx", 0x101f: "mlx5-cx6lx",
		0x1021: "mlx5-cx7", 0x1023: "mlx5-cx8", 0x1025: "mlx5-cx9", 0x1027: "mlx5-cx10",
		0xa2d2: "mlx5-bf1", 0xa2d3: "mlx5-bf1", 0xa2d6: "mlx5-bf2", 0xa2dc: "mlx5-bf3", 0xa2df: "mlx5-bf4",
	},
	rdma.EFA: {0xefa0: "efa", 0xefa1: "efa", 0xefa2: "efa", 0xefa3: "efa", 0xefa4: "efa"},
	"mlx4":   {0x1003: "mlx4-cx3", 0x1004: "mlx4-cx3", 0x1007: "mlx4-cx3pro"},
}

// telltaleCounters each belong to one driver. bnxt_re comes first, as it has borrowed names from mlx5.
var telltaleCounters = []struct {
	name   string
	driver rdma.Driver
}{
	{"res_rx_pci_err", rdma.BnxtRe}, {"recoverable_errors", rdma.BnxtRe},
	{"rdma_read_resp_bytes", rdma.EFA}, {"recv_wrs", rdma.EFA},
	{"rx_icrc_encapsulated", rdma.Mlx5}, {"rp_cnp_ignored", rdma.Mlx5}, {"rx_dct_connect", rdma.Mlx5},
	{"vport_out_of_buffer", rdma.Mlx5},
	{"tx_rdma_ucast_bytes", "ionic"},
}

func model(d rdma.Device) rdma.Text {
	if d.VendorPartID == nil {
		return ""
	}
	return models[d.Driver][*d.VendorPartID]
}

// driverByID goes by the vendor, and for Mellanox by the part too. It returns "" if they do not tell.
func driverByID(d rdma.Device) rdma.Driver {
	switch {
	case d.VendorID == nil:
		return ""
	case *d.VendorID != mellanoxOUI && *d.VendorID != mellanoxPCI:
		return vendorDrivers[*d.VendorID]
	case d.VendorPartID == nil:
		return ""
	}
	part := *d.VendorPartID
	switch {
	case part >= 0x1002 && part <= 0x1010, part >= 0x6340 && part <= 0x67ff:
		return "mlx4"
	case part >= 0x5a44 && part <= 0x6282:
		return "mthca"
	case part > 0x1010:
		return rdma.Mlx5
	}
	return ""
}

// driverByName trusts a name that a driver gave, and none of udev's, such as rocep1s0.
func driverByName(d rdma.Device) rdma.Driver {
	for _, driver := range selfNaming {
		rest, hasPrefix := strings.CutPrefix(d.Name, string(driver))
		if hasPrefix && strings.IndexAny(rest, "_0123456789") == 0 {
			return driver
		}
	}

	// Any other NAME0 is taken for a driver's name only where the vendor rules out a familiar card that its owner has renamed.
	newVendor := d.VendorID != nil && *d.VendorID != mellanoxOUI && *d.VendorID != mellanoxPCI
	parts := numberedName.FindStringSubmatch(d.Name)
	if newVendor && parts != nil && !givenName.MatchString(d.Name) {
		return driverOfModule(parts[1])
	}
	return ""
}

// driverByTraces goes by the QPs that a driver keeps for itself and by its counters' names.
func (d *device) driverByTraces() rdma.Driver {
	for _, qp := range d.qps {
		isDriversModule := qp.Comm == "mlx5_ib" || qp.Comm == "mlx4_ib" || qp.Comm == "bnxt_re"
		if qp.Kernel && isDriversModule {
			return driverOfModule(qp.Comm)
		}
	}
	for _, telltale := range telltaleCounters {
		for _, counters := range d.counters {
			if _, ok := counters[telltale.name]; ok {
				return telltale.driver
			}
		}
	}
	return ""
}

// driverOfModule names the RDMA driver that is, or sits on, a kernel module.
func driverOfModule(module string) rdma.Driver {
	switch module {
	case "mlx5_core", "mlx5_core.sf", "mlx5_ib":
		return rdma.Mlx5
	case "mlx4_core", "mlx4_ib":
		return "mlx4"
	case "bnxt_en":
		return rdma.BnxtRe
	}
	if rdma.CheckName(module) != nil {
		return ""
	}
	return rdma.Driver(module)
}

// NameQPTypes renames, in place, the QP types that only their driver explains. EFA's SRD is listed
// as DRIVER, or by older tools as UNKNOWN. [Read] does this itself where its text tells the driver.
func NameQPTypes(driver rdma.Driver, qps []rdma.QP) {
	for i, qp := range qps {
		qps[i].Type = QPType(driver, qp.Type)
	}
}

// QPType is NameQPTypes for one type.
func QPType(driver rdma.Driver, listed rdma.QPType) rdma.QPType {
	if driver == rdma.EFA && (listed == "DRIVER" || listed == "UNKNOWN") {
		return rdma.SRD
	}
	return listed
}
