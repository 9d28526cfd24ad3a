package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
)

const (
	scaleRackHosts    = 20
	scaleQPsPerDevice = 50
	// loneHost has a simulator to itself, as a real host has its own processors.
	loneHost = "lone"
)

// rackFleet has five jobs of ten busy QPs on each device, and a tenant for each rack.
func rackFleet(hosts int) (shape, []string) {
	var file strings.Builder
	file.WriteString("hosts:\n")
	for rack := range hosts / scaleRackHosts {
		fmt.Fprintf(&file, "- name: r%d\n  count: %d\n  labels: {rack: r%[1]d}\n  devices:\n", rack, scaleRackHosts)
		for device := range devicesPerHost {
			fmt.Fprintf(&file, "  - name: bnxt_re%d\n    model: bnxt-p7\n    qps:\n", device)
			for job := range jobsPerDevice {
				fmt.Fprintf(&file, dataQPs, scaleQPsPerDevice/jobsPerDevice, rack%tenants, rack, job, "")
			}
		}
	}
	lone := "hosts: [{name: " + loneHost + ", devices: [{name: bnxt_re0, model: bnxt-p7, qps: [{count: 50, type: RC, labels: {role: data}, traffic: {rate: 3Gbps}}]}]}]"
	name := func(host int) string { return fmt.Sprintf("r%d-%d", host/scaleRackHosts, host%scaleRackHosts+1) }
	return shape{hosts, scaleQPsPerDevice, name}, []string{file.String(), lone}
}

// scaled is what one size of fleet costs.
type scaled struct {
	change, budget, usage, restart time.Duration
	duringChange, duringBudget     answers
	// steady and budgeted are the cores of the server and of PostgreSQL, without budgets and with two that overlap.
	steady, budgeted [2]float64
	peakBytes        int
	lostLeases       int64
	modifies         uint64
}

// measureScale measures one kind of fleet at three sizes.
func measureScale(ctx context.Context, s settings, results *table) error {
	sizes := [...]int{s.hosts, 3 * s.hosts, 10 * s.hosts}
	var costs [len(sizes)]scaled
	for i, hosts := range sizes {
		shape, files := rackFleet(hosts)
		if err := withSystem(ctx, s, hosts+1, defaultInterval, files, func(sys *system) error { return costs[i].measure(ctx, s, sys, shape) }); err != nil {
			return err
		}
		log.Printf("%+v", costs[i])
	}
	small := &costs[0]
	large := &costs[len(costs)-1]
	row := func(of func(*scaled) string) string { return of(&costs[0]) + "; " + of(&costs[1]) + "; " + of(large) }
	proportion := func(measure string, of func(*scaled) time.Duration) {
		times := float64(of(large)) / float64(of(small))
		results.judge(measure, fmt.Sprintf("%s, which is %.1f x", row(func(c *scaled) string { return spell(of(c)) }), times), "12 x", times <= 12)
	}
	cores := func(measure string, of func(*scaled) [2]float64) {
		results.judge(measure, row(func(c *scaled) string { return fmt.Sprintf("%.2f and %.2f", of(c)[0], of(c)[1]) }), "server 0.5", of(large)[0] <= 0.5)
	}
	slowest := func(measure string, of func(*scaled) time.Duration) {
		results.judge(measure, row(func(c *scaled) string { return spell(of(c)) }), "1 s", of(large) <= time.Second)
	}
	results.note("hosts", fmt.Sprintf("%d; %d; %d", sizes[0], sizes[1], sizes[2]))
	proportion("fleet-wide change, PUT to `enforced`", func(c *scaled) time.Duration { return c.change })
	proportion("a fleet budget over every QP", func(c *scaled) time.Duration { return c.budget })
	proportion("usage by tenant, just after that budget", func(c *scaled) time.Duration { return c.usage })
	results.judge("server's peak memory", row(func(c *scaled) string { return fmt.Sprint(c.peakBytes/1e6, " MB") }), "1200 MB", large.peakBytes <= 1200e6)
	cores("steady state: cores of the server and of PostgreSQL", func(c *scaled) [2]float64 { return c.steady })
	cores("the same under a fleet budget and racks' pools", func(c *scaled) [2]float64 { return c.budgeted })
	slowest("slowest page during a fleet-wide change", func(c *scaled) time.Duration { return c.duringChange.page })
	slowest("slowest cap on one host meanwhile, PUT to `enforced`", func(c *scaled) time.Duration { return c.duringChange.cap })
	slowest("slowest page while the racks' pools are added", func(c *scaled) time.Duration { return c.duringBudget.page })
	slowest("slowest cap on one host meanwhile", func(c *scaled) time.Duration { return c.duringBudget.cap })
	results.judge("leases lost in all that", row(func(c *scaled) string { return fmt.Sprint(c.lostLeases) }), "0", small.lostLeases+costs[1].lostLeases+large.lostLeases == 0)
	results.note("all hosts back after a restart", row(func(c *scaled) string { return spell(c.restart) }))
	results.judge("modifies sent for that", row(func(c *scaled) string { return fmt.Sprint(c.modifies) }), "0", small.modifies+costs[1].modifies+large.modifies == 0)
	return nil
}

