package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"qpacer/internal/plumbing/loop"
)

const (
	// The heap may grow by headroomBytes between collections, within these percentages of what is live.
	headroomBytes = 160 << 20
	leastGrowth   = 30
	mostGrowth    = 200

	collectorInterval = 250 * time.Millisecond
	// settlingTicks is how slowly a larger heap comes to count as the usual one.
	settlingTicks = 200
)

// PaceCollector tunes the process's garbage collection until ctx ends, unless GOGC is set. It lets the heap reach
// twice its usual size. Go's default is twice its present size, which peaks in the middle of a fleet-wide change,
// and which collects a small heap many times in one such change.
func PaceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var usual, percentSet int
	for loop.Pause(ctx, collectorInterval) {
		metrics.Read(sample)
		live := max(int(sample[0].Value.Uint64()), 1)
		// The usual size follows the live one down at once, and up slowly.
		usual = min(live, usual+(live-usual)/settlingTicks)

		room := max(2*usual-live, headroomBytes)
		percent := min(max(100*room/live, leastGrowth), mostGrowth)
		if percent != percentSet {
			debug.SetGCPercent(percent)
			percentSet = percent
		}
	}
}
