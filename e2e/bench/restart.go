package main

import (
	"context"
	"fmt"
	"time"

	"qpacer/e2e/await"
	"qpacer/policy"
)

func measureRestart(ctx context.Context, s settings, sys *system, peer time.Duration, results *table) error {
	took, modifies, err := sys.restart(ctx, s.rounds, s.hosts)
	results.ratio("all hosts back after a server restart", took, "the peer", peer, 5)
	results.judge("modifies sent for those restarts", fmt.Sprint(modifies), "0", modifies == 0)
	return err
}

// restart times from the server's start until so many hosts have reported to it, and counts the modifies that the restarts cost.
func (sys *system) restart(ctx context.Context, rounds, hosts int) (took time.Duration, modifies uint64, err error) {
	before, err := sys.sim.Modifies(ctx)
	if err != nil {
		return 0, 0, err
	}
	took, err = median(rounds, func(int) (time.Duration, error) {
		if err := sys.server.Stop(); err != nil {
			return 0, err
		}
		started := time.Now()
		if err := sys.server.Start(ctx); err != nil {
			return 0, err
		}
		// A status costs more on a larger fleet, so it is asked for less often.
		interval := time.Duration(hosts) * 10 * time.Microsecond
		allAreBack := func() error {
			p, err := sys.api.Policy(ctx, "all", confirmed.Wait)
			if err == nil && (p.Status.State != policy.StateEnforced || p.Status.Hosts.Acknowledged != hosts) {
				err = fmt.Errorf("the status is %+v", *p.Status)
			}
			return err
		}
		return sys.profiled(ctx, "restart", func() (time.Duration, error) {
			err := await.Poll(ctx, interval, allAreBack)
			return time.Since(started), err
		})
	})
	if err != nil {
		return 0, 0, err
	}
	after, err := sys.sim.Modifies(ctx)
	return took, after - before, err
}
