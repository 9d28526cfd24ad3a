package hostlink

import (
	"slices"
	"sync"

	"qpacer/control/fleet"
)

// sessions are the streams that hold a lease, or did until a moment ago. It is safe for concurrent use.
type sessions struct {
	mu sync.Mutex
	// byHost has more than one stream of a host only while the earlier is ending.
	byHost map[string][]*session
}

func (r *sessions) add(ss *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byHost == nil {
		r.byHost = map[string][]*session{}
	}
	r.byHost[ss.Host] = append(r.byHost[ss.Host], ss)
}

func (r *sessions) remove(ss *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(r.byHost[ss.Host], func(other *session) bool { return other == ss })
	if len(others) == 0 {
		delete(r.byHost, ss.Host)
	} else {
		r.byHost[ss.Host] = others
	}
}

func (r *sessions) all() []*session {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make([]*session, 0, len(r.byHost))
	for _, ofHost := range r.byHost {
		all = append(all, ofHost...)
	}
	return all
}

// requestPushes has a push made on each stream for which a new snapshot has news, and sets the priority of its work.
func (r *sessions) requestPushes(before, after *fleet.Snapshot) {
	hasNews := after.News(before)
	isUrgent := urgentAmong(hasNews, before, after)

	r.mu.Lock()
	defer r.mu.Unlock()
	for host := range hasNews {
		for _, ss := range r.byHost[host] {
			// A fleet-wide change does not slow an urgent one that the host has yet to confirm.
			isStillUrgent := ss.isUrgent.Load() && before.Host(host).Behind()
			ss.isUrgent.Store(isUrgent[host] || isStillUrgent)
			ss.requestPush()
		}
	}
}

// urgentAmong returns the hosts that have news, if they are few, and otherwise those that have new policies, if those are few.
// So an emergency cap stays urgent when it comes in the same snapshot as many new grants or connections.
func urgentAmong(hasNews map[string]bool, before, after *fleet.Snapshot) map[string]bool {
	if len(hasNews) <= fewHosts {
		return hasNews
	}
	hasNewPolicies := map[string]bool{}
	for host := range hasNews {
		old := before.Host(host)
		now := after.Host(host)
		if old != nil && now != nil && old.DesiredDigest != now.DesiredDigest {
			hasNewPolicies[host] = true
		}
		if len(hasNewPolicies) > fewHosts {
			return nil
		}
	}
	return hasNewPolicies
}

// endRevoked has the streams ended whose tokens a snapshot no longer has.
func (r *sessions) endRevoked(snapshot *fleet.Snapshot) {
	for _, ss := range r.all() {
		if ss.caller.Revoked(snapshot) {
			ss.requestPush() // the pusher ends the stream
		}
	}
}
