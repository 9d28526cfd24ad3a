package hostlink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"qpacer/store"
)

var errRefused = errors.New("refused")

// batchRig is a batcher over a database that refuses the host "bad", and has no lease for the host "fenced".
type batchRig struct {
	*batcher
	mu      sync.Mutex
	batches [][]string
	results map[string]error
}

func newBatchRig() *batchRig {
	rig := &batchRig{results: map[string]error{}}
	rig.batcher = newBatcher(rig.writeBatch, func() bool { return false })
	return rig
}

func (r *batchRig) writeBatch(batch []*store.Observation) (map[string]bool, error) {
	held := map[string]bool{}
	var hosts []string
	for _, observation := range batch {
		if observation.Host == "bad" {
			return nil, errRefused
		}
		held[observation.Host] = observation.Host != "fenced"
		hosts = append(hosts, observation.Host)
	}
	r.batches = append(r.batches, hosts)
	return held, nil
}

// enqueue has an observation of each host wait in the queue, in order.
func (r *batchRig) enqueue(ctx context.Context, p priority, hosts ...string) {
	for _, host := range hosts {
		go func() {
			err := r.store(ctx, &store.Observation{Lease: store.Lease{Host: host}}, p)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.results[host] = err
		}()
		synctest.Wait()
	}
}

// storeAll runs the batcher until it has nothing left to do.
func (r *batchRig) storeAll(ctx context.Context) {
	go r.run(ctx)
	time.Sleep(time.Second) // of the bubble's clock
	synctest.Wait()
}

func TestAnUrgentObservationPassesABacklogThatIsStoredInFullBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newBatchRig()
		for i := range 2 * maxBatchHosts {
			rig.enqueue(t.Context(), routine, strconv.Itoa(i))
		}
		rig.enqueue(t.Context(), urgent, "capped")
		rig.storeAll(t.Context())

		if len(rig.batches) != 3 || len(rig.batches[0]) != maxBatchHosts {
			t.Fatalf("stored %v", rig.batches)
		}
		if first := rig.batches[0][0]; first != "capped" {
			t.Errorf("stored host %s first", first)
		}
	})
}

func TestABatchHasAHostOnceAndNothingThatWasGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newBatchRig()
		ended, end := context.WithCancel(t.Context())
		end()
		rig.enqueue(ended, routine, "gone")
		rig.enqueue(t.Context(), routine, "a", "b", "a", "c")
		rig.storeAll(t.Context())

		if got := fmt.Sprint(rig.batches); got != "[[a b] [a c]]" {
			t.Errorf("stored %s", got)
		}
	})
}

func TestAFailureCostsOnlyItsOwnHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newBatchRig()
		rig.enqueue(t.Context(), routine, "a", "bad", "fenced", "b")
		rig.storeAll(t.Context())

		want := map[string]error{"a": nil, "bad": errRefused, "fenced": errFenced, "b": nil}
		if !maps.Equal(rig.results, want) {
			t.Errorf("got %v, want %v", rig.results, want)
		}
	})
}

func TestARequestThatBeginsToWaitEndsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newBatchRig()
		var awaited atomic.Bool
		rig.awaited = awaited.Load
		go rig.run(t.Context())
		rig.enqueue(t.Context(), routine, "a", "b", "c")
		if got := fmt.Sprint(rig.batches); got != "[[a]]" {
			t.Errorf("while no request waits, stored %s at once", got)
		}

		awaited.Store(true)
		rig.reconsiderPause()
		synctest.Wait()
		if got := fmt.Sprint(rig.batches); got != "[[a] [b c]]" {
			t.Errorf("once a request waits, stored %s", got)
		}
	})
}

func TestWhenABatcherPauses(t *testing.T) {
	for name, c := range map[string]struct {
		state gathering
		want  time.Duration
	}{
		"no request waits":     {gathering{elapsed: time.Millisecond}, quietGathering - time.Millisecond},
		"there is a backlog":   {gathering{waiting: maxBatchHosts / 2}, 0},
		"few hosts answer":     {gathering{awaited: true, lastBatch: 1, stillArriving: true}, 0},
		"the fleet answers":    {gathering{awaited: true, lastBatch: fewHosts, stillArriving: true}, arrivalCheck},
		"answers have stopped": {gathering{awaited: true, lastBatch: fewHosts}, 0},
		"an answer is urgent":  {gathering{awaited: true, lastBatch: fewHosts, stillArriving: true, hasUrgent: true}, 0},
		"answers never stop":   {gathering{awaited: true, lastBatch: fewHosts, stillArriving: true, elapsed: longestGathering}, 0},
	} {
		if got := c.state.pause(); got != c.want {
			t.Errorf("%s: pauses for %s, want %s", name, got, c.want)
		}
	}
}
