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
func (h *WriteHealth) Watch(write func() error) error {
	began := time.Now()
	h.mu.Lock()
	h.writing[&began] = true
	h.mu.Unlock()

	err := write()

	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.writing, &began)
	if errors.Is(err, store.ErrUnavailable) {
		h.failure = err
		h.failedAt = time.Now()
	}
	return err
}

// OweRelease notes a lease that could not be given up when its stream ended.
func (h *WriteHealth) OweRelease(lease store.Lease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unreleased[lease] = true
}

// OwedReleases lists the leases that have yet to be given up.
func (h *WriteHealth) OwedReleases() []store.Lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.unreleased))
}

// Released undoes OweRelease.
func (h *WriteHealth) Released(lease store.Lease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.unreleased, lease)
}

// Trouble says why the database may lack news of this replica's hosts, or is nil.
func (h *WriteHealth) Trouble() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.failedAt) < h.overdue {
		return h.failure
	}
	for began := range h.writing {
		if time.Since(*began) > h.overdue {
			return fmt.Errorf("a write has had no answer for over %s, as when a synchronous standby is down", h.overdue)
		}
	}
	if len(h.unreleased) > 0 {
		return errUnreleased
	}
	return nil
}
