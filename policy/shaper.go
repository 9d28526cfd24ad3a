package policy

import "qpacer/rdma"

// Shaper is the limit that a QP should have, and the one that it has.
type Shaper struct {
	Standing
	RequestedKbps rdma.Kbps `json:"requested_kbps" cbor:"4,keyasint,omitempty" swaggertype:"integer" example:"5000000"`
	// AppliedPolicy is "" where no policy set the limit in force.
	AppliedPolicy string `json:"applied_policy" cbor:"5,keyasint,omitempty" example:"train"`
	// AppliedKbps is 0 for no limit.
	AppliedKbps rdma.Kbps `json:"applied_kbps" cbor:"6,keyasint,omitempty" swaggertype:"integer" example:"5000000"`
	// Mechanism says what holds the limit in force, where there is one.
	Mechanism Mechanism `json:"mechanism,omitempty" cbor:"20,keyasint,omitempty"`
	// Allocated is null where the device cannot say.
	Allocated *bool `json:"allocated" cbor:"7,keyasint,omitempty" extensions:"x-nullable"`
	// Budgets names every budget that the QP draws on, and Budget names the one that gives the QP least.
	Budgets []string `json:"budgets,omitempty" cbor:"10,keyasint,omitempty"`
	Budget  string   `json:"budget,omitempty" cbor:"8,keyasint,omitempty"`
	// ApplicationKbps is the limit that the QP's owner set itself.
	ApplicationKbps rdma.Kbps `json:"application_kbps,omitempty" cbor:"9,keyasint,omitempty" swaggertype:"integer"`
	// SharedBy is how many QPs spend from this QP's shaper, and SharedKbps is that shaper's rate. Both are left out
	// where the QP has a shaper to itself. Under a shared shaper, AppliedKbps is the lower of SharedKbps and the QP's own cap.
	SharedBy   uint32    `json:"shared_by,omitempty" cbor:"40,keyasint,omitempty"`
	SharedKbps rdma.Kbps `json:"shared_kbps,omitempty" cbor:"41,keyasint,omitempty" swaggertype:"integer"`
}

// PartKbps is what the QP adds to a sum of limits, in which a shared shaper counts once.
func (s *Shaper) PartKbps() rdma.Kbps { return s.SumKbps(1) }

// Shared reports whether other QPs spend from the QP's shaper too.
func (s *Shaper) Shared() bool { return s.SharedBy > 1 }

// SumKbps is what a number of QPs, each with this Shaper, add to a sum of limits. A shared shaper counts once in such
// a sum. A cap does not lower a QP's part of a shared shaper, as the other QPs may send what the capped QP leaves.
func (s *Shaper) SumKbps(qps int) rdma.Kbps {
	if !s.Shared() {
		return s.AppliedKbps * rdma.Kbps(qps)
	}
	return s.SharedKbps * rdma.Kbps(qps) / rdma.Kbps(s.SharedBy)
}
