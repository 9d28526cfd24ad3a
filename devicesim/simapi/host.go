package simapi

import (
	"context"
	"sync"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/policy"
	"qpacer/rdma"
)

// patience is how long a simulated application waits for its turn. It is long enough that a busy
// machine does not change what a test sees.
const patience = 10 * time.Second

// host is a simulated machine. Its methods are its applications' verbs, which tell the agent of each
// as the pacer does in a real process. They return once the agent has followed up.
type host struct {
	devices map[string]*devicesim.Device
	uplink  uplink
	// qpLocks put the verbs on one QP in order, as its own thread would. A QP has the one at its number.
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
	if err == nil {
		h.agent = restarted
	}
	return err
}

// successor returns a new agent that knows only what the present agent, which has stopped, would have saved.
func (h *host) successor() (*agent.Agent, error) {
	if h.agentConfig.StateDir != "" {
		return agent.New(h.agentConfig)
	}
	return agent.NewFrom(h.agentConfig, h.agent.State())
}

// act begins something that the agent must hear of. The call that it returns ends it.
func (h *host) act(qpn uint32) (end func()) {
	h.mu.RLock()
	lock := &h.qpLocks[qpn%uint32(len(h.qpLocks))]
	lock.Lock()
	return func() {
		lock.Unlock()
		h.agent.Settle(context.Background())
		h.mu.RUnlock()
	}
}

// create makes a QP in RESET.
func (h *host) create(device *devicesim.Device, template *devicesim.Template) (uint32, error) {
	qp, err := device.CreateQP(template)
	if err == nil {
		h.track(devicesim.Endpoint{Device: device, QPN: qp.QPN})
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
	defer h.act(at.QPN)()
	if listed, exists := at.Device.Find(at.QPN); exists {
		h.agent.Seen(at.Device.Card().Name, found(listed))
	}
}

func (h *host) modify(at devicesim.Endpoint, m rdma.Modify) error {
	return h.inTurn(at, m, func(m rdma.Modify) error { return at.Device.Modify(at.QPN, m) })
}

// inTurn makes a modify verb when the agent allows, with the limit that the agent adds if the device takes that.
func (h *host) inTurn(at devicesim.Endpoint, m rdma.Modify, verb func(rdma.Modify) error) error {
	defer h.act(at.QPN)()
	listed, _ := at.Device.Find(at.QPN)
	turn := h.agent.Ask(at.Device.Card().Name, core.Key{QPN: at.QPN, Birth: listed.Birth}, m, patience)
	var result core.TurnResult
	switch {
	case turn.Order == nil:
	case turn.Order.Mechanism == policy.Software:
		_ = at.Device.SetPacerLimit(at.QPN, listed.Birth, turn.Order.Limit) // fails only if the verb will
		err := verb(m)
		result.WithLimit.Made = err == nil
		if err != nil {
			_ = at.Device.SetPacerLimit(at.QPN, listed.Birth, rdma.Limit{})
		}
		turn.Done(result)
		return err
	default:
		result.WithLimit = core.Answer{Made: true, Err: verb(rdma.Modify{State: m.State, Limit: &turn.Order.Limit})}
	}
	if turn.Order == nil || result.WithLimit.Err != nil {
		result.Plain = core.Answer{Made: true, Err: verb(m)}
	}
	turn.Done(result)
	return result.Plain.Err
}

func (h *host) destroy(at devicesim.Endpoint) error {
	return h.destroyBy(at, func() error { return at.Device.DestroyQP(at.QPN) })
}

func (h *host) destroyBy(at devicesim.Endpoint, verb func() error) error {
	defer h.act(at.QPN)()
	listed, _ := at.Device.Find(at.QPN)
	err := verb()
	if err == nil {
		h.agent.Destroyed(at.Device.Card().Name, core.Key{QPN: at.QPN, Birth: listed.Birth})
	}
	return err
}

func (h *host) resetFirmware(device *devicesim.Device) {
	defer h.act(0)()
	device.ResetFirmware()
	h.agent.Reset(device.Card().Name)
}

// relist has the agent find out by a listing what no verb told it.
func (h *host) relist() {
	defer h.act(0)()
	h.agent.List()
}

// admin submits a command to EFA's admin queue. Those on QPs are verbs like any other to the agent.
func (h *host) admin(device *devicesim.Device, cmd efa.Command, labels rdma.LabelSet) (done efa.Completion, err error) {
	at := devicesim.Endpoint{Device: device, QPN: cmd.QPHandle}
	submit := func() error {
		done, err = device.Admin(cmd, labels)
		if err != nil {
			return err
		}
		return done.Err()
	}
	// submit's error comes back from each of these, and done and err hold it already.
	switch _, exists := device.QP(cmd.QPHandle); {
	case exists && cmd.Opcode == efa.ModifyQP && cmd.QPState != "":
		_ = h.inTurn(at, rdma.Modify{State: cmd.QPState}, func(rdma.Modify) error { return submit() })
	case exists && cmd.Opcode == efa.DestroyQP:
		_ = h.destroyBy(at, submit)
	case submit() == nil && cmd.Opcode == efa.CreateQP:
		h.track(devicesim.Endpoint{Device: device, QPN: done.QPHandle})
	}
	return done, err
}
