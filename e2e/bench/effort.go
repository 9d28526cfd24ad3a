package main

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// effort is how long something took, and the CPU time that the first server and PostgreSQL used meanwhile.
type effort struct{ took, server, database time.Duration }

// effortOf takes a measurement, which is profiled under a name.
func (sys *system) effortOf(ctx context.Context, name string, measure func() (time.Duration, error)) (spent effort, err error) {
	spent.took, err = sys.profiled(ctx, name, func() (time.Duration, error) {
		databaseBefore := cpuTime(sys.database.PID())
		serverBefore := ownCPUTime(sys.server.PID())
		took, err := measure()
		spent.server = ownCPUTime(sys.server.PID()) - serverBefore
		spent.database = cpuTime(sys.database.PID()) - databaseBefore
		return took, err
	})
	return spent, err
}

// medianEffort returns the round whose time is in the middle.
func medianEffort(rounds []effort) effort {
	slices.SortFunc(rounds, func(a, b effort) int { return cmp.Compare(a.took, b.took) })
	return rounds[len(rounds)/2]
}
