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
	checked, err := spec.recipe(device.Card())
	if err != nil {
		return at, invalid(err)
	}
	at.QPN, err = s.hostOf(device).create(device, checked.template)
	if err != nil {
		return at, refusal(at, err)
	}

	if err := s.bringUp(at, spec, checked.state); err != nil {
		_ = s.destroyQP(at) // the first failure is the one to report
		return at, err
	}
	return at, nil
}

// bringUp connects a new QP to its peer, if it has one, and walks it to a state.
func (s *Simulator) bringUp(at devicesim.Endpoint, spec QPSpec, state rdma.QPState) error {
	if spec.Peer != nil {
		if err := s.setPeer(at, spec.Peer); err != nil {
			return err
		}
	}
	err := s.hostOf(at.Device).walk(at, state, spec.KernelOwned)
	return refusal(at, err)
}

// destroyQP destroys a QP, and tells its peer's agent too.
func (s *Simulator) destroyQP(at devicesim.Endpoint) error {
	formerPeer := peerOf(at)
	defer s.trackPeer(formerPeer)
	err := s.hostOf(at.Device).destroy(at)
	return refusal(at, err)
}

// setPeer connects a QP to another, or with nil to none, and tells the agent of each QP that this changes.
func (s *Simulator) setPeer(at devicesim.Endpoint, peer *rdma.Peer) error {
	formerPeer := peerOf(at)
	defer s.trackPeer(formerPeer)
	defer s.hostOf(at.Device).track(at)
	if peer == nil {
		err := at.Device.Disconnect(at.QPN)
		return refusal(at, err)
	}

	to, err := s.endpoint(*peer)
	if err != nil {
		return wire.InvalidRequest.Fieldf("peer", "%s", detail(err))
	}
	err = s.fabric.Connect(at, to)
	switch {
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

// peerOf returns nil if a QP has no peer, or does not exist.
func peerOf(at devicesim.Endpoint) *rdma.Peer {
	qp, _ := at.Device.QP(at.QPN)
	return qp.Peer
}

// trackPeer tells the agent of a QP's former peer how that peer now stands. It does nothing for nil.
func (s *Simulator) trackPeer(peer *rdma.Peer) {
	if peer == nil {
		return
	}
	at, _ := s.endpoint(*peer) // a peer is always on one of this simulator's devices
	s.hostOf(at.Device).track(at)
}

// killOwner ends a process without a word to the agent. With restart a successor then makes the same
// QPs under the same numbers, and with new labels if there are any.
func (s *Simulator) killOwner(device *devicesim.Device, comm string, restart bool, labels rdma.LabelSet) error {
	h := s.hostOf(device)
	remains, err := device.Kill(comm, labels)
	defer h.relist()

	// After a failure no more QPs are made, but every peer's agent is still told.
	for _, old := range remains {
		s.trackPeer(old.Peer)
		if restart && err == nil {
			err = h.recreate(device, old)
		}
	}
	return err
}
