package fleet

import (
	"slices"
	"time"

	"qpacer/store/record"
)

// LeaseDoubts are doubts about the stored leases, and the database's time when a replica first had them.
type LeaseDoubts struct {
	record.Doubts
	Since time.Time
}

// Doubting returns the snapshot as it would be if the database had stored these doubts about its leases. With nil
// it returns the same snapshot. Never call Apply on the result: a doubt can pass without any change to the
// database, so changes belong on the snapshot as it is stored.
func (s *Snapshot) Doubting(doubts *LeaseDoubts) *Snapshot {
	if doubts == nil {
		return s
	}

	// A lapsed lease is treated as if the next sweep had ended it already.
	sweep := &record.Delta{Position: s.Position, Now: doubts.Since}
	for _, h := range s.Hosts {
		if lastSeen, lapsed := doubts.Lapsed[h.Connection]; lapsed {
			row := h.Host
			row.Connection = ""
			row.LastSeen = &lastSeen
			sweep.Hosts = append(sweep.Hosts, row)
		}
	}

	next := s.Apply(sweep, nil)
	next.doubts = doubts
	next.Hosts = slices.Clone(next.Hosts)
	for i, h := range next.Hosts {
		if doubts.Unrecorded[h.Connection] {
			next.Hosts[i] = new(*h)
			next.Hosts[i].unrecorded = true
		}
	}
	return next
}
