package devicesim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"qpacer/devicesim/bnxt"
	"qpacer/devicesim/mlx5"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// The models.
const (
	BnxtP5    = "bnxt-p5"
	BnxtP7    = "bnxt-p7"
	Mlx5CX5   = "mlx5-cx5"
	Mlx5CX6Dx = "mlx5-cx6dx"
	Mlx5CX7   = "mlx5-cx7"
	EFA       = "efa"
)

// Models lists them all.
var Models = []string{BnxtP5, BnxtP7, Mlx5CX5, Mlx5CX6Dx, Mlx5CX7, EFA}

// Limits on one simulated device.
const (
	MaxRepresentors = 127
	MaxQPsPerDevice = 1 << 19
)

// Card is a device before it is put into a host. NewCard fills it in, and callers may then change values.
type Card struct {
	rdma.Device
	// Representors is the number of mlx5's virtual functions. Any at all mean switchdev mode.
	Representors int
	// VportCounters stands for the two firmware capabilities that a representor's counters need.
	VportCounters bool
	// CounterCapabilities are those of mlx5.CounterCapabilities that firmware has.
	CounterCapabilities []string
	// StatsBlockBytes is the length that bnxt_re's firmware expects of its statistics block.
	StatsBlockBytes int
}

// NewCard returns a model, named in any letter case, with its defaults.
func NewCard(model string) (Card, error) {
	var card Card
	model = strings.ToLower(model)
	switch model {
	case BnxtP5:
		card = bnxtCard(0x1750, "226.0.145", 100*rdma.Gbps, 65534, bnxt.StatsBytesP5)
		card.Capabilities.RateLimit.Supported = false
	case BnxtP7:
		card = bnxtCard(0x1760, "230.1.0", 400*rdma.Gbps, 4351, bnxt.StatsBytesP7)
	case Mlx5CX5:
		card = mlx5Card(0x1017, "16.35.4030", 100*rdma.Gbps, 262144)
	case Mlx5CX6Dx:
		card = mlx5Card(0x101d, "22.41.1000", 100*rdma.Gbps, 131072)
	case Mlx5CX7:
		card = mlx5Card(0x1021, "28.45.1020", 200*rdma.Gbps, 131072)
	case EFA:
		card = efaCard()
	default:
		return Card{}, fmt.Errorf("%.40q is not a simulated model: use one of %s", model, rdma.Join(Models))
	}
	card.Model = rdma.Text(model)
	return card, nil
}

func bnxtCard(part uint32, firmware rdma.Text, link rdma.Kbps, maxQPWR uint32, statsBytes int) Card {
	return Card{StatsBlockBytes: statsBytes, Device: rdma.Device{
		Driver: rdma.BnxtRe, Firmware: firmware, VendorID: u32(0x14e4), VendorPartID: &part,
		Capabilities: rdma.Capabilities{
			MaxQP: u32(131073), MaxQPWR: &maxQPWR, MaxPD: u32(65536), MaxCQ: u32(131072), MaxAH: u32(131072),
			MaxMR: u32(262144), MaxMRSize: new(uint64(1 << 40)), LinkKbps: &link, LinkLayer: "Ethernet", IntegrityOffload: new(false),
			RateLimit: &rdma.RateLimit{
				Supported: true, MinKbps: 8 * rdma.Mbps, MaxKbps: 100 * rdma.Gbps,
				QPTypes: []rdma.QPType{rdma.RC}, Burst: new(false), Slots: u32(4096),
			},
		},
	}}
}

func mlx5Card(part uint32, firmware rdma.Text, link rdma.Kbps, maxQP uint32) Card {
	return Card{VportCounters: true, CounterCapabilities: mlx5.CounterCapabilities, Device: rdma.Device{
		Driver: rdma.Mlx5, Firmware: firmware, VendorID: u32(0x02c9), VendorPartID: &part,
		Capabilities: rdma.Capabilities{
			MaxQP: &maxQP, MaxQPWR: u32(32768), MaxPD: u32(1 << 23), MaxCQ: u32(1 << 24), MaxAH: u32(1<<31 - 1),
			MaxMR: u32(1 << 24), MaxMRSize: new(^uint64(0)), LinkKbps: &link, LinkLayer: "Ethernet", IntegrityOffload: new(true),
			RateLimit: &rdma.RateLimit{
				Supported: true, MinKbps: 1, MaxKbps: link,
				QPTypes: []rdma.QPType{rdma.RawPacket}, Burst: new(true), Slots: u32(127),
			},
		},
	}}
}

func efaCard() Card {
	return Card{Device: rdma.Device{
		Driver: rdma.EFA, Firmware: "0.0.0.0", VendorID: u32(0x1d0f), VendorPartID: u32(0xefa1),
		Capabilities: rdma.Capabilities{
			MaxQP: u32(256), MaxQPWR: u32(4096), MaxPD: u32(256), MaxCQ: u32(512), MaxAH: u32(1024),
			MaxMR: u32(262144), MaxMRSize: new(uint64(96 << 30)), LinkKbps: new(100 * rdma.Gbps), LinkLayer: "Unspecified",
			IntegrityOffload: new(false), RateLimit: noPacing(),
		},
	}}
}

func noPacing() *rdma.RateLimit {
	return &rdma.RateLimit{QPTypes: []rdma.QPType{}, Burst: new(false), Slots: u32(0)}
}

func u32(n uint32) *uint32 { return &n }

// family is what a driver can do on any of its cards.
type family struct {
	// creates are the types of QP that it has, and paces those that it can limit.
	creates, paces []rdma.QPType
	// otherType is the errno for creating any other type.
	otherType rdma.Errno
	// lastQPN is the highest number that it gives a QP.
	lastQPN uint32
}

