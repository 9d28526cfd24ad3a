package hostlink

import (
	"context"
	"errors"
	"sync"
	"time"

	"qpacer/internal/plumbing/loop"
	"qpacer/store"
)

// The most that one transaction stores. A batch ends with the observation that takes it past maxBatchBytes.
const (
	maxBatchHosts = 250
	maxBatchBytes = 2 << 20
)

// errFenced means that the stream does not hold its host's lease.
var errFenced = errors.New("this stream does not hold its host's lease: that has lapsed, or two agents have one name")

// writeBatch stores observations of distinct hosts in one transaction, and returns the hosts for which the lease held.
type writeBatch func([]*store.Observation) (held map[string]bool, err error)

// batcher stores the observations of many hosts in each transaction, the urgent ones first. It is safe for concurrent use.
type batcher struct {
	write writeBatch
	// awaited reports whether a request waits for what the batcher stores.
	awaited func() bool
	// arrived wakes a batcher that has nothing to store, and interrupted wakes one that pauses between batches.
	arrived, interrupted chan struct{}

	mu      sync.Mutex
	waiting priorityQueue[*pendingWrite]
}

// pendingWrite is an observation whose caller waits for it to be stored.
type pendingWrite struct {
	*store.Observation
	result chan error
}

func newBatcher(write writeBatch, awaited func() bool) *batcher {
	return &batcher{write: write, awaited: awaited, arrived: make(chan struct{}, 1), interrupted: make(chan struct{}, 1)}
}

// store returns once the observation is stored, or errFenced if its lease does not hold.
// If ctx ends first, the observation may or may not be stored.
func (b *batcher) store(ctx context.Context, observation *store.Observation, p priority) error {
	pending := &pendingWrite{observation, make(chan error, 1)}
	b.mu.Lock()
	b.waiting.push(pending, p)
	b.mu.Unlock()

	loop.Wake(b.arrived)
	if p == urgent {
		b.reconsiderPause()
	}

	select {
	case err := <-pending.result:
		return err
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiting.remove(pending)
		return context.Cause(ctx)
	}
}

// reconsiderPause makes a batcher that pauses between batches decide again whether to go on pausing.
func (b *batcher) reconsiderPause() { loop.Wake(b.interrupted) }

// run stores batches until ctx ends.
func (b *batcher) run(ctx context.Context) {
	for ctx.Err() == nil {
		batch, more := b.nextBatch()
		if len(batch) == 0 {
			select {
			case <-b.arrived:
			case <-ctx.Done():
			}
			continue
		}

		b.commit(batch)
		if !more {
			b.gather(len(batch))
		}
	}
}

// nextBatch takes observations from the queue, up to the first that does not fit. It reports whether it left any.
func (b *batcher) nextBatch() (batch []*pendingWrite, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	hosts := map[string]bool{}
	size := 0
	for b.waiting.len() > 0 {
		next := b.waiting.first()
		isFull := len(batch) == maxBatchHosts || size >= maxBatchBytes
		if isFull || hosts[next.Host] {
			return batch, true
		}

		b.waiting.remove(next)
		batch = append(batch, next)
		hosts[next.Host] = true
		size += next.Bytes()
	}
	return batch, false
}

// commit stores a batch, and gives each of its callers the result.
func (b *batcher) commit(batch []*pendingWrite) {
	observations := make([]*store.Observation, len(batch))
	for i, pending := range batch {
		observations[i] = pending.Observation
	}
	held, err := b.write(observations)

	// An observation that the database refuses must cost only its own host. Halving the batch finds it.
	isRefused := err != nil && !errors.Is(err, store.ErrUnavailable)
	if isRefused && len(batch) > 1 {
		half := len(batch) / 2
		b.commit(batch[:half])
		b.commit(batch[half:])
		return
	}

	for _, pending := range batch {
		if err == nil && !held[pending.Host] {
			pending.result <- errFenced
		} else {
			pending.result <- err
		}
	}
}

// gather lets observations collect after a batch of the given size, for as long as gathering.pause says.
func (b *batcher) gather(lastBatch int) {
	// An interruption from before the pause must not cut its first wait short, which would look as if arrivals had stopped.
	select {
	case <-b.interrupted:
	default:
	}

	began := time.Now()
	state := gathering{lastBatch: lastBatch, stillArriving: true}
	for {
		state.elapsed = time.Since(began)
		state.awaited = b.awaited()
		state.waiting, state.hasUrgent = b.backlog()
		pause := state.pause()
		if pause <= 0 {
			return
		}

		select {
		case <-time.After(pause):
		case <-b.interrupted:
		}
		nowWaiting, _ := b.backlog()
		state.stillArriving = nowWaiting > state.waiting
	}
}

func (b *batcher) backlog() (waiting int, hasUrgent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting.len(), b.waiting.hasUrgent()
}
