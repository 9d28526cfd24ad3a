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

// fleetCap is a cap on every data QP. Each change lowers its rate a little, so that every QP needs a modify.
type fleetCap struct {
	selector string
	shape
	changes int
}

func capOnData(fleet shape) *fleetCap { return &fleetCap{selector: "role=data", shape: fleet} }

// shape is a fleet's size, and how its hosts are named.
type shape struct {
	hosts, qpsPerDevice int
	name                func(host int) string
}

func jobShape(hosts int) shape { return shape{hosts, qpsPerDevice, hostName} }

func (s shape) qps() int { return s.hosts * devicesPerHost * s.qpsPerDevice }

func (f *fleetCap) next() policy.Spec {
	f.changes++
	return policy.Spec{Name: "all", Priority: 1, QPSelector: f.selector, RateKbps: new(2*rdma.Gbps - rdma.Kbps(f.changes))}
}

// change times one change, and then checks that QPs picked at random show its rate.
func (f *fleetCap) change(ctx context.Context, sys *system) (effort, error) {
	const samples = 20
	spec := f.next()
	spent, err := sys.effortOf(ctx, "change", func() (time.Duration, error) { return sys.enforce(ctx, spec, f.qps()) })
	if err != nil {
		return spent, err
	}

	for range samples {
		host := f.name(rand.IntN(f.hosts))
		device := fmt.Sprint("bnxt_re", rand.IntN(devicesPerHost))
		qpn := devicesim.FirstQPN + rand.Uint32N(uint32(f.qpsPerDevice))
		qp, err := sys.api.QP(ctx, host, device, qpn)
		if err != nil {
			return spent, err
		}
		if qp.Shaper.AppliedKbps != *spec.RateKbps {
			return spent, fmt.Errorf("after enforced at %s, a QP reads %+v", spec.RateKbps, qp)
		}
	}
	return spent, nil
}

// measure puts the tenants' policies and the cap in force, and once measurements are flowing, times changes to the cap.
func (f *fleetCap) measure(ctx context.Context, s settings, sys *system) (effort, error) {
	if err := sys.applyTenantPolicies(ctx); err != nil {
		return effort{}, err
	}
	if _, err := f.change(ctx, sys); err != nil {
		return effort{}, err
	}
	if err := idle(ctx, defaultInterval); err != nil {
		return effort{}, err
	}

	var rounds []effort
	for range s.rounds {
		spent, err := f.change(ctx, sys)
		if err := errors.Join(err, rest(ctx, spent.took)); err != nil {
			return effort{}, err
		}
		rounds = append(rounds, spent)
	}
	return medianEffort(rounds), nil
}

func (f *fleetCap) dryRun(ctx context.Context, sys *system) (time.Duration, error) {
	started := time.Now()
	answer, err := sys.api.PutPolicy(ctx, wire.Policy{Spec: f.next()}, client.Options{DryRun: true})
	if err == nil && answer.Plan.Changes.Lowered < f.qps() {
		err = fmt.Errorf("the plan lowers only %d QPs", answer.Plan.Changes.Lowered)
	}
	return time.Since(started), err
}
