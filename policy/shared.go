package policy

import "qpacer/rdma"

// Shared reports whether other QPs spend from the QP's shaper too.
func (s *Shaper) Shared() bool { return s.SharedBy > 1 }

// SumKbps is what so many like QPs add to a sum of limits, in which a shared shaper counts once. A cap does not
// lower a QP's part of such a shaper, as the others may send what it leaves.
func (s *Shaper) SumKbps(qps int) rdma.Kbps {
	if !s.Shared() {
		return s.AppliedKbps * rdma.Kbps(qps)
	}
	return s.SharedKbps * rdma.Kbps(qps) / rdma.Kbps(s.SharedBy)
}
