package intent

import (
	"context"
	"strconv"
	"strings"
	"time"

	"qpacer/control/auth"
	"qpacer/control/fleet"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/rules"
	"qpacer/internal/timespec"
	"qpacer/internal/wording"
	"qpacer/store"
	"qpacer/wire"
)

// MaxTTL is the longest life that ttl can give a policy.
const MaxTTL = 10 * 366 * 24 * time.Hour

// Condition is what must hold of a policy for a write to go ahead. The zero Condition always holds.
type Condition struct {
	// IfMatch is the request's If-Match header.
	IfMatch string
	// IfAbsent is set by If-None-Match: *.
	IfAbsent bool
}

func (c Condition) check(name string, present *fleet.Policy) error {
	if c.IfAbsent && present != nil {
		return wire.PreconditionFailed.Fieldf("If-None-Match", "policy %q exists already: choose another name, or change that policy", name)
	}
	if c.IfMatch == "" {
		return nil
	}
	if present == nil {
		return wire.PreconditionFailed.Fieldf("If-Match", "policy %q does not exist: leave the header out to create it", name)
	}
	for tag := range strings.SplitSeq(c.IfMatch, ",") {
		tag = strings.TrimSpace(tag)
		if tag == "*" || strings.Trim(tag, `"`) == strconv.FormatInt(present.Revision, 10) {
			return nil
		}
	}
	return wire.PreconditionFailed.Fieldf("If-Match", "policy %q is at revision %d now: read it again, and redo your change", name, present.Revision)
}

// NoPolicy is the error for a policy that does not exist.
func NoPolicy(name string) error {
	return wire.NotFound.Errorf("there is no policy %q: %w", name, wording.SeeAll("policies", "them"))
}

// PutPolicy creates or replaces a policy with what edit makes of the present one, which may be nil.
func (in *Intent) PutPolicy(ctx context.Context, w Write, name string, condition Condition, edit func(present *fleet.Policy) (wire.Policy, error)) (*Written, error) {
	return in.writePolicies(ctx, w, func(before *fleet.Snapshot, tx *store.Tx) (change, error) {
		present := before.Policy(name)
		if err := condition.check(name, present); err != nil {
			return change{}, err
		}
		request, err := edit(present)
		if err != nil {
			return change{}, err
		}
		request, err = dropUnchangedField(ctx, tx, present, request)
		if err != nil {
			return change{}, err
		}
		p, err := compile(request, tx.Now)
		if err != nil {
			return change{}, wire.InvalidRequest.Wrap(err)
		}
		if p.Expired(tx.Now) {
			return change{}, wire.InvalidRequest.Fieldf("expires_at", "%s has passed: %w", p.ExpiresAt.Format(time.RFC3339), wording.EndLater)
		}
		return change{put: []*rules.Policy{p}}, nil
	})
}

// DeletePolicy removes a policy, which lifts its limits.
func (in *Intent) DeletePolicy(ctx context.Context, w Write, name string, condition Condition) (*Written, error) {
	return in.writePolicies(ctx, w, func(before *fleet.Snapshot, _ *store.Tx) (change, error) {
		if before.Policy(name) == nil {
			return change{}, NoPolicy(name)
		}
		return change{delete: []string{name}}, condition.check(name, before.Policy(name))
	})
}

// ExpirePolicies deletes those that have run out. Hosts have dropped them already, by their own clocks.
func (in *Intent) ExpirePolicies(ctx context.Context) error {
	if view := in.mirror.Latest(); len(view.Expired(view.Now)) == 0 {
		return nil
	}
	_, err := in.writePolicies(ctx, Write{Actor: auth.SystemActor}, func(before *fleet.Snapshot, tx *store.Tx) (change, error) {
		c := change{action: "policy.expire"}
		for _, p := range before.Expired(tx.Now) {
			c.delete = append(c.delete, p.Name)
		}
		return c, nil
	})
	return err
}

// compile checks a requested policy, and turns its ttl into a time.
func compile(request wire.Policy, now time.Time) (*rules.Policy, error) {
	spec := request.Spec
	if request.TTL != "" {
		ttl, err := timespec.ParseDuration(request.TTL)
		if err != nil || ttl < time.Millisecond || ttl > MaxTTL {
			return nil, field.Errorf("ttl", `%.40q is not a duration from 1ms to ten years: write it as "90s", "30m", "2h" or "7d"`, request.TTL)
		}
		if spec.ExpiresAt != nil {
			return nil, field.Pairf("ttl", "expires_at", "give only one of them")
		}
		spec.ExpiresAt = new(now.Add(ttl).Truncate(time.Millisecond))
	}
	return rules.Compile(spec, 0)
}
