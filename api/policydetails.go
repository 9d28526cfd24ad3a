package api

import (
	"strconv"

	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/control/plan"
	"qpacer/internal/rules"
	"qpacer/wire"
)

// policy checks the request, and finds the policy that its path names.
func (c *call) policy() (*rules.Policy, error) {
	name := c.policyName()
	if err := c.Err(); err != nil {
		return nil, err
	}
	if p := c.snapshot.Policy(name); p != nil {
		return p.Policy, nil
	}
	return nil, intent.NoPolicy(name)
}

// listGroups says why a policy's QPs are as they are.
//
//	@Summary		Group a policy's QPs by status and reason
//	@Description	One group for each status, reason and device model, as the hosts last reported them, with trouble first.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name	path		string	true	"The policy"	example(storage-cap)
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Group]
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name}/groups [get]
func (s *server) listGroups(c *call) error {
	page := c.Page("groups")
	position := c.positionAfter(page)
	p, err := c.policy()
	if err != nil {
		return err
	}
	groups := plan.Present(c.snapshot, p)
	return ok(c, pageAt(page, groups, position), nil)
}

// listPools shows how a budget is divided among its pools.
//
//	@Summary		List a budget's pools
//	@Description	One item for each pool, and with share_by for each share of it, that has QPs. A policy with scope qp has none.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name	path		string	true	"The budget"	example(rack-uplinks)
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Pool]
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name}/pools [get]
func (s *server) listPools(c *call) error {
	page := c.Page("pools")
	p, err := c.policy()
	if err != nil {
		return err
	}
	pools := c.snapshot.Pools(p)
	return ok(c, pageOf(page, pools, fleet.PoolKey), nil)
}

// listGrants shows how a budget is divided among hosts.
//
//	@Summary		List a budget's hosts
//	@Description	What each host is granted, has in force and uses. A policy with scope qp has none.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name	path		string	true	"The budget"	example(analytics-budget)
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.HostGrant]
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name}/grants [get]
func (s *server) listGrants(c *call) error {
	page := c.Page("grants")
	p, err := c.policy()
	if err != nil {
		return err
	}
	grants := c.snapshot.HostGrants(p)
	list := pageOf(page, grants, func(g wire.HostGrant) string { return g.Host })
	return ok(c, list, nil)
}

// listRevisions shows a policy's history.
//
//	@Summary		List a policy's revisions
//	@Description	Newest first, also after the policy is deleted.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name	path		string	true	"The policy"	example(infer-cap)
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Revision]
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name}/revisions [get]
func (s *server) listRevisions(c *call) error {
	name := c.policyName()
	page := c.Page("revisions")
	below := c.numberAfter(page)
	if err := c.Err(); err != nil {
		return err
	}

	revisions, err := s.store.Revisions(c.ctx, name, below, page.Limit)
	if err != nil {
		return err
	}
	neverExisted := len(revisions.Items) == 0 && page.After == ""
	if neverExisted {
		return intent.NoPolicy(name)
	}

	list := storedPage(page, revisions, func(r wire.Revision) string { return strconv.FormatInt(r.Revision, 10) })
	return ok(c, list, nil)
}
