package hostlink

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func expectRuns(t *testing.T, begun *atomic.Int64, want int, when string) {
	t.Helper()
	synctest.Wait()
	if begun.Load() != int64(want) {
		t.Errorf("%s, %d runs have begun, want %d", when, begun.Load(), want)
	}
}

const testLimit = 20

// requestTasks requests so many tasks, which all do the same work.
func requestTasks(q *workQueue, n int, work func() func()) (tasks []*task) {
	for range n {
		t := &task{queue: q, work: work}
		t.request(routine)
		tasks = append(tasks, t)
	}
	return tasks
}

// letWorkersLeave passes time on the bubble's clock, because a bubble must end with no goroutine.
func letWorkersLeave() { time.Sleep(2 * workerLinger) }

func TestAWorkQueueIsBoundedAndLosesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer letWorkersLeave()
		finish := make(chan struct{})
		begun := new(atomic.Int64)
		tasks := requestTasks(newWorkQueue(testLimit), testLimit+10, func() func() {
			begun.Add(1)
			<-finish
			return nil
		})
		expectRuns(t, begun, testLimit, "with more tasks than places")

		tasks[testLimit].request(urgent)
		expectRuns(t, begun, testLimit+1, "after an urgent request")

		tasks[testLimit+1].stop()
		for range 3 {
			tasks[0].request(routine)           // it is running, and owes one more run
			tasks[testLimit+2].request(routine) // it has yet to begin, and owes no more
		}
		close(finish)
		expectRuns(t, begun, testLimit+10, "in the end")
	})
}

func TestHostsThatAreSlowToReadDoNotFillAWorkQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer letWorkersLeave()
		finish := make(chan struct{})
		defer close(finish)
		begun := new(atomic.Int64)
		tasks := requestTasks(newWorkQueue(testLimit), 2*testLimit, func() func() {
			begun.Add(1)
			return func() { <-finish }
		})
		expectRuns(t, begun, 2*testLimit, "while all wait")

		tasks[0].request(urgent)
		expectRuns(t, begun, 2*testLimit, "after a request for a task whose run has not ended")
	})
}

func TestOnlyAFewComputeAtOnceButAnUrgentOneAlways(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer letWorkersLeave()
		q := newWorkQueue(testLimit)
		finish := make(chan struct{})
		begun := new(atomic.Int64)
		work := func() {
			begun.Add(1)
			<-finish
		}
		for range 3 * testLimit {
			go q.do(routine, work)
		}
		expectRuns(t, begun, testLimit, "while the first compute")

		go q.do(urgent, work)
		expectRuns(t, begun, testLimit+1, "with an urgent one")

		close(finish)
		expectRuns(t, begun, 3*testLimit+1, "in the end")
	})
}
