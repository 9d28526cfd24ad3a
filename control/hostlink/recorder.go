package hostlink

import (
	"context"
	"errors"
	"time"

	"qpacer/control/mirror"
	"qpacer/internal/plumbing/loop"
	"qpacer/store"
)

const (
	maxBatchHosts = 250
	maxBatchBytes = 2 << 20
	// batchPause lets reports gather between transactions, while no request waits for one.
	batchPause = 25 * time.Millisecond
	// A batch of crowdHosts is part of a wave. Pausing then costs a request that waits less than the many
	// small transactions would.
	crowdHosts = 8
	crowdPause = 40 * time.Millisecond
)

// errFenced means that the stream does not hold its host's lease.
var errFenced = errors.New("this stream does not hold its host's lease: that has lapsed, or two agents have one name")

// recorder stores the observations of all of a replica's hosts, many in a transaction.
type recorder struct {
	write  writeBatch
	mirror *mirror.Mirror
	// awaited reports whether a request waits for what this stores.
	awaited func() bool
	// urgent is emptied before queue.
	queue, urgent chan *recording
	hurried       chan struct{}
}

// writeBatch stores observations of distinct hosts, and returns the hosts for which the lease held.
type writeBatch func(context.Context, []*store.Observation) (map[string]bool, error)

type recording struct {
	*store.Observation
	done chan error
}

func newRecorder(m *mirror.Mirror, awaited func() bool, write writeBatch) *recorder {
	return &recorder{write: write, mirror: m, awaited: awaited, queue: make(chan *recording, maxBatchHosts), urgent: make(chan *recording, crowdHosts), hurried: make(chan struct{}, 1)}
}

// record returns once the observation is stored. That holds up its own host and no other.
func (r *recorder) record(ctx context.Context, o *store.Observation, urgent bool) error {
	job := &recording{o, make(chan error, 1)}
	queue := r.queue
	if urgent {
		queue = r.urgent
	}
	select {
	case queue <- job:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-job.done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *recorder) run(ctx context.Context) {
	var carried *recording
	for {
		if carried == nil {
			select {
			case carried = <-r.urgent:
			case carried = <-r.queue:
			case <-ctx.Done():
				return
			}
		}
		var batch []*recording
		batch, carried = r.gather(carried)
		r.commit(batch)
		switch {
		case carried != nil || len(r.queue) >= maxBatchHosts/2:
		case !r.awaited():
			select {
			case <-time.After(batchPause):
			case <-r.hurried:
			}
		case len(batch) >= crowdHosts:
			r.awaitLull(ctx)
		}
	}
}

// awaitLull lets a wave's reports gather until they stop coming, for crowdPause at most.
func (r *recorder) awaitLull(ctx context.Context) {
	for queued, began := -1, time.Now(); queued < len(r.queue) && len(r.urgent) == 0 && time.Since(began) < crowdPause; {
		queued = len(r.queue)
		loop.Pause(ctx, crowdPause/8)
	}
}

// gather takes what is queued, up to the first that must wait for the next batch.
func (r *recorder) gather(first *recording) (batch []*recording, next *recording) {
	hosts := map[string]bool{}
	bytes := 0
	for next = first; !hosts[next.Host] && len(batch) < maxBatchHosts && bytes < maxBatchBytes; {
		batch = append(batch, next)
		hosts[next.Host] = true
		bytes += next.Bytes()
		queue := r.queue
		if len(r.urgent) > 0 {
			queue = r.urgent
		}
		select {
		case next = <-queue:
		default:
			return batch, nil
		}
	}
	return batch, next
}

func (r *recorder) commit(batch []*recording) {
	observations := make([]*store.Observation, len(batch))
	for i, job := range batch {
		observations[i] = job.Observation
	}
	held, err := r.write(r.mirror.Latest().Epoch, observations)
	if err != nil && !errors.Is(err, store.ErrUnavailable) && len(batch) > 1 {
		// Some report is one that the database refuses. It must cost only its own host.
		r.commit(batch[:len(batch)/2])
		r.commit(batch[len(batch)/2:])
		return
	}
	for _, job := range batch {
		if err == nil && !held[job.Host] {
			job.done <- errFenced
		} else {
			job.done <- err
		}
	}
}
