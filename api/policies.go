package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"time"

	"qpacer/control"
	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/policy"
	"qpacer/store"
	"qpacer/wire"
)

// maxApplyBytes bounds a whole set of policies.
const maxApplyBytes = 16 << 20

// policyWrite is the parameters that every write of policies takes.
type policyWrite struct {
	intent.Write
	wait      time.Duration
	condition intent.Condition
}

func (c *call) policyWrite() policyWrite {
	return policyWrite{c.write(), c.Duration("wait", control.MaxWait), c.condition()}
}

// carryOut makes a write, and waits for the hosts if asked to.
func (s *server) carryOut(c *call, w policyWrite, write func() (*intent.Written, error)) (answer wire.Applied, created bool, err error) {
	if err := s.paceTenant(c, w.Write); err != nil {
		return answer, false, err
	}
	waiter, err := s.replica.Waiter(c.caller.Tenant, w.wait)
	if err != nil {
		return answer, false, err
	}
	defer waiter.Close()
	written, err := write()
	if err != nil {
		return answer, false, err
	}
	c.snapshot = nil // the wait would keep it alive
	return waiter.Answer(c.ctx, written, w.DryRun), written.Created && !w.DryRun, nil
}

// answerPolicy makes a write of one policy, and answers with it.
func (s *server) answerPolicy(c *call, w policyWrite, statusIfCreated int, write func() (*intent.Written, error)) error {
	answer, created, err := s.carryOut(c, w, write)
	if err != nil {
		return err
	}
	p := answer.Policies[0]
	status := http.StatusOK
	p.Plan, p.Warnings = answer.Plan, answer.Plan.Warnings
	if created {
		status = statusIfCreated
	}
	return showPolicy(c, status, p)
}

func showPolicy(c *call, status int, p wire.Policy) error {
	if p.Revision != 0 {
		c.w.Header().Set("ETag", strconv.Quote(strconv.FormatInt(p.Revision, 10)))
	}
	return httpx.JSON(c.w, status, p)
}

// listPolicies pages through the policies.
//
//	@Summary		List policies
//	@Description	By name, each with its status. Deleted ones have none, and come in the order in which they went, the last first. A rollback restores one.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			owner	query		string	false	"Only this owner's"
//	@Param			deleted	query		bool	false	"List the deleted and expired policies instead, with who removed them"
//	@Param			held	query		bool	false	"List instead, by name, those of them whose limit some host may still hold"
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Policy]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/policies [get]
func (s *server) listPolicies(c *call) error {
	owner := c.String("owner")
	deleted := c.Bool("deleted")
	if c.Bool("held") {
		return s.listHeldPolicies(c, owner)
	}
	if deleted {
		return s.listDeletedPolicies(c, owner)
	}
	page := c.Page("policies")
	if err := c.Err(); err != nil {
		return err
	}
	var found store.Page[wire.Policy]
	shares := 0
	for _, p := range c.snapshot.Policies {
		if p.Name <= page.After || !c.sees(p.Name) || owner != "" && p.Owner != owner {
			continue
		}
		found.More = len(found.Items) == page.Limit || shares >= maxPageShares
		if found.More {
			break
		}
		found.Items = append(found.Items, query.ShowPolicy(c.snapshot, p.Policy))
		shares += len(p.Shares)
	}
	return ok(c, storedPage(page, found, func(p wire.Policy) string { return p.Name }), nil)
}

// getPolicy shows one policy.
//
//	@Summary		Get a policy
//	@Description	With its status, as the hosts have reported it. The ETag is the revision, for If-Match.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name	path		string	true	"The policy"	example(infer-cap)
//	@Param			wait	query		string	false	"Hold the answer until the hosts have reported, for at most this long (up to 5m)"	example(10s)
//	@Success		200		{object}	wire.Policy
//	@Header			200		{string}	ETag	"The revision"
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name} [get]
func (s *server) getPolicy(c *call) error {
	name := c.policyName()
	wait := c.Duration("wait", control.MaxWait)
	if err := c.Err(); err != nil {
		return err
	}
	waiter, err := s.replica.Waiter(c.caller.Tenant, wait)
	if err != nil {
		return err
	}
	defer waiter.Close()
	p, err := waiter.Policy(c.ctx, c.snapshot, name)
	if err != nil {
		return err
	}
	return showPolicy(c, http.StatusOK, p)
}

