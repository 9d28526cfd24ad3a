package simapi

import (
	"context"
	"sync"

	"qpacer/agent"
	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/rdma"
)

// host is a simulated machine. Its methods are its applications' verbs, each passed through the
// agent as a hook in a real process would do.
type host struct {
	devices map[string]*devicesim.Device
	config  agent.Config

	// mu guards the rest. It is held through each verb, so that the agent hears of them in order and
	// misses none while it restarts.
	mu    sync.Mutex
	agent *agent.Agent
	// launch runs the present agent, and is nil outside Simulator.Run.
	launch func()
	// halt stops what launch started, and waits for it.
	halt func()
}

func (h *host) start(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.launch = func() {
		ctx, cancel := context.WithCancel(ctx)
		running, done := h.agent, make(chan struct{})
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

func (h *host) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.halt()
	h.launch = nil
}

// restartAgent replaces the agent with one that has only its checkpoint.
func (h *host) restartAgent() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.launch != nil {
		h.halt()
		defer h.launch()
	}
	config := h.config
	config.Checkpoint = h.agent.Checkpoint()
	restarted, err := agent.New(config)
	if err == nil {
		h.agent = restarted
	}
	return err
}

// create makes a QP in RESET.
func (h *host) create(device *devicesim.Device, template *devicesim.Template) (uint32, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	qp, err := device.CreateQP(template)
	if err == nil {
		h.agent.Track(device.Card().Name, qp)
	}
	return qp.QPN, err
}

// walk takes a QP from RESET to a state. The kernel's own QPs, and steps that no verb makes, pass
// the agent by, and it learns of them afterwards.
func (h *host) walk(at devicesim.Endpoint, to rdma.QPState, kernelOwned bool) error {
	for _, state := range devicesim.Path(to) {
		var err error
		if kernelOwned || !at.Device.HasVerbFor(state) {
			err = at.Device.Move(at.QPN, state)
			h.track(at)
		} else {
			err = h.modify(at, rdma.Modify{State: state})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// track tells the agent of a change that was no verb of this host's.
func (h *host) track(at devicesim.Endpoint) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if qp, exists := at.Device.QP(at.QPN); exists {
		h.agent.Track(qp.Device, qp.QP)
	}
}

func (h *host) modify(at devicesim.Endpoint, m rdma.Modify) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.agent.Modify(at.Device.Card().Name, at.QPN, m, func(m rdma.Modify) error { return at.Device.Modify(at.QPN, m) })
}

func (h *host) destroy(at devicesim.Endpoint) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.agent.Destroy(at.Device.Card().Name, at.QPN, func() error { return at.Device.DestroyQP(at.QPN) })
}

func (h *host) resetFirmware(device *devicesim.Device) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.agent.Reset(device.Card().Name, device.ResetFirmware)
}

// admin submits a command to EFA's admin queue. Those on QPs are verbs like any other to the agent.
func (h *host) admin(device *devicesim.Device, cmd efa.Command, labels rdma.LabelSet) (done efa.Completion, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := device.Card().Name
	submit := func() error {
		if done, err = device.Admin(cmd, labels); err != nil {
			return err
		}
		return done.Err()
	}
	// The agent hands back submit's error, which done and err hold already.
	switch _, exists := device.QP(cmd.QPHandle); {
	case exists && cmd.Opcode == efa.ModifyQP && cmd.QPState != "":
		_ = h.agent.Modify(name, cmd.QPHandle, rdma.Modify{State: cmd.QPState}, func(rdma.Modify) error { return submit() })
	case exists && cmd.Opcode == efa.DestroyQP:
		_ = h.agent.Destroy(name, cmd.QPHandle, submit)
	case submit() == nil && cmd.Opcode == efa.CreateQP:
		created, _ := device.QP(done.QPHandle)
		h.agent.Track(name, created.QP)
	}
	return done, err
}
