package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
)

// fairShare is each QP's part of the budget when all are busy.
const fairShare = 2 * rdma.Gbps

// measureWaking times idle QPs, each alone on its host, from their first byte until their limit is half
// their fair share. All other hosts are busy, so the share must come from them through the server.
func measureWaking(ctx context.Context, s settings, c card, results *table) error {
	// Each round wakes the QP of another host.
	idleHosts := s.rounds
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range s.hosts {
		qps := fmt.Sprintf("{count: %d, type: %s, traffic: {rate: 20Gbps}}", sharingQPsPerHost, c.paces)
		if host < idleHosts {
			qps = fmt.Sprintf("{type: %s, labels: {sleeper: s%d}}", c.paces, host)
		}
		fmt.Fprintf(&fleet, "- {name: %s, devices: [{name: d, model: %s, qps: [%s]}]}\n", hostName(host), c.model, qps)
	}

	return withSystem(ctx, s, s.hosts, defaultInterval, []string{fleet.String()}, func(sys *system) error {
		qps := (s.hosts-idleHosts)*sharingQPsPerHost + idleHosts
		budget := policy.Spec{Name: "budget", MatchAll: true, Scope: policy.ScopeFleet, RateKbps: new(rdma.Kbps(qps) * fairShare)}
		if err := sys.awaitEnforced(ctx, budget, qps); err != nil {
			return err
		}
		if err := idle(ctx, 2*defaultInterval); err != nil {
			return err
		}

		var slowest time.Duration
		took, err := median(s.rounds, func(round int) (time.Duration, error) {
			took, err := sys.wake(ctx, fmt.Sprint("sleeper=s", round))
			if err != nil {
				return 0, err
			}
			slowest = max(slowest, took)
			// The pauses differ, so that the rounds do not all fall at one point of the agents' cycle.
			return took, idle(ctx, time.Second+time.Duration(round)*70*time.Millisecond)
		})
		result := fmt.Sprintf("%s, and at worst %s", formatTime(took), formatTime(slowest))
		results.judge(c.driver+": an idle QP wakes under a full budget, and has half its share after", result, "1 s", slowest <= time.Second)
		return err
	})
}

// wake makes the idle QP with a label busy, and times it until it has half its fair share.
func (sys *system) wake(ctx context.Context, label string) (time.Duration, error) {
	qps, err := sys.sim.QPs(ctx, label)
	if err != nil {
		return 0, err
	}
	sleeper := qps[0]
	if rdma.Kbps(sleeper.RateKbps) > fairShare/10 {
		return 0, fmt.Errorf("the idle QP has not lent its share: %+v", sleeper)
	}

	started := time.Now()
	if err := sys.sim.SetTraffic(ctx, sleeper, &devicesim.Traffic{Rate: "20Gbps"}); err != nil {
		return 0, err
	}
	err = await.Poll(ctx, 20*time.Millisecond, func() error {
		qps, err := sys.sim.QPs(ctx, label)
		if err == nil && rdma.Kbps(qps[0].RateKbps) < fairShare/2 {
			return fmt.Errorf("the QP has %d kbps", qps[0].RateKbps)
		}
		return err
	})
	return time.Since(started), err
}
