package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
)

// card is a model of device, and the type of QP that it paces.
type card struct {
	driver, model string
	paces         rdma.QPType
}

var cards = []card{{"bnxt_re", devicesim.BnxtP7, rdma.RC}, {"mlx5", devicesim.Mlx5CX7, rdma.RawPacket}}

type cardMeasure func(context.Context, settings, card, *table) error

// onEachCard makes one part of the benchmark from measures that take a card.
func onEachCard(measures ...cardMeasure) func(context.Context, settings, *table) error {
	return func(ctx context.Context, s settings, results *table) error {
		for _, c := range cards {
			for _, measure := range measures {
				if err := measure(ctx, s, c, results); err != nil {
					return fmt.Errorf("%s: %w", c.driver, err)
				}
			}
		}
		return nil
	}
}

// measureJoins opens busy QPs one after another, and counts the modifies until their shares have settled.
func measureJoins(ctx context.Context, s settings, c card, results *table) error {
	const joins, hosts = 2000, 4
	spread := map[policy.Scope]int{policy.ScopeDevice: 1, policy.ScopeFleet: hosts}
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range hosts {
		fmt.Fprintf(&fleet, "- {name: %s, devices: [{name: device, model: %s}, {name: fleet, model: %[2]s}]}\n", hostName(host), c.model)
	}
	return withSystem(ctx, s, hosts, defaultInterval, []string{fleet.String()}, func(sys *system) error {
		scopes := []policy.Scope{policy.ScopeDevice, policy.ScopeFleet}
		for _, scope := range scopes {
			spec := simapi.QPSpec{Type: c.paces, Labels: rdma.Labels{"scope": string(scope)}, Traffic: &devicesim.Traffic{Rate: "100Gbps"}}
			for i := range joins {
				_, err := sys.sim.Create(ctx, hostName(i%spread[scope]), string(scope), spec)
				if err == nil && i == 0 {
					err = sys.awaitEnforced(ctx, policy.Spec{Name: string(scope), QPSelector: "scope=" + string(scope), Scope: scope, Rate: "80Gbps"}, 1)
				}
				if err != nil {
					return err
				}
			}
		}
		if err := idle(ctx, 3*defaultInterval); err != nil {
			return err
		}
		for _, scope := range scopes {
			qps, err := sys.sim.QPs(ctx, "scope="+string(scope))
			if err != nil {
				return err
			}
			var modifies uint32
			var sum, worst float64
			for _, qp := range qps {
				modifies = modifies + qp.Modifies
				sum = sum + float64(qp.RateKbps)
				worst = max(worst, off(float64(qp.RateKbps), float64(80*rdma.Gbps)/joins))
			}
			if sum > float64(80*rdma.Gbps) {
				return fmt.Errorf("the limits of the %s budget add up to %.0f kbps", scope, sum)
			}
			results.judge(fmt.Sprintf("%s: 2,000 QPs join a %s budget one after another", c.driver, scope),
				fmt.Sprintf("%d modifies, ending within %.1f%% of even", modifies, 100*worst), "20,000", modifies <= 20_000 && worst <= 0.05)
		}
		return nil
	})
}

// awaitEnforced is enforce for QPs that the server may not have heard of yet.
func (sys *system) awaitEnforced(ctx context.Context, spec policy.Spec, qps int) error {
	ctx, cancel := context.WithTimeout(ctx, wait.Wait)
	defer cancel()
	return await.Poll(ctx, 100*time.Millisecond, func() error {
		_, err := sys.enforce(ctx, spec, qps)
		return err
	})
}

// off is how far a figure is from what it should be, as a fraction of that.
func off(got, want float64) float64 { return max(got-want, want-got) / want }

// measureWaking times idle QPs, each alone on its host, from their first byte until their limit is half
// their fair share. All other hosts are busy, so the share must come from them through the server.
func measureWaking(ctx context.Context, s settings, c card, results *table) error {
	const share = 2 * rdma.Gbps
	var fleet strings.Builder
	fleet.WriteString("hosts:\n")
	for host := range s.hosts {
		qps := fmt.Sprintf("{count: %d, type: %s, traffic: {rate: 20Gbps}}", sharingQPsPerHost, c.paces)
		if host < s.rounds {
			qps = fmt.Sprintf("{type: %s, labels: {sleeper: s%d}}", c.paces, host)
		}
		fmt.Fprintf(&fleet, "- {name: %s, devices: [{name: d, model: %s, qps: [%s]}]}\n", hostName(host), c.model, qps)
	}
	return withSystem(ctx, s, s.hosts, defaultInterval, []string{fleet.String()}, func(sys *system) error {
		qps := (s.hosts-s.rounds)*sharingQPsPerHost + s.rounds
		if err := sys.awaitEnforced(ctx, policy.Spec{Name: "budget", MatchAll: true, Scope: policy.ScopeFleet, RateKbps: new(rdma.Kbps(qps) * share)}, qps); err != nil {
			return err
		}
		if err := idle(ctx, 2*defaultInterval); err != nil {
			return err
		}
		var slowest time.Duration
		took, err := median(s.rounds, func(round int) (time.Duration, error) {
			label := fmt.Sprint("sleeper=s", round)
			sleeper, err := sys.sim.QPs(ctx, label)
			if err != nil || rdma.Kbps(sleeper[0].RateKbps) > share/10 {
				return 0, fmt.Errorf("the idle QP has not lent its share: %+v (%w)", sleeper, err)
			}
			started := time.Now()
			if err := sys.sim.SetTraffic(ctx, sleeper[0], &devicesim.Traffic{Rate: "20Gbps"}); err != nil {
				return 0, err
			}
			err = await.Poll(ctx, 20*time.Millisecond, func() error {
				sleeper, err = sys.sim.QPs(ctx, label)
				if err == nil && rdma.Kbps(sleeper[0].RateKbps) < share/2 {
					return fmt.Errorf("it has %d kbps", sleeper[0].RateKbps)
				}
				return err
			})
			took := time.Since(started)
			slowest = max(slowest, took)
			return took, errors.Join(err, idle(ctx, time.Second+time.Duration(round)*70*time.Millisecond))
		})
		results.judge(c.driver+": an idle QP wakes under a full budget, and has half its share after", fmt.Sprintf("%s, and at worst %s", spell(took), spell(slowest)), "1 s", slowest <= time.Second)
		return err
	})
}
