package intent

import (
	"context"
	"math"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/wording"
	"qpacer/store"
	"qpacer/wire"
)

// Rollback stores an earlier revision's content as a new revision. It is never refused as unenforceable.
func (in *Intent) Rollback(ctx context.Context, w Write, name string, condition Condition, request wire.Rollback) (*Written, error) {
	return in.writePolicies(ctx, w, func(before *fleet.Snapshot, tx *store.Tx) (change, error) {
		present := before.Policy(name)
		if err := condition.check(name, present); err != nil {
			return change{}, err
		}
		revision, err := findRevision(ctx, tx, name, present, request.Revision)
		if err != nil {
			return change{}, err
		}
		if revision.Unreadable != "" {
			return change{}, wire.Conflict.Errorf("revision %d of policy %q cannot be read (%s): choose another", revision.Revision, name, revision.Unreadable)
		}
		// A policy that has run out meanwhile gets the life that it was given, or it would be gone at once.
		if expiry := revision.ExpiresAt; expiry != nil && !expiry.After(tx.Now) {
			given, err := tx.WhenExpiryWasSet(ctx, name, revision.Revision)
			if err != nil {
				return change{}, err
			}
			revision.ExpiresAt = new(tx.Now.Add(expiry.Sub(given)).Truncate(time.Millisecond))
		}
		p, err := rules.Compile(revision.Spec, 0)
		return change{put: []*rules.Policy{p}, action: "policy.rollback", force: true}, err
	})
}

// findRevision returns the revision with a number. With none it returns the one before the present, or a deleted policy's last.
func findRevision(ctx context.Context, tx *store.Tx, name string, present *fleet.Policy, number *int64) (wire.Revision, error) {
	// The store lists the revisions below a number, newest first.
	below := int64(math.MaxInt64)
	if number != nil {
		below = min(*number, below-1) + 1
	} else if present != nil {
		below = present.Revision
	}
	page, err := tx.Revisions(ctx, name, below, 1)
	found := page.Items
	switch {
	case err != nil:
		return wire.Revision{}, err
	case len(found) > 0 && (number == nil || found[0].Revision == *number):
		return found[0], nil
	case number != nil:
		return wire.Revision{}, wire.NotFound.Fieldf("revision", "policy %q has no revision %d: %w", name, *number, wording.SeeRevisions(name))
	case present != nil:
		return wire.Revision{}, wire.NotFound.Errorf("policy %q has no earlier revision: delete it to undo it", name)
	}
	return wire.Revision{}, NoPolicy(name)
}
