package main

import (
	"math"
	"slices"

	"qpacer/rdma"
)

// exact is what a QP would send with no limit, and its max-min fair share, both in kbps.
type exact struct{ offered, share float64 }

// exactShares works out the shares with none of the product's code. It raises all QPs together, and stops each
// when the QP has its demand or one of its pools is full.
func exactShares(hosts int, d demand, overhead float64) []exact {
	type pool struct {
		left float64
		// rising counts the pool's QPs that have not stopped.
		rising int
	}
	qps := make([]exact, hosts*sharingQPsPerHost)
	// poolsOf has the pools of each QP that has not stopped.
	poolsOf := map[int][]*pool{}
	whole := &pool{left: float64(rdma.Kbps(hosts) * ratePerHost)}
	rack := &pool{}
	device := &pool{}
	for i := range qps {
		if i%(hostsPerRack*sharingQPsPerHost) == 0 {
			rack = &pool{left: float64(rackRate)}
		}
		if i%2 == 0 {
			device = &pool{left: float64(deviceRate)}
		}
		qps[i].offered = float64(d.ofNth(i)) * overhead
		poolsOf[i] = []*pool{whole, rack, device}
		for _, p := range poolsOf[i] {
			p.rising++
		}
	}

	for len(poolsOf) > 0 {
		// The step is the largest that takes no QP past its demand, and no pool past its rate.
		step := math.Inf(1)
		for i, pools := range poolsOf {
			step = min(step, qps[i].offered-qps[i].share)
			for _, p := range pools {
				step = min(step, p.left/float64(p.rising))
			}
		}

		for i, pools := range poolsOf {
			qps[i].share += step
			for _, p := range pools {
				p.left -= step
			}
		}

		for i, pools := range poolsOf {
			hasDemand := qps[i].offered-qps[i].share < 1
			inFullPool := slices.ContainsFunc(pools, func(p *pool) bool { return p.left < 1 })
			if hasDemand || inFullPool {
				delete(poolsOf, i)
				for _, p := range pools {
					p.rising--
				}
			}
		}
	}
	return qps
}
