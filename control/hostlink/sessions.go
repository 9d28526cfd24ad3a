package hostlink

import (
	"sync"

	"qpacer/control/fleet"
)

// sessions are the streams that hold a lease, or did until a moment ago. It is safe for concurrent use.
type sessions struct {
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

// requestPushes has a push made on each stream for which a new snapshot has news, and sets the priority of its work.
func (r *sessions) requestPushes(before, after *fleet.Snapshot) {
	hasNews := after.News(before)
	tokensChanged := before.Position.Tokens != after.Position.Tokens
	if len(hasNews) == 0 && !tokensChanged {
		return
	}
	isForFewHosts := len(hasNews) <= fewHosts

	r.mu.Lock()
	defer r.mu.Unlock()
	for ss := range r.live {
		switch {
		case hasNews[ss.Host]:
			// A fleet-wide change does not slow an urgent one that the host has yet to confirm.
			isStillUrgent := ss.isUrgent.Load() && before.Host(ss.Host).Behind()
			ss.isUrgent.Store(isForFewHosts || isStillUrgent)
			ss.requestPush()
		case tokensChanged && ss.caller.Revoked(after):
			ss.requestPush() // the pusher ends the stream
		}
	}
}
