package store

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"qpacer/internal/plumbing/loop"
)

const (
	// probeTimeout is how long the database may take over one row before it counts as away.
	probeTimeout = 3 * time.Second
	// probePauses is into how many pauses that time is cut.
	probePauses = 30
)

var errSilent = fmt.Errorf("no answer within %s: %w", probeTimeout, context.DeadlineExceeded)

// probe runs a query that should take no time. Its time-out is counted in short pauses, each of which must wait for a
// processor just as the query's answer must. So a replica that is overloaded does not take the database for lost.
func probe(ctx context.Context, query func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for range probePauses {
			if !loop.Pause(ctx, probeTimeout/probePauses) {
				return
			}
			runtime.Gosched()
		}
		cancel(errSilent)
	}()

	err := query(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
