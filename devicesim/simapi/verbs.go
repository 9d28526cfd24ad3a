package simapi

import (
	"context"
	"time"

	"qpacer/agent/core"
	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/policy"
	"qpacer/rdma"
)

// These are the verbs of a host's applications. Each tells the agent what it does, as the pacer would in a real
// process, and returns once the agent has followed up.

// askTimeout is how long an application waits for the agent to allow a verb. It is long enough that a busy
// machine does not change what a test sees.
const askTimeout = 10 * time.Second

// beginVerb holds off other verbs on a QP, and restarts of the agent. The call that it returns lets go of the QP, and
// waits for the agent to follow up. A change to a whole device gives 0, which is no QP's number.
func (h *host) beginVerb(qpn uint32) (end func()) {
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

// recreate makes a QP like a dead process's, and walks it to the state that that QP had.
func (h *host) recreate(device *devicesim.Device, old devicesim.Remains) error {
	made, err := device.Recreate(old)
	if err != nil {
		return err
	}
	at := devicesim.Endpoint{Device: device, QPN: made.QPN}
	h.track(at)
	return h.walk(at, old.State, false)
}

// walk takes a QP from RESET to a state. The agent is not asked about the kernel's own QPs, or about a step
// that no verb makes. It learns of those afterwards.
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

// track tells the agent how a QP stands, after a change that the agent was not asked about.
func (h *host) track(at devicesim.Endpoint) {
	end := h.beginVerb(at.QPN)
	defer end()
	if listed, exists := at.Device.Find(at.QPN); exists {
		h.agent.Seen(at.Device.Card().Name, asCoreQP(listed))
	}
}

// modify is the modify verb.
func (h *host) modify(at devicesim.Endpoint, m rdma.Modify) error {
	return h.modifyBy(at, m, func(m rdma.Modify) error { return at.Device.Modify(at.QPN, m) })
}

// modifyBy asks the agent first, and then calls verb with whatever limit the agent has ordered.
func (h *host) modifyBy(at devicesim.Endpoint, m rdma.Modify, verb func(rdma.Modify) error) error {
	end := h.beginVerb(at.QPN)
	defer end()
	key := keyOf(at)
	reply := h.agent.Ask(at.Device.Card().Name, key, m, askTimeout)

	if reply.Order != nil && reply.Order.Mechanism == policy.Software {
		_ = at.Device.SetPacerLimit(at.QPN, key.Birth, reply.Order.Limit) // fails only if the verb will
		err := verb(m)
		if err != nil {
			_ = at.Device.SetPacerLimit(at.QPN, key.Birth, rdma.Limit{})
		}
		reply.Done(core.TurnResult{WithLimit: core.Answer{Made: err == nil}})
		return err
	}

	var result core.TurnResult
	if reply.Order != nil {
		err := verb(rdma.Modify{State: m.State, Limit: &reply.Order.Limit})
		result.WithLimit = core.Answer{Made: true, Err: err}
	}
	// A limit that the device refuses must not fail the application's verb, which is then made as it was given.
	if reply.Order == nil || result.WithLimit.Err != nil {
		err := verb(m)
		result.Plain = core.Answer{Made: true, Err: err}
	}
	reply.Done(result)
	return result.Plain.Err
}

// keyOf is what the agent knows a QP by. Its birth is 0 if there is no such QP.
func keyOf(at devicesim.Endpoint) core.Key {
	listed, _ := at.Device.Find(at.QPN)
	return core.Key{QPN: at.QPN, Birth: listed.Birth}
}

// destroy is the destroy verb.
func (h *host) destroy(at devicesim.Endpoint) error {
	return h.destroyBy(at, func() error { return at.Device.DestroyQP(at.QPN) })
}

// destroyBy calls a verb that destroys a QP, and tells the agent if it succeeds.
func (h *host) destroyBy(at devicesim.Endpoint, verb func() error) error {
	end := h.beginVerb(at.QPN)
	defer end()
	key := keyOf(at)
	err := verb()
	if err == nil {
		h.agent.Destroyed(at.Device.Card().Name, key)
	}
	return err
}

// resetFirmware resets a device, and tells the agent.
func (h *host) resetFirmware(device *devicesim.Device) {
	end := h.beginVerb(0)
	defer end()
	device.ResetFirmware()
	h.agent.Reset(device.Card().Name)
}

// relist has the agent find out by a listing what no verb told it.
func (h *host) relist() {
	end := h.beginVerb(0)
	defer end()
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

	// submit's error comes back from each of these calls, and done and err hold it already.
	_, exists := device.QP(cmd.QPHandle)
	switch {
	case exists && cmd.Opcode == efa.ModifyQP && cmd.QPState != "":
		_ = h.modifyBy(at, rdma.Modify{State: cmd.QPState}, func(rdma.Modify) error { return submit() })
	case exists && cmd.Opcode == efa.DestroyQP:
		_ = h.destroyBy(at, submit)
	default:
		failure := submit()
		if failure == nil && cmd.Opcode == efa.CreateQP {
			h.track(devicesim.Endpoint{Device: device, QPN: done.QPHandle})
		}
	}
	return done, err
}
