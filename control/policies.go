package control

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/policy"
	"qpacer/store"
	"qpacer/wire"
)

// MaxTTL is the longest life that ttl can give a policy.
const MaxTTL = 10 * 366 * 24 * time.Hour

// Outcome is what a write of policies did, or in a dry run would do.
type Outcome struct {
	// Policies are those in the request, as stored.
	Policies []*policy.Policy
	Deleted  []string
	Created  bool
	Plan     *wire.Plan
	after    *fleet.Snapshot
}

// IfMatch is a request's If-Match header. "" sets no condition.
type IfMatch string

func (m IfMatch) check(name string, present *fleet.Policy) error {
	if m == "" {
		return nil
	}
	if present == nil {
		return wire.PreconditionFailed.Errorf("If-Match: policy %q does not exist: leave the header out to create it", name)
	}
	for tag := range strings.SplitSeq(string(m), ",") {
		if tag = strings.TrimSpace(tag); tag == "*" || strings.Trim(tag, `"`) == strconv.FormatInt(present.Revision, 10) {
			return nil
		}
	}
	return wire.PreconditionFailed.Errorf("If-Match: policy %q is at revision %d now: read it again, and redo your change", name, present.Revision)
}

// NoPolicy is the error for a policy that does not exist.
func NoPolicy(name string) error {
	return wire.NotFound.Errorf("there is no policy %q: /v1/policies lists them", name)
}

// PutPolicy creates or replaces a policy with what edit makes of the present one, which may be nil.
func (s *Service) PutPolicy(ctx context.Context, w Write, name string, match IfMatch, edit func(present *fleet.Policy) (wire.Policy, error)) (*Outcome, error) {
	return s.writePolicies(ctx, w, func(before *fleet.Snapshot, now time.Time) (change, error) {
		present := before.Policy(name)
		if err := match.check(name, present); err != nil {
			return change{}, err
		}
		request, err := edit(present)
		if err != nil {
			return change{}, err
		}
		p, err := compile(request, now)
		if err != nil {
			return change{}, wire.InvalidRequest.Errorf("%v", err)
		}
		return change{put: []*policy.Policy{p}}, nil
	})
}

// DeletePolicy removes a policy, which lifts its limits.
func (s *Service) DeletePolicy(ctx context.Context, w Write, name string, match IfMatch) (*Outcome, error) {
	return s.writePolicies(ctx, w, func(before *fleet.Snapshot, _ time.Time) (change, error) {
		if before.Policy(name) == nil {
			return change{}, NoPolicy(name)
		}
		return change{delete: []string{name}}, match.check(name, before.Policy(name))
	})
}

// Apply stores a set of policies, all or none.
func (s *Service) Apply(ctx context.Context, w Write, request wire.Apply) (*Outcome, error) {
	if err := checkApply(request); err != nil {
		return nil, wire.InvalidRequest.Errorf("%v", err)
	}
	return s.writePolicies(ctx, w, func(before *fleet.Snapshot, now time.Time) (c change, err error) {
		listed := map[string]bool{}
		for i, item := range request.Policies {
			if request.Owner != "" {
				item.Owner = request.Owner
			}
			p, err := compile(item, now)
			if err != nil {
				return c, wire.InvalidRequest.Errorf("policies[%d] (%.80q): %v", i, item.Name, err)
			}
			if old := before.Policy(p.Name); old != nil && request.Owner != "" && old.Owner != "" && old.Owner != request.Owner {
				return c, wire.Conflict.Errorf("policy %q belongs to %q, not to %q: rename yours, or first change that one's owner", p.Name, old.Owner, request.Owner)
			}
			c.put, listed[p.Name] = append(c.put, p), true
		}
		for _, p := range before.Policies {
			if request.Prune && p.Owner == request.Owner && !listed[p.Name] {
				c.delete = append(c.delete, p.Name)
			}
		}
		return c, nil
	})
}

