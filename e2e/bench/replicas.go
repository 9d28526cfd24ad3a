package main

import (
	"context"
	"fmt"
)

// replicaSeconds is the CPU time that each of up to two servers spent on some work.
type replicaSeconds [2]float64

// replicaCosts is what the servers spent on the steady state, and on the fleet-wide changes.
type replicaCosts struct{ steady, changes replicaSeconds }

// measureReplicas compares the CPU of one server with that of each of two.
func measureReplicas(ctx context.Context, s settings, results *table) error {
	fleet, files := rackFleet(3 * s.hosts)
	var one, two replicaCosts
	if err := one.measure(ctx, s, fleet, files); err != nil {
		return err
	}
	s.twoReplicas = true
	if err := two.measure(ctx, s, fleet, files); err != nil {
		return err
	}

	aboutHalf := max(two.steady[0], two.steady[1]) <= 0.65*one.steady[0]
	streams := fmt.Sprintf("CPU for %s of %d hosts' streams", s.steady, fleet.hosts)
	results.judge(streams, compareReplicas(one.steady[0], two.steady), "about half", aboutHalf)
	changes := fmt.Sprintf("CPU for %d fleet-wide changes, all sent to the first", s.rounds)
	results.note(changes, compareReplicas(one.changes[0], two.changes))
	return nil
}

func compareReplicas(one float64, two replicaSeconds) string {
	return fmt.Sprintf("one replica %.2f s; two %.2f and %.2f s, or %.0f%% and %.0f%% of that", one, two[0], two[1], 100*two[0]/one, 100*two[1]/one)
}

func (c *replicaCosts) measure(ctx context.Context, s settings, fleet shape, files []string) error {
	return withSystem(ctx, s, fleet.hosts+loneHosts, defaultInterval, files, func(sys *system) error {
		// One round puts the policies in force, and warms the servers up.
		all := capOnData(fleet)
		if _, err := all.measure(ctx, settings{rounds: 1}, sys); err != nil {
			return err
		}

		spentSince := sys.watchReplicas()
		if err := idle(ctx, s.steady); err != nil {
			return err
		}
		c.steady = spentSince()

		spentSince = sys.watchReplicas()
		for range s.rounds {
			if _, err := all.change(ctx, sys); err != nil {
				return err
			}
		}
		c.changes = spentSince()
		return nil
	})
}

// watchReplicas returns a function that tells what each server has spent since this call.
func (sys *system) watchReplicas() func() replicaSeconds {
	read := func() (seconds replicaSeconds) {
		seconds[0] = cpuTime(sys.server.PID()).Seconds()
		if sys.second != nil {
			seconds[1] = cpuTime(sys.second.PID()).Seconds()
		}
		return seconds
	}
	before := read()
	return func() replicaSeconds {
		after := read()
		return replicaSeconds{after[0] - before[0], after[1] - before[1]}
	}
}
