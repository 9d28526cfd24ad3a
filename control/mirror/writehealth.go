package mirror

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"qpacer/store"
)

var errUnreleased = errors.New("the leases of streams that have ended could not be given up")

// WriteHealth knows whether a replica has news of its hosts that the database has not taken. What is stored of
// them may then be out of date, so the replica tells the others, and none of those hosts vouches.
// It is safe for concurrent use.
type WriteHealth struct {
	// overdue is how long a write may take, and how long one that failed is remembered.
	overdue time.Duration

	mu sync.Mutex
	// writing has when each write in progress began.
	writing  map[*time.Time]bool
	failure  error
	failedAt time.Time
	// unreleased are the leases that may still be stored, although their streams have ended.
	unreleased map[store.Lease]bool
}

func newWriteHealth(overdue time.Duration) *WriteHealth {
	return &WriteHealth{overdue: overdue, writing: map[*time.Time]bool{}, unreleased: map[store.Lease]bool{}}
}

// Watch makes a write on which statuses depend.
func (a *WriteHealth) Watch(write func() error) error {
	began := time.Now()
	a.mu.Lock()
	a.writing[&began] = true
	a.mu.Unlock()

	err := write()

	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.writing, &began)
	if errors.Is(err, store.ErrUnavailable) {
		a.failure = err
		a.failedAt = time.Now()
	}
	return err
}

func (a *WriteHealth) OweRelease(lease store.Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unreleased[lease] = true
}

func (a *WriteHealth) OwedReleases() []store.Lease {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.unreleased))
}

func (a *WriteHealth) Released(lease store.Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.unreleased, lease)
}

// cause says why the replica is in arrears, or is nil.
func (a *WriteHealth) Trouble() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.failedAt) < a.overdue {
		return a.failure
	}
	for began := range a.writing {
		if time.Since(*began) > a.overdue {
			return fmt.Errorf("a write has had no answer for over %s, as when a synchronous standby is down", a.overdue)
		}
	}
	if len(a.unreleased) > 0 {
		return errUnreleased
	}
	return nil
}
