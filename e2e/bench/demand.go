package main

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/rdma"
	"qpacer/wire"
)

// A demand gives each QP, by its place in the fleet, the payload that it offers.
type demand struct {
	name string
	of   func(host, qp int) rdma.Kbps
}

// ofNth is the demand of the QP at an index in the simulator's list.
func (d demand) ofNth(i int) rdma.Kbps { return d.of(i/sharingQPsPerHost, i%sharingQPsPerHost) }

// offer gives every QP of the fleet its demand.
func (d demand) offer(ctx context.Context, sys *system) error {
	qps, err := sys.sim.QPs(ctx, "")
	if err != nil {
		return err
	}
	return offer(ctx, sys, qps, d.ofNth)
}

// offer sets the traffic of some QPs. A rate of 0 makes a QP idle.
func offer(ctx context.Context, sys *system, qps []devicesim.QP, rateOf func(i int) rdma.Kbps) error {
	var calls errgroup.Group
	calls.SetLimit(8)
	for i, qp := range qps {
		var traffic *devicesim.Traffic
		if rate := rateOf(i); rate > 0 {
			traffic = &devicesim.Traffic{Op: devicesim.OpWrite, Rate: rate.String()}
		}
		calls.Go(func() error { return sys.sim.SetTraffic(ctx, qp, traffic) })
	}
	return calls.Wait()
}

// sharing is how a budget fared over some time.
type sharing struct {
	// used is the part of the budget that was sent, and spread the widest gap between two QPs of equal demand.
	used, spread float64
	modifies     uint32
}

func (s sharing) isFullAndFair() bool { return s.used >= 0.95 && s.spread <= 0.05 }

// watch reads what each QP sends over some time.
func (d demand) watch(ctx context.Context, sys *system, budget rdma.Kbps, over time.Duration) (s sharing, err error) {
	before, beforeAt, err := readQPs(ctx, sys)
	if err == nil {
		err = idle(ctx, over)
	}
	if err != nil {
		return s, err
	}
	after, afterAt, err := readQPs(ctx, sys)
	if err != nil {
		return s, err
	}

	// These hold the lowest and the highest rate that was sent, by the rate that was offered.
	lowest := map[rdma.Kbps]float64{}
	highest := map[rdma.Kbps]float64{}
	for i := range after {
		page := i / wire.MaxPageSize
		kbps := sentKbps(before[i], after[i], afterAt[page].Sub(beforeAt[page]))
		s.used += kbps / float64(budget)
		s.modifies += after[i].Modifies - before[i].Modifies
		if offered := d.ofNth(i); offered > 0 {
			if _, seen := lowest[offered]; !seen {
				lowest[offered] = math.Inf(1)
			}
			lowest[offered] = min(lowest[offered], kbps)
			highest[offered] = max(highest[offered], kbps)
		}
	}
	for offered, high := range highest {
		s.spread = max(s.spread, 1-lowest[offered]/high)
	}
	return s, nil
}

// sentKbps is a QP's mean rate between two readings.
func sentKbps(before, after devicesim.QP, elapsed time.Duration) float64 {
	const bytesPerKilobit = 125
	return float64(after.TxBytes-before.TxBytes) / bytesPerKilobit / elapsed.Seconds()
}

// readQPs lists the QPs, and the time of each page's request, which is when the simulator read that page's counters.
func readQPs(ctx context.Context, sys *system) (qps []devicesim.QP, times []time.Time, err error) {
	qps, err = client.Collect(func(page client.Page) (wire.List[devicesim.QP], error) {
		times = append(times, time.Now())
		return sys.sim.QPPage(ctx, "", page)
	})
	return qps, times, err
}
