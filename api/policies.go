package api

import (
	"net/http"
	"strconv"

	"qpacer/control"
	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/store"
	"qpacer/wire"
)

// maxPageShares ends a page early once its policies list this many shares in all. The page is then about
// as large as the store lets a page of revisions be.
const maxPageShares = 40_000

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
	held := c.Bool("held")
	if held {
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
	survey := c.snapshot.Survey()
	for _, p := range c.snapshot.Policies {
		onEarlierPage := p.Name <= page.After
		otherOwner := owner != "" && p.Owner != owner
		if onEarlierPage || otherOwner || !c.sees(p.Name) {
			continue
		}

		pageFull := len(found.Items) == page.Limit || shares >= maxPageShares
		if pageFull {
			found.More = true
			break
		}
		found.Items = append(found.Items, query.ShowPolicy(survey, p.Policy))
		shares += len(p.Shares)
	}
	list := storedPage(page, found, func(p wire.Policy) string { return p.Name })
	return ok(c, list, nil)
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

// showPolicy answers with a policy, and with its revision as the ETag if it has one.
func showPolicy(c *call, status int, p wire.Policy) error {
	if p.Revision != 0 {
		revision := strconv.FormatInt(p.Revision, 10)
		c.w.Header().Set("ETag", strconv.Quote(revision))
	}
	return httpx.JSON(c.w, status, p)
}
