package simapi

import (
	"errors"

	"qpacer/devicesim"
	"qpacer/rdma"
	"qpacer/wire"
)

// createQP makes a QP, connects it and walks it to its state. If a step fails, the QP is destroyed.
func (s *Simulator) createQP(device *devicesim.Device, spec QPSpec) (devicesim.Endpoint, error) {
	at := devicesim.Endpoint{Device: device}
	h := s.hostOf(device)
	checked, err := spec.recipe(device.Card())
	if err != nil {
		return at, invalid(err)
	}
	at.QPN, err = h.create(device, checked.template)
	if err != nil {
		return at, refusal(at, err)
	}
	if spec.Peer != nil {
		err = s.setPeer(at, spec.Peer)
	}
	if err == nil {
		err = refusal(at, h.walk(at, checked.state, spec.KernelOwned))
	}
	if err != nil {
		_ = s.destroyQP(at) // the first failure is the one to report
	}
	return at, err
}

func (s *Simulator) destroyQP(at devicesim.Endpoint) error {
	defer s.notePeer(at)()
	return refusal(at, s.hostOf(at.Device).destroy(at))
}

// setPeer connects a QP to another, or with nil to none, and tells the agent of each QP that this changes.
func (s *Simulator) setPeer(at devicesim.Endpoint, peer *rdma.Peer) error {
	defer s.notePeer(at)()
	defer s.hostOf(at.Device).track(at)
	if peer == nil {
		return refusal(at, at.Device.Disconnect(at.QPN))
	}
	to, err := s.endpoint(*peer)
	if err != nil {
		return wire.InvalidRequest.Fieldf("peer", "%s", detail(err))
	}
	switch err := s.fabric.Connect(at, to); {
	case errors.Is(err, rdma.ENOENT):
		return refusal(at, err)
	case errors.Is(err, devicesim.ErrPeerTaken):
		return wire.Conflict.Fieldf("peer", "%v", err)
	case err != nil:
		return wire.InvalidRequest.Fieldf("peer", "%v", err)
	}
	s.hostOf(to.Device).track(to)
	return nil
}

// notePeer finds a QP's present peer, and returns the call that tells that one's agent what has become of it.
func (s *Simulator) notePeer(at devicesim.Endpoint) func() {
	qp, _ := at.Device.QP(at.QPN)
	if qp.Peer == nil {
		return func() {}
	}
	peer, _ := s.endpoint(*qp.Peer)
	return func() { s.hostOf(peer.Device).track(peer) }
}

// refusal turns a verb's errno into a problem. It leaves nil as it is.
func refusal(at devicesim.Endpoint, err error) error {
	errno, isErrno := errors.AsType[rdma.Errno](err)
	switch {
	case !isErrno:
		return err
	case errno == rdma.ENOENT:
		return wire.NotFound.Errorf("%s has no QP %d: its qps route lists them", at.Device, at.QPN)
	case errno == rdma.ENOMEM:
		return wire.Conflict.Errorf("%s has no room for another QP (%s): destroy one, or raise its limits in the fleet file", at.Device, errno)
	case errno == rdma.ETIME || errno == rdma.ENODEV:
		return wire.Unavailable.Errorf("%s does not answer (%s): clear its faults", at.Device, errno)
	}
	return wire.Conflict.Errorf("%s refused a step (%s), as another request changed the QP meanwhile: try again", at.Device, errno)
}

func invalid(err error) error { return wire.InvalidRequest.Wrap(err) }

func detail(err error) string {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Detail
	}
	return err.Error()
}

// killOwner ends a process without a word to the agent. With restart a successor then makes the same
// QPs under the same numbers, and with new labels if there are any.
func (s *Simulator) killOwner(device *devicesim.Device, comm string, restart bool, labels rdma.LabelSet) error {
	h := s.hostOf(device)
	remains, err := device.Kill(comm, labels)
	defer h.relist()
	for _, old := range remains {
		if old.Peer != nil {
			peer, _ := s.endpoint(*old.Peer)
			s.hostOf(peer.Device).track(peer)
		}
		if !restart || err != nil {
			continue
		}
		var made rdma.QP
		made, err = device.Recreate(old)
		if err == nil {
			at := devicesim.Endpoint{Device: device, QPN: made.QPN}
			h.track(at)
			err = h.walk(at, old.State, false)
		}
	}
	return err
}
