package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// measureReplicas compares the CPU of one server with that of each of two.
func measureReplicas(ctx context.Context, s settings, results *table) error {
	fleet, files := rackFleet(3 * s.hosts)
	// The seconds are by the number of replicas, and then by replica.
	var steady, changes [2][2]float64
	for second, two := range []bool{false, true} {
		s.twoReplicas = two
		err := withSystem(ctx, s, fleet.hosts+1, defaultInterval, files, func(sys *system) error {
			all := &fleetWide{selector: "role=data", shape: fleet}
			if _, err := all.measure(ctx, settings{rounds: 1}, sys); err != nil {
				return err
			}
			return errors.Join(sys.spend(&steady[second], func() error { return idle(ctx, s.steady) }), sys.spend(&changes[second], func() error {
				_, err := mean(s.rounds, func() error { _, err := all.change(ctx, sys); return err })
				return err
			}))
		})
		if err != nil {
			return err
		}
	}
	show := func(seconds [2][2]float64) string {
		one := seconds[0][0]
		two := seconds[1]
		return fmt.Sprintf("one replica %.2f s; two %.2f and %.2f s, or %.0f%% and %.0f%% of that", one, two[0], two[1], 100*two[0]/one, 100*two[1]/one)
	}
	results.judge(fmt.Sprintf("CPU for %s of %d hosts' streams", s.steady, fleet.hosts), show(steady), "about half", max(steady[1][0], steady[1][1]) <= 0.65*steady[0][0])
	results.note(fmt.Sprintf("CPU for %d fleet-wide changes, all sent to the first", s.rounds), show(changes))
	return nil
}

// spend notes the CPU seconds that each server uses during some work.
func (sys *system) spend(seconds *[2]float64, work func() error) error {
	used := func() (times [2]time.Duration) {
		times[0] = cpuTime(sys.server.PID())
		if sys.second != nil {
			times[1] = cpuTime(sys.second.PID())
		}
		return times
	}
	before := used()
	err := work()
	for i, after := range used() {
		seconds[i] = (after - before[i]).Seconds()
	}
	return err
}