func (c *scaled) measure(ctx context.Context, s settings, sys *system, fleet shape) error {
	all := &fleetWide{selector: "role=data", shape: fleet}
	opened, err := sys.streamsOpened(ctx)
	if err != nil {
		return err
	}
	steady := func(into *[2]float64) error {
		cores := sys.cores()
		err := idle(ctx, s.steady)
		into[0], into[1] = cores()
		return err
	}
	// Each QP gets 1 Gbps of the fleet budget, and then less of its rack's pool.
	budget := policy.Spec{Name: "fleet", QPSelector: "role=data", Scope: policy.ScopeFleet, RateKbps: new(rdma.Kbps(fleet.qps()) * rdma.Gbps)}
	racks := policy.Spec{Name: "racks", QPSelector: "role=data", Scope: policy.ScopeFleet, Per: "rack", RateKbps: new(rdma.Kbps(fleet.qps()/fleet.hosts*scaleRackHosts) * 800 * rdma.Mbps)}
	for _, step := range []func() error{
		func() (err error) { c.change, err = all.measure(ctx, s, sys); return err },
		func() error { return steady(&c.steady) },
		func() error {
			return c.duringChange.measure(ctx, sys, func() error { _, err := all.change(ctx, sys); return err })
		},
		func() error { return c.measureBudget(ctx, s, sys, budget, fleet) },
		func() error {
			return c.duringBudget.measure(ctx, sys, func() error { _, err := sys.enforce(ctx, racks, fleet.qps()); return err })
		},
		func() error { return idle(ctx, 2*defaultInterval) },
		func() error { return steady(&c.budgeted) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	reopened, err := sys.streamsOpened(ctx)
	c.lostLeases = reopened - opened
	if err != nil {
		return err
	}
	c.peakBytes, err = peakBytes(sys.server.PID())
	if err != nil {
		return err
	}
	c.restart, c.modifies, err = sys.restart(ctx, 1, fleet.hosts+1)
	if err != nil {
		return err
	}
	restarted, err := peakBytes(sys.server.PID())
	c.peakBytes = max(c.peakBytes, restarted)
	return err
}

// measureBudget times a new budget, and a sum over the fleet straight after it. It leaves the budget in force.
func (c *scaled) measureBudget(ctx context.Context, s settings, sys *system, budget policy.Spec, fleet shape) (err error) {
	var usages []time.Duration
	c.budget, err = median(s.rounds, func(round int) (time.Duration, error) {
		if round > 0 {
			lifted, err := mean(1, func() error { _, err := sys.api.DeletePolicy(ctx, budget.Name, wait); return err })
			err = errors.Join(err, rest(ctx, lifted))
			if err != nil {
				return 0, err
			}
		}
		took, err := sys.enforce(ctx, budget, fleet.qps())
		if err != nil {
			return 0, err
		}
		usage, err := mean(1, func() error { _, err := sys.api.Usage(ctx, "tenant", client.Filter{}, client.Page{}); return err })
		usages = append(usages, usage)
		return took, errors.Join(err, rest(ctx, took))
	})
	if err == nil {
		c.usage, err = median(len(usages), func(round int) (time.Duration, error) { return usages[round], nil })
	}
	return err
}

// answers are the slowest that an operator got while the server was at other work.
type answers struct{ page, cap time.Duration }

func (a *answers) measure(ctx context.Context, sys *system, work func() error) error {
	started := time.Now()
	done := make(chan error, 1)
	go func() { done <- work() }()
	emergency := policy.Spec{Name: "emergency", Priority: 2, DeviceSelector: "host=" + loneHost}
	for rate := 100 * rdma.Mbps; len(done) == 0; rate-- {
		if err := idle(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		emergency.RateKbps = &rate
		capped, err := sys.enforce(ctx, emergency, scaleQPsPerDevice)
		if err != nil {
			return err
		}
		paged, err := mean(1, func() error { _, err := sys.api.QPs(ctx, client.Filter{}, client.Page{}); return err })
		if err != nil {
			return err
		}
		a.page = max(a.page, paged)
		a.cap = max(a.cap, capped)
	}
	return errors.Join(<-done, rest(ctx, time.Since(started)))
}
