package efa

import (
	"math/bits"
	"net/netip"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// Limits that verbs does not report as capabilities.
const (
	maxUARs      = 256
	maxCQDepth   = 32768
	maxRecvDepth = 32768
)

// firmware is the device's side of the admin queue. A Completion with no status is a success.
type firmware struct {
	limits                        rdma.Capabilities
	meter                         *hw.Meter
	uars, pds, cqs, qps, ahs, mrs *pool
	// ahByDestination and destinations index the address handles both ways.
	ahByDestination map[destination]uint32
	destinations    map[uint32]*sharedAH
	enabledGroups   uint32
}

// destination is what an address handle leads to, within a protection domain.
type destination struct {
	pd      uint32
	address netip.Addr
}

// sharedAH serves every CREATE_AH for one destination, and goes with the last DESTROY_AH.
type sharedAH struct {
	destination
	references int
}

func newFirmware(limits rdma.Capabilities, maxQPs uint32, meter *hw.Meter) *firmware {
	return &firmware{
		limits: limits, meter: meter,
		uars: newPool("UAR", maxUARs), pds: newPool("PD", *limits.MaxPD), cqs: newPool("CQ", *limits.MaxCQ),
		qps: newPool("QP", maxQPs), ahs: newPool("AH", *limits.MaxAH), mrs: newPool("MR", *limits.MaxMR),
		ahByDestination: map[destination]uint32{}, destinations: map[uint32]*sharedAH{},
	}
}

func (f *firmware) execute(cmd Command, qp *hw.QP) Completion {
	switch cmd.Opcode {
	case CreateQP:
		return f.createQP(cmd, qp)
	case ModifyQP, QueryQP:
		return f.modifyOrQueryQP(cmd, qp)
	case DestroyQP:
		return f.qps.free("qp_handle", cmd.QPHandle)
	case CreateAH:
		return f.createAH(cmd)
	case DestroyAH:
		return f.destroyAH(cmd)
	case RegMR:
		return f.registerMR(cmd)
	case DeregMR:
		return f.mrs.free("l_key", cmd.LKey)
	case CreateCQ:
		return f.createCQ(cmd)
	case DestroyCQ:
		return f.cqs.free("cq_idx", cmd.CQ)
	case GetFeature:
		return f.getFeature(cmd)
	case SetFeature:
		return f.setFeature(cmd)
	case GetStats:
		return f.getStats(cmd)
	case AllocPD:
		pd, done := f.pds.allocate()
		done.PD = pd
		return done
	case DeallocPD:
		return f.pds.free("pd", cmd.PD)
	case AllocUAR:
		uar, done := f.uars.allocate()
		done.UAR = uar
		return done
	case DeallocUAR:
		return f.uars.free("uar", cmd.UAR)
	}
	if cmd.Opcode.definedLater() {
		return refuse(UnsupportedOpcode, "opcode: only later devices have %d: use 1 to 17", cmd.Opcode)
	}
	return refuse(BadOpcode, "opcode: %d is not defined: use 1 to 17", cmd.Opcode)
}

func (f *firmware) createQP(cmd Command, qp *hw.QP) Completion {
	switch {
	case cmd.QPType != rdma.UD && cmd.QPType != rdma.SRD:
		return refuse(IllegalParameter, "qp_type: use UD or SRD")
	case cmd.SendQueueDepth > *f.limits.MaxQPWR:
		return refuse(IllegalParameter, "send_queue_depth: the most is %d", *f.limits.MaxQPWR)
	case cmd.RecvQueueDepth > maxRecvDepth:
		return refuse(IllegalParameter, "recv_queue_depth: the most is %d", maxRecvDepth)
	}
	done := f.qps.insert(qp.QPN, reference{"pd", f.pds, cmd.PD}, reference{"uar", f.uars, cmd.UAR},
		reference{"send_cq_idx", f.cqs, cmd.SendCQ}, reference{"recv_cq_idx", f.cqs, cmd.RecvCQ})
	if !done.failed() {
		done.QPHandle = qp.QPN
	}
	return done
}

func (f *firmware) modifyOrQueryQP(cmd Command, qp *hw.QP) Completion {
	if qp == nil {
		return f.qps.unknown("qp_handle", cmd.QPHandle)
	}
	if cmd.Opcode == ModifyQP {
		if !hw.CanMove(qp.State, cmd.QPState) {
			return refuse(IllegalParameter, "qp_state: no transition leads from %s to %.40q: go through INIT, RTR and RTS in order", qp.State, cmd.QPState)
		}
		qp.State = cmd.QPState
	}
	return Completion{QPState: qp.State}
}

func (f *firmware) createCQ(cmd Command) Completion {
	if bits.OnesCount32(cmd.CQDepth) != 1 || cmd.CQDepth > maxCQDepth {
		return refuse(IllegalParameter, "cq_depth: use a power of two up to %d", maxCQDepth)
	}
	cq, done := f.cqs.allocate(reference{"uar", f.uars, cmd.UAR})
	done.CQ = cq
	return done
}

func (f *firmware) createAH(cmd Command) Completion {
	address, err := netip.ParseAddr(cmd.DestAddr)
	if err != nil || !address.Is6() || address.Zone() != "" {
		return refuse(IllegalParameter, `dest_addr: give a GID, such as "fe80::1"`)
	}
	to := destination{cmd.PD, address}
	ah, exists := f.ahByDestination[to]
	if !exists {
		var done Completion
		ah, done = f.ahs.allocate(reference{"pd", f.pds, cmd.PD})
		if done.failed() {
			return done
		}
		f.ahByDestination[to] = ah
		f.destinations[ah] = &sharedAH{destination: to}
	}
	f.destinations[ah].references++
	return Completion{AH: ah}
}

func (f *firmware) destroyAH(cmd Command) Completion {
	shared := f.destinations[cmd.AH]
	if shared == nil {
		return f.ahs.unknown("ah", cmd.AH)
	}
	if shared.pd != cmd.PD {
		return refuse(IllegalParameter, "pd: give %d, which AH %d was made with", shared.pd, cmd.AH)
	}
	shared.references--
	if shared.references > 0 {
		return Completion{}
	}
	delete(f.ahByDestination, shared.destination)
	delete(f.destinations, cmd.AH)
	return f.ahs.free("ah", cmd.AH)
}
