package inventory

import (
	"cmp"
	"slices"
	"strings"

	"qpacer/rdma"
)

// devinfoBlock is one device's part of ibv_devinfo's output. Indentation is no guide to its
// structure: some versions print none, and pasting loses it.
type devinfoBlock struct {
	*device
	line int
	// verbose is set once the block has a key that only -v prints.
	verbose bool
	pacing  pacingStep
	// port is the one being read, and zero before the first.
	port uint32
	// portSaid holds that port's values by key.
	portSaid map[string]string
	// wholePorts counts the ports that were read to their last line of interest.
	wholePorts uint32
}

// pacingStep follows the lines after qp_rate_limit_max. "supported_qp:" also heads the lists of
// tso_caps, rss_caps and sw_parsing_caps, so only the one straight after is pacing's.
type pacingStep int

const (
	outsidePacing pacingStep = iota
	afterMaxRate
	inPacedTypes
)

// deviceKeys store a value, and report whether they could read it.
var deviceKeys = map[string]func(d *device, value string) bool{
	"fw_ver":                func(d *device, v string) bool { return setFirmware(&d.Firmware, v) },
	"node_guid":             func(d *device, v string) bool { return setGUID(&d.NodeGUID, v) },
	"vendor_id":             func(d *device, v string) bool { return setHex(&d.VendorID, v) },
	"vendor_part_id":        func(d *device, v string) bool { return setDecimal(&d.VendorPartID, v) },
	"phys_port_cnt":         func(d *device, v string) bool { return setDecimal(&d.Capabilities.Ports, v) },
	"max_mr_size":           func(d *device, v string) bool { return setHex(&d.Capabilities.MaxMRSize, v) },
	"max_qp":                func(d *device, v string) bool { return setDecimal(&d.Capabilities.MaxQP, v) },
	"max_qp_wr":             func(d *device, v string) bool { return setDecimal(&d.Capabilities.MaxQPWR, v) },
	"max_cq":                func(d *device, v string) bool { return setDecimal(&d.Capabilities.MaxCQ, v) },
	"max_mr":                func(d *device, v string) bool { return setDecimal(&d.Capabilities.MaxMR, v) },
	"max_pd":                func(d *device, v string) bool { return setDecimal(&d.Capabilities.MaxPD, v) },
	"max_ah":                func(d *device, v string) bool { return setDecimal(&d.Capabilities.MaxAH, v) },
	"qp_rate_limit_min":     func(d *device, v string) bool { return setKbps(&d.minRate, v) },
	"qp_rate_limit_max":     func(d *device, v string) bool { return setKbps(&d.maxRate, v) },
	"device_cap_flags":      (*device).setCapFlags,
	"support_burst_control": (*device).setBurst,
}

var portKeys = []string{"port", "state", "link_layer", "active_width", "active_speed", "effective_speed"}

// pacedTypeBits are the bits of supported_qpts, by enum ibv_qp_type.
var pacedTypeBits = map[rdma.QPType]uint32{rdma.RC: 1 << 2, rdma.UC: 1 << 3, rdma.UD: 1 << 4, rdma.RawPacket: 1 << 8, rdma.XRCIni: 1 << 9}

// integrityHandover is T10-PI offload in device_cap_flags. Newer kernels keep the bit to themselves,
// so its absence says nothing.
const integrityHandover = 1 << 30

func isDevinfoKey(key string) bool { return deviceKeys[key] != nil || slices.Contains(portKeys, key) }

func (r *reader) openBlock(name string) error {
	if err := r.closeOpen(); err != nil {
		return err
	}
	d, err := r.device(r.line, name)
	r.block = &devinfoBlock{device: d, line: r.line}
	return err
}

func (r *reader) readDevinfo(key, value string) error {
	set := deviceKeys[key]
	if r.block == nil {
		switch {
		case r.askedFor != "":
			if err := r.openBlock(r.askedFor); err != nil {
				return err
			}
		case set != nil:
			return lineError(r.line, `%s has no device name above it: give the whole output of "ibv_devinfo -v", with its "hca_id:" lines`, key)
		default:
			r.warn(r.line, "left out a port's %s, which has no device name above it", key)
			return nil
		}
	}
	b := r.block
	b.pacing = outsidePacing
	if set == nil {
		r.readPort(key, value)
		return nil
	}
	isReadable := set(b.device, value)
	if !isReadable {
		r.warn(r.line, "left out %s, as %.40q cannot be read", key, value)
		return nil
	}
	if err := b.agree(r.line, key, value); err != nil {
		return err
	}
	b.verbose = b.verbose || strings.HasPrefix(key, "max_")
	if key == "qp_rate_limit_max" && *b.maxRate > 0 {
		b.pacing = afterMaxRate
	}
	return nil
}