// putPolicy creates or replaces a policy.
//
//	@Summary		Create or replace a policy
//	@Description	It needs a rate, and a selector or match_all. A policy that some of its QPs could not carry is refused
//	@Description	with its plan, unless it sets allow_partial. An unchanged policy makes no revision.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name		path		string		true	"The policy"	example(train)
//	@Param			policy		body		wire.Policy	true	"The policy"
//	@Param			dry_run		query		bool		false	"Store nothing, and answer 200 with the plan"
//	@Param			wait		query		string		false	"Hold the answer until the hosts have reported, for at most this long (up to 5m)"	example(10s)
//	@Param			If-Match	header		string		false	"Write only if the policy is at this revision"
//	@Param			If-None-Match	header	string		false	"With *, write only if the policy does not exist"
//	@Param			replace		query		bool		false	"Replace the policies that hosts have from another database. Without it, a database's first write is a conflict while a connected host has some"
//	@x-example		{"device_selector": "model=bnxt-p7", "qp_selector": "tenant=train", "rate": "5Gbps"}
//	@Success		200,201		{object}	wire.Policy
//	@Failure		400,401,403,409,412,413,422,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name} [put]
func (s *server) putPolicy(c *call) error {
	name := c.policyName()
	w := c.policyWrite()
	w.Replace = c.replace()
	request, err := decode[wire.Policy](c)
	if err != nil {
		return err
	}
	return s.answerPolicy(c, w, http.StatusCreated, func() (*intent.Written, error) {
		return s.intent.PutPolicy(c.ctx, w.Write, name, w.condition, func(*fleet.Policy) (wire.Policy, error) { return named(request, name) })
	})
}

func named(request wire.Policy, name string) (wire.Policy, error) {
	if request.Name != "" && policy.Qualify(policy.TenantOf(name), request.Name) != name {
		return request, wire.InvalidRequest.Fieldf("name", "the body says %.80q and the path %q: leave it out of the body", request.Name, name)
	}
	request.Name = name
	return request, nil
}

// patchPolicy changes some fields of a policy.
//
//	@Summary		Change some fields of a policy
//	@Description	The body is a JSON merge patch: fields that it leaves out stay, and null resets one. It is refused as a PUT is.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name		path		string		true	"The policy"	example(infer-cap)
//	@Param			patch		body		wire.Policy	true	"The fields to change"
//	@Param			dry_run		query		bool		false	"Store nothing, and answer with the plan"
//	@Param			wait		query		string		false	"Hold the answer until the hosts have reported, for at most this long (up to 5m)"	example(10s)
//	@Param			If-Match	header		string		false	"Write only if the policy is at this revision"
//	@x-example		{"rate": "1500Mbps"}
//	@Success		200			{object}	wire.Policy
//	@Failure		400,401,403,404,412,413,422,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name} [patch]
func (s *server) patchPolicy(c *call) error {
	name := c.policyName()
	w := c.policyWrite()
	if err := c.Err(); err != nil {
		return err
	}
	patch, err := httpx.Body(c.w, c.r, httpx.MaxBodyBytes)
	if err != nil {
		return err
	}
	if _, err := httpx.Unmarshal[wire.Policy](patch); err != nil {
		return err
	}
	return s.answerPolicy(c, w, http.StatusOK, func() (*intent.Written, error) {
		return s.intent.PutPolicy(c.ctx, w.Write, name, w.condition, func(present *fleet.Policy) (wire.Policy, error) {
			if present == nil {
				return wire.Policy{}, intent.NoPolicy(name)
			}
			merged, err := mergePatch(present.Spec, patch)
			if err != nil {
				return merged, err
			}
			return named(merged, name)
		})
	})
}

type object map[string]json.RawMessage

// mergeValue merges an object into another, key by key, and lets any other value replace it.
func mergeValue(target, patch json.RawMessage) json.RawMessage {
	var changes, present object
	if json.Unmarshal(patch, &changes) != nil || changes == nil {
		return patch
	}
	if json.Unmarshal(target, &present) != nil || present == nil {
		present = object{}
	}
	for key, change := range changes {
		present[key] = mergeValue(present[key], change)
		if string(change) == "null" {
			delete(present, key)
		}
	}
	merged, _ := json.Marshal(present)
	return merged
}

// mergePatch applies RFC 7386, with care for the fields that stand in for each other.
func mergePatch(spec policy.Spec, patch []byte) (wire.Policy, error) {
	changes, err := httpx.Unmarshal[object](patch)
	if err != nil {
		return wire.Policy{}, err
	}
	if shares, given := changes["shares"]; given {
		present, _ := json.Marshal(spec.Shares)
		changes["shares"] = mergeValue(present, shares)
	}
	stored, _ := json.Marshal(spec)
	fields, _ := httpx.Unmarshal[object](stored)
	// Each of these says what the other does, so a new value of one makes the other's old one void.
	for given, void := range map[string]string{"rate": "rate_kbps", "rate_kbps": "rate", "ttl": "expires_at"} {
		if value, ok := changes[given]; ok && (given == "ttl" || string(value) != "null") {
			delete(fields, void)
		}
	}
	maps.Copy(fields, changes)
	merged, _ := json.Marshal(fields)
	return httpx.Unmarshal[wire.Policy](merged)
}

