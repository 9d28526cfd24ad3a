package intent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/store"
	"qpacer/wire"
)

// Apply stores a set of policies, all or none. Those that have expired count as left out.
func (in *Intent) Apply(ctx context.Context, w Write, request wire.Apply) (*Written, error) {
	if w.Tenant != "" && len(request.Policies) > wire.MaxPoliciesPerTenant {
		return nil, errTenantQuota(w.Tenant)
	}
	request.Policies = slices.Clone(request.Policies)
	for i := range request.Policies {
		p := &request.Policies[i]
		p.Name = policy.Qualify(w.Tenant, p.Name)
		if w.Tenant != "" && policy.TenantOf(p.Name) != w.Tenant {
			return nil, ForeignPolicy(w.Tenant, p.Name)
		}
	}
	if err := checkApply(request); err != nil {
		return nil, wire.InvalidRequest.Wrap(err)
	}

	var prunedEarlier []string
	written, err := in.writePolicies(ctx, w, func(before *fleet.Snapshot, tx *store.Tx) (change, error) {
		c, err := decideApply(before, request, w.Tenant, tx.Now)
		if err == nil && request.Prune {
			prunedEarlier, err = stillHeld(ctx, before, tx, c.putNames(), request.Owner, w.Tenant)
		}
		return c, err
	})
	if err == nil {
		written.PrunedEarlier = prunedEarlier
	}
	return written, err
}

// decideApply works out which policies a request puts, and which it prunes.
func decideApply(before *fleet.Snapshot, request wire.Apply, tenant string, now time.Time) (c change, err error) {
	listed := map[string]bool{}
	var expired []*rules.Policy
	for i, item := range request.Policies {
		if request.Owner != "" {
			item.Owner = request.Owner
		}
		p, err := compile(item, now)
		if err != nil {
			return c, itemProblem(i, item, err)
		}
		if p.Expired(now) {
			expired = append(expired, p)
			continue
		}
		if err := checkOwnerKept(i, before.Policy(p.Name), request.Owner); err != nil {
			return c, err
		}
		c.put = append(c.put, p)
		listed[p.Name] = true
	}

	for _, p := range before.Policies {
		// Anyone can give any owner, so an operator prunes no tenant's policies, nor a tenant another's.
		isCallers := p.Tenant == tenant && p.Owner == request.Owner
		if request.Prune && isCallers && !listed[p.Name] {
			c.delete = append(c.delete, p.Name)
		}
	}

	for _, p := range expired {
		namesakeStays := before.Policy(p.Name) != nil && !slices.Contains(c.delete, p.Name)
		c.warnings = append(c.warnings, skipped(p, namesakeStays))
	}
	return c, nil
}

// checkOwnerKept refuses a request whose item i would take a stored policy, which may be nil, from another owner.
func checkOwnerKept(i int, old *fleet.Policy, owner string) error {
	bothHaveOwners := old != nil && old.Owner != "" && owner != ""
	if !bothHaveOwners || old.Owner == owner {
		return nil
	}
	problem := wire.Conflict.Errorf("policy %q belongs to %q, not to %q: rename yours, or first change that one's owner", old.Name, old.Owner, owner)
	return problem.At(field.Item("policies", i) + ".name")
}

// stillHeld returns an owner's policies that an earlier write removed, that hosts may still hold, and that are not
// being put back. A prune reports on those too, so that repeating it does not make them look lifted.
func stillHeld(ctx context.Context, before *fleet.Snapshot, tx *store.Tx, put []string, owner, tenant string) ([]string, error) {
	slices.Sort(put)
	removed := slices.DeleteFunc(before.Removed(), func(name string) bool {
		_, isPutBack := slices.BinarySearch(put, name)
		return isPutBack || policy.TenantOf(name) != tenant
	})
	if len(removed) == 0 {
		return nil, nil
	}
	return tx.OwnedLast(ctx, owner, removed)
}

// skipped words the warning for a policy whose time has passed. It is no error, or one old file
// would stop every later sync of its folder.
func skipped(p *rules.Policy, namesakeStays bool) string {
	warning := fmt.Sprintf("policy %q is skipped, as it expired at %s: remove it, or give it a later expires_at.", p.Name, p.ExpiresAt.Format(time.RFC3339))
	if namesakeStays {
		warning += " The stored policy of that name stays in force."
	}
	return warning
}

// itemProblem names the policy as well as its place, which means little to someone who applied a folder.
func itemProblem(i int, item wire.Policy, err error) error {
	place := field.Item("policies", i)
	return wire.InvalidRequest.Errorf("%s (%.80q): %w", place, item.Name, err).At(field.Of(field.In(place, err)))
}

func checkApply(request wire.Apply) error {
	switch {
	case request.Prune && strings.TrimSpace(request.Owner) == "":
		return field.Errorf("owner", "pruning deletes only one owner's policies, so give an owner")
	case len(request.Policies) == 0:
		return field.Errorf("policies", "the list is empty, which is more often a mistake than a wish: give at least one, and delete the last policy by name")
	case len(request.Policies) > wire.MaxPolicies:
		return field.Errorf("policies", "the most is %d", wire.MaxPolicies)
	}
	seen := map[string]bool{}
	for i, item := range request.Policies {
		if seen[item.Name] {
			return field.In(field.Item("policies", i), field.Errorf("name", "%.80q is listed twice: keep one", item.Name))
		}
		if request.Owner != "" && item.Owner != "" && item.Owner != request.Owner {
			return field.In(field.Item("policies", i), field.Errorf("owner", "policy %.80q has %.80q, and the request %.80q: leave it out", item.Name, item.Owner, request.Owner))
		}
		seen[item.Name] = true
	}
	return policy.CheckOwner(request.Owner)
}
