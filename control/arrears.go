package control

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

// arrears knows whether a replica has news of its hosts that the database has not taken. What is stored of
// them may then be out of date, so the replica tells the others, and none of those hosts vouches.
// It is safe for concurrent use.
type arrears struct {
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

func newArrears(overdue time.Duration) *arrears {
	return &arrears{overdue: overdue, writing: map[*time.Time]bool{}, unreleased: map[store.Lease]bool{}}
}

// watch makes a write on which statuses depend.
func (a *arrears) watch(write func() error) error {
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

func (a *arrears) oweRelease(lease store.Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unreleased[lease] = true
}

func (a *arrears) owedReleases() []store.Lease {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.unreleased))
}

func (a *arrears) released(lease store.Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.unreleased, lease)
}

// cause says why the replica is in arrears, or is nil.
func (a *arrears) cause() error {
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
