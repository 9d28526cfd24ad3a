package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	sharingQPsPerHost = 4
	// sharingInterval is shorter than the default only so that the run is: the targets count intervals.
	sharingInterval = 2 * time.Second
	// maxIntervals is when a measurement stops waiting for the shares to settle.
	maxIntervals = 12
)

// Each of these demands adds up to more than the budget, which is 2 Gbps a QP.
var demands = []demand{
	{"all QPs are busy", func(int, int) rdma.Kbps { return 20 * rdma.Gbps }},
	{"half the hosts fall idle", func(host, _ int) rdma.Kbps { return rdma.Kbps(host%2) * 20 * rdma.Gbps }},
	{"they wake, with eight different demands", func(host, qp int) rdma.Kbps {
		return []rdma.Kbps{100, 500, 1000, 1500, 2500, 3200, 6000, 20000}[(host*3+qp)%8] * rdma.Mbps
	}},
	{"all are busy again", func(int, int) rdma.Kbps { return 20 * rdma.Gbps }},
}

// measureBudgets measures how well a small fleet shares one budget, and how fast the full fleet moves one.
func measureBudgets(ctx context.Context, s settings, results *table) error {
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range s.hosts {
		fmt.Fprintf(&fleet, "- {name: %s, devices: [{name: bnxt_re0, model: bnxt-p7, qps: [{count: %d, type: RC}]}]}\n", hostName(host), sharingQPsPerHost)
	}
	err := withSystem(ctx, s, s.hosts, sharingInterval, []string{fleet.String()}, func(sys *system) error {
		return measureSharing(ctx, s, sys, results)
	})
	if err != nil {
		return err
	}
	return withSystem(ctx, s, s.hosts, defaultInterval, jobFleet(s.hosts), func(sys *system) error {
		return measureRebalance(ctx, s, sys, results)
	})
}

// measureSharing steps through the demands, and judges each by the bytes that the devices send.
func measureSharing(ctx context.Context, s settings, sys *system, results *table) error {
	qps := s.hosts * sharingQPsPerHost
	budget := rdma.Kbps(qps) * 2 * rdma.Gbps
	spec := policy.Spec{Name: "budget", MatchAll: true, Scope: policy.ScopeFleet, RateKbps: &budget}
	if _, err := sys.enforce(ctx, spec, qps); err != nil {
		return err
	}
	for _, d := range demands {
		started := time.Now()
		if err := d.offer(ctx, sys); err != nil {
			return err
		}
		var sent sharing
		for !sent.isFullAndFair() {
			var err error
			sent, err = d.watch(ctx, sys, budget, sharingInterval/4)
			if err != nil {
				return err
			}
			if time.Since(started) > maxIntervals*sharingInterval {
				break
			}
		}
		intervals := float64(time.Since(started)) / float64(sharingInterval)
		results.judge("budget: "+d.name+"; 95% used and fair to 5% after", fmt.Sprintf("%.1f intervals", intervals), "5", intervals <= 5)

		// Once the shares have settled, they must stay as they are.
		if err := idle(ctx, time.Until(started.Add(8*sharingInterval))); err != nil {
			return err
		}
		sent, err := d.watch(ctx, sys, budget, 3*sharingInterval)
		if err != nil {
			return err
		}
		result := fmt.Sprintf("%.1f%% used, equal QPs within %.1f%%, %d modifies", 100*sent.used, 100*sent.spread, sent.modifies)
		results.judge("then, over three intervals", result, "95%, 5%, 0", sent.isFullAndFair() && sent.modifies == 0)
	}
	return nil
}

// measureRebalance moves half of a budget over every QP of the full fleet from one half of the hosts to
// the other, and back. An exemption does that at once, where demand would first have to be measured.
func measureRebalance(ctx context.Context, s settings, sys *system, results *table) error {
	if err := sys.applyTenantPolicies(ctx); err != nil {
		return err
	}
	qps := s.hosts * qpsPerHost
	budget := policy.Spec{Name: "budget", QPSelector: "role=data", Scope: policy.ScopeFleet, RateKbps: new(rdma.Kbps(qps) * rdma.Gbps)}
	took, err := sys.enforce(ctx, budget, qps)
	if err != nil {
		return err
	}
	results.note("a fleet budget over every QP, PUT to `enforced`", formatTime(took))
	if err := idle(ctx, 2*defaultInterval); err != nil {
		return err
	}

	took, err = median(s.rounds, func(round int) (time.Duration, error) {
		started := time.Now()
		half := round % 2
		exemption := policy.Spec{Name: "exempt", Priority: 1, DeviceSelector: fmt.Sprint("half=h", half), Rate: policy.Unlimited}
		if _, err := sys.enforce(ctx, exemption, qps/2); err != nil {
			return 0, err
		}
		err := await.Poll(ctx, 20*time.Millisecond, func() error { return sharedEvenly(ctx, sys, budget, s.hosts/2) })
		return time.Since(started), err
	})
	results.judge("moving all of it to the other half of the hosts", formatTime(took), "10 s", took <= defaultInterval)
	if err != nil {
		return err
	}

	cpu, err := sys.steadyCPU(ctx, 2*defaultInterval)
	results.judge("steady state with that budget", fmt.Sprintf("%.2f cores", cpu.total()), "0.5", cpu.total() < 0.5)
	return err
}

// sharedEvenly returns nil once so many hosts have their part of the budget in force, to within 5%.
func sharedEvenly(ctx context.Context, sys *system, budget policy.Spec, hosts int) error {
	grants, err := client.Collect(func(page client.Page) (wire.List[wire.HostGrant], error) {
		return sys.api.Grants(ctx, budget.Name, page)
	})
	if err != nil {
		return err
	}
	even := 0
	for _, grant := range grants {
		if grant.InForceKbps*rdma.Kbps(hosts) >= *budget.RateKbps/100*95 {
			even++
		}
	}
	if even != hosts {
		return fmt.Errorf("%d of %d hosts have their part", even, hosts)
	}
	return nil
}
