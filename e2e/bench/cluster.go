package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/policy"
	"qpacer/rdma"
)

// clusterCosts is what one size of cluster costs.
type clusterCosts struct {
	applyBudgets, changeCap, giveBudget, scrape, list time.Duration
	// steady is while the same jobs run. busy and busyChangeCap are while others start and end.
	steady, busy  cpuUse
	busyChangeCap time.Duration
	peakBytes     int
}

// measureCluster compares a cluster whose hosts all differ with the peer, with a tenth of itself, and with itself on two replicas.
func measureCluster(ctx context.Context, s settings, results *table) error {
	peer, err := runPeer(ctx, s.peer)
	if err != nil {
		return err
	}
	var tenth, full, replicated clusterCosts
	if err := tenth.measure(ctx, s, s.hosts/10); err != nil {
		return err
	}
	if err := full.measure(ctx, s, s.hosts); err != nil {
		return err
	}
	s.twoReplicas = true
	if err := replicated.measure(ctx, s, s.hosts); err != nil {
		return err
	}
	full.judge(results, "", &tenth, peer)
	replicated.judge(results, "two replicas: ", &tenth, peer)
	return nil
}

// measureOneCluster is the full size on one replica alone, which is quick enough to repeat while tuning.
func measureOneCluster(ctx context.Context, s settings, results *table) error {
	var costs clusterCosts
	err := costs.measure(ctx, s, s.hosts)
	costs.judge(results, "", &clusterCosts{}, 0)
	return err
}

func (c *clusterCosts) judge(results *table, prefix string, tenth *clusterCosts, peer time.Duration) {
	cores := func(use cpuUse) string {
		return fmt.Sprintf("server %.2f cores, PostgreSQL %.2f", use.server, use.database)
	}
	results.ratio(prefix+"change one job's cap, PUT to `enforced`", c.changeCap, "the peer", peer, 0.25)
	results.ratio(prefix+"give one job a fleet budget", c.giveBudget, "the peer", peer, 0.5)
	results.ratio(prefix+"apply all the tenants' budgets", c.applyBudgets, "a tenth of the fleet", tenth.applyBudgets, 12)
	results.ratio(prefix+"`/metrics?counters=false`", c.scrape, "a tenth", tenth.scrape, 12)
	results.ratio(prefix+"`qpacer get policies`", c.list, "a tenth", tenth.list, 12)
	results.note(prefix+"steady state", cores(c.steady))
	results.note(prefix+"while jobs start and end", cores(c.busy))
	results.note(prefix+"change one job's cap meanwhile", formatTime(c.busyChangeCap))
	results.judge(prefix+"server's peak memory", fmt.Sprintf("%d MB", c.peakBytes/1e6), "400 MB", c.peakBytes <= 400e6)
}

func (c *clusterCosts) measure(ctx context.Context, s settings, hosts int) error {
	fleet := newCluster(hosts, s.seed)
	return withSystem(ctx, s, hosts, defaultInterval, []string{fleet.file()}, func(sys *system) (err error) {
		run := clusterRun{settings: s, sys: sys, cluster: fleet}
		for _, step := range []func(context.Context, *clusterCosts) error{run.applyPolicies, run.measureWrites, run.measureReads, run.measureTurnover} {
			if err := step(ctx, c); err != nil {
				return err
			}
			log.Printf("%+v", *c)
		}
		c.peakBytes, err = peakBytes(sys.server.PID())
		return err
	})
}

// clusterRun is one cluster while it is measured.
type clusterRun struct {
	settings
	sys     *system
	cluster *cluster
	// writes counts the changes to single jobs, so that each goes to another.
	writes int
}

// applyPolicies puts the caps, the budgets and the racks' pools in force, and lets demand settle.
func (r *clusterRun) applyPolicies(ctx context.Context, costs *clusterCosts) (err error) {
	qps := r.cluster.qps()
	if err := r.sys.enforceAll(ctx, r.cluster.jobCaps(), qps); err != nil {
		return err
	}
	if err := idle(ctx, defaultInterval); err != nil {
		return err
	}
	costs.applyBudgets, err = r.sys.profiled(ctx, "apply-budgets", func() (time.Duration, error) {
		return timed(func() error { return r.sys.enforceAll(ctx, r.cluster.tenantBudgets(), qps) })
	})
	if err != nil {
		return err
	}
	if _, err := r.sys.enforce(ctx, rackPools(), qps); err != nil {
		return err
	}
	if err := idle(ctx, 2*defaultInterval); err != nil {
		return err
	}
	_, err = r.sys.profiled(ctx, "steady", func() (time.Duration, error) {
		costs.steady, err = r.sys.steadyCPU(ctx, r.steady)
		return 0, err
	})
	return err
}

