package rdma

// Sharing is a QP's place in a shaper that other QPs may spend from too. The zero Sharing is none.
//
// The shaper has the lowest rate and depth that any of its QPs was given. So what one QP was last given bounds
// the whole shaper, in whatever order the others are told.
type Sharing struct {
	// Shaper tells apart the shapers that one process has on one device. It is never 0.
	Shaper   uint32
	RateKbps uint32
	// DepthBytes is how much the shaper saves up while its QPs rest.
	DepthBytes uint32
}

// Rate widens the shaper's rate.
func (s Sharing) Rate() Kbps { return Kbps(s.RateKbps) }