func checkApply(request wire.Apply) error {
	switch {
	case request.Prune && strings.TrimSpace(request.Owner) == "":
		return errors.New("owner: pruning deletes only one owner's policies, so give an owner")
	case len(request.Policies) == 0:
		return errors.New("policies: the list is empty, which is more often a mistake than a wish: give at least one, and delete the last policy by name")
	case len(request.Policies) > wire.MaxPolicies:
		return fmt.Errorf("policies: the most is %d", wire.MaxPolicies)
	}
	seen := map[string]bool{}
	for i, item := range request.Policies {
		if seen[item.Name] {
			return fmt.Errorf("policies[%d]: name: %.80q is listed twice: keep one", i, item.Name)
		}
		if request.Owner != "" && item.Owner != "" && item.Owner != request.Owner {
			return fmt.Errorf("policies[%d] (%.80q): owner: %.80q is not the request's owner, %.80q: leave it out", i, item.Name, item.Owner, request.Owner)
		}
		seen[item.Name] = true
	}
	return policy.CheckOwner(request.Owner)
}

// Rollback stores an earlier revision's content as a new revision. It is never refused as unenforceable.
func (s *Service) Rollback(ctx context.Context, w Write, name string, match IfMatch, request wire.Rollback) (*Outcome, error) {
	return s.writePolicies(ctx, w, func(before *fleet.Snapshot, now time.Time) (change, error) {
		present := before.Policy(name)
		if err := match.check(name, present); err != nil {
			return change{}, err
		}
		revision, err := s.revision(ctx, name, present, request.Revision)
		if err != nil {
			return change{}, err
		}
		// A policy that has run out meanwhile gets the life that it had then, or it would be gone at once.
		if expiry := revision.ExpiresAt; expiry != nil && !expiry.After(now) {
			revision.ExpiresAt = new(now.Add(expiry.Sub(revision.CreatedAt)).Truncate(time.Millisecond))
		}
		p, err := policy.Compile(revision.Spec, 0)
		return change{put: []*policy.Policy{p}, action: "policy.rollback", force: true}, err
	})
}

func (s *Service) revision(ctx context.Context, name string, present *fleet.Policy, number *int64) (wire.Revision, error) {
	below := int64(math.MaxInt64)
	if number != nil {
		below = min(*number, below-1) + 1
	} else if present != nil {
		below = present.Revision
	}
	found, err := s.store.Revisions(ctx, name, below, 1)
	switch {
	case err != nil:
		return wire.Revision{}, err
	case len(found) > 0 && (number == nil || found[0].Revision == *number):
		return found[0], nil
	case number != nil:
		return wire.Revision{}, wire.NotFound.Errorf("revision: policy %q has no revision %d: /v1/policies/%s/revisions lists them", name, *number, name)
	case present != nil:
		return wire.Revision{}, wire.NotFound.Errorf("policy %q has no earlier revision: delete it to undo it", name)
	}
	return wire.Revision{}, NoPolicy(name)
}

// expirePolicies deletes those that have run out. Hosts have dropped them already, by their own clocks.
func (s *Service) expirePolicies(ctx context.Context) error {
	if view := s.mirror.latest(); len(view.Expired(view.now)) == 0 {
		return nil
	}
	_, err := s.writePolicies(ctx, Write{Actor: SystemActor}, func(before *fleet.Snapshot, now time.Time) (change, error) {
		c := change{action: "policy.expire"}
		for _, p := range before.Expired(now) {
			c.delete = append(c.delete, p.Name)
		}
		return c, nil
	})
	return err
}

