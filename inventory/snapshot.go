package inventory

import (
	"slices"

	"qpacer/rdma"
)

// Snapshot is a real device as one scan found it. It does no I/O and never changes, and has the
// methods that the agent needs of a device.
type Snapshot struct {
	device   rdma.Device
	qps      []rdma.QP
	counters rdma.Counters
	shapers  map[uint32]rdma.ShaperState
}

// Describe returns what sysfs and ibv_devinfo say of the device.
func (s *Snapshot) Describe() rdma.Device { return s.device }

// QPs returns the QPs that rdma listed.
func (s *Snapshot) QPs() []rdma.QP { return slices.Clone(s.qps) }

// SetLimit always fails: on Linux only a QP's owner can set its rate.
func (s *Snapshot) SetLimit(uint32, rdma.Limit) error { return rdma.EOPNOTSUPP }

// Shaper returns what bnxt_re's debugfs says of a QP, or false where that could not be read.
func (s *Snapshot) Shaper(qpn uint32) (rdma.ShaperState, bool) {
	state, ok := s.shapers[qpn]
	return state, ok
}

// Bytes appends nothing: real devices count bytes per port, not per QP.
func (s *Snapshot) Bytes(into []rdma.QPBytes) []rdma.QPBytes { return into }

// Counters returns the raw counters that could be read. The caller must not change their maps.
func (s *Snapshot) Counters() rdma.Counters { return s.counters }
