package api

import (
	"net/http"
	"time"

	"qpacer/control"
	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/internal/plumbing/httpx"
	"qpacer/policy"
	"qpacer/wire"
)

// maxApplyBytes bounds a whole set of policies.
const maxApplyBytes = 16 << 20

// policyWrite is the parameters that every write of policies takes.
type policyWrite struct {
	intent.Write
	// wait is how long the answer may be held for the hosts to report.
	wait      time.Duration
	condition intent.Condition
}

func (c *call) policyWrite() policyWrite {
	return policyWrite{
		Write:     c.write(),
		wait:      c.Duration("wait", control.MaxWait),
		condition: c.condition(),
	}
}

// carryOut makes a write, and waits for the hosts if asked to. created reports that a new policy was stored.
func (s *server) carryOut(c *call, w policyWrite, write func() (*intent.Written, error)) (answer wire.Applied, created bool, err error) {
	if err := s.countTenantWrite(c, w.Write); err != nil {
		return answer, false, err
	}

	// The waiter comes first, so that a request that may not wait is refused before anything is stored.
	waiter, err := s.replica.Waiter(c.caller.Tenant, w.wait)
	if err != nil {
		return answer, false, err
	}
	defer waiter.Close()

	written, err := write()
	if err != nil {
		return answer, false, err
	}

	c.snapshot = nil // or a long wait would keep its memory alive
	answer = waiter.Answer(c.ctx, written, w.DryRun)
	created = written.Created && !w.DryRun
	return answer, created, nil
}

// answerPolicy makes a write of one policy, and answers with that policy and the plan.
func (s *server) answerPolicy(c *call, w policyWrite, statusIfCreated int, write func() (*intent.Written, error)) error {
	answer, created, err := s.carryOut(c, w, write)
	if err != nil {
		return err
	}

	p := answer.Policies[0]
	p.Plan = answer.Plan
	p.Warnings = answer.Plan.Warnings
	if created {
		return showPolicy(c, statusIfCreated, p)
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

	replace := func(*fleet.Policy) (wire.Policy, error) { return named(request, name) }
	return s.answerPolicy(c, w, http.StatusCreated, func() (*intent.Written, error) {
		return s.intent.PutPolicy(c.ctx, w.Write, name, w.condition, replace)
	})
}

// named gives a policy the name from the path. The body may repeat that name, with or without its tenant.
func named(request wire.Policy, name string) (wire.Policy, error) {
	inBody := policy.Qualify(policy.TenantOf(name), request.Name)
	if request.Name != "" && inBody != name {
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
	// A mistake in the patch itself is refused before the write takes its lock.
	if _, err := httpx.Unmarshal[wire.Policy](patch); err != nil {
		return err
	}

	amend := func(present *fleet.Policy) (wire.Policy, error) {
		if present == nil {
			return wire.Policy{}, intent.NoPolicy(name)
		}
		merged, err := mergePatch(present.Spec, patch)
		if err != nil {
			return merged, err
		}
		return named(merged, name)
	}
	return s.answerPolicy(c, w, http.StatusOK, func() (*intent.Written, error) {
		return s.intent.PutPolicy(c.ctx, w.Write, name, w.condition, amend)
	})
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

	answer, _, err := s.carryOut(c, w, func() (*intent.Written, error) {
		return s.intent.DeletePolicy(c.ctx, w.Write, name, w.condition)
	})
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

	answer, _, err := s.carryOut(c, w, func() (*intent.Written, error) {
		return s.intent.Apply(c.ctx, w.Write, request)
	})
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