// deletePolicy removes a policy.
//
//	@Summary		Delete a policy
//	@Description	Its QPs go to the next policy that matches, or have their limits lifted. Its revisions stay, for rollback.
//	@Description	204 means that it is deleted. Its holders say whether every host has lifted the limit.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name		path		string	true	"The policy"	example(backup-trickle)
//	@Param			dry_run		query		bool	false	"Delete nothing, and answer 200 with the plan"
//	@Param			wait		query		string	false	"Hold the answer until the hosts have reported, for at most this long (up to 5m)"	example(10s)
//	@Param			If-Match	header		string	false	"Delete only if the policy is at this revision"
//	@Success		204
//	@Success		200			{object}	wire.Applied	"A dry run"
//	@Failure		400,401,403,404,412,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name} [delete]
func (s *server) deletePolicy(c *call) error {
	name := c.policyName()
	w := c.policyWrite()
	if err := c.Err(); err != nil {
		return err
	}
	answer, _, err := s.carryOut(c, w, func() (*intent.Written, error) { return s.intent.DeletePolicy(c.ctx, w.Write, name, w.condition) })
	if w.DryRun {
		return ok(c, answer, err)
	}
	return noContent(c, err)
}

// apply stores a set of policies.
//
//	@Summary		Apply a set of policies
//	@Description	All are stored, or none. With an owner, each becomes that owner's, and one that another owner has is a conflict.
//	@Description	Pruning also deletes the owner's policies that are not in the list, and never anyone else's.
//	@Description	A policy whose expires_at has passed counts as left out, with a warning.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			set		body		wire.Apply	true	"The policies"
//	@Param			dry_run	query		bool		false	"Store nothing, and answer with the plan"
//	@Param			wait	query		string		false	"Hold the answer until the hosts have reported, for at most this long (up to 5m)"	example(10s)
//	@Param			replace		query		bool		false	"Replace the policies that hosts have from another database. Without it, a database's first write is a conflict while a connected host has some"
//	@x-example		{"owner": "git", "prune": true, "policies": [{"name": "video", "qp_selector": "tenant=video", "rate": "2Gbps", "max_burst_bytes": 65536}]}
//	@Success		200		{object}	wire.Applied
//	@Failure		400,401,403,409,413,422,429,503	{object}	wire.Problem
//	@Router			/v1/apply [post]
func (s *server) apply(c *call) error {
	w := c.policyWrite()
	w.Replace = c.replace()
	if err := c.Err(); err != nil {
		return err
	}
	body, err := httpx.Body(c.w, c.r, maxApplyBytes)
	if err != nil {
		return err
	}
	request, err := httpx.Unmarshal[wire.Apply](body)
	if err != nil {
		return err
	}
	answer, _, err := s.carryOut(c, w, func() (*intent.Written, error) { return s.intent.Apply(c.ctx, w.Write, request) })
	return ok(c, answer, err)
}

// rollback returns a policy to an earlier revision.
//
//	@Summary		Roll a policy back
//	@Description	Stores an earlier revision's content as a new revision, also after a delete. With no revision, that is the one before
//	@Description	the present, or a deleted policy's last. It is never refused as unenforceable. A revision that has expired gets its
//	@Description	lifetime again.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name		path		string			true	"The policy"	example(backup-trickle)
//	@Param			revision	body		wire.Rollback	true	"The revision"
//	@Param			dry_run		query		bool			false	"Store nothing, and answer with the plan"
//	@Param			wait		query		string			false	"Hold the answer until the hosts have reported, for at most this long (up to 5m)"	example(10s)
//	@Param			If-Match	header		string			false	"Write only if the policy is at this revision"
//	@Param			If-None-Match	header	string			false	"With *, write only if the policy does not exist"
//	@x-example		{"revision": 1}
//	@Success		200			{object}	wire.Policy
//	@Failure		400,401,403,404,412,413,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name}/rollback [post]
func (s *server) rollback(c *call) error {
	name := c.policyName()
	w := c.policyWrite()
	request, err := decode[wire.Rollback](c)
	if err != nil {
		return err
	}
	return s.answerPolicy(c, w, http.StatusOK, func() (*intent.Written, error) {
		return s.intent.Rollback(c.ctx, w.Write, name, w.condition, request)
	})
}
