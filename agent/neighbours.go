package agent

import (
	"context"
	"runtime"
	"sync"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/stream"
	"qpacer/wire"
)

// longestTurn is how long a device that is slow to answer keeps the process's other agents waiting.
const longestTurn = 5 * time.Millisecond

// Neighbours is what the agents of one process share, as a simulator's thousands do.
type Neighbours struct {
	// processors are taken in turn to apply a push or to measure. If all did so at once,
	// their pings would queue behind that work and time out.
	processors chan struct{}
	mu         sync.Mutex
	// policies are by name, so that each is compiled and kept once.
	policies map[string]*core.HeldPolicy
}

// NewNeighbours returns what to put in each agent's Config.
func NewNeighbours() *Neighbours {
	return &Neighbours{processors: make(chan struct{}, runtime.GOMAXPROCS(0)), policies: map[string]*core.HeldPolicy{}}
}

func (n *Neighbours) hold(pushed stream.Policy, _ *core.HeldPolicy) *core.HeldPolicy {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.policies) > wire.MaxStoredPolicies {
		clear(n.policies)
	}
	n.policies[pushed.Name] = core.Hold(pushed, n.policies[pushed.Name])
	return n.policies[pushed.Name]
}

// inTurn starts some work of an agent's, and lets it end before the next agent's. Turns go first come, first served.
// With no neighbours it only starts the work.
func (n *Neighbours) inTurn(ctx context.Context, start func(), await func(context.Context)) {
	if n == nil {
		start()
		return
	}
	select {
	case n.processors <- struct{}{}:
		defer func() { <-n.processors }()
	case <-ctx.Done():
		return
	}
	start()
	ctx, cancel := context.WithTimeout(ctx, longestTurn)
	defer cancel()
	await(ctx)
}