var families = map[rdma.Driver]family{
	rdma.BnxtRe: {
		creates: []rdma.QPType{rdma.RC, rdma.UD, rdma.RawPacket}, paces: []rdma.QPType{rdma.RC},
		otherType: rdma.EINVAL, lastQPN: 1<<24 - 2,
	},
	rdma.Mlx5: {
		creates:   []rdma.QPType{rdma.RC, rdma.UC, rdma.UD, rdma.RawPacket, rdma.XRCIni},
		paces:     []rdma.QPType{rdma.UC, rdma.UD, rdma.RawPacket},
		otherType: rdma.EOPNOTSUPP, lastQPN: 1<<24 - 2,
	},
	rdma.EFA: {creates: []rdma.QPType{rdma.UD, rdma.SRD}, otherType: rdma.EOPNOTSUPP, lastQPN: 1<<16 - 1},
}

// Creates reports whether the card's driver has QPs of a type.
func (c *Card) Creates(t rdma.QPType) bool { return slices.Contains(families[c.Driver].creates, t) }

// CouldPace reports whether the card's driver paces a type, given the firmware for it.
func (c *Card) CouldPace(t rdma.QPType) bool { return slices.Contains(families[c.Driver].paces, t) }

// QPCapacity is how many QPs the card can hold: its max_qp, within its QP numbers and the simulator's limit.
func (c *Card) QPCapacity() int {
	return int(min(*c.Capabilities.MaxQP, families[c.Driver].lastQPN-FirstQPN, MaxQPsPerDevice))
}

// Check accepts a card that its driver can run. Its error starts with the fleet file's key at fault.
func (c *Card) Check() error {
	if err := c.checkPacing(); err != nil {
		return field.In("rate_limit", err)
	}
	if err := c.describe("").Check(); err != nil {
		if fault, ok := errors.AsType[*field.Error](err); ok {
			fault.Path = strings.TrimPrefix(fault.Path, "capabilities.") // a fleet file has no such level
		}
		return err
	}
	switch {
	case *c.Capabilities.LinkKbps == 0:
		return field.Errorf("link_kbps", "give a speed above 0")
	case c.Driver == rdma.EFA && (*c.Capabilities.MaxPD == 0 || *c.Capabilities.MaxCQ == 0):
		return field.Errorf("max_pd", "an EFA device's QPs need one PD and one CQ: give max_pd and max_cq above 0")
	case *c.Capabilities.MaxQPWR == 0:
		return field.Errorf("max_qp_wr", "give a depth above 0")
	case c.Representors != 0 && c.Driver != rdma.Mlx5:
		return field.Errorf("representors", "only mlx5 models have them: leave it out")
	case c.Representors < 0 || c.Representors > MaxRepresentors:
		return field.Errorf("representors", "use 0 to %d", MaxRepresentors)
	}
	return c.checkCounters()
}

func (c *Card) checkPacing() error {
	pacing := c.Capabilities.RateLimit
	switch {
	case !pacing.Supported:
		return nil
	case c.Driver == rdma.EFA:
		return field.Errorf("supported", "EFA has no rate limits: set it to false")
	case *pacing.Burst && c.Driver != rdma.Mlx5:
		return field.Errorf("burst", "%s takes no burst size: set it to false", c.Driver)
	case len(pacing.QPTypes) == 0:
		return field.Errorf("qp_types", "name a type, or set supported to false")
	}
	for _, t := range pacing.QPTypes {
		if !c.CouldPace(t) {
			return field.Errorf("qp_types", "%s never paces %.40q: choose from %s", c.Driver, t, rdma.Join(families[c.Driver].paces))
		}
	}
	return nil
}

func (c *Card) checkCounters() error {
	if c.Driver != rdma.Mlx5 && c.VportCounters {
		return field.Errorf("vport_counters", "only mlx5 models have them: leave it out")
	}
	for _, capability := range c.CounterCapabilities {
		if c.Driver != rdma.Mlx5 {
			return field.Errorf("counter_capabilities", "only mlx5 models have them: leave it out")
		}
		if !slices.Contains(mlx5.CounterCapabilities, capability) {
			return field.Errorf("counter_capabilities", "%.40q is not one: choose from %s", capability, rdma.Join(mlx5.CounterCapabilities))
		}
	}
	usual := map[rdma.Text]int{BnxtP5: bnxt.StatsBytesP5, BnxtP7: bnxt.StatsBytesP7}[c.Model]
	switch {
	case c.StatsBlockBytes == usual:
	case c.Driver != rdma.BnxtRe:
		return field.Errorf("stats_block_bytes", "only bnxt models have the block: leave it out")
	case c.StatsBlockBytes != bnxt.StatsBytesPlain:
		return field.Errorf("stats_block_bytes", "a %s expects %d or %d", c.Model, bnxt.StatsBytesPlain, usual)
	}
	return nil
}

// describe is what the card says of itself in a host. Firmware that does not pace reports no range.
func (c *Card) describe(host string) rdma.Device {
	device := c.Device
	id := sha256.Sum256([]byte(host + "/" + c.Name))
	device.NodeGUID = rdma.Text(fmt.Sprintf("02%x:%x:%x:%x", id[:1], id[1:3], id[3:5], id[5:7]))
	device.Capabilities.Ports = u32(uint32(c.Representors) + 1)
	if !device.Capabilities.RateLimit.Supported {
		device.Capabilities.RateLimit = noPacing()
	}
	return device
}
