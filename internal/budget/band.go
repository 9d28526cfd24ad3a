package budget

import (
	"cmp"
	"math/bits"
	"slices"

	"qpacer/rdma"
)

// Changing a share costs a call to a device, and changing a grant costs a write and a message. This file says when a value
// is near enough to its fair one to be left alone.

// A tolerance is how far from its fair value a share or a grant may be left, as a fraction of it.
type tolerance float64

const (
	narrow tolerance = 0.004
	wide   tolerance = 0.2
)

// toleranceFor returns the tolerance in a pool of so many QPs, which has lately grown by so many. Each new QP takes a little
// from all the others. With a wide tolerance a few of them give that, in one large step each. Once the pool has stopped
// growing, the narrow tolerance evens them out.
func toleranceFor(grown int, qps rdma.Kbps) tolerance {
	forGrowth := tolerance(10 * float64(grown) / float64(max(qps, 1)))
	return min(max(forGrowth, narrow), wide)
}

func (t tolerance) of(rate rdma.Kbps) rdma.Kbps { return rdma.Kbps(float64(t) * float64(rate)) }

// A band is the value of a share or a grant, with the range in which it is left alone: low <= fair <= high.
type band struct {
	value           rdma.Kbps
	low, fair, high rdma.Kbps
}

// newBand keeps the present value if that is within the range, and otherwise takes the fair one.
func newBand(present, low, fair, high rdma.Kbps) band {
	if present < low || present > high {
		present = fair
	}
	return band{value: present, low: low, fair: fair, high: high}
}

// exactly returns a band with no tolerance.
func exactly(rate rdma.Kbps) band { return band{value: rate, low: rate, fair: rate, high: rate} }

// fewValues is so few shares or grants that it costs little to set each to exactly its fair value.
const fewValues = 16

// fit lowers values that were left above their fair ones, as few as it can, until they add up to no
// more than the rate or none is above its fair one.
func fit(bands []*band, rate rdma.Kbps) {
	var sum rdma.Kbps
	var aboveFair []*band
	for _, b := range bands {
		sum += b.value
		if b.value > b.fair {
			aboveFair = append(aboveFair, b)
		}
	}
	if sum <= rate {
		return
	}

	slices.SortStableFunc(aboveFair, func(a, b *band) int { return cmp.Compare(b.excess(), a.excess()) })
	for _, b := range aboveFair {
		lowered := b.fair
		if len(aboveFair) > fewValues {
			// Going below the fair value frees more, so fewer values change. Stopping short of the band's edge keeps the
			// value inside if the fair one rises a little.
			slack := b.fair - b.low
			lowered = roundDown(b.fair-slack/2, slack/2)
		}
		sum -= b.value - lowered
		b.value = lowered
		if sum <= rate {
			return
		}
	}
}

// excess is how far the value is above its fair one, from 0 to 1 at the top of its band.
func (b *band) excess() float64 { return float64(b.value-b.fair) / float64(b.high-b.fair) }

// roundDown rounds a rate down to a multiple of the largest power of two that is no more than within. Nearby rates then
// become one.
func roundDown(rate, within rdma.Kbps) rdma.Kbps {
	lowBits := max(bits.Len64(uint64(within))-1, 0)
	return rate >> lowBits << lowBits
}

// portion is amount * part / whole, without overflow, for part <= whole.
func portion(amount, part, whole rdma.Kbps) rdma.Kbps {
	high, low := bits.Mul64(uint64(amount), uint64(min(part, whole)))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return rdma.Kbps(quotient)
}

// subOrZero is a - b, or 0 if b is more.
func subOrZero(a, b rdma.Kbps) rdma.Kbps { return a - min(a, b) }

// clamp keeps a rate between two bounds. If they cross, least wins.
func clamp(rate, least, most rdma.Kbps) rdma.Kbps { return max(min(rate, most), least) }
