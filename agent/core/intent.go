package core

import (
	"reflect"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
)

// intent is what the servers have asked of the host.
type intent struct {
	digest string
	policySet
	overrides stream.Overrides
	// sharing has the grants. nextInterval is the earliest that it can be told of the end of another report interval.
	sharing      budget.Host
	nextInterval deadline
	// clock is the database's.
	clock stream.Clock
	// revision grows with each change to what is saved.
	revision uint64
}

// Pushed takes in a server's message. If it cannot read one of the policies, it fails and changes nothing.
func (h *Host) Pushed(now uptime.Instant, push *stream.RawPush) error {
	policies, err := h.policiesOf(push)
	if err != nil {
		return err
	}
	h.intent.clock = h.intent.clock.Set(push.Now, now)
	h.intent.revision++
	if !push.OnlyTime() {
		h.apply(now, &push.Push, policies)
	}
	return nil
}

func (h *Host) policiesOf(push *stream.RawPush) (policies []*HeldPolicy, err error) {
	policies = make([]*HeldPolicy, len(push.Policies))
	for i, encoded := range push.Policies {
		policies[i], err = h.config.Hold(encoded)
		if err != nil {
			return nil, err
		}
	}
	return policies, nil
}

// apply makes a push's changes, given its policies. One that matches none of the host's QPs costs nothing for any of them.
func (h *Host) apply(now uptime.Instant, push *stream.Push, policies []*HeldPolicy) {
	in := &h.intent
	in.digest = push.Digest
	if push.Whole {
		in.removeAllBut(policies)
	}
	for _, p := range policies {
		in.put(p)
	}
	for _, name := range push.Removed {
		in.remove(name)
	}

	grants := in.sharing.Grants
	in.sharing.Receive(push.Grants)
	if !reflect.DeepEqual(&grants, &in.sharing.Grants) {
		h.reshare = true
	}

	relabelled := !reflect.DeepEqual(&in.overrides, &push.Labels)
	if relabelled {
		in.overrides = push.Labels
		h.retarget(now)
	} else {
		h.followPolicies(now)
	}
}

// followPolicies acts on the policies that have been changed, or have expired.
func (h *Host) followPolicies(now uptime.Instant) {
	bearsOnQPs := h.intent.commit(h.intent.clock.Now(now))
	if bearsOnQPs {
		h.resolve()
	}
	if !h.rewritten { // no QP is in a budget that has changed, so the last bid holds under the new ones
		h.bidBudgets = h.intent.budgets
	}
}

// retarget resolves every QP afresh, after a change to the devices or their labels.
func (h *Host) retarget(now uptime.Instant) {
	in := &h.intent
	in.resolver.Forget()
	in.commit(in.clock.Now(now))
	labels := in.overrides.Host.Over(h.config.Labels)
	for _, d := range h.devices {
		d.target = in.overrides.Target(h.config.Host, labels, h.config.Source, d.description)
	}
	h.resolve()
	h.reshare = true
}

// resolve gives each QP the resolution that it now has.
func (h *Host) resolve() {
	for _, d := range h.devices {
		changed := d.resolveWith(h.intent.resolver.For(&d.target))
		h.reshare = h.reshare || changed
		h.rewritten = h.rewritten || changed
	}
}

// acknowledged names the set that the host holds, or is "" while it lacks a part that has expired.
func (in *intent) acknowledged() string {
	if !in.lapse.IsZero() {
		return ""
	}
	return in.digest
}

// whole is the push that would give an empty agent this intent.
func (in *intent) whole() stream.RawPush {
	push := stream.RawPush{Push: stream.Push{Digest: in.digest, Whole: true, Labels: in.overrides, Grants: in.sharing.Grants}}
	for _, held := range in.policies {
		push.Policies = append(push.Policies, held.encoded)
	}
	return push
}
