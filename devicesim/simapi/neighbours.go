package simapi

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"qpacer/agent/core"
	"qpacer/wire"
)

// longestProcessorHold is how long a device that is slow to answer keeps the process's other agents waiting.
const longestProcessorHold = 5 * time.Millisecond

// glimpsedQPsPerProcessor is how many QPs' byte counts the agents may glimpse each second, which takes about a tenth of
// a processor. Each real host has its own, but a million QPs glimpsed five times a second would leave a simulator no time for pushes.
const glimpsedQPsPerProcessor = 400_000

// neighbours is what the thousands of agents in a simulator's process share. It implements agent.Process.
type neighbours struct {
	// processors has an entry for each agent that is applying a push or measuring. If all agents did so at once, their pings
	// would queue behind that work and time out.
	processors chan struct{}
	// glimpses counts QPs.
	glimpses *rate.Limiter
	mu       sync.Mutex
	// policies are by their bytes, so that each is decoded, compiled and kept once.
	policies map[string]*core.HeldPolicy
}

func newNeighbours() *neighbours {
	processors := runtime.GOMAXPROCS(0)
	perSecond := processors * glimpsedQPsPerProcessor
	return &neighbours{
		processors: make(chan struct{}, processors),
		glimpses:   rate.NewLimiter(rate.Limit(perSecond), perSecond/50),
		policies:   map[string]*core.HeldPolicy{},
	}
}

// Hold gives all agents the same copy of a policy.
func (n *neighbours) Hold(encoded []byte) (*core.HeldPolicy, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known := n.policies[string(encoded)]; known != nil {
		return known, nil
	}

	held, err := core.Hold(encoded)
	if err != nil {
		return nil, err
	}
	// Nothing says which are no longer held, so old revisions go with all the others.
	if len(n.policies) > wire.MaxStoredPolicies {
		clear(n.policies)
	}
	n.policies[string(encoded)] = held
	return held, nil
}

// Schedule keeps a processor for an agent's work until the work has ended. Agents are served first come, first served.
func (n *neighbours) Schedule(ctx context.Context, start func(), await func(context.Context)) {
	select {
	case n.processors <- struct{}{}:
		defer func() { <-n.processors }()
	case <-ctx.Done():
		return
	}
	start()
	ctx, cancel := context.WithTimeout(ctx, longestProcessorHold)
	defer cancel()
	await(ctx)
}

// AwaitGlimpse serves the agents first come, first served.
func (n *neighbours) AwaitGlimpse(ctx context.Context, qps int) {
	_ = n.glimpses.WaitN(ctx, min(qps, n.glimpses.Burst())) // fails only when ctx ends
}
