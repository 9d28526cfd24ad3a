package mirror

import "time"

// Timing holds the intervals that a Mirror goes by. control.Timing explains each.
type Timing struct {
	Lease, Poll, AwaitedPoll, AwayPoll, Sweep, Fresh, Remigrate, Overdue time.Duration
}

// rivalry is how long a refused agent is taken to be still trying, which is 10 s by default.
func (t Timing) rivalry() time.Duration { return t.Lease * 2 / 3 }
