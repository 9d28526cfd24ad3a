package api

import (
	"qpacer/control"
	"qpacer/wire"
)

// listHolders says who still holds a limit that should be gone.
//
//	@Summary		List the hosts that still hold a removed limit
//	@Description	The hosts that hold a policy's limit, or may, where it no longer applies: after a delete, an expiry or a narrower
//	@Description	selector. The policy need not exist. An empty list means that every host has confirmed the limit lifted.
//	@Tags			policies
//	@Security		BearerAuth
//	@Param			name	path		string	true	"The policy"	example(storage-cap)
//	@Param			wait	query		string	false	"Wait up to this long for hosts that have yet to report, such as 10s"
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Holder]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/policies/{name}/holders [get]
func (s *server) listHolders(c *call) error {
	name := c.policyName()
	wait := c.Duration("wait", control.MaxWait)
	page := c.Page("holders")
	if err := c.Err(); err != nil {
		return err
	}

	waiter, err := s.replica.Waiter(c.caller.Tenant, wait)
	if err != nil {
		return err
	}
	defer waiter.Close()

	holders := waiter.Holders(c.ctx, c.snapshot, name)
	list := pageOf(page, holders, func(h wire.Holder) string { return h.Host })
	return ok(c, list, nil)
}
