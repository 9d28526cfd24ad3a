package main

import (
	"context"
	"fmt"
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
	// plenty is a demand that is more than a QP can get.
	plenty = 20 * rdma.Gbps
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
		tenant := min(host%4, 1) // t0 has a quarter of the hosts, and t1 the rest
		qps := fmt.Sprintf("model: %s, qps: [{count: 2, type: %s, labels: {tenant: t%d}}]", c.model, c.paces, tenant)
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
			shares := exactShares(s.hosts, d, overhead)
			if err := followDemand(ctx, sys, d, shares, c.driver, results); err != nil {
				return err
			}
		}
		return reclaimGuarantee(ctx, sys, whole, c.driver, results)
	})
}

// overhead is how much a QP sends for each bit of payload, measured before any limit.
func (sys *system) overhead(ctx context.Context) (float64, error) {
	const payload = rdma.Gbps
	readFirstQP := func() (devicesim.QP, time.Time, error) {
		at := time.Now()
		page, err := sys.sim.QPPage(ctx, "", client.Page{Limit: 1})
		if err != nil {
			return devicesim.QP{}, at, err
		}
		return page.Items[0], at, nil
	}
	qp, _, err := readFirstQP()
	if err != nil {
		return 0, err
	}
	if err := sys.sim.SetTraffic(ctx, qp, &devicesim.Traffic{Op: devicesim.OpWrite, Rate: payload.String()}); err != nil {
		return 0, err
	}

	before, from, err := readFirstQP()
	if err != nil {
		return 0, err
	}
	if err := idle(ctx, 4*time.Second); err != nil {
		return 0, err
	}
	after, to, err := readFirstQP()
	return sentKbps(before, after, to.Sub(from)) / float64(payload), err
}

// fit is how the QPs' limits stand at one moment.
type fit struct {
	// worst is the largest deviation of what a QP may send from its exact share.
	worst float64
	// modifies counts those of all QPs since they were made.
	modifies uint32
}

// fitAfter waits for some time, and then compares the QPs' limits with their exact shares.
func fitAfter(ctx context.Context, sys *system, pause time.Duration, shares []exact) (f fit, err error) {
	if err := idle(ctx, pause); err != nil {
		return f, err
	}
	qps, err := sys.sim.QPs(ctx, "")
	for i, qp := range qps {
		f.modifies += qp.Modifies
		if shares[i].share > 0 {
			sends := min(float64(qp.RateKbps), shares[i].offered)
			f.worst = max(f.worst, deviation(sends, shares[i].share))
		}
	}
	return f, err
}

// followDemand counts the intervals until every QP's limit lets it send within 5% of its exact share.
func followDemand(ctx context.Context, sys *system, d demand, shares []exact, driver string, results *table) error {
	started := time.Now()
	if err := d.offer(ctx, sys); err != nil {
		return err
	}
	for time.Since(started) < maxIntervals*sharingInterval {
		now, err := fitAfter(ctx, sys, sharingInterval/8, shares)
		if err != nil {
			return err
		}
		if now.worst <= 0.05 {
			break
		}
	}
	intervals := float64(time.Since(started)) / float64(sharingInterval)
	results.judge(fmt.Sprintf("%s, three levels: %s; within 5%% after", driver, d.name), fmt.Sprintf("%.1f intervals", intervals), "8", intervals <= 8)

	// Once the shares have settled, they must stay as they are.
	before, err := fitAfter(ctx, sys, time.Until(started.Add(8*sharingInterval)), shares)
	if err != nil {
		return err
	}
	after, err := fitAfter(ctx, sys, 3*sharingInterval, shares)
	if err != nil {
		return err
	}
	modifies := after.modifies - before.modifies
	result := fmt.Sprintf("within %.1f%%, %d modifies", 100*after.worst, modifies)
	results.judge("then, over three intervals", result, "5%, 0", after.worst <= 0.05 && modifies == 0)
	return nil
}

// reclaimGuarantee guarantees a quarter of the hosts a third of the fleet's rate. They lend it out by
// falling idle, and it times how soon they have it back once they are busy again.
func reclaimGuarantee(ctx context.Context, sys *system, whole policy.Spec, driver string, results *table) error {
	guarantee := *whole.RateKbps / 3
	whole.ShareBy = "tenant"
	whole.Shares = map[string]policy.Share{"t0": {Guarantee: guarantee.String()}}
	if _, err := sys.enforce(ctx, whole, 1); err != nil {
		return err
	}

	isLent := func(held rdma.Kbps) bool { return held <= guarantee/2 }
	if _, err := offerUntil(ctx, sys, "tenant=t0", 0, isLent); err != nil {
		return fmt.Errorf("lend a guarantee of %s: %w", guarantee, err)
	}
	if err := idle(ctx, 2*sharingInterval); err != nil {
		return err
	}

	isBack := func(held rdma.Kbps) bool { return held >= guarantee }
	took, err := offerUntil(ctx, sys, "tenant=t0", plenty, isBack)
	if err != nil {
		return fmt.Errorf("take back a guarantee of %s: %w", guarantee, err)
	}
	intervals := float64(took) / float64(sharingInterval)
	results.judge(driver+": a lent guarantee is wanted again, and is back after", fmt.Sprintf("%.1f intervals", intervals), "3", intervals <= 3)
	return nil
}

// offerUntil has each QP with a label offer a rate, and times them until the sum of their limits is as wanted.
func offerUntil(ctx context.Context, sys *system, label string, rate rdma.Kbps, wanted func(held rdma.Kbps) bool) (time.Duration, error) {
	qps, err := sys.sim.QPs(ctx, label)
	if err != nil {
		return 0, err
	}
	started := time.Now()
	if err := offer(ctx, sys, qps, func(int) rdma.Kbps { return rate }); err != nil {
		return 0, err
	}

	ctx, cancel := context.WithTimeout(ctx, confirmed.Wait)
	defer cancel()
	err = await.Poll(ctx, sharingInterval/8, func() error {
		qps, err := sys.sim.QPs(ctx, label)
		if err != nil {
			return err
		}
		var held rdma.Kbps
		for _, qp := range qps {
			held += rdma.Kbps(qp.RateKbps)
		}
		if !wanted(held) {
			return fmt.Errorf("the QPs of %s hold %s", label, held)
		}
		return nil
	})
	return time.Since(started), err
}
