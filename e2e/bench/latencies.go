package main

import (
	"context"
	"fmt"
	"time"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// latencies are the times that are compared between fleets of different sizes.
type latencies struct {
	change, dryRun, oneHost           time.Duration
	devices, qps, rareQPs, policyRead time.Duration
	// pushes is how many messages hosts got for each change to one host.
	pushes float64
}

// measureAlone starts a fleet of so many hosts only to measure its latencies.
func (l *latencies) measureAlone(ctx context.Context, s settings, hosts int) error {
	return withSystem(ctx, s, hosts, defaultInterval, jobFleet(hosts), func(sys *system) error {
		return l.measure(ctx, s, sys, capOnData(jobShape(hosts)))
	})
}

func (l *latencies) measure(ctx context.Context, s settings, sys *system, all *fleetCap) (err error) {
	change, err := all.measure(ctx, s, sys)
	if err != nil {
		return err
	}
	l.change = change.took
	l.dryRun, err = median(s.rounds, func(int) (time.Duration, error) { return all.dryRun(ctx, sys) })
	if err != nil {
		return err
	}
	if err := l.measureOneHost(ctx, s, sys); err != nil {
		return err
	}
	return l.measureReads(ctx, s, sys, all.hosts)
}

// repeats is how many requests make one round of a measurement that takes milliseconds.
const repeats = 40

// measureOneHost times changes to a cap on one host, and counts the messages to hosts that they cause.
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
	_, err = sys.api.DeletePolicy(ctx, spec.Name, confirmed)
	return err
}

// measureReads times four common reads, and checks that each page is as long as it should be.
func (l *latencies) measureReads(ctx context.Context, s settings, sys *system, hosts int) error {
	fullOfDevices := hasItems[wire.Device](min(wire.DefaultPageSize, hosts*devicesPerHost))
	fullOfQPs := hasItems[wire.QP](wire.DefaultPageSize)
	oneQP := hasItems[wire.QP](1)
	for into, read := range map[*time.Duration]func() error{
		&l.devices: func() error { return fullOfDevices(sys.api.Devices(ctx, "", client.Page{})) },
		&l.qps:     func() error { return fullOfQPs(sys.api.QPs(ctx, client.Filter{}, client.Page{})) },
		&l.rareQPs: func() error { return oneQP(sys.api.QPs(ctx, client.Filter{Status: "pending"}, client.Page{})) },
		&l.policyRead: func() error {
			_, err := sys.api.Policy(ctx, "all", 0)
			return err
		},
	} {
		var err error
		*into, err = median(s.rounds, func(int) (time.Duration, error) { return mean(repeats, read) })
		if err != nil {
			return err
		}
	}
	return nil
}

// hasItems returns a check that a list request succeeded with so many items.
func hasItems[T any](want int) func(wire.List[T], error) error {
	return func(page wire.List[T], err error) error {
		if err == nil && len(page.Items) != want {
			return fmt.Errorf("a page has %d items, and should have %d", len(page.Items), want)
		}
		return err
	}
}
