package main

import (
	"context"
	"fmt"
	"time"
)

// measureLabels compares the fleet with one in which every QP also has a label of its own. At first no policy
// selects on that label, and then the cap does.
func measureLabels(ctx context.Context, s settings, results *table) error {
	type costs struct {
		change time.Duration
		// server and sims are peak memory, in bytes.
		server, sims int
	}
	measure := func(sys *system, selector string) (c costs, err error) {
		all := &fleetCap{selector: selector, shape: jobShape(s.hosts)}
		change, err := all.measure(ctx, s, sys)
		c.change = change.took
		if err != nil {
			return c, err
		}
		for _, sim := range sys.sims {
			bytes, err := peakBytes(sim.PID())
			c.sims += bytes
			if err != nil {
				return c, err
			}
		}
		c.server, err = peakBytes(sys.server.PID())
		return c, err
	}

	var none, unused, selected costs
	err := withSystem(ctx, s, s.hosts, defaultInterval, inFiles(s.hosts, writeJobs), func(sys *system) (err error) {
		none, err = measure(sys, "role=data")
		return err
	})
	if err != nil {
		return err
	}
	err = withSystem(ctx, s, s.hosts, defaultInterval, inFiles(s.hosts, writeLabelledJobs), func(sys *system) (err error) {
		unused, err = measure(sys, "role=data")
		if err == nil {
			selected, err = measure(sys, "id,id!=none")
		}
		return err
	})
	if err != nil {
		return err
	}

	memory := func(bytes, base int) string {
		return fmt.Sprintf("%d MB, %.2f x none (%d MB)", bytes/1e6, float64(bytes)/float64(base), base/1e6)
	}
	results.ratio("a label on every QP: fleet-wide change", unused.change, "none", none.change, 2)
	results.judge("server's peak memory", memory(unused.server, none.server), "2 x", unused.server <= 2*none.server)
	results.judge("simulators' and agents' peak memory", memory(unused.sims, none.sims), "2 x", unused.sims <= 2*none.sims)
	results.note("the policy selects on that label: fleet-wide change", formatTime(selected.change))
	results.note("server's peak memory", memory(selected.server, none.server))
	return nil
}
