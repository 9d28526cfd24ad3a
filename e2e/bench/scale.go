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
	// loneHosts is how many hosts a rackFleet has beyond those in its shape.
	loneHosts = 1
)

// rackFleet has five jobs of ten busy QPs on each device, and a tenant for each rack. The second file is loneHost's.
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
	lone := "hosts: [{name: " + loneHost + ", devices: [{name: bnxt_re0, model: bnxt-p7, qps: [" +
		"{count: 50, type: RC, labels: {role: data}, traffic: {rate: 3Gbps}}]}]}]"
	name := func(host int) string { return fmt.Sprintf("r%d-%d", host/scaleRackHosts, host%scaleRackHosts+1) }
	return shape{hosts, scaleQPsPerDevice, name}, []string{file.String(), lone}
}

// scaled is what one size of fleet costs.
type scaled struct {
	change, budget, usage      effort
	restart                    time.Duration
	duringChange, duringBudget answers
	// steady and budgeted are the steady states without budgets and with two that overlap.
	steady, budgeted cpuUse
	peakBytes        int
	lostLeases       int64
	modifies         uint64
}

// measureScale measures one kind of fleet at three sizes.
func measureScale(ctx context.Context, s settings, results *table) error {
	sizes := [...]int{s.hosts, 3 * s.hosts, 10 * s.hosts}
	var costs [len(sizes)]scaled
	for i, hosts := range sizes {
		if err := costs[i].measureAlone(ctx, s, hosts); err != nil {
			return err
		}
	}
	results.note("hosts", fmt.Sprintf("%d; %d; %d", sizes[0], sizes[1], sizes[2]))
	judgeScale(results, &costs[0], &costs[1], &costs[2])
	return nil
}

// measureOneScale is the size that -hosts gives and no other, which is quick enough to repeat while tuning.
func measureOneScale(ctx context.Context, s settings, results *table) error {
	var costs scaled
	err := costs.measureAlone(ctx, s, s.hosts)
	judgeScale(results, &costs)
	return err
}

func (c *scaled) measureAlone(ctx context.Context, s settings, hosts int) error {
	shape, files := rackFleet(hosts)
	return withSystem(ctx, s, hosts+loneHosts, defaultInterval, files, func(sys *system) error {
		defer log.Printf("%+v", c)
		return c.measure(ctx, s, sys, shape)
	})
}

// judgeScale adds rows that each give a figure for every size, from the smallest up. Most targets are for the largest.
func judgeScale(results *table, sizes ...*scaled) {
	small := sizes[0]
	large := sizes[len(sizes)-1]
	row := func(of func(*scaled) string) string {
		var figures []string
		for _, size := range sizes {
			figures = append(figures, of(size))
		}
		return strings.Join(figures, "; ")
	}
	proportion := func(measure string, of func(*scaled) effort) {
		times := float64(of(large).took) / float64(of(small).took)
		results.judge(measure, fmt.Sprintf("%s, which is %.1f x", row(func(c *scaled) string { return formatTime(of(c).took) }), times),
			"12 x", times <= 12)
		// The simulator shares the cores, so a time alone does not tell whose work has grown.
		results.note("CPU time of the server and of PostgreSQL meanwhile", row(func(c *scaled) string {
			return formatTime(of(c).server) + " and " + formatTime(of(c).database)
		}))
	}
	cores := func(measure string, of func(*scaled) cpuUse) {
		results.judge(measure, row(func(c *scaled) string { return fmt.Sprintf("%.2f and %.2f", of(c).server, of(c).database) }),
			"server 0.5", of(large).server <= 0.5)
	}
	slowest := func(measure string, of func(*scaled) time.Duration) {
		results.judge(measure, row(func(c *scaled) string { return formatTime(of(c)) }), "1 s", of(large) <= time.Second)
	}

	proportion("fleet-wide change, PUT to `enforced`", func(c *scaled) effort { return c.change })
	proportion("a fleet budget over every QP", func(c *scaled) effort { return c.budget })
	proportion("usage by tenant, just after that budget", func(c *scaled) effort { return c.usage })
	results.judge("server's peak memory", row(func(c *scaled) string { return fmt.Sprint(c.peakBytes/1e6, " MB") }), "1200 MB", large.peakBytes <= 1200e6)
	cores("steady state: cores of the server and of PostgreSQL", func(c *scaled) cpuUse { return c.steady })
	cores("the same under a fleet budget and racks' pools", func(c *scaled) cpuUse { return c.budgeted })
	slowest("slowest page during a fleet-wide change", func(c *scaled) time.Duration { return c.duringChange.page })
	slowest("slowest cap on one host meanwhile, PUT to `enforced`", func(c *scaled) time.Duration { return c.duringChange.cap })
	slowest("slowest page while the racks' pools are added", func(c *scaled) time.Duration { return c.duringBudget.page })
	slowest("slowest cap on one host meanwhile", func(c *scaled) time.Duration { return c.duringBudget.cap })

	var lostLeases int64
	var modifies uint64
	for _, size := range sizes {
		lostLeases += size.lostLeases
		modifies += size.modifies
	}
	results.judge("leases lost in all that", row(func(c *scaled) string { return fmt.Sprint(c.lostLeases) }), "0", lostLeases == 0)
	results.judge("all hosts back after a restart", row(func(c *scaled) string { return formatTime(c.restart) }), "15 s", large.restart <= 15*time.Second)
	results.judge("modifies sent for that", row(func(c *scaled) string { return fmt.Sprint(c.modifies) }), "0", modifies == 0)
}

