package web

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"qpacer/client"
	"qpacer/internal/timespec"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	// confirmWait lets the page that follows a write show the hosts' answer, unless they are slow.
	confirmWait = 3 * time.Second
	// repeatWindow is how far apart two expiries may be that come from one lifetime, asked for twice.
	repeatWindow = 30 * time.Second
)

// change is a write of one policy.
type change struct {
	name string
	// request is all else that the write depends on.
	request wire.Policy
	// revision is the one that the policy must be at, or 0 if it must not exist.
	revision int64
	// write returns the policy as stored, with the plan. For a delete it has only the plan.
	write func(client.Options) (wire.Policy, error)
}

// review is a change that has been planned, and perhaps made.
type review struct {
	// Result is what the change's dry run gave.
	Result      wire.Policy
	Differences []difference
	// Seal comes back with the user's confirmation, to say what was confirmed.
	Seal string
	// Outdated is set where the user confirmed something other than this.
	Outdated bool
	applied  bool
}

// review plans a change, and makes it only if the user has confirmed that very plan. Confirming twice, as a
// double click does, is confirming once.
func (v *visit) review(c change) (*review, error) {
	confirmed := v.r.PostForm.Get("confirm")
	r, err := c.planAndWrite(confirmed)

	// The second click of a double click finds the policy or its plan changed by the first.
	policyChanged := client.Is(err, wire.PreconditionFailed) || client.Is(err, wire.NotFound)
	planChanged := err == nil && r.Outdated
	mayBeRepeat := v.confirms() && (policyChanged || planChanged)
	if mayBeRepeat && v.isMade(c) {
		return &review{applied: true}, nil
	}
	return r, err
}

// confirms reports whether the request is a press of the button under a plan.
func (v *visit) confirms() bool { return v.r.PostForm.Get("confirm") != "" }

// planAndWrite makes a dry run, and then the real write if confirmed is the seal of an accepted plan.
func (c change) planAndWrite(confirmed string) (*review, error) {
	options := client.Options{DryRun: true, IfRevision: c.revision, IfAbsent: c.revision == 0}
	planned, err := c.write(options)
	if err != nil {
		return nil, err
	}
	r := &review{Result: planned, Seal: c.seal(planned.Plan)}
	r.Outdated = confirmed != "" && confirmed != r.Seal
	if confirmed != r.Seal || !planned.Plan.Accepted {
		return r, nil
	}

	options.DryRun = false
	options.Wait = confirmWait
	_, err = c.write(options)
	r.applied = err == nil
	return r, err
}

// isMade reports whether the policy is already as the change would leave it.
func (v *visit) isMade(c change) bool {
	planned, planErr := c.write(client.Options{DryRun: true})
	present, err := v.findPolicy(c.name)
	if err != nil {
		return false
	}
	if present == nil { // Only a delete leaves no policy, and then its dry run finds none.
		return client.Is(planErr, wire.NotFound) && c.revision != 0
	}
	return planErr == nil && repeats(planned.Spec, present.Spec)
}

// isResultOf reports whether a policy is what the change would have made at the time of its present revision.
func (v *visit) isResultOf(present wire.Policy, c change) bool {
	planned, err := c.write(client.Options{DryRun: true})
	if err != nil {
		return false
	}

	// A lifetime counts from the write, so the dry run's expiry is later than that of the earlier write.
	if lifetime, err := timespec.ParseDuration(c.request.TTL); err == nil {
		latest, err := v.api.Revisions(v.ctx, c.name, client.Page{Limit: 1})
		if err != nil || len(latest.Items) == 0 {
			return false
		}
		planned.ExpiresAt = new(latest.Items[0].CreatedAt.Add(lifetime))
	}
	return repeats(planned.Spec, present.Spec)
}

// repeats reports whether two specs are the same, but for expiries within repeatWindow of each other.
func repeats(again, first policy.Spec) bool {
	bothExpire := again.ExpiresAt != nil && first.ExpiresAt != nil
	if bothExpire && again.ExpiresAt.Sub(*first.ExpiresAt).Abs() < repeatWindow {
		again.ExpiresAt = first.ExpiresAt
	}
	return again.Equal(first)
}

// seal digests the change and the kinds of outcome in its plan. It leaves out how many QPs have each, which
// on a busy fleet changes faster than anyone reads, and whatever else follows the load.
func (c change) seal(plan *wire.Plan) string {
	// A browser sends back defaults that the page left out. What cannot be normalised has no plan.
	if spec, err := c.request.Normalize(); err == nil {
		c.request.Spec = spec
	}

	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(c.request) // a hash takes every write
	changes := plan.Changes
	lowers := changes.Lowered > changes.LoweredByLoad
	raises := changes.Raised > changes.RaisedByLoad
	lifts := changes.Lifted > 0
	fmt.Fprintln(digest, c.revision, plan.Accepted, lowers, raises, lifts)
	for _, group := range plan.Groups {
		fmt.Fprintln(digest, group.Standing, group.Model, group.Source)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
