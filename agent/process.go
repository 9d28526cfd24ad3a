package agent

import (
	"context"

	"qpacer/agent/core"
)

// Process is what an agent needs of the process that it runs in. A process that holds many agents implements it, so that
// they share memory and processors.
type Process interface {
	// Hold is core.Hold. It may return a copy that other agents hold too.
	Hold(encoded []byte) (*core.HeldPolicy, error)
	// Schedule calls start, which begins some costly work, unless ctx ends first. It may then call await, which
	// returns when that work has ended.
	Schedule(ctx context.Context, start func(), await func(context.Context))
	// AwaitGlimpse returns once the agent may take a glimpse of so many QPs' byte counts, or ctx has ended.
	AwaitGlimpse(ctx context.Context, qps int)
}

// ownProcess is the Process of an agent that has no others beside it.
type ownProcess struct{}

func (ownProcess) Hold(encoded []byte) (*core.HeldPolicy, error) { return core.Hold(encoded) }

func (ownProcess) Schedule(_ context.Context, start func(), _ func(context.Context)) { start() }

func (ownProcess) AwaitGlimpse(context.Context, int) {}