func (r *clusterRun) nextJob() *clusterJob {
	r.writes++
	return &r.cluster.jobs[r.writes%len(r.cluster.jobs)]
}

// changeCap lowers one job's cap so far that all its QPs need a modify.
func (r *clusterRun) changeCap(ctx context.Context) (time.Duration, error) {
	job := r.nextJob()
	return r.sys.enforce(ctx, job.cap(50*rdma.Mbps+rdma.Kbps(r.writes)), job.qps())
}

func (r *clusterRun) giveBudget(ctx context.Context) (time.Duration, error) {
	job := r.nextJob()
	budget := policy.Spec{Name: "budget-" + job.name, QPSelector: "job=" + job.name, Scope: policy.ScopeFleet, RateKbps: new(100 * rdma.Gbps)}
	return r.sys.enforce(ctx, budget, job.qps())
}

// medianOf takes the rounds of one measurement, each on a quiet fleet.
func (r *clusterRun) medianOf(ctx context.Context, name string, measure func(context.Context) (time.Duration, error)) (time.Duration, error) {
	return r.sys.profiled(ctx, name, func() (time.Duration, error) {
		return median(r.rounds, func(int) (time.Duration, error) {
			took, err := measure(ctx)
			return took, errors.Join(err, rest(ctx, took))
		})
	})
}

func (r *clusterRun) measureWrites(ctx context.Context, costs *clusterCosts) (err error) {
	costs.changeCap, err = r.medianOf(ctx, "change-cap", r.changeCap)
	if err != nil {
		return err
	}
	costs.giveBudget, err = r.medianOf(ctx, "give-budget", r.giveBudget)
	return err
}

func (r *clusterRun) measureReads(ctx context.Context, costs *clusterCosts) (err error) {
	costs.scrape, err = r.medianOf(ctx, "scrape", func(ctx context.Context) (time.Duration, error) {
		return timed(func() error {
			_, err := r.sys.metric(ctx, "?counters=false", "qpacer_qps")
			return err
		})
	})
	if err != nil {
		return err
	}
	costs.list, err = r.medianOf(ctx, "get-policies", func(ctx context.Context) (time.Duration, error) {
		return timed(func() error { return r.getPolicies(ctx) })
	})
	return err
}

// getPolicies runs the command, and checks that it lists every job's cap.
func (r *clusterRun) getPolicies(ctx context.Context) error {
	command := exec.CommandContext(ctx, r.binary, "get", "policies")
	command.Env = []string{"QPACER_SERVER=" + r.sys.server.URL, "QPACER_TOKEN=" + r.sys.rig.Token}
	output, err := command.Output()
	if err != nil {
		return err
	}
	if caps := bytes.Count(output, []byte("\njob-")); caps != len(r.cluster.jobs) {
		return fmt.Errorf("qpacer get policies lists %d caps, and should list %d", caps, len(r.cluster.jobs))
	}
	return nil
}

// measureTurnover measures the CPU, and then changes to caps, while short jobs start and end.
func (r *clusterRun) measureTurnover(ctx context.Context, costs *clusterCosts) error {
	turning, stop := context.WithCancel(ctx)
	defer stop()
	jobs := turnover{sys: r.sys, cluster: r.cluster}
	var scheduler errgroup.Group
	scheduler.Go(func() error { return jobs.run(turning) })

	_, err := r.sys.profiled(ctx, "turnover", func() (_ time.Duration, err error) {
		costs.busy, err = r.sys.steadyCPU(ctx, r.steady)
		return 0, err
	})
	if err == nil {
		costs.busyChangeCap, err = r.medianOf(ctx, "busy-change-cap", r.changeCap)
	}
	stop()
	return errors.Join(err, scheduler.Wait())
}
