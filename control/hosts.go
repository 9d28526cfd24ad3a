package control

import (
	"context"
	"log/slog"
	"time"

	"qpacer/store"
)

// Hosts serves the streams of the hosts that are connected to this replica, and keeps their leases.
type Hosts struct {
	store  *store.Store
	log    *slog.Logger
	timing Timing
	mirror *Mirror
	// reports stores what snapshots follow, and samples the measurements.
	reports, samples *recorder
	readers, pushers *crew
	history          *History
	rates            *rates
	sessions         sessions
	// draining ends when the replica starts to shut down.
	draining context.Context
}

// Lease is the silence after which a host counts as cut off.
func (hs *Hosts) Lease() time.Duration { return hs.timing.Lease }
