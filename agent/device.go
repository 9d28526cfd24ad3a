package agent

import "qpacer/rdma"

// Device is what the agent needs of one RDMA device. The agent holds its own lock while it calls
// these, so none of them may call the agent back.
type Device interface {
	Describe() rdma.Device
	// QPs lists the device's QPs, in any order.
	QPs() []rdma.QP
	// SetLimit makes the rate-only call and fails with an rdma.Errno. The agent takes EINVAL, ENOSPC and
	// EOPNOTSUPP as refusals, and retries after any other error.
	SetLimit(qpn uint32, limit rdma.Limit) error
	// Shaper reads a QP's shaper back. It returns false where the device cannot say.
	Shaper(qpn uint32) (rdma.ShaperState, bool)
	// Bytes appends the byte counts of the device's QPs to into, or nothing where QPs have none.
	Bytes(into []rdma.QPBytes) []rdma.QPBytes
	// Counters reads the raw counters, leaving out those that cannot be read.
	Counters() rdma.Counters
}
