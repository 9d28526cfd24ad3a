package await

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// recorder keeps the message with which a test would have failed.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatalf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }

func TestUntilReturnsOnceTheCheckPasses(t *testing.T) {
	checks := 0
	Until(t, func() error {
		checks++
		if checks < 3 {
			return errors.New("not yet")
		}
		return nil
	})
	if checks != 3 {
		t.Errorf("made %d checks, want 3", checks)
	}
}

func TestUntilFailsWithWhatItLastSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := &recorder{TB: t}
		began := time.Now()
		Until(test, func() error { return fmt.Errorf("saw second %d", time.Since(began)/time.Second) })
		if want := "after 1m0s: saw second 59"; test.failure != want {
			t.Errorf("failed with %q, want %q", test.failure, want)
		}
	})
}

func TestPollPrefersWhatItSawToTheDeadlinesError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := errors.New("two hosts are connected")
	checks := 0
	err := Poll(ctx, time.Millisecond, func() error {
		checks++
		if checks == 1 {
			return seen
		}
		cancel()
		return ctx.Err()
	})
	if !errors.Is(err, seen) {
		t.Errorf("got %v, want %v", err, seen)
	}
}

func TestReceiveReturnsTheEventOrNamesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := &recorder{TB: t}
		events := make(chan int, 1)
		events <- 7
		if got := Receive(test, "a number", events); got != 7 || test.failure != "" {
			t.Errorf("got %d and the failure %q", got, test.failure)
		}
		Receive(test, "a number", events)
		if want := "waited 1m0s for a number"; test.failure != want {
			t.Errorf("failed with %q, want %q", test.failure, want)
		}
	})
}
