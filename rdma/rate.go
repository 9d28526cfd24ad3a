package rdma

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Kbps is a rate in thousands of bits per second.
type Kbps uint64

// Decimal multiples, as link speeds are quoted.
const (
	Mbps Kbps = 1000
	Gbps      = 1000 * Mbps
	Tbps      = 1000 * Gbps
)

const (
	// MaxQPRate is the most that the modify verb's 32-bit field holds.
	MaxQPRate Kbps = math.MaxUint32
	// MaxRate bounds every rate, so that it is exact in any JSON reader and sums cannot overflow.
	MaxRate = 1_000_000 * Tbps
)

const rateSpelling = `write a decimal number of bits per second with its unit, such as "500Mbps" or "2.5Gbps" (kbps, Mbps, Gbps or Tbps)`

var (
	ratePattern = regexp.MustCompile(`^(\d{1,24}(?:\.\d{1,24})?|\.\d{1,24}) ?([Kk]ilo|[Mm]ega|[Gg]iga|[Tt]era|[kKmMgGtT]?)(.*)$`)
	// A capital B stands for bytes, and "10gb" may be either.
	bitsUnit  = regexp.MustCompile(`^(?:bps|(?:b|(?i:bits?))(?i:/s|/sec| per second)|(?i:bits?(?:ps)?))$`)
	bytesUnit = regexp.MustCompile(`^i?(?:B|(?i:bytes?))(?i:ps|/s|/sec| per second)?$`)
	// ratePrefix is in bits per second, by the prefix's first letter.
	ratePrefix = map[string]int64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
)

// ErrZeroRate is in ParseRate's error for a rate that is well spelt, but zero.
var ErrZeroRate = errors.New("zero, which devices read as no limit")

// ParseRate reads a rate such as "2.5Gbps", "100 Mbit/s" or "10gbit". It refuses zero, bytes, a
// missing unit and anything that it would have to round.
func ParseRate(text string) (Kbps, error) {
	parts := ratePattern.FindStringSubmatch(strings.Join(strings.Fields(text), " "))
	if parts == nil {
		parts = make([]string, 4) // the empty unit is refused below
	}
	number := parts[1]
	prefix := parts[2][:min(len(parts[2]), 1)]
	unit := parts[3]
	if bytesUnit.MatchString(unit) {
		return 0, fmt.Errorf("%.80q reads as bytes, and rates are in bits: %s", text, rateSpelling)
	}
	// A lone b means bits only after a capital prefix, as in "10Gb".
	isShortForBits := unit == "b" && prefix != strings.ToLower(prefix)
	if !bitsUnit.MatchString(unit) && !isShortForBits {
		return 0, fmt.Errorf("%.40q is not a rate: %s", text, rateSpelling)
	}

	rate, _ := new(big.Rat).SetString(number)
	rate.Mul(rate, big.NewRat(ratePrefix[strings.ToLower(prefix)], 1000))
	switch {
	case rate.Sign() == 0:
		return 0, fmt.Errorf(`%q is %w: give a rate of at least "1kbps"`, text, ErrZeroRate)
	case !rate.IsInt():
		return 0, fmt.Errorf("%q has a fraction of a kbps: round it to whole kbps", text)
	case !rate.Num().IsUint64() || Kbps(rate.Num().Uint64()) > MaxRate:
		return 0, fmt.Errorf("%q is too large: the most is %s", text, MaxRate)
	}
	return Kbps(rate.Num().Uint64()), nil
}

// String spells the rate exactly, in the largest unit that fits. ParseRate reads it back.
func (r Kbps) String() string {
	unit, name := r.unit()
	whole := strconv.FormatUint(uint64(r/unit), 10)
	if r%unit == 0 {
		return whole + name
	}
	// Adding the unit keeps the fraction's leading zeros, behind a 1 that is then cut off.
	fraction := strconv.FormatUint(uint64(unit+r%unit), 10)[1:]
	return whole + "." + strings.TrimRight(fraction, "0") + name
}

// Rounded spells the rate to about three figures, for measurements.
func (r Kbps) Rounded() string {
	// Rounding comes before the choice of unit, or 999.9Mbps would read 1000Mbps.
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(float64(r), 'g', 3, 64), 64)
	return Kbps(rounded).String()
}

// Brief spells a limit: exactly if it has as few figures as a person types, and rounded if it is more likely a budget's share.
func (r Kbps) Brief() string {
	figures := strings.TrimRight(strconv.FormatUint(uint64(r), 10), "0")
	if len(figures) > 4 {
		return r.Rounded()
	}
	return r.String()
}

func (r Kbps) unit() (Kbps, string) {
	switch {
	case r >= Tbps:
		return Tbps, "Tbps"
	case r >= Gbps:
		return Gbps, "Gbps"
	case r >= Mbps:
		return Mbps, "Mbps"
	}
	return 1, "kbps"
}

// Fills reports whether a measured rate is all that a shaper or a link allows, of which 0 is no limit.
// Measuring is good to about a hundredth.
func (r Kbps) Fills(limit Kbps) bool { return limit != 0 && r*100 >= limit*98 }

// BytesPerSecond converts the rate exactly: one kbps is 125 B/s.
func (r Kbps) BytesPerSecond() uint64 { return uint64(r) * 125 }
