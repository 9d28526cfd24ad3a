package linux

import (
	"log/slog"
	"sync"
)

// problems logs a problem unless it is the one that was last logged under the same message.
type problems struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[string]string
}

// report takes nil for a problem that has ended.
func (p *problems) report(message string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		delete(p.last, message)
	case p.last[message] != err.Error():
		if p.last == nil {
			p.last = map[string]string{}
		}
		p.last[message] = err.Error()
		p.log.Warn(message, "error", err)
	}
}

// current returns the problem that stands under a message, or "".
func (p *problems) current(message string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last[message]
}
