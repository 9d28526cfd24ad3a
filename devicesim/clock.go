package devicesim

import (
	"sync/atomic"
	"time"
)

// Clock tells the time since any fixed moment.
type Clock func() time.Duration

// recentFor is how long wallClock.recent repeats one reading. A late timer makes it longer.
const recentFor = 500 * time.Microsecond

// wallClock is real time.
type wallClock struct {
	start time.Time
	// last is the reading that recent gives, or 0 once that is too old.
	last atomic.Int64
}

func (c *wallClock) now() time.Duration { return time.Since(c.start) }

// recent is a time shortly before now. Reading the clock would be half the cost of changing a rate.
func (c *wallClock) recent() time.Duration {
	if last := c.last.Load(); last != 0 {
		return time.Duration(last)
	}
	now := c.now()
	stored := c.last.CompareAndSwap(0, int64(now))
	if stored {
		time.AfterFunc(recentFor, func() { c.last.Store(0) })
	}
	return now
}
