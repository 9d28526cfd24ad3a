package main

import (
	"context"
	"math"
	"slices"
	"time"

	"qpacer/internal/plumbing/loop"
)

// median takes a measurement so many times, and returns the middle result.
func median(rounds int, measure func(round int) (time.Duration, error)) (time.Duration, error) {
	times := make([]time.Duration, rounds)
	for round := range times {
		var err error
		times[round], err = measure(round)
		if err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[rounds/2], nil
}

// mean times an action that is too quick to time once.
func mean(repeats int, action func() error) (time.Duration, error) {
	started := time.Now()
	for range repeats {
		if err := action(); err != nil {
			return 0, err
		}
	}
	return time.Since(started) / time.Duration(repeats), nil
}

// timed returns how long an action takes.
func timed(action func() error) (time.Duration, error) { return mean(1, action) }

// idle lets time pass, which here is the thing measured.
func idle(ctx context.Context, d time.Duration) error {
	loop.Pause(ctx, d)
	return ctx.Err()
}

// rest lets the fleet catch up on the work that a change has held back, so that each change starts on a quiet fleet.
func rest(ctx context.Context, changeTook time.Duration) error {
	return idle(ctx, min(2*changeTook, defaultInterval))
}

// deviation is how far a figure is from the wanted one, as a fraction of the wanted one.
func deviation(got, want float64) float64 { return math.Abs(got-want) / want }
