package hostlink

import (
	"sync"

	"qpacer/control/fleet"
)

// sessions are the streams that hold a lease, or did until a moment ago.
type sessions struct {
	open gate
	mu   sync.Mutex
	live map[*session]bool
}

func (r *sessions) add(ss *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live == nil {
		r.live = map[*session]bool{}
	}
	r.live[ss] = true
}

func (r *sessions) remove(ss *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.live, ss)
}

func (r *sessions) all() []*session {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make([]*session, 0, len(r.live))
	for ss := range r.live {
		all = append(all, ss)
	}
	return all
}

// wake rouses the sessions for which a new snapshot has news.
func (r *sessions) wake(before, after *fleet.Snapshot) {
	news := after.News(before)
	revocations := before.Position.Tokens != after.Position.Tokens
	if len(news) == 0 && !revocations {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for ss := range r.live {
		if news[ss.Host] {
			ss.urgent.Store(len(news) <= crowdHosts || ss.urgent.Load() && before.Host(ss.Host).Behind())
		}
		if news[ss.Host] || revocations && ss.caller.Revoked(after) {
			ss.wake()
		}
	}
}

// gate counts work in progress, and once closed admits no more.
type gate struct {
	mu     sync.Mutex
	closed bool
	inside sync.WaitGroup
}

func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.inside.Add(1)
	}
	return !g.closed
}

func (g *gate) leave() { g.inside.Done() }

// close returns once all who entered have left.
func (g *gate) close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.inside.Wait()
}
