package mirror

import (
	"context"
	"time"

	"qpacer/control/fleet"
	"qpacer/store"
)

// reviewer judges the stored leases for the mirror. It only reads, and belongs to one epoch, as a restored
// database counts its transactions anew.
type reviewer struct {
	store  *store.Store
	timing Timing
	// taken ties the database's marks to this process's monotonic clock. The oldest is first.
	taken []takenMark
	last  review
}

// review is a reviewer's verdict.
type review struct {
	// LeaseDoubts is nil if there are none, and is the same pointer for as long as they are the same.
	LeaseDoubts *fleet.LeaseDoubts
	// Sweep, unless it is nil, says that some stored leases have lapsed, and gives the cutoffs by which to end them.
	Sweep *store.Cutoffs
}

// takenMark is a mark in the order of the database's transactions, and a time by which it had been taken.
type takenMark struct {
	store.Mark
	by time.Time
}

// due reports whether the last review is too old to go by.
func (r *reviewer) due() bool {
	return len(r.taken) == 0 || time.Since(r.taken[len(r.taken)-1].by) >= r.timing.Sweep
}

// review judges the leases as they are at now, which is the database's time.
func (r *reviewer) review(ctx context.Context, now time.Time) (review, error) {
	// A host's row is marked up to one renewal after the host was heard, so that much of its lease has passed by then.
	silence := r.timing.Lease - store.Renewal(r.timing.Lease)
	cutoffs := store.Cutoffs{Holders: r.markBefore(silence), Rivals: r.markBefore(r.timing.rivalry()), Lease: r.timing.Lease}
	found, err := r.store.ReviewLeases(ctx, cutoffs)
	if err != nil {
		return review{}, err
	}
	r.remember(found.Mark)
	r.last = review{LeaseDoubts: revise(r.last.LeaseDoubts, found, now)}
	if found.NeedsSweep {
		r.last.Sweep = &cutoffs
	}
	return r.last, nil
}

// revise returns the doubts after a review. They keep their date for as long as there are any of the same kind.
func revise(earlier *fleet.LeaseDoubts, found store.Review, now time.Time) *fleet.LeaseDoubts {
	switch {
	case !found.Unwritable && len(found.Lapsed)+len(found.Unrecorded) == 0:
		return nil
	case earlier == nil || earlier.Unwritable != found.Unwritable:
		return &fleet.LeaseDoubts{Doubts: found.Doubts, Since: now}
	case earlier.Equal(found.Doubts):
		return earlier
	}
	return &fleet.LeaseDoubts{Doubts: found.Doubts, Since: earlier.Since}
}

// remember keeps as many marks as it takes to look back over a lease.
func (r *reviewer) remember(mark store.Mark) {
	r.taken = append(r.taken, takenMark{mark, time.Now()})
	for len(r.taken) > 1 && time.Since(r.taken[1].by) > r.timing.Lease {
		r.taken = r.taken[1:]
	}
}

// markBefore returns the last mark that is at least so old, or the zero Mark.
func (r *reviewer) markBefore(age time.Duration) (mark store.Mark) {
	for _, taken := range r.taken {
		if time.Since(taken.by) < age {
			break
		}
		mark = taken.Mark
	}
	return mark
}
