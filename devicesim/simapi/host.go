package simapi

import (
	"context"
	"sync"

	"qpacer/agent"
	"qpacer/devicesim"
)

// host is a simulated machine: its devices, its agent and its link to the servers.
type host struct {
	devices map[string]*devicesim.Device
	uplink  uplink
	// qpLocks put the verbs on one QP in order, as the QP's own thread would. A QP's number picks its lock.
	qpLocks [16]sync.Mutex

	// mu guards the rest. Verbs hold it for reading, so that the agent misses none while it restarts.
	mu    sync.RWMutex
	agent *agent.Agent
	// agentConfig is kept for restarts.
	agentConfig agent.Config
	// launch runs the present agent, and is nil outside Simulator.Run.
	launch func()
	// halt stops what launch started, and waits for it.
	halt func()
}

// start runs the agent until ctx ends or stop is called.
func (h *host) start(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.launch = func() {
		ctx, cancel := context.WithCancel(ctx)
		running := h.agent
		done := make(chan struct{})
		go func() {
			defer close(done)
			running.Run(ctx)
		}()
		h.halt = func() {
			cancel()
			<-done
		}
	}
	h.launch()
}

// stop ends the agent, and waits for it.
func (h *host) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.halt()
	h.launch = nil
}

// restartAgent replaces the agent with one that has only its saved state.
func (h *host) restartAgent() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.launch != nil {
		h.halt()
		defer h.launch()
	}
	h.agent.Stop()
	restarted, err := h.successor()
	if err != nil {
		return err
	}
	h.agent = restarted
	return nil
}

// successor returns a new agent that knows only what the present agent, which has stopped, would have saved.
func (h *host) successor() (*agent.Agent, error) {
	if h.agentConfig.StateDir != "" {
		return agent.New(h.agentConfig)
	}
	return agent.NewFrom(h.agentConfig, h.agent.State())
}
