package hostlink

import (
	"context"
	"slices"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/store"
)

// push tells a host what it lacks of its policies, labels and grants. A host that reads slowly only skips versions.
func (s *Server) push(ctx context.Context, ss *session, yield func()) error {
	for {
		view := s.mirror.Latest()
		snapshot := view.Snapshot
		if ss.caller.Revoked(snapshot) {
			return errRevoked
		}
		if h := snapshot.Host(ss.Host); h == nil || h.Connection != ss.Connection {
			return errFenced
		}
		ss.offers.Note(snapshot, ss.Host)
		var push *stream.Push
		var after pusher
		s.pushers.compute(ss.urgent.Load(), func() { push, after = ss.told.next(snapshot, ss.Host) })
		if push != nil {
			switch stale, err := s.announce(ctx, ss, push); {
			case err != nil:
				return err
			case stale:
				continue
			}
		}
		ss.told = after
		if ss.clockDue.Swap(false) && push == nil {
			push = &stream.Push{}
		}
		if push == nil {
			return nil
		}
		ss.windClock()
		push.Now = view.Now
		yield()
		for _, part := range push.Parts(stream.MaxPartBytes, ss.held.names) {
			if err := ss.link.Send(ctx, part); err != nil {
				return err
			}
		}
		return nil
	}
}

// windClock follows a push. Only the database's clock ends a policy, so a host that waits for one must hear of its steps.
func (ss *session) windClock() {
	if ss.clock != nil {
		ss.clock.Stop()
	}
	if slices.ContainsFunc(ss.told.policies, func(p *fleet.Policy) bool { return p.ExpiresAt != nil }) {
		ss.clock = time.AfterFunc(stream.ClockInterval, func() { ss.clockDue.Store(true); ss.wake() })
	}
}

// announce stores the names of the policies that a push is about to give a host. Any that was taken
// from the host meanwhile, when it did not yet count, must not be sent: so the push is then stale.
func (s *Server) announce(ctx context.Context, ss *session, push *stream.Push) (stale bool, err error) {
	stale, err = ss.held.sending(push, func(names *string) error {
		return s.reports.record(ctx, &store.Observation{Lease: ss.Lease, MayHold: names, Flush: true}, ss.urgent.Load())
	})
	if stale && err == nil {
		_, err = s.mirror.Fresh(ctx)
	}
	return stale, err
}

// pusher remembers what one stream's host holds.
type pusher struct {
	digest string
	// known is set once policies and grants are those that the host has.
	known    bool
	policies []*fleet.Policy
	// serial is that of its grants.
	serial int64
}

// next returns what the host has yet to be told, or nil, and what it will hold then.
func (p pusher) next(snapshot *fleet.Snapshot, host string) (*stream.Push, pusher) {
	h := snapshot.Host(host)
	// A database that has never held a policy is more likely lost than meant to lift every limit.
	if h == nil || snapshot.Position.Revision == 0 || h.Unplaced() || h.Withheld() {
		return nil, p
	}
	push := &stream.Push{Digest: h.DesiredDigest, Labels: h.Overrides, Grants: snapshot.Passbook(host).Grants(snapshot.Position.Lineage)}
	if h.Level < rules.PathsLevel {
		push.Grants = push.Grants.BySharer()
	}
	if push.Digest != p.digest {
		push.Whole = !p.known
		push.Policies, push.Removed = difference(p.policies, h.Desired)
	} else if p.known && p.serial == push.Grants.Serial {
		return nil, p
	}
	return push, pusher{digest: push.Digest, known: true, policies: h.Desired, serial: push.Grants.Serial}
}

// difference compares two lists that are sorted by name.
func difference(had, has []*fleet.Policy) (changed []stream.Policy, removed []string) {
	changed = slices.Grow(changed, max(len(has)-len(had), 0))
	for _, p := range has {
		for ; len(had) > 0 && had[0].Name < p.Name; had = had[1:] {
			removed = append(removed, had[0].Name)
		}
		if len(had) == 0 || had[0] != p {
			changed = append(changed, p.Pushed)
		}
		if len(had) > 0 && had[0].Name == p.Name {
			had = had[1:]
		}
	}
	for _, p := range had {
		removed = append(removed, p.Name)
	}
	return changed, removed
}
