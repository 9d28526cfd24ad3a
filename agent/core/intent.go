package core

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
)

// intent is what the servers have asked of the host.
type intent struct {
	digest    string
	policies  []*HeldPolicy // by name
	overrides stream.Overrides
	// sharing has the grants. nextInterval is the earliest that it can be told of the end of another report interval.
	sharing      budget.Host
	nextInterval deadline
	// names lists the policies in order, and budgets those of them that are budgets and have not expired.
	names   []string
	budgets []*budget.Terms
	// clock is the database's. By it, expiry is when the next policy runs out, and lapse when the last one did. Each may be zero.
	clock         stream.Clock
	expiry, lapse time.Time
	// revision grows with each change to what is saved.
	revision uint64
}

// HeldPolicy is a policy as it arrived, which is what is saved, and ready to match. It is never changed once made.
type HeldPolicy struct {
	pushed   stream.Policy
	compiled *rules.Policy
}

// Hold returns a pushed policy ready to match. known, which may be nil, is returned if it is the same.
func Hold(pushed stream.Policy, known *HeldPolicy) *HeldPolicy {
	if known != nil && reflect.DeepEqual(&known.pushed, &pushed) {
		return known
	}
	return &HeldPolicy{pushed, pushed.Compile()}
}

// Pushed takes in a server's message.
func (h *Host) Pushed(now uptime.Instant, push *stream.Push) {
	h.intent.clock = h.intent.clock.Set(push.Now, now)
	h.intent.revision++
	if push.OnlyTime() {
		return
	}
	onlyGrants := push.Digest == h.intent.digest && !push.Whole
	h.intent.update(push, h.config.Hold)
	h.reshare = true
	if !onlyGrants {
		h.resolve(now)
	}
}

// acknowledged names the set that the host holds, or is "" while it lacks a part that has expired.
func (in *intent) acknowledged() string {
	if !in.lapse.IsZero() {
		return ""
	}
	return in.digest
}

// outdated reports whether a policy has expired since live was called, or the clock has gone back before one did.
func (in *intent) outdated(now time.Time) bool {
	return !in.expiry.IsZero() && !now.Before(in.expiry) || now.Before(in.lapse)
}

func (in *intent) update(push *stream.Push, hold func(stream.Policy, *HeldPolicy) *HeldPolicy) {
	find := func(policies []*HeldPolicy, name string) (int, bool) {
		return slices.BinarySearchFunc(policies, name, func(p *HeldPolicy, name string) int { return strings.Compare(p.pushed.Name, name) })
	}
	var replaced []*HeldPolicy
	renamed := push.Whole || len(push.Removed) > 0
	if push.Whole {
		replaced = in.policies
		in.policies = nil
	}
	for _, p := range push.Policies {
		at, found := find(in.policies, p.Name)
		if !found {
			in.policies = slices.Insert(in.policies, at, nil)
			renamed = true
		}
		if was, had := find(replaced, p.Name); had {
			in.policies[at] = replaced[was]
		}
		in.policies[at] = hold(p, in.policies[at])
	}
	for _, name := range push.Removed {
		if at, found := find(in.policies, name); found {
			in.policies = slices.Delete(in.policies, at, at+1)
		}
	}
	if renamed {
		in.names = make([]string, len(in.policies))
		for i, held := range in.policies {
			in.names[i] = held.pushed.Name
		}
	}
	in.digest = push.Digest
	in.overrides = push.Labels
	in.sharing.Receive(push.Grants)
}

// whole is the push that would give an empty agent this intent.
func (in *intent) whole() stream.Push {
	push := stream.Push{Digest: in.digest, Whole: true, Labels: in.overrides, Grants: in.sharing.Grants}
	for _, held := range in.policies {
		push.Policies = append(push.Policies, held.pushed)
	}
	return push
}

// live returns the policies that have not expired, and notes when the next will.
func (in *intent) live(now time.Time) []*rules.Policy {
	live := make([]*rules.Policy, 0, len(in.names))
	in.budgets = nil
	in.expiry = time.Time{}
	in.lapse = time.Time{}
	for _, held := range in.policies {
		p := held.compiled
		if p.Expired(now) {
			if p.ExpiresAt.After(in.lapse) {
				in.lapse = *p.ExpiresAt
			}
			continue
		}
		live = append(live, p)
		if p.Terms != nil {
			in.budgets = append(in.budgets, p.Terms)
		}
		if p.ExpiresAt != nil && (in.expiry.IsZero() || p.ExpiresAt.Before(in.expiry)) {
			in.expiry = *p.ExpiresAt
		}
	}
	return live
}
