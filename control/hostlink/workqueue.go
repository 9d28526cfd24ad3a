package hostlink

import (
	"sync"
	"time"
)

// workerLinger is how long a worker waits for another task. Growing a new goroutine's stack costs as much as a small task.
const workerLinger = time.Second

// workQueue runs tasks, a limited number at once. A task that waits costs no goroutine, and an urgent task does not
// wait at all. It is safe for concurrent use.
type workQueue struct {
	limit int
	// idleWorkers takes a task whenever a worker is waiting for one.
	idleWorkers chan *task

	mu sync.Mutex
	// busy counts the tasks that hold a place. Only urgent tasks take it above limit.
	busy    int
	waiting priorityQueue[*task]
}

func newWorkQueue(limit int) *workQueue {
	return &workQueue{limit: limit, idleWorkers: make(chan *task)}
}

// task is work that may need doing again and again. Its runs never overlap, so whatever only they use needs no lock.
type task struct {
	queue *workQueue
	// work holds one of the queue's places. It may return more to do once that place is free for another task,
	// such as waiting for a slow host.
	work func() (afterwards func())
	runs sync.WaitGroup

	// The queue's lock guards state and priority.
	state    taskState
	priority priority
}

// taskState says what a request does to a task.
type taskState int

const (
	// atRest is a task that has nothing to do, or waits in the queue.
	atRest taskState = iota
	running
	// runningAndDue is a task that was requested after its present run began, and so must run again.
	runningAndDue
	stopped
)

// request asks for a run that begins after the call. All requests that come before a run begins share that run.
func (t *task) request(p priority) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.priority = p
	switch t.state {
	case atRest:
		t.queue.waiting.push(t, p)
		t.queue.dispatch()
	case running:
		t.state = runningAndDue
	case runningAndDue, stopped:
	}
}

// stop prevents further runs, and returns once the last has ended.
func (t *task) stop() {
	t.queue.mu.Lock()
	t.state = stopped
	t.queue.waiting.remove(t)
	t.queue.mu.Unlock()

	t.runs.Wait()
}

// do runs work once, in its turn, and returns when it is done.
func (q *workQueue) do(p priority, work func()) {
	done := make(chan struct{})
	once := &task{queue: q, work: func() func() {
		work()
		close(done)
		return nil
	}}
	once.request(p)
	<-done
}

// dispatch starts every waiting task that may start. The caller holds the lock.
func (q *workQueue) dispatch() {
	for q.waiting.hasUrgent() || q.waiting.len() > 0 && q.busy < q.limit {
		next := q.waiting.first()
		q.waiting.remove(next)
		q.busy++
		next.state = running
		next.runs.Add(1)

		select {
		case q.idleWorkers <- next:
		default:
			go q.worker(next)
		}
	}
}

// worker runs a task, and then any that it is handed before it has been idle for too long.
func (q *workQueue) worker(t *task) {
	linger := time.NewTimer(workerLinger)
	for {
		afterwards := t.work()
		q.freePlace()
		if afterwards != nil {
			afterwards()
		}
		q.endRun(t)

		linger.Reset(workerLinger)
		select {
		case t = <-q.idleWorkers:
		case <-linger.C:
			return
		}
	}
}

func (q *workQueue) freePlace() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.busy--
	q.dispatch()
}

func (q *workQueue) endRun(t *task) {
	defer t.runs.Done()
	q.mu.Lock()
	defer q.mu.Unlock()
	switch t.state {
	case running:
		t.state = atRest
	case runningAndDue:
		// The task goes to the back, so that tasks which are never at rest cannot starve the others.
		t.state = atRest
		q.waiting.push(t, t.priority)
		q.dispatch()
	case atRest, stopped:
	}
}
