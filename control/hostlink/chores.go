package hostlink

import (
	"runtime"
	"sync"
	"time"
)

// crewSize is how many chores of one kind run at once: enough to fill a batch while the last is being stored.
const crewSize = 2 * maxBatchHosts

// crew runs the streams' chores, a bounded number at once. So a stream costs no goroutine while it waits, a
// backlog stays as the reports that arrived, and pings and requests do not queue behind a whole fleet's work.
type crew struct {
	mu      sync.Mutex
	busy    int
	waiting []*chore
	idle    chan *chore
	// computing has a place for each chore that keeps a processor busy.
	computing chan struct{}
}

func newCrew() *crew {
	return &crew{idle: make(chan *chore), computing: make(chan struct{}, 2*runtime.GOMAXPROCS(0))}
}

// compute runs a part of a chore that waits for nothing. Were the whole crew to compute at once, every
// other goroutine would wait for all of them at each step: the mirror, the leases, a write under its lock.
func (w *crew) compute(urgent bool, work func()) {
	if !urgent {
		w.computing <- struct{}{}
		defer func() { <-w.computing }()
	}
	work()
}

// chore is work that one stream may need done again and again, one round at a time.
type chore struct {
	crew *crew
	// do may call yield, after which it no longer counts among the crew's, as when it waits for a slow host.
	do func(yield func())

	// The crew's lock guards the rest. due is set from a kick until the round that follows it begins.
	due, urgent, running, stopped bool
	rounds                        sync.WaitGroup
}

// kick asks for a round that begins after the call. An urgent one waits for no other stream's.
func (c *chore) kick(urgent bool) {
	c.crew.mu.Lock()
	defer c.crew.mu.Unlock()
	waits := c.due
	switch c.due, c.urgent = true, urgent; {
	case c.running || c.stopped:
	case urgent || c.crew.busy < crewSize:
		c.begin()
	case !waits:
		c.crew.waiting = append(c.crew.waiting, c)
	}
}

// stop returns once the last round has ended.
func (c *chore) stop() {
	c.crew.mu.Lock()
	c.stopped = true
	c.crew.mu.Unlock()
	c.rounds.Wait()
}

// begin needs the lock.
func (c *chore) begin() {
	crew := c.crew
	c.due = false
	c.running = true
	crew.busy++
	c.rounds.Add(1)
	select {
	case crew.idle <- c:
	default:
		go crew.work(c)
	}
}

// work lingers for more chores, as growing a new goroutine's stack costs as much as a small one.
func (w *crew) work(c *chore) {
	for linger := time.NewTimer(time.Second); ; linger.Reset(time.Second) {
		c.round()
		select {
		case c = <-w.idle:
		case <-linger.C:
			return
		}
	}
}

func (c *chore) round() {
	defer c.rounds.Done()
	crew, yield := c.crew, sync.OnceFunc(c.crew.leave)
	defer yield()
	c.do(yield)
	crew.mu.Lock()
	defer crew.mu.Unlock()
	// A stream that is never idle goes to the back, or so many as the crew has would starve the others.
	c.running = false
	if c.due && c.urgent && !c.stopped {
		c.begin()
	} else if c.due {
		crew.waiting = append(crew.waiting, c)
	}
	crew.admit()
}

func (w *crew) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
	w.admit()
}

// admit needs the lock.
func (w *crew) admit() {
	for w.busy < crewSize && len(w.waiting) > 0 {
		next := w.waiting[0]
		w.waiting[0], w.waiting = nil, w.waiting[1:]
		if next.due && !next.running && !next.stopped {
			next.begin()
		}
	}
}
