package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
)

// A host has two devices of two QPs. With all QPs busy the fleet's rate binds, and with fewer a rack's or a device's.
const (
	hostsPerRack = 20
	ratePerHost  = 8 * rdma.Gbps
	rackRate     = 10 * hostsPerRack * rdma.Gbps
	deviceRate   = 7 * rdma.Gbps
	plenty       = 20 * rdma.Gbps
)

var levelDemands = []demand{
	{"racks are idle, busy, or have one busy device a host", func(host, qp int) rdma.Kbps {
		return []rdma.Kbps{0, plenty, rdma.Kbps(qp/2) * plenty}[host/hostsPerRack%3]
	}},
	{"six different demands", func(host, qp int) rdma.Kbps {
		return []rdma.Kbps{200, 600, 1200, 5000, 9000, 20000}[(host*5+qp)%(6-host/hostsPerRack%4)] * rdma.Mbps
	}},
	{"all are busy", func(int, int) rdma.Kbps { return plenty }},
}

// measureLevels steps through demands under a fleet's, its racks' and its devices' budgets, and then lends a guarantee.
func measureLevels(ctx context.Context, s settings, c card, results *table) error {
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range s.hosts {
		qps := fmt.Sprintf("model: %s, qps: [{count: 2, type: %s, labels: {tenant: t%d}}]", c.model, c.paces, min(host%4, 1))
		fmt.Fprintf(&fleet, "- {name: %s, labels: {rack: r%d}, devices: [{name: d0, %s}, {name: d1, %[3]s}]}\n", hostName(host), host/hostsPerRack, qps)
	}
	return withSystem(ctx, s, s.hosts, sharingInterval, []string{fleet.String()}, func(sys *system) error {
		overhead, err := sys.overhead(ctx)
		if err != nil {
			return err
		}
		whole := policy.Spec{Name: "fleet", MatchAll: true, Scope: policy.ScopeFleet, RateKbps: new(rdma.Kbps(s.hosts) * ratePerHost)}
		for _, spec := range []policy.Spec{
			whole,
			{Name: "racks", MatchAll: true, Scope: policy.ScopeFleet, RateKbps: new(rackRate), Per: "rack"},
			{Name: "devices", MatchAll: true, Scope: policy.ScopeDevice, RateKbps: new(deviceRate)},
		} {
			if err := sys.awaitEnforced(ctx, spec, s.hosts*sharingQPsPerHost); err != nil {
				return err
			}
		}
		for _, d := range levelDemands {
			if err := followDemand(ctx, sys, d, exactShares(s.hosts, d, overhead), c.driver, results); err != nil {
				return err
			}
		}
		return reclaimGuarantee(ctx, sys, whole, c.driver, results)
	})
}

// overhead is how much a QP sends for each bit of payload, measured before any limit.
func (sys *system) overhead(ctx context.Context) (float64, error) {
	const span = 4 * time.Second
	qps, err := sys.sim.QPs(ctx, "")
	if err == nil {
		err = sys.sim.SetTraffic(ctx, qps[0], &devicesim.Traffic{Op: devicesim.OpWrite, Rate: "1Gbps"})
	}
	read := func() (bytes uint64, at time.Time) {
		at = time.Now()
		page, pageErr := sys.sim.QPPage(ctx, "", client.Page{Limit: 1})
		err = errors.Join(err, pageErr)
		if err != nil {
			return 0, at
		}
		return page.Items[0].TxBytes, at
	}
	before, from := read()
	err = errors.Join(err, idle(ctx, span))
	after, to := read()
	return float64(after-before) * 8 / to.Sub(from).Seconds() / 1e9, err
}

// exact is what a QP would send with no limit, and its max-min fair part of that.
type exact struct{ offered, share float64 }

