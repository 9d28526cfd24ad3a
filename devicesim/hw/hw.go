// Package hw holds what the simulated drivers share: the verbs state machine, a QP as a driver sees
// it, and the traffic totals that counters are read from.
package hw

import (
	"slices"

	"qpacer/rdma"
)

// Driver is one device's library, kernel driver and firmware, as an application meets them.
// Its caller serialises the calls. One that fails gives an rdma.Errno and changes no QP.
type Driver interface {
	// Create admits a QP in RESET.
	Create(qp *QP) error
	// Transition is ibv_modify_qp with a state. rate is nil where the call carries none.
	Transition(qp *QP, to rdma.QPState, rate *uint32) error
	// SetRate is ibv_modify_qp_rate_limit, the rate-only call.
	SetRate(qp *QP, limit rdma.Limit) error
	Destroy(qp *QP) error
	// ResetFirmware drops what the driver knows to be lost in a reset. The caller has cleared each Shaper.
	ResetFirmware(qps []*QP)
	// Counters reads the counters as of the last update of the device's Meter.
	Counters() rdma.Counters
}

// Attributes are what a QP is created with. They never change, so like QPs share them.
type Attributes struct {
	rdma.Class
	rdma.Owner
	// Function is 0 for the physical function, and n+1 for virtual function n.
	Function int
	MTU      uint32
	// MaxSendWR is the send queue's depth.
	MaxSendWR uint32
}

// QP is a queue pair as its driver sees it.
type QP struct {
	*Attributes
	State rdma.QPState
	QPN   uint32
	// Shaper is the limit that the hardware holds.
	Shaper rdma.Limit
	// Programmed is the limit that the driver believes the hardware to hold.
	Programmed rdma.Limit
	// Requested is the last limit that the driver accepted, applied or not.
	Requested rdma.Limit
}

// CanMove reports whether the verbs state table has the transition (Linux, core/verbs.c).
func CanMove(from, to rdma.QPState) bool {
	switch to {
	case rdma.Reset:
		return true
	case rdma.Init:
		return from == rdma.Reset || from == rdma.Init
	case rdma.RTR:
		return from == rdma.Init
	case rdma.RTS:
		return slices.Contains([]rdma.QPState{rdma.RTR, rdma.RTS, rdma.SQD, rdma.SQE}, from)
	case rdma.SQD:
		return from == rdma.RTS || from == rdma.SQD
	case rdma.Err:
		return from != rdma.Reset
	default: // only a failed send leads to SQE
		return false
	}
}