// agree notes a value, and refuses one that differs from what the text said of the device before.
func (d *device) agree(line int, key, value string) error {
	if before, ok := d.said[key]; ok && !strings.EqualFold(before, value) {
		return lineError(line, "%.64q has %s %.40q here and %.40q above: give one host's output at a time, with every \"hca_id:\" line", d.Name, key, value, before)
	}
	d.said[key] = value
	return nil
}

// readPacingType sees every line of a block that has no key of its own.
func (r *reader) readPacingType(key, value string) {
	b := r.block
	name, isType := strings.CutPrefix(key, "support_")
	switch {
	case b.pacing == afterMaxRate && key == "supported_qp":
		b.pacing = inPacedTypes
	case b.pacing == inPacedTypes && isType:
		if t, err := rdma.ParseQPType(name); err == nil {
			b.addPacedType(t)
		} else {
			r.warn(r.line, "left out a type that the device can pace: %v", err)
		}
	case b.pacing == inPacedTypes && key == "unknown flags":
		// Before rdma-core 62, this is how RC and UC are printed.
		knewAll := b.addPacedBits(value)
		if !knewAll {
			r.warn(r.line, "left out a type that the device can pace: the flags %.40q name one that qpacer does not know", value)
		}
	default:
		b.pacing = outsidePacing
	}
}

func (d *device) addPacedType(t rdma.QPType) {
	if !slices.Contains(d.pacedTypes, t) {
		d.pacedTypes = append(d.pacedTypes, t)
	}
}

// addPacedBits reports whether it knew every bit.
func (d *device) addPacedBits(value string) bool {
	var bits *uint32
	if !setHex(&bits, value) {
		return false
	}
	for t, bit := range pacedTypeBits {
		if *bits&bit != 0 {
			d.addPacedType(t)
			*bits &^= bit
		}
	}
	return *bits == 0
}

func (r *reader) readPort(key, value string) {
	b := r.block
	if key == "port" {
		b.closePort()
		var ok bool
		b.port, ok = ParsePort(value)
		if !ok {
			r.warn(r.line, "left out a port, as %.40q is not a number from 1 to %d", value, maxPort)
		}
		b.portSaid = map[string]string{}
		return
	}
	// A second value is another tool's, such as ibstatus, pasted below.
	if _, said := b.portSaid[key]; b.port != 0 && !said {
		b.portSaid[key] = value
	}
}

func (b *devinfoBlock) closePort() {
	if b.port == 0 {
		return
	}
	l := b.links[b.port]
	layer, hasLayer := linkLayer(b.portSaid["link_layer"])
	if layer != "" {
		l.layer = layer
	}
	// A bond's effective speed is that of all its members, and its lanes are those of one.
	rate := cmp.Or(gigabits(b.portSaid["effective_speed"]), lanes(b.portSaid["active_width"])*gigabits(b.portSaid["active_speed"]))
	if rate > 0 && !isDown(b.portSaid["state"]) {
		l.rate = rate
	}
	b.links[b.port] = l

	// The last line of interest is link_layer, or with -v active_speed, which ends in a bracket.
	hasSpeed := strings.HasSuffix(b.portSaid["active_speed"], ")")
	if hasLayer && (!b.verbose || hasSpeed) {
		b.wholePorts++
	}
}

// closeBlock ends the open block, if there is one, and warns of what it lacks.
func (r *reader) closeBlock() {
	b := r.block
	if b == nil {
		return
	}
	r.block = nil
	b.closePort()
	ports := b.Capabilities.Ports
	switch {
	case ports == nil || b.wholePorts == 0:
		r.warn(b.line, `the description of %.64q is incomplete, and may be cut short: give the whole output of "ibv_devinfo -v"`, b.Name)
	case b.wholePorts != *ports:
		r.warn(b.line, "%.64q has %d ports, and the text describes %d", b.Name, *ports, b.wholePorts)
	}
	limit := b.rateLimit()
	switch {
	case limit == nil && (b.minRate != nil || b.maxRate != nil):
		r.warn(b.line, "the pacing of %.64q stays unknown: it takes both qp_rate_limit_min and qp_rate_limit_max", b.Name)
	case limit != nil && limit.QPTypes == nil:
		r.warn(b.line, `the text does not say which QP types %.64q can pace: keep the lines below "supported_qp:"`, b.Name)
	}
}

func (d *device) setCapFlags(value string) bool {
	var flags *uint64
	if !setHex(&flags, value) {
		return false
	}
	if *flags&integrityHandover != 0 {
		d.Capabilities.IntegrityOffload = new(true)
	}
	return true
}

func (d *device) setBurst(value string) bool {
	yes := strings.EqualFold(value, "yes")
	if !yes && !strings.EqualFold(value, "no") {
		return false
	}
	d.burst = &yes
	return true
}