func (c *scaled) measure(ctx context.Context, s settings, sys *system, fleet shape) error {
	opened, err := sys.streamsOpened(ctx)
	if err != nil {
		return err
	}
	if err := c.measureUnderCaps(ctx, s, sys, fleet); err != nil {
		return err
	}
	if err := c.measureUnderBudgets(ctx, s, sys, fleet); err != nil {
		return err
	}
	reopened, err := sys.streamsOpened(ctx)
	c.lostLeases = reopened - opened
	if err != nil {
		return err
	}

	// A restart makes a new process, so the peak is read before it as well as after.
	c.peakBytes, err = peakBytes(sys.server.PID())
	if err != nil {
		return err
	}
	c.restart, c.modifies, err = sys.restart(ctx, 1, fleet.hosts+loneHosts)
	if err != nil {
		return err
	}
	restarted, err := peakBytes(sys.server.PID())
	c.peakBytes = max(c.peakBytes, restarted)
	return err
}

func (c *scaled) measureUnderCaps(ctx context.Context, s settings, sys *system, fleet shape) (err error) {
	all := capOnData(fleet)
	c.change, err = all.measure(ctx, s, sys)
	if err != nil {
		return err
	}
	c.steady, err = sys.steadyCPU(ctx, s.steady)
	if err != nil {
		return err
	}
	return c.duringChange.measure(ctx, sys, 100*rdma.Mbps, func() error {
		_, err := all.change(ctx, sys)
		return err
	})
}

// measureUnderBudgets gives each QP 1 Gbps of a fleet budget, and then 800 Mbps of its rack's pool.
func (c *scaled) measureUnderBudgets(ctx context.Context, s settings, sys *system, fleet shape) error {
	budget := policy.Spec{Name: "fleet", QPSelector: "role=data", Scope: policy.ScopeFleet, RateKbps: new(rdma.Kbps(fleet.qps()) * rdma.Gbps)}
	if err := c.measureBudget(ctx, s, sys, budget, fleet); err != nil {
		return err
	}

	qpsPerRack := fleet.qps() / fleet.hosts * scaleRackHosts
	rackBudget := rdma.Kbps(qpsPerRack) * 800 * rdma.Mbps
	racks := policy.Spec{Name: "racks", QPSelector: "role=data", Scope: policy.ScopeFleet, Per: "rack", RateKbps: &rackBudget}
	err := c.duringBudget.measure(ctx, sys, 50*rdma.Mbps, func() error {
		_, err := sys.profiled(ctx, "add-pools", func() (time.Duration, error) { return sys.enforce(ctx, racks, fleet.qps()) })
		return err
	})
	if err != nil {
		return err
	}

	if err := idle(ctx, 2*defaultInterval); err != nil {
		return err
	}
	c.budgeted, err = sys.steadyCPU(ctx, s.steady)
	return err
}

// measureBudget times a new budget, and a sum over the fleet straight after it. It leaves the budget in force.
func (c *scaled) measureBudget(ctx context.Context, s settings, sys *system, budget policy.Spec, fleet shape) error {
	var budgets, usages []effort
	for round := range s.rounds {
		if round > 0 {
			lifted, err := timed(func() error {
				_, err := sys.api.DeletePolicy(ctx, budget.Name, confirmed)
				return err
			})
			if err := errors.Join(err, rest(ctx, lifted)); err != nil {
				return err
			}
		}
		added, err := sys.effortOf(ctx, "add-budget", func() (time.Duration, error) { return sys.enforce(ctx, budget, fleet.qps()) })
		if err != nil {
			return err
		}
		summed, err := sys.effortOf(ctx, "usage", func() (time.Duration, error) {
			return timed(func() error { return sys.readUsage(ctx) })
		})
		if err := errors.Join(err, rest(ctx, added.took)); err != nil {
			return err
		}
		budgets = append(budgets, added)
		usages = append(usages, summed)
	}
	c.budget = medianEffort(budgets)
	c.usage = medianEffort(usages)
	return nil
}

// answers are the longest that an operator waited for a page of QPs, and for a cap on one host, while the server was busy.
type answers struct{ page, cap time.Duration }

// measure asks for both again and again, until some work in the background has ended. As in an emergency, each cap is
// lower than the last, so firstRate must be below those of an earlier call.
func (a *answers) measure(ctx context.Context, sys *system, firstRate rdma.Kbps, work func() error) error {
	started := time.Now()
	done := make(chan error, 1)
	go func() { done <- work() }()
	emergency := policy.Spec{Name: "emergency", Priority: 2, DeviceSelector: "host=" + loneHost}
	for rate := firstRate; len(done) == 0; rate-- {
		if err := idle(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		emergency.RateKbps = &rate
		capped, err := sys.enforce(ctx, emergency, scaleQPsPerDevice)
		if err != nil {
			return err
		}
		paged, err := timed(func() error {
			_, err := sys.api.QPs(ctx, client.Filter{}, client.Page{})
			return err
		})
		if err != nil {
			return err
		}
		a.page = max(a.page, paged)
		a.cap = max(a.cap, capped)
	}
	return errors.Join(<-done, rest(ctx, time.Since(started)))
}
