// Package past records usage and events, and reads them.
//
// Usage comes from the running totals that hosts send. Events come from the audit log, and from looks: a look lists each
// policy's state and each finding, and the store notes how that differs from the last look of any replica.
//
// Start with history.go for usage, and events.go for events.
package past

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"qpacer/control/mirror"
	"qpacer/control/query"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/store"
)

const (
	// maxBatchTotals bounds the hosts of one transaction.
	maxBatchTotals = 2000
	// usageShare is how many times as long as a pass the pause after it should be.
	usageShare = 300
)

// History records what tenants and policies use, and what happens to policies and hosts. It takes none of
// the locks that reports and writes need, so it holds up neither.
type History struct {
	store   *store.Store
	mirror  *mirror.Mirror
	queries *query.Queries
	timing  Timing
	// records is false where history is off. What is stored can still be read.
	records bool

	mu sync.Mutex
	// pending has each host's latest totals, which stand for all before them.
	pending map[string]store.HostTotals
	// last belongs to RecordEvents.
	last lastLook
}

// Timing holds the intervals that History goes by. control.Timing explains each.
type Timing struct {
	Lease, Usage, Events, Prune time.Duration
	// Retention is negative where nothing is to be recorded.
	Retention time.Duration
}

// New returns the history of one replica.
func New(db *store.Store, m *mirror.Mirror, q *query.Queries, timing Timing) *History {
	return &History{store: db, mirror: m, queries: q, timing: timing, records: timing.Retention >= 0, pending: map[string]store.HostTotals{}}
}

// Offer takes in the totals of a host whose stream has been given its lease.
func (h *History) Offer(host string, totals *stream.Totals, arrived time.Time) {
	if !h.records {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending[host] = store.HostTotals{Host: host, Totals: totals.Replacing(h.pending[host].Totals), Read: arrived}
}

// KeepRecordingUsage stores the pending totals until ctx ends. After a slow pass it waits up to twice as long as usual,
// because each pass rewrites every series' newest steps, however little it adds to them.
func (h *History) KeepRecordingUsage(ctx context.Context) {
	pause := h.timing.Usage
	for loop.Pause(ctx, pause) {
		started := time.Now()
		h.mirror.Attempt(ctx, h.RecordUsage)
		took := time.Since(started)
		pause = min(max(usageShare*took, h.timing.Usage), 2*h.timing.Usage)
	}
}

// RecordUsage stores the pending totals, and keeps those that it could not.
func (h *History) RecordUsage(ctx context.Context) error {
	h.mu.Lock()
	hosts := slices.Collect(maps.Values(h.pending))
	h.mu.Unlock()
	if len(hosts) == 0 {
		return nil
	}
	retention, err := h.store.Retention(ctx)
	if err != nil {
		return err
	}

	// The longest pause, and a pass after it, may come between a host's totals and their being stored.
	lag := history.For(3 * h.timing.Usage)
	for len(hosts) > 0 {
		batch := hosts[:min(len(hosts), maxBatchTotals)]
		n, err := h.store.RecordUsage(ctx, batch, retention, lag)
		if err != nil {
			return err
		}
		h.forget(hosts[:n])
		hosts = hosts[n:]
	}
	return nil
}

// forget drops the totals that have been stored, but not later ones that have arrived meanwhile.
func (h *History) forget(stored []store.HostTotals) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, host := range stored {
		if h.pending[host.Host].Totals == host.Totals {
			delete(h.pending, host.Host)
		}
	}
}
