package main

import (
	"context"
	"fmt"
	"strings"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/policy"
	"qpacer/rdma"
)

const (
	joiningQPs = 2000
	joinHosts  = 4
	joinBudget = 80 * rdma.Gbps
)

// measureJoins opens busy QPs one after another, and counts the modifies until their shares have settled.
// It does so for a device budget and a fleet budget. Each has the devices that are named after its scope.
func measureJoins(ctx context.Context, s settings, c card, results *table) error {
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range joinHosts {
		fmt.Fprintf(&fleet, "- {name: %s, devices: [{name: device, model: %s}, {name: fleet, model: %[2]s}]}\n", hostName(host), c.model)
	}

	return withSystem(ctx, s, joinHosts, defaultInterval, []string{fleet.String()}, func(sys *system) error {
		if err := sys.join(ctx, c, policy.ScopeDevice, 1); err != nil {
			return err
		}
		if err := sys.join(ctx, c, policy.ScopeFleet, joinHosts); err != nil {
			return err
		}
		if err := idle(ctx, 3*defaultInterval); err != nil {
			return err
		}
		if err := judgeJoins(ctx, sys, c, policy.ScopeDevice, results); err != nil {
			return err
		}
		return judgeJoins(ctx, sys, c, policy.ScopeFleet, results)
	})
}

// join opens the QPs of one budget, spread over so many hosts.
func (sys *system) join(ctx context.Context, c card, scope policy.Scope, hosts int) error {
	name := string(scope)
	qp := simapi.QPSpec{Type: c.paces, Labels: rdma.Labels{"scope": name}, Traffic: &devicesim.Traffic{Rate: "100Gbps"}}
	budget := policy.Spec{Name: name, QPSelector: "scope=" + name, Scope: scope, RateKbps: new(joinBudget)}
	for i := range joiningQPs {
		if _, err := sys.sim.Create(ctx, hostName(i%hosts), name, qp); err != nil {
			return err
		}
		// The budget can be called enforced only once it has a QP. All later QPs join it.
		if i == 0 {
			if err := sys.awaitEnforced(ctx, budget, 1); err != nil {
				return err
			}
		}
	}
	return nil
}

func judgeJoins(ctx context.Context, sys *system, c card, scope policy.Scope, results *table) error {
	const evenShare = float64(joinBudget) / joiningQPs
	qps, err := sys.sim.QPs(ctx, "scope="+string(scope))
	if err != nil {
		return err
	}

	var modifies uint32
	var sum rdma.Kbps
	var worst float64
	for _, qp := range qps {
		modifies += qp.Modifies
		sum += rdma.Kbps(qp.RateKbps)
		worst = max(worst, deviation(float64(qp.RateKbps), evenShare))
	}
	if sum > joinBudget {
		return fmt.Errorf("the limits of the %s budget add up to %d kbps", scope, sum)
	}

	measure := fmt.Sprintf("%s: 2,000 QPs join a %s budget one after another", c.driver, scope)
	result := fmt.Sprintf("%d modifies, ending within %.1f%% of even", modifies, 100*worst)
	results.judge(measure, result, "20,000", modifies <= 20_000 && worst <= 0.05)
	return nil
}
