package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"qpacer/wire"
)

// Policies lists policies by name: one owner's, or with "" all.
func (c *Client) Policies(ctx context.Context, owner string, page Page) (wire.List[wire.Policy], error) {
	return do[wire.List[wire.Policy]](ctx, c, get(page, params{"owner": owner}, "policies"))
}

// Policy returns a policy, once the hosts have reported or wait is up.
func (c *Client) Policy(ctx context.Context, name string, wait time.Duration) (wire.Policy, error) {
	r := get(Page{}, nil, "policies", name)
	r.Wait = wait
	return do[wire.Policy](ctx, c, r)
}

// PutPolicy creates or replaces a policy.
func (c *Client) PutPolicy(ctx context.Context, p wire.Policy, options Options) (wire.Policy, error) {
	return do[wire.Policy](ctx, c, write(http.MethodPut, p, options, "policies", p.Name))
}

// PatchPolicy applies a JSON merge patch.
func (c *Client) PatchPolicy(ctx context.Context, name string, patch json.RawMessage, options Options) (wire.Policy, error) {
	return do[wire.Policy](ctx, c, write(http.MethodPatch, patch, options, "policies", name))
}

// DeletePolicy removes a policy. Only a dry run has an answer. Holders tells whether its limit is lifted everywhere.
func (c *Client) DeletePolicy(ctx context.Context, name string, options Options) (wire.Applied, error) {
	return do[wire.Applied](ctx, c, request{method: http.MethodDelete, path: []string{"policies", name}, Options: options})
}

// Holders lists the hosts that hold a policy's limit, or may, where it no longer applies. The policy may
// have been deleted. Holders first waits, for at most wait, for hosts that have yet to report.
func (c *Client) Holders(ctx context.Context, name string, wait time.Duration, page Page) (wire.List[wire.Holder], error) {
	r := get(page, nil, "policies", name, "holders")
	r.Wait = wait
	return do[wire.List[wire.Holder]](ctx, c, r)
}

// Apply stores a set of policies, all or none.
func (c *Client) Apply(ctx context.Context, set wire.Apply, options Options) (wire.Applied, error) {
	return do[wire.Applied](ctx, c, write(http.MethodPost, set, options, "apply"))
}

// Revisions lists a policy's revisions, newest first.
func (c *Client) Revisions(ctx context.Context, name string, page Page) (wire.List[wire.Revision], error) {
	return do[wire.List[wire.Revision]](ctx, c, get(page, nil, "policies", name, "revisions"))
}

// Rollback stores an earlier revision's content as a new revision.
func (c *Client) Rollback(ctx context.Context, name string, to wire.Rollback, options Options) (wire.Policy, error) {
	return do[wire.Policy](ctx, c, write(http.MethodPost, to, options, "policies", name, "rollback"))
}

// Groups returns a policy's QPs by status, reason and device model.
func (c *Client) Groups(ctx context.Context, name string) ([]wire.Group, error) {
	return Collect(func(page Page) (wire.List[wire.Group], error) {
		return do[wire.List[wire.Group]](ctx, c, get(page, nil, "policies", name, "groups"))
	})
}

// Pools lists how a budget is divided among its pools and shares.
func (c *Client) Pools(ctx context.Context, name string, page Page) (wire.List[wire.Pool], error) {
	return do[wire.List[wire.Pool]](ctx, c, get(page, nil, "policies", name, "pools"))
}

// Grants lists each host's part of a budget.
func (c *Client) Grants(ctx context.Context, name string, page Page) (wire.List[wire.HostGrant], error) {
	return do[wire.List[wire.HostGrant]](ctx, c, get(page, nil, "policies", name, "grants"))
}

// DeletedPolicies lists the deleted and expired policies, the last to go first: one owner's, or with "" all. Rollback restores one.
func (c *Client) DeletedPolicies(ctx context.Context, owner string, page Page) (wire.List[wire.Policy], error) {
	return do[wire.List[wire.Policy]](ctx, c, get(page, params{"owner": owner, "deleted": "true"}, "policies"))
}

// HeldPolicies lists, by name, those of DeletedPolicies whose limit some host may still hold.
func (c *Client) HeldPolicies(ctx context.Context, owner string, page Page) (wire.List[wire.Policy], error) {
	return do[wire.List[wire.Policy]](ctx, c, get(page, params{"owner": owner, "held": "true"}, "policies"))
}
