package budget

import (
	"cmp"
	"math/bits"
	"slices"

	"qpacer/rdma"
)

// A tolerance is how far from its fair value a share or a grant may be left, as a fraction of it.
type tolerance float64

const (
	narrow tolerance = 0.004
	wide   tolerance = 0.2
)

// toleranceFor widens with a pool's recent growth. Each new QP takes a little from all the others,
// and with a wide tolerance a few of them give that in one large step each. Once the pool has stopped
// growing, the narrow tolerance evens them out.
func toleranceFor(grown int, qps rdma.Kbps) tolerance {
	return min(max(tolerance(10*float64(grown)/float64(max(qps, 1))), narrow), wide)
}

func (t tolerance) of(rate rdma.Kbps) rdma.Kbps { return rdma.Kbps(float64(t) * float64(rate)) }

// A band is a share or a grant, with the range in which it is left alone: low <= fair <= high.
type band struct {
	value           rdma.Kbps
	low, fair, high rdma.Kbps
}

// newBand keeps the present value if that is near enough to the fair one.
func newBand(present, low, fair, high rdma.Kbps) band {
	if present < low || present > high {
		present = fair
	}
	return band{value: present, low: low, fair: fair, high: high}
}

// fewPayers is how many values are simply made fair when their sum is too high.
const fewPayers = 16

// fit lowers values that were left above their fair ones, as few as it can, until they add up to no
// more than the rate or all are fair.
func fit(bands []*band, rate rdma.Kbps) {
	var sum rdma.Kbps
	var payers []*band
	for _, b := range bands {
		sum += b.value
		if b.value > b.fair {
			payers = append(payers, b)
		}
	}
	if sum <= rate {
		return
	}
	slices.SortStableFunc(payers, func(a, b *band) int { return cmp.Compare(b.excess(), a.excess()) })
	for _, b := range payers {
		lowered := b.fair
		if len(payers) > fewPayers {
			// Stopping short of the band's edge keeps the value inside if the fair one rises a little.
			slack := b.fair - b.low
			lowered = roundDown(b.fair-slack/2, slack/2)
		}
		sum = sum - (b.value - lowered)
		b.value = lowered
		if sum <= rate {
			return
		}
	}
}

// excess is how far up its band the value is.
func (b *band) excess() float64 { return float64(b.value-b.fair) / float64(b.high-b.fair) }

// roundDown takes less than so much off a rate to make it round, so that nearby rates become one.
func roundDown(rate, within rdma.Kbps) rdma.Kbps {
	return rate &^ (1<<max(bits.Len64(uint64(within))-1, 0) - 1)
}

// portion is amount * part / whole, without overflow, for part <= whole.
func portion(amount, part, whole rdma.Kbps) rdma.Kbps {
	high, low := bits.Mul64(uint64(amount), uint64(min(part, whole)))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return rdma.Kbps(quotient)
}

// less is a - b, or 0 if b is more.
func less(a, b rdma.Kbps) rdma.Kbps { return a - min(a, b) }
