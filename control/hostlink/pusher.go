package hostlink

import (
	"context"
	"sync/atomic"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/store"
)

// pusher tells one stream's host what it lacks of its policies, labels and grants. Each push is worked out from the
// latest snapshot, so a host that reads slowly only skips versions.
type pusher struct {
	server  *Server
	session *session
	task    task
	// clockDue is set when the host should hear the database's time, even if there is no other news.
	clockDue atomic.Bool

	// told and clockTimer belong to the task, until stop has stopped it.
	told       told
	clockTimer *time.Timer
}

// newPusher returns the pusher for a host that has greeted with a digest of the policies that it holds.
func newPusher(ctx context.Context, s *Server, ss *session, digest string) *pusher {
	p := &pusher{server: s, session: ss, told: told{digest: digest}}
	p.task.queue = s.pushing
	p.task.work = func() (send func()) {
		push, err := p.prepare(ctx)
		if err != nil {
			ss.end(err)
		}
		if push == nil {
			return nil
		}
		// Sending holds no place in the queue, so hosts that read slowly cannot fill it.
		return func() { p.send(ctx, push) }
	}
	return p
}

// stop returns once the pusher has stopped.
func (p *pusher) stop() {
	p.task.stop()
	p.stopClockTimer()
}

// prepare returns the push to send now, or nil if the host lacks nothing.
func (p *pusher) prepare(ctx context.Context) (*stream.Push, error) {
	push, now, err := p.news(ctx)
	if err != nil {
		return nil, err
	}
	clockWasDue := p.clockDue.Swap(false)
	if push == nil && !clockWasDue {
		return nil, nil
	}

	if push == nil {
		push = &stream.Push{}
	}
	push.Now = now
	p.restartClockTimer()
	return push, nil
}

// news returns what the host has yet to be told, which may be nil, and the database's time. It counts as told from here on.
func (p *pusher) news(ctx context.Context) (push *stream.Push, now time.Time, err error) {
	ss := p.session
	for {
		view := p.server.mirror.Latest()
		if err := p.checkEntitled(view.Snapshot); err != nil {
			return nil, now, err
		}
		ss.offers.Note(view.Snapshot, ss.Host)

		var after told
		p.server.computing.do(ss.priority(), func() {
			push, after = p.told.next(view.Snapshot, ss.Host, &p.server.differences)
		})
		stored, err := p.storeNewNames(ctx, push)
		if err != nil {
			return nil, now, err
		}
		if !stored {
			p.told = after
			return push, view.Now, nil
		}

		// A policy may have been taken from the host just before its name was stored, by a write that therefore did not
		// wait for the host. Such a policy must not be sent, so the push is worked out again from a later snapshot.
		if _, err := p.server.mirror.Fresh(ctx); err != nil {
			return nil, now, err
		}
	}
}

// checkEntitled returns an error if the stream's token has been revoked, or the stream has lost its lease.
func (p *pusher) checkEntitled(snapshot *fleet.Snapshot) error {
	if p.session.caller.Revoked(snapshot) {
		return errRevoked
	}
	host := snapshot.Host(p.session.Host)
	if host == nil || host.Connection != p.session.Connection {
		return errFenced
	}
	return nil
}

// storeNewNames records that the host may hold the policies of a push, which may be nil. It reports whether any name was new.
func (p *pusher) storeNewNames(ctx context.Context, push *stream.Push) (stored bool, err error) {
	if push == nil {
		return false, nil
	}
	ss := p.session
	return ss.mayHold.sending(push, func(names *store.NewList) error {
		observation := &store.Observation{Lease: ss.Lease, MayHold: names, Flush: true}
		return p.server.reports.store(ctx, observation, ss.priority())
	})
}

func (p *pusher) send(ctx context.Context, push *stream.Push) {
	ss := p.session
	for _, part := range push.Parts(stream.MaxPartBytes, ss.mayHold.names) {
		if err := ss.link.Send(ctx, part); err != nil {
			ss.end(err)
			return
		}
	}
}

// restartClockTimer schedules a push of the time alone, if the host has a policy that will expire. Only the database's
// clock ends a policy, so the host must hear of any step of that clock.
func (p *pusher) restartClockTimer() {
	p.stopClockTimer()
	if !p.told.known || !p.told.policies.WillExpire {
		return
	}
	p.clockTimer = time.AfterFunc(stream.ClockInterval, func() {
		p.clockDue.Store(true)
		p.session.requestPush()
	})
}

func (p *pusher) stopClockTimer() {
	if p.clockTimer != nil {
		p.clockTimer.Stop()
	}
}
