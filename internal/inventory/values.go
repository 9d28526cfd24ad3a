package inventory

import (
	"regexp"
	"strconv"
	"strings"

	"qpacer/rdma"
)

// The values that the tools and sysfs print alike. A set function reports whether it could read its
// text, and leaves the field alone if not.

var (
	guidPattern     = regexp.MustCompile(`^[0-9a-f]{4}(:[0-9a-f]{4}){3}$`)
	firmwarePattern = regexp.MustCompile(`^[ -~]{0,128}$`)
	counterPattern  = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	widthPattern    = regexp.MustCompile(`(?i)^(\d{1,2})X\b`)
	speedPattern    = regexp.MustCompile(`(?i)^(\d{1,4}(?:\.\d{1,3})?)\s*Gb(?:ps|/sec)`)
)

func setNumber[T uint32 | uint64](field **T, digits string, base int) bool {
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil || uint64(T(n)) != n {
		return false
	}
	*field = new(T(n))
	return true
}

func setDecimal(field **uint32, text string) bool { return setNumber(field, text, 10) }

func setHex[T uint32 | uint64](field **T, text string) bool {
	digits, ok := strings.CutPrefix(strings.ToLower(text), "0x")
	return ok && setNumber(field, digits, 16)
}

// setKbps insists on the unit, without which the number may have been cut short.
func setKbps(field **uint32, text string) bool {
	digits, ok := strings.CutSuffix(strings.ToLower(text), "kbps")
	return ok && setDecimal(field, strings.TrimSpace(digits))
}

func setFirmware(field *rdma.Text, text string) bool {
	text = strings.Join(strings.Fields(text), " ")
	if !firmwarePattern.MatchString(text) {
		return false
	}
	*field = rdma.Text(strings.Clone(text))
	return true
}

// setGUID leaves an all-zero GUID unknown, since it identifies no card.
func setGUID(field *rdma.Text, text string) bool {
	text = strings.ToLower(text)
	if !guidPattern.MatchString(text) {
		return false
	}
	if text != "0000:0000:0000:0000" {
		*field = rdma.Text(strings.Clone(text))
	}
	return true
}

// ParsePort reads a port's number.
func ParsePort(text string) (uint32, bool) {
	port, err := strconv.ParseUint(text, 10, 32)
	if err != nil || port < 1 || port > maxPort {
		return 0, false
	}
	return uint32(port), true
}

// linkLayer reports whether the text is one that the tools print. "Unknown" is, and names no layer.
func linkLayer(text string) (rdma.Text, bool) {
	switch strings.ToLower(text) {
	case "infiniband", "ib":
		return "InfiniBand", true
	case "ethernet":
		return "Ethernet", true
	case "unspecified":
		return "Unspecified", true
	}
	return "", strings.EqualFold(text, "unknown")
}

// isDown reads "PORT_DOWN (1)" and "1: DOWN". Such a port shows a speed that it has not negotiated.
func isDown(state string) bool { return strings.Contains(strings.ToUpper(state), "DOWN") }

// lanes reads "4X (2)", and gives zero for "invalid widthX (0)".
func lanes(width string) rdma.Kbps {
	parts := widthPattern.FindStringSubmatch(width)
	if parts == nil {
		return 0
	}
	n, _ := strconv.ParseUint(parts[1], 10, 8)
	return rdma.Kbps(n)
}

// gigabits reads "25.0 Gbps (32)" and "100 Gb/sec (4X EDR)", and gives zero for anything else.
func gigabits(speed string) rdma.Kbps {
	parts := speedPattern.FindStringSubmatch(speed)
	if parts == nil {
		return 0
	}
	rate, _ := rdma.ParseRate(parts[1] + "Gbps")
	return rate
}
