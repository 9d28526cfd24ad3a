package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
)

const (
	// firstFaultAt leaves a quiet start, so that even a short run has enforced answers to check.
	firstFaultAt = 3 * time.Second
	// Faults start up to maxGap apart and last up to maxLength, so many overlap.
	maxGap    = 4 * time.Second
	maxLength = 4 * time.Second
	// longLength outlasts the lease.
	longLength = stream.LeaseDefault + 3*time.Second
)

// fault is one entry of the schedule.
type fault struct {
	*kind
	target    int
	at, lasts time.Duration
}

// schedule deals the kinds in shuffled rounds, so that each comes equally often.
func schedule(kinds []kind, count int, seed uint64) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	at := firstFaultAt
	for round := 0; len(faults) < count; round++ {
		var shuffled []*kind
		for i := range kinds {
			k := &kinds[i]
			if k.opensRound {
				faults = append(faults, fault{kind: k, target: (round + 1) % k.part.count, at: at, lasts: maxLength / 2})
			} else {
				shuffled = append(shuffled, k)
			}
		}
		for _, i := range random.Perm(len(shuffled)) {
			k := shuffled[i]
			f := fault{kind: k, target: random.IntN(k.part.count), at: at, lasts: between(maxLength/10, maxLength)}
			if k.longEvery > 0 && round%k.longEvery == k.longFrom {
				f.lasts = longLength
			}
			faults = append(faults, f)
			at += between(0, maxGap)
		}
	}
	return faults[:count]
}

// inject carries out a schedule, and returns once every fault has been healed.
func (r *run) inject(ctx context.Context, faults []fault) error {
	group, ctx := errgroup.WithContext(ctx)
	began := r.now()
	loop.Pause(ctx, firstFaultAt)
	for i, f := range faults {
		target := fmt.Sprintf("%s %d", f.part.name, f.target+1)
		due := loop.Pause(ctx, began+f.at-r.now())
		if !due {
			break
		}
		group.Go(func() error {
			defer r.partLocks.lock(f.part, f.target)()
			from := r.now()
			hold := func() { loop.Pause(ctx, f.lasts) }
			if err := f.inject(ctx, r, f.target, hold); err != nil {
				return fmt.Errorf("%s (%s): %w", f.name, target, err)
			}
			log.Printf("fault %d of %d, %s: %s (%s)", i+1, len(faults), r.since(from), f.name, target)
			return nil
		})
	}
	return group.Wait()
}
