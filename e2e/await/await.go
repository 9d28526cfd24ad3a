// Package await is how tests and benchmarks wait. It imports nothing of the product, so any test can use it.
//
// Wait on an event wherever there is one: the API's wait parameter for a write, and Receive for a
// channel. Until polls, and is for what announces itself in neither way.
package await

import (
	"context"
	"testing"
	"time"
)

// Patience bounds a test's wait. Only a test that fails uses it up.
const Patience = time.Minute

const (
	// firstPause is short, because most conditions hold almost at once. Each later pause is twice as long.
	firstPause = 5 * time.Millisecond
	// mostChecks sets the longest pause, so that a wait that fails makes about this many checks.
	mostChecks = 600
)

// Receive returns the channel's next value. It fails the test if none comes, and names what was awaited.
func Receive[T any](t testing.TB, what string, events <-chan T) (event T) {
	t.Helper()
	select {
	case event = <-events:
	case <-time.After(Patience):
		t.Fatalf("waited %s for %s", Patience, what)
	}
	return event
}

// Until repeats check until it returns nil. The check's error should say what it saw, because the last
// error is the message with which the test fails. Until also works in a test's clean-up.
func Until(t testing.TB, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Until with another deadline, for an emulated machine or another project's slow program.
func Within(t testing.TB, patience time.Duration, check func() error) {
	t.Helper()
	// The test's own context has already ended when its clean-up runs.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := poll(ctx, firstPause, patience/mostChecks, check); err != nil {
		t.Fatalf("after %s: %v", patience, err)
	}
}

// Poll is Until for a program. It repeats check at a fixed interval, and returns the last error if ctx ends first.
func Poll(ctx context.Context, interval time.Duration, check func() error) error {
	return poll(ctx, interval, interval, check)
}

func poll(ctx context.Context, pause, longestPause time.Duration, check func() error) error {
	var lastSeen error
	for {
		err := check()
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says only that, so the error before it tells more.
		if lastSeen == nil || ctx.Err() == nil {
			lastSeen = err
		}

		select {
		case <-ctx.Done():
			return lastSeen
		case <-time.After(pause):
		}
		pause = min(2*pause, longestPause)
	}
}
