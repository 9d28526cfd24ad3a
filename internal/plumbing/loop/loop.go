// Package loop holds the two steps that background loops share.
package loop

import (
	"context"
	"time"
)

// Pause waits, and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Wake rouses the loop that reads c, which has a buffer of one. It never blocks: wakes that come
// while the loop is busy count as one.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
