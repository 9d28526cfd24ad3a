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
	headroomBytes           = 160 << 20
	leastGrowth, mostGrowth = 30, 200
	collectorInterval       = 250 * time.Millisecond
	// settlingTicks is how slowly a larger heap comes to count as the usual one.
	settlingTicks = 200
)

// PaceCollector sets the process's garbage collection, unless GOGC does, until ctx ends. The heap may reach twice
// its usual size. Go would let it double at its fullest, in the middle of a fleet-wide change, and would collect
// a small one many times in each.
func PaceCollector(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for usual, set := 0, 0; os.Getenv("GOGC") == "" && loop.Pause(ctx, collectorInterval); {
		metrics.Read(sample)
		live := max(int(sample[0].Value.Uint64()), 1)
		usual = min(live, usual+(live-usual)/settlingTicks)
		if growth := min(max(100*max(2*usual-live, headroomBytes)/live, leastGrowth), mostGrowth); growth != set {
			set = growth
			debug.SetGCPercent(growth)
		}
	}
}
