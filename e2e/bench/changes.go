package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// fleetWide is a cap on every data QP. Each call gives it a rate that it did not have.
type fleetWide struct {
	selector string
	shape
	changes int
}

// shape is a fleet's size, and how its hosts are named.
type shape struct {
	hosts, qpsPerDevice int
	name                func(host int) string
}

func jobShape(hosts int) shape { return shape{hosts, qpsPerDevice, hostName} }

func (s shape) qps() int { return s.hosts * devicesPerHost * s.qpsPerDevice }

func (f *fleetWide) next() policy.Spec {
	f.changes++
	return policy.Spec{Name: "all", Priority: 1, QPSelector: f.selector, RateKbps: new(2*rdma.Gbps - rdma.Kbps(f.changes))}
}

// change times one change, and then checks that QPs picked at random show its rate.
func (f *fleetWide) change(ctx context.Context, sys *system) (time.Duration, error) {
	spec := f.next()
	took, err := sys.enforce(ctx, spec, f.qps())
	for i := 0; err == nil && i < 20; i++ {
		var qp wire.QP
		qp, err = sys.api.QP(ctx, f.name(rand.IntN(f.hosts)), fmt.Sprint("bnxt_re", rand.IntN(devicesPerHost)), devicesim.FirstQPN+rand.Uint32N(uint32(f.qpsPerDevice)))
		if err == nil && qp.Shaper.AppliedKbps != *spec.RateKbps {
			err = fmt.Errorf("after enforced at %s, a QP reads %+v", spec.RateKbps, qp)
		}
	}
	return took, err
}

// measure puts the tenants' policies and the cap in force, and once measurements are flowing, times changes to the cap.
func (f *fleetWide) measure(ctx context.Context, s settings, sys *system) (time.Duration, error) {
	if err := sys.applyTenantPolicies(ctx); err != nil {
		return 0, err
	}
	if _, err := f.change(ctx, sys); err != nil {
		return 0, err
	}
	if err := idle(ctx, defaultInterval); err != nil {
		return 0, err
	}
	return median(s.rounds, func(int) (time.Duration, error) {
		took, err := f.change(ctx, sys)
		return took, errors.Join(err, rest(ctx, took))
	})
}

// rest lets the fleet catch up on what a change has held back, so that the next starts as that one did.
func rest(ctx context.Context, after time.Duration) error {
	return idle(ctx, min(2*after, defaultInterval))
}

func (f *fleetWide) dryRun(ctx context.Context, sys *system) (time.Duration, error) {
	started := time.Now()
	answer, err := sys.api.PutPolicy(ctx, wire.Policy{Spec: f.next()}, client.Options{DryRun: true})
	if err == nil && answer.Plan.Changes.Lowered < f.qps() {
		err = fmt.Errorf("the plan lowers only %d QPs", answer.Plan.Changes.Lowered)
	}
	return time.Since(started), err
}

// latencies are the times that are compared between fleets of different sizes.
type latencies struct {
	change, dryRun, oneHost           time.Duration
	devices, qps, rareQPs, policyRead time.Duration
	// pushes is how many messages hosts got for each change to one host.
	pushes float64
}

// measureChanges times the fleet-wide change and its dry run.
func (l *latencies) measureChanges(ctx context.Context, s settings, sys *system, all *fleetWide) (err error) {
	l.change, err = all.measure(ctx, s, sys)
	if err != nil {
		return err
	}
	l.dryRun, err = median(s.rounds, func(int) (time.Duration, error) { return all.dryRun(ctx, sys) })
	return err
}

// repeats is how many requests make one round of a measurement that takes milliseconds.
const repeats = 40

func (l *latencies) measureOneHost(ctx context.Context, s settings, sys *system) error {
	before, err := sys.metric(ctx, "?counters=false", "qpacer_pushes_total")
	if err != nil {
		return err
	}
	spec := policy.Spec{Name: "one-host", Priority: 2, DeviceSelector: "host=" + hostName(3)}
	changes := 0
	l.oneHost, err = median(s.rounds, func(int) (time.Duration, error) {
		return mean(repeats, func() error {
			changes++
			spec.RateKbps = new(rdma.Gbps + rdma.Kbps(changes))
			_, err := sys.enforce(ctx, spec, qpsPerHost)
			return err
		})
	})
	if err != nil {
		return err
	}
	after, err := sys.metric(ctx, "?counters=false", "qpacer_pushes_total")
	l.pushes = (after - before) / float64(changes)
	if err != nil {
		return err
	}
	_, err = sys.api.DeletePolicy(ctx, spec.Name, wait)
	return err
}

func (l *latencies) measureReads(ctx context.Context, s settings, sys *system, hosts int) error {
	fullOfDevices := hasItems[wire.Device](min(wire.DefaultPageSize, hosts*devicesPerHost))
	fullOfQPs := hasItems[wire.QP](wire.DefaultPageSize)
	oneQP := hasItems[wire.QP](1)
	for into, read := range map[*time.Duration]func() error{
		&l.devices:    func() error { return fullOfDevices(sys.api.Devices(ctx, "", client.Page{})) },
		&l.qps:        func() error { return fullOfQPs(sys.api.QPs(ctx, client.Filter{}, client.Page{})) },
		&l.rareQPs:    func() error { return oneQP(sys.api.QPs(ctx, client.Filter{Status: "pending"}, client.Page{})) },
		&l.policyRead: func() error { _, err := sys.api.Policy(ctx, "all", 0); return err },
	} {
		var err error
		*into, err = median(s.rounds, func(int) (time.Duration, error) { return mean(repeats, read) })
		if err != nil {
			return err
		}
	}
	return nil
}

// hasItems returns a check that takes a list request's results.
func hasItems[T any](want int) func(wire.List[T], error) error {
	return func(page wire.List[T], err error) error {
		if err == nil && len(page.Items) != want {
			return fmt.Errorf("a page has %d items, and should have %d", len(page.Items), want)
		}
		return err
	}
}
