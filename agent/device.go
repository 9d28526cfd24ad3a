package agent

import (
	"context"
	"time"

	"qpacer/agent/core"
	"qpacer/rdma"
)

// Device is what the agent needs of one RDMA device. The agent holds no lock while it calls these, so they
// may block, and may call the agent. It makes one of QPs, Bytes, Ended and Counters at a time; the others run
// beside those and each other.
type Device interface {
	Describe() rdma.Device
	// QPs appends all the device's QPs to into, in any order.
	QPs(ctx context.Context, into []core.QP) ([]core.QP, error)
	// Bytes appends the byte counts of those of its QPs that have any.
	Bytes(into []rdma.QPBytes) []rdma.QPBytes
	// Ended returns the last counts of the QPs that have gone since the last call, so that history misses none of their bytes.
	Ended() []core.Ended
	// Counters reads the raw counters, leaving out those that cannot be read. resetAt changes whenever
	// they are known to have started again from 0. like is for rdma.Counters.Pack.
	Counters(ctx context.Context, like rdma.CounterNames) (reading rdma.Reading, resetAt int64)
	// ReadBack reads a QP's shaper.
	ReadBack(qp core.Key) core.ReadBack
	// Reach prepares for a run of calls on one owner's QPs. What goes wrong is the answer to those calls.
	Reach(owner rdma.Owner) Setter
}

// Setter sets the limits of one owner's QPs on one device, from one goroutine.
type Setter interface {
	// Set makes one rate-only call, or for policy.Software hands the pacer the limit and its Life. The zero
	// limit is none. It must leave alone another QP that has the number now. core.Answer says what errors mean.
	Set(ctx context.Context, qp core.Key, order *core.Order) error
	Close()
}

// Witness is a Device whose byte counts can be estimates, and which has other counts by which to check its limits.
type Witness interface {
	// Evidence returns what has been counted since the last call, or nil. It follows Bytes, once in a report interval.
	Evidence() *core.Evidence
}

// Sharer is a Device on which QPs can be under the pacer.
type Sharer interface {
	// Share puts such a QP into one of its process's shapers for life, which is 0 for good. The zero Sharing takes it
	// out. It works in any state of the QP and its owner, and fails only with core.ErrGone.
	Share(qp core.Key, sharing rdma.Sharing, life time.Duration) error
}