// exactShares raises all QPs together, and stops each when it has its demand or one of its pools is full.
func exactShares(hosts int, d demand, overhead float64) []exact {
	type pool struct {
		left   float64
		rising int
	}
	qps := make([]exact, hosts*sharingQPsPerHost)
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
		qps[i].offered, poolsOf[i] = float64(d.of(i/sharingQPsPerHost, i%sharingQPsPerHost))*overhead, []*pool{whole, rack, device}
		whole.rising, rack.rising, device.rising = whole.rising+1, rack.rising+1, device.rising+1
	}
	for len(poolsOf) > 0 {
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
			if qps[i].offered-qps[i].share < 1 || slices.ContainsFunc(pools, func(p *pool) bool { return p.left < 1 }) {
				delete(poolsOf, i)
				for _, p := range pools {
					p.rising--
				}
			}
		}
	}
	return qps
}

// followDemand counts the intervals until every QP's limit lets it send within 5% of its exact share.
func followDemand(ctx context.Context, sys *system, d demand, exact []exact, driver string, results *table) error {
	look := func() (worst float64, modifies uint32, err error) {
		qps, err := sys.sim.QPs(ctx, "")
		for i, qp := range qps {
			modifies += qp.Modifies
			if exact[i].share > 0 {
				worst = max(worst, off(min(float64(qp.RateKbps), exact[i].offered), exact[i].share))
			}
		}
		return worst, modifies, err
	}
	started := time.Now()
	err := d.offer(ctx, sys)
	for worst := 1.0; err == nil && worst > 0.05 && time.Since(started) < maxIntervals*sharingInterval; {
		err = idle(ctx, sharingInterval/8)
		if err == nil {
			worst, _, err = look()
		}
	}
	intervals := float64(time.Since(started)) / float64(sharingInterval)
	err = errors.Join(err, idle(ctx, time.Until(started.Add(8*sharingInterval))))
	_, before, beforeErr := look()
	err = errors.Join(err, beforeErr, idle(ctx, 3*sharingInterval))
	worst, after, afterErr := look()
	results.judge(fmt.Sprintf("%s, three levels: %s; within 5%% after", driver, d.name), fmt.Sprintf("%.1f intervals", intervals), "8", intervals <= 8)
	results.judge("then, over three intervals", fmt.Sprintf("within %.1f%%, %d modifies", 100*worst, after-before), "5%, 0", worst <= 0.05 && after == before)
	return errors.Join(err, afterErr)
}

// reclaimGuarantee guarantees a quarter of the hosts a third of the fleet's rate, and lets them lend it and want it back.
func reclaimGuarantee(ctx context.Context, sys *system, whole policy.Spec, driver string, results *table) error {
	guarantee := *whole.RateKbps / 3
	whole.ShareBy = "tenant"
	whole.Shares = map[string]policy.Share{"t0": {Guarantee: guarantee.String()}}
	if _, err := sys.enforce(ctx, whole, 1); err != nil {
		return err
	}
	var started time.Time
	for _, wanted := range []rdma.Kbps{0, plenty} {
		qps, err := sys.sim.QPs(ctx, "tenant=t0")
		if err != nil {
			return err
		}
		started = time.Now()
		if err := offer(ctx, sys, qps, func(int) rdma.Kbps { return wanted }); err != nil {
			return err
		}
		patience, cancel := context.WithTimeout(ctx, wait.Wait)
		err = await.Poll(patience, sharingInterval/8, func() error {
			var sum rdma.Kbps
			qps, err := sys.sim.QPs(ctx, "tenant=t0")
			for _, qp := range qps {
				sum += rdma.Kbps(qp.RateKbps)
			}
			if wanted == 0 && sum > guarantee/2 || wanted > 0 && sum < guarantee {
				return fmt.Errorf("the tenant holds %s of its %s", sum, guarantee)
			}
			return err
		})
		cancel()
		if err != nil {
			return err
		}
		if wanted == 0 {
			if err := idle(ctx, 2*sharingInterval); err != nil {
				return err
			}
		}
	}
	intervals := float64(time.Since(started)) / float64(sharingInterval)
	results.judge(driver+": a lent guarantee is wanted again, and is back after", fmt.Sprintf("%.1f intervals", intervals), "3", intervals <= 3)
	return nil
}
