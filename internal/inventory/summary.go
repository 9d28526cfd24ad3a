package inventory

import (
	"cmp"
	"regexp"
	"strings"

	"qpacer/rdma"
)

// The tools that only sum a device up: ibstat, ibstatus and "rdma dev". What they say fills the gaps
// that ibv_devinfo leaves, whichever comes first.

var (
	ibstatHeading   = regexp.MustCompile(`^(?:CA:? '([^']*)'|Infiniband device '([^']*)' port (\d+) status:)$`)
	rdmaDevHeading  = regexp.MustCompile(`^\d+: (\S+): node_type `)
	packedGUID      = regexp.MustCompile(`^0x(\w{4})(\w{4})(\w{4})(\w{4})$`)
	mellanoxCAType  = regexp.MustCompile(`^MT(\d+)`)
	ibstatRateValue = regexp.MustCompile(`^[\d.]+`)
)

// summaryBlock is one device's part of the output of ibstat or ibstatus.
type summaryBlock struct {
	*device
	// port is the one being read, and zero before the first.
	port uint32
	down bool
}

func (r *reader) openSummary(heading []string) error {
	if err := r.closeOpen(); err != nil {
		return err
	}
	d, err := r.device(r.line, heading[1]+heading[2])
	r.summary = &summaryBlock{device: d}
	r.summary.port, _ = ParsePort(heading[3])
	return err
}

// readSummary reports whether the line was one of the open summary's.
func (r *reader) readSummary(key, value string) (bool, error) {
	b := r.summary
	if number, isPort := strings.CutPrefix(key, "port "); isPort && isNumeric(number) {
		b.port, _ = ParsePort(number)
		return true, nil
	}
	l := b.links[b.port]
	switch key {
	case "ca type":
		b.fillPart(value)
	case "number of ports":
		if b.Capabilities.Ports == nil {
			setDecimal(&b.Capabilities.Ports, value)
		}
	case "firmware version":
		b.fillFirmware(value)
	case "node guid":
		return true, b.fillGUID(r.line, packedGUID.ReplaceAllString(value, "$1:$2:$3:$4"))
	case "state":
		b.down = isDown(value)
	case "rate":
		if !b.down {
			l.rate = cmp.Or(l.rate, gigabits(ibstatRateValue.FindString(value)+"Gbps"))
		}
	case "link layer", "link_layer":
		layer, _ := linkLayer(value)
		l.layer = cmp.Or(l.layer, layer)
	default:
		return false, nil
	}
	if b.port != 0 {
		b.links[b.port] = l
	}
	return true, nil
}

// fillPart reads a type such as "MT4129", which is Mellanox's part number in decimal.
func (d *device) fillPart(caType string) {
	part := mellanoxCAType.FindStringSubmatch(caType)
	if part == nil || d.VendorID != nil {
		return
	}
	isNumber := setDecimal(&d.VendorPartID, part[1])
	if isNumber {
		d.VendorID = new(uint32(mellanoxOUI))
	}
}

func (d *device) fillFirmware(text string) {
	if d.Firmware == "" {
		setFirmware(&d.Firmware, text)
	}
}

// fillGUID refuses a second GUID for one name, which is the sign of a second host.
func (d *device) fillGUID(line int, text string) error {
	var guid rdma.Text
	setGUID(&guid, text)
	if guid == "" {
		return nil
	}
	d.NodeGUID = guid
	return d.agree(line, "node_guid", text)
}
