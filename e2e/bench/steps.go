package main

import (
	"context"
	"fmt"
	"time"

	"qpacer/devicesim"
	"qpacer/policy"
	"qpacer/rdma"
)

const (
	// stepsWarmUp lets each budget settle before its job is timed.
	stepsWarmUp = 3 * defaultInterval
	stepsPoll   = 100 * time.Millisecond
	// lentAfter is how long a share is left idle, and lentOver for how long the borrower is then watched.
	lentAfter = 2 * time.Minute
	lentOver  = 2 * time.Second
)

// measureSteps runs every workload at once, each under a budget of its own, at default settings.
func measureSteps(ctx context.Context, s settings, results *table) error {
	trials := allTrials()
	fleet, hosts, err := fleetOf(trials)
	if err != nil {
		return err
	}
	return withSystem(ctx, s, hosts, defaultInterval, []string{fleet}, func(sys *system) error {
		for _, t := range trials {
			if _, err := sys.enforce(ctx, t.policy(), t.processes*t.qps); err != nil {
				return err
			}
		}
		if err := idle(ctx, stepsWarmUp); err != nil {
			return err
		}
		times, err := timeSteps(ctx, sys, s.steady)
		if err != nil {
			return err
		}
		for _, t := range trials {
			t.judge(results, times[t.host(roleJob)], times[t.host(roleFixed)])
		}
		return measureLending(ctx, sys, trials, results)
	})
}

// stepTimes are those of a job's slowest QP, without the pauses. They are 0 if it finished no step.
type stepTimes struct{ mean, worst time.Duration }

// timeSteps watches the jobs for some time, and returns their times by host.
func timeSteps(ctx context.Context, sys *system, over time.Duration) (map[string]stepTimes, error) {
	first, err := sys.sim.QPs(ctx, "")
	if err != nil {
		return nil, err
	}
	times := map[string]stepTimes{}
	last := first
	for end := time.Now().Add(over); time.Now().Before(end); {
		if err := idle(ctx, stepsPoll); err != nil {
			return nil, err
		}
		next, err := sys.sim.QPs(ctx, "")
		if err != nil {
			return nil, err
		}
		for i, qp := range next {
			times[qp.Host] = stepTimes{worst: max(times[qp.Host].worst, stepTime(last[i], qp))}
		}
		last = next
	}

	for i, qp := range last {
		job := times[qp.Host]
		job.mean = max(job.mean, stepTime(first[i], qp))
		times[qp.Host] = job
	}
	// A job has finished a step only if every one of its QPs has.
	for i, qp := range last {
		if qp.Steps == first[i].Steps {
			delete(times, qp.Host)
		}
	}
	return times, nil
}

// stepTime is the mean of the steps that a QP finished between two readings.
func stepTime(before, after devicesim.QP) time.Duration {
	if after.Steps == before.Steps {
		return 0
	}
	seconds := (after.StepSeconds - before.StepSeconds) / float64(after.Steps-before.Steps)
	return time.Duration(seconds * float64(time.Second))
}

// judge compares the job under the budget with the same job under a fixed limit.
func (t trial) judge(results *table, job, fixed stepTimes) {
	measure := t.title + ", " + t.where.title
	took := job.mean
	base := fixed.mean
	kind := "a step"
	if t.byWorst {
		took = job.worst
		base = fixed.worst
		kind = "at worst"
	}
	result := "no step finished"
	var speed float64
	if took > 0 {
		speed = float64(base) / float64(took)
		result = fmt.Sprintf("%s %s against %s: %.0f%% of the speed", formatTime(took), kind, formatTime(base), 100*speed)
	}
	if took > 0 && !t.byWorst {
		result += "; the slowest took " + formatTime(job.worst)
	}
	if t.inTurn && !t.where.pacer { // hardware shapers cannot be shared
		results.note(measure, result)
		return
	}
	results.judge(measure, result, fmt.Sprintf("%.0f%%", 100*t.target), speed >= t.target)
}

// measureLending stops the jobs, and later reads how much of their shares the bulk tenants have.
func measureLending(ctx context.Context, sys *system, trials []trial, results *table) error {
	jobs, err := sys.sim.QPs(ctx, "tenant="+roleJob)
	if err != nil {
		return err
	}
	if err := offer(ctx, sys, jobs, func(int) rdma.Kbps { return 0 }); err != nil {
		return err
	}
	if err := idle(ctx, lentAfter); err != nil {
		return err
	}
	sent, err := sentByHost(ctx, sys, lentOver)
	if err != nil {
		return err
	}
	for _, t := range trials {
		if t.besideBulk() {
			borrowed := sent[t.host(roleBulk)] - float64(t.budget-t.fairShare)
			lent := borrowed / float64(t.fairShare)
			results.judge(t.title+", "+t.where.title+": lent after two idle minutes", fmt.Sprintf("%.1f%%", 100*lent), "90%", lent >= 0.9)
		}
	}
	return nil
}

// sentByHost measures each host's rate in kbps.
func sentByHost(ctx context.Context, sys *system, over time.Duration) (map[string]float64, error) {
	before, beforeAt, err := readQPs(ctx, sys)
	if err != nil {
		return nil, err
	}
	if err := idle(ctx, over); err != nil {
		return nil, err
	}
	after, afterAt, err := readQPs(ctx, sys)
	if err != nil {
		return nil, err
	}
	elapsed := afterAt[0].Sub(beforeAt[0]) // the fleet is one page
	sent := map[string]float64{}
	for i, qp := range after {
		sent[qp.Host] += sentKbps(before[i], qp, elapsed)
	}
	return sent, nil
}

// policy is the trial's budget, over the job's host and the bulk tenant's.
func (t trial) policy() policy.Spec {
	spec := policy.Spec{Name: t.id(), DeviceSelector: "budget=" + t.id(), Scope: policy.ScopeFleet, RateKbps: &t.budget}
	if t.besideBulk() {
		spec.ShareBy = "tenant"
	}
	if t.guaranteed {
		spec.Shares = map[string]policy.Share{roleJob: {Guarantee: t.fairShare.String()}}
	}
	return spec
}
