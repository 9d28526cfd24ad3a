package budget

import (
	"time"

	"qpacer/rdma"
)

// GlimpseEvery is the length of a glimpse: a short measurement of a shaper that may have lent some of its share. One that
// needs its share back is seen within two glimpses.
const GlimpseEvery = 200 * time.Millisecond

// harmlessDelay is by how much lending may delay a burst where nothing shows that it has.
const harmlessDelay = 100 * time.Microsecond

// Sending is what a shaper did for some time under one limit.
type Sending struct {
	Length time.Duration
	Limit  rdma.Kbps
	// Mean is its rate, and Peak that of its busiest glimpse, or 0 if there was none.
	Mean, Peak rdma.Kbps
	// Waited is for how long it is known to have held work back.
	Waited time.Duration
	// ShowsWaits is set if Waited counts every wait. That is so for the pacer's buckets, and for no hardware.
	ShowsWaits bool
}

func (s Sending) highest() rdma.Kbps { return max(s.Mean, s.Peak) }

// fillsLimit reports whether the limit held the shaper back all the time. The pacer sends whole messages, so its rate does not tell.
func (s Sending) fillsLimit() bool {
	if s.Waited*10 >= s.Length*9 {
		return true
	}
	return !s.ShowsWaits && s.Mean*100 >= s.Limit*99
}

// metLimit reports whether the limit held the shaper back at any time.
func (s Sending) metLimit() bool {
	if s.Waited > 0 {
		return true
	}
	return !s.ShowsWaits && s.highest()*100 >= s.Limit*99
}

// isSteady reports whether the shaper sent without a pause.
func (s Sending) isSteady() bool {
	if s.fillsLimit() {
		return true
	}
	hasNoBursts := s.Peak*2 <= s.Mean*3
	return s.Mean > 0 && hasNoBursts && !s.metLimit()
}

// need is the least limit that would not have slowed the shaper.
func (s Sending) need() rdma.Kbps {
	switch {
	case s.metLimit():
		return Hungry
	case s.isSteady() || s.ShowsWaits:
		return withHeadroom(s.highest())
	}
	// The busiest glimpse's bytes may have come all at once, so the limit must let them out within harmlessDelay.
	return clamp(s.Peak*rdma.Kbps(GlimpseEvery/harmlessDelay), Idle, Hungry)
}

// headroom is a steady shaper's want, in thousandths of its rate. It keeps the shaper under 99% of its limit, at which it
// would seem hungry. It is as small as that allows, since it comes out of the hungry shapers' shares.
const headroom = 1025

func withHeadroom(sent rdma.Kbps) rdma.Kbps { return clamp(sent*headroom/1000, Idle, Hungry) }
