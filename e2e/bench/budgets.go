package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	sharingQPsPerHost = 4
	// sharingInterval is shorter than the default only so that the run is: the targets count intervals.
	sharingInterval = 2 * time.Second
	maxIntervals    = 12
)

// A demand gives each QP, by its place in the fleet, the payload that it offers. All add up to more
// than the budget, which is 2 Gbps a QP.
type demand struct {
	name string
	of   func(host, qp int) rdma.Kbps
}

var demands = []demand{
	{"all QPs are busy", func(int, int) rdma.Kbps { return 20 * rdma.Gbps }},
	{"half the hosts fall idle", func(host, _ int) rdma.Kbps { return rdma.Kbps(host%2) * 20 * rdma.Gbps }},
	{"they wake, with eight different demands", func(host, qp int) rdma.Kbps {
		return []rdma.Kbps{100, 500, 1000, 1500, 2500, 3200, 6000, 20000}[(host*3+qp)%8] * rdma.Mbps
	}},
	{"all are busy again", func(int, int) rdma.Kbps { return 20 * rdma.Gbps }},
}

func measureBudgets(ctx context.Context, s settings, results *table) error {
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range s.hosts {
		fmt.Fprintf(&fleet, "- {name: %s, devices: [{name: bnxt_re0, model: bnxt-p7, qps: [{count: %d, type: RC}]}]}\n", hostName(host), sharingQPsPerHost)
	}
	err := withSystem(ctx, s, s.hosts, sharingInterval, []string{fleet.String()}, func(sys *system) error { return measureSharing(ctx, s, sys, results) })
	if err != nil {
		return err
	}
	return withSystem(ctx, s, s.hosts, defaultInterval, jobFleet(s.hosts), func(sys *system) error { return measureRebalance(ctx, s, sys, results) })
}

// measureSharing steps through the demands, and judges each by the bytes that the devices send.
func measureSharing(ctx context.Context, s settings, sys *system, results *table) error {
	budget := rdma.Kbps(s.hosts*sharingQPsPerHost) * 2 * rdma.Gbps
	if _, err := sys.enforce(ctx, policy.Spec{Name: "budget", MatchAll: true, Scope: policy.ScopeFleet, RateKbps: &budget}, s.hosts*sharingQPsPerHost); err != nil {
		return err
	}
	for _, d := range demands {
		started := time.Now()
		if err := d.offer(ctx, sys); err != nil {
			return err
		}
		var sent sharing
		for sent.used < 0.95 || sent.spread > 0.05 {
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
		if err := idle(ctx, time.Until(started.Add(8*sharingInterval))); err != nil {
			return err
		}
		sent, err := d.watch(ctx, sys, budget, 3*sharingInterval)
		if err != nil {
			return err
		}
		results.judge("then, over three intervals", fmt.Sprintf("%.1f%% used, equal QPs within %.1f%%, %d modifies", 100*sent.used, 100*sent.spread, sent.modifies),
			"95%, 5%, 0", sent.used >= 0.95 && sent.spread <= 0.05 && sent.modifies == 0)
	}
	return nil
}

func (d demand) offer(ctx context.Context, sys *system) error {
	qps, err := sys.sim.QPs(ctx, "")
	if err != nil {
		return err
	}
	return offer(ctx, sys, qps, func(i int) rdma.Kbps { return d.of(i/sharingQPsPerHost, i%sharingQPsPerHost) })
}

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
	// used is the part of it that was sent, and spread the widest gap between two QPs of equal demand.
	used, spread float64
	modifies     uint32
}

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
	lowest := map[rdma.Kbps]float64{}
	highest := map[rdma.Kbps]float64{}
	for i := range after {
		page := i / wire.MaxPageSize
		kbps := float64(after[i].TxBytes-before[i].TxBytes) / 125 / afterAt[page].Sub(beforeAt[page]).Seconds()
		s.used += kbps / float64(budget)
		s.modifies += after[i].Modifies - before[i].Modifies
		if offered := d.of(i/sharingQPsPerHost, i%sharingQPsPerHost); offered > 0 {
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

// readQPs lists the QPs, and when each page of them was asked for, which is when the simulator took it.
func readQPs(ctx context.Context, sys *system) (qps []devicesim.QP, times []time.Time, err error) {
	qps, err = client.Collect(func(page client.Page) (wire.List[devicesim.QP], error) {
		times = append(times, time.Now())
		return sys.sim.QPPage(ctx, "", page)
	})
	return qps, times, err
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
	results.note("a fleet budget over every QP, PUT to `enforced`", spell(took))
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
	results.judge("moving all of it to the other half of the hosts", spell(took), "10 s", took <= defaultInterval)
	if err != nil {
		return err
	}
	cores := sys.cores()
	err = idle(ctx, 2*defaultInterval)
	server, database := cores()
	results.judge("steady state with that budget", fmt.Sprintf("%.2f cores", server+database), "0.5", server+database < 0.5)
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
