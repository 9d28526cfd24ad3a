package stepped

import (
	"testing"
	"time"
)

func TestAStepMovesOnlyTheWallClock(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		before := time.Now()
		seconds.Store(int64(step.Seconds()))
		wall := Since(before.Round(0))
		monotonic := Since(before)
		if (wall-step).Abs() > time.Minute || monotonic.Abs() > time.Minute {
			t.Errorf("a step of %s moves the wall clock by %s, and the monotonic one by %s", step, wall, monotonic)
		}
	}
}
