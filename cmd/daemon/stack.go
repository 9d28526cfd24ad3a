package daemon

import (
	"context"
)

// stack undoes what was started, last first.
type stack []func()

func (s *stack) push(undo func()) { *s = append(*s, undo) }

// run starts background work, which unwinding stops and waits for.
func (s *stack) run(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	s.push(func() {
		cancel()
		<-done
	})
}

func (s *stack) unwind() {
	for len(*s) > 0 {
		last := len(*s) - 1
		undo := (*s)[last]
		*s = (*s)[:last]
		undo()
	}
}

// unwindOn unwinds if *err is set. A function that starts things defers it, so that a failed start leaves nothing running.
func (s *stack) unwindOn(err *error) {
	if *err != nil {
		s.unwind()
	}
}