// compile checks a requested policy, and turns its ttl into a time.
func compile(request wire.Policy, now time.Time) (*policy.Policy, error) {
	spec := request.Spec
	if request.TTL != "" {
		ttl, err := time.ParseDuration(request.TTL)
		if err != nil || ttl < time.Millisecond || ttl > MaxTTL {
			return nil, fmt.Errorf(`ttl: %.40q is not a duration from 1ms to ten years: write it as "90s", "30m" or "48h"`, request.TTL)
		}
		if spec.ExpiresAt != nil {
			return nil, errors.New("ttl, expires_at: give only one of them")
		}
		spec.ExpiresAt = new(now.Add(ttl).Truncate(time.Millisecond))
	}
	p, err := policy.Compile(spec, 0)
	if err == nil && p.Expired(now) {
		return nil, fmt.Errorf("expires_at: %s has passed: give a later time, a ttl, or null", p.ExpiresAt.Format(time.RFC3339))
	}
	return p, err
}

// change is a decided write of policies.
type change struct {
	put    []*policy.Policy
	delete []string
	// action names it in the audit log, if not plainly create, update or delete.
	action string
	force  bool
}

func (s *Service) writePolicies(ctx context.Context, w Write, decide func(*fleet.Snapshot, time.Time) (change, error)) (outcome *Outcome, err error) {
	err = s.write(ctx, w, store.LockIntent, func(before *fleet.Snapshot, tx *store.Tx) error {
		c, err := decide(before, tx.Now)
		if err == nil {
			outcome, err = c.carryOut(before, tx, w.DryRun)
		}
		return err
	})
	return outcome, err
}

func (c change) carryOut(before *fleet.Snapshot, tx *store.Tx, dryRun bool) (*Outcome, error) {
	outcome := &Outcome{Deleted: append([]string{}, c.delete...)}
	var names []string
	var changed []*policy.Policy
	for _, p := range c.put {
		if old := before.Policy(p.Name); old != nil && old.Equal(p.Spec) {
			p = old.Policy
		} else {
			p = p.At(tx.Revision)
			changed, outcome.Created = append(changed, p), old == nil
		}
		names, outcome.Policies = append(names, p.Name), append(outcome.Policies, p)
	}
	after := before.WithPolicies(changed, c.delete)
	if len(after.Policies) > max(wire.MaxPolicies, len(before.Policies)) {
		return nil, wire.InvalidRequest.Errorf("there can be %d policies at most: delete some, or widen their selectors", wire.MaxPolicies)
	}
	var refusal *wire.Problem
	// A dry run is told of the refusal by its plan.
	if outcome.Plan, refusal = plan.ForPolicies(before, after, names, c.delete); refusal != nil && !dryRun && !c.force {
		return nil, refusal
	}
	outcome.Plan.Accepted, outcome.after = refusal == nil || c.force, after
	rebalancer := after.Rebalancer(tx.Version)
	for _, p := range changed {
		old, action := before.Policy(p.Name), "policy.create"
		if old != nil {
			action = "policy.update"
		}
		tx.PutPolicy(p)
		c.audit(tx, action, old, after.Policy(p.Name))
		if p.Scope == policy.ScopeFleet {
			// The first grants go out with the policy, so that no QP is dropped to its minimum for want of one.
			tx.SetAccounts(p.Name, rebalancer.Next(p, old == nil || !sameMembers(old.Policy, p)))
		}
	}
	for _, name := range c.delete {
		tx.DeletePolicy(name)
		c.audit(tx, "policy.delete", before.Policy(name), nil)
	}
	tx.Touch(after.Deselected(before, slices.Concat(names, c.delete))...)
	return outcome, nil
}

// sameMembers reports whether the demand reported under one revision of a budget holds for another.
func sameMembers(a, b *policy.Policy) bool {
	return a.Scope == b.Scope && a.QPSelector == b.QPSelector && a.DeviceSelector == b.DeviceSelector && a.Priority == b.Priority
}

func (c change) audit(tx *store.Tx, action string, before, after *fleet.Policy) {
	var name string
	content := func(p *fleet.Policy) *wire.Policy {
		if p == nil {
			return nil
		}
		name = p.Name
		return &wire.Policy{Spec: p.Spec, Revision: p.Revision}
	}
	was, is := content(before), content(after)
	if c.action != "" {
		action = c.action
	}
	store.Audit(tx, action, "policies/"+name, was, is)
}
