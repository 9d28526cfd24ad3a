package budget

import (
	"slices"

	"qpacer/rdma"
)

// This file is the step on a host after the division is solved: from the fair shares to those to aim for. Each change of
// a share is a call to a device, so those differ from the last shares as little as they can.

// steady sets each QP's band.
func (d *hostDivision) steady() {
	for i := range d.qps {
		d.qps[i].setBand()
	}
	d.fitPools()
	for _, t := range d.tables {
		t.mergeShares()
	}
}

// setBand has the QP keep its last share if that is near enough to its fair one.
func (q *dividedQP) setBand() {
	fair := q.flow.share
	if fair == q.flow.Ceiling {
		q.band = exactly(fair)
		return
	}

	tolerance := narrow
	hasManyPeers := false
	for _, p := range q.route.pools {
		tolerance = max(tolerance, p.tolerance)
		hasManyPeers = hasManyPeers || p.qps > fewValues
	}
	last := rdma.Kbps(q.Share)
	slack := tolerance.of(fair)
	low := max(fair-slack, q.flow.need())
	high := min(fair+slack, q.flow.Ceiling)
	q.band = newBand(last, low, fair, high)

	poolIsGrowing := tolerance > narrow
	if hasManyPeers && poolIsGrowing && q.band.value != last {
		// The fair share moves with each new QP. Without rounding, each QP that is set meanwhile would have a rate of its own.
		q.band.value = roundDown(fair, (fair-low)/2)
	}
	if t := q.route.table; t != nil {
		t.bands = append(t.bands, &q.band)
	}
}

// fitPools lowers shares that were left above their fair ones, in the pools that they overfill.
func (d *hostDivision) fitPools() {
	for i := range d.qps {
		q := &d.qps[i]
		for _, p := range q.route.pools {
			p.aimed += q.band.value
		}
	}
	overfilled := func(p *hostPool) bool { return p.aimed > p.rate+p.uncovered }
	if !slices.ContainsFunc(d.pools, overfilled) {
		return
	}

	for i := range d.qps {
		q := &d.qps[i]
		for _, p := range q.route.pools {
			p.bands = append(p.bands, &q.band)
		}
	}
	for _, p := range d.pools {
		fit(p.bands, p.rate+p.uncovered)
	}
}
