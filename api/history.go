package api

import (
	"strconv"

	"qpacer/control/past"
	"qpacer/internal/history"
	"qpacer/wire"
)

// getHistory sums up past usage.
//
//	@Summary		Get past usage
//	@Description	What each tenant, or the QPs under each policy, sent in a range of time, the busiest first. Steps are 10 s for a day, and
//	@Description	then 5 minutes. A point with no tx_kbps is a gap. The points end where every host that reports has been counted.
//	@Tags			history
//	@Security		BearerAuth
//	@Param			by		query		string	false	"What to sum by"	Enums(tenant, policy)	default(tenant)
//	@Param			from	query		string	false	"In RFC 3339. It is an hour before to if left out"
//	@Param			to		query		string	false	"In RFC 3339. It is now if left out"
//	@Param			step	query		string	false	"The time between points, such as 5m, rounded up to whole stored steps. It suits the range if left out"
//	@Param			tenant	query		string	false	"Only what this tenant's QPs sent. (none) picks those that have no tenant"
//	@Param			policy	query		string	false	"Only what QPs sent under this policy"
//	@Param			points	query		bool	false	"Include the points, and not only the totals"	default(true)
//	@Param			limit	query		int		false	"Page size, at most 1000. A page has 200,000 points at most"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.History
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/history [get]
func (s *server) getHistory(c *call) error {
	page := c.Page("history")
	q := past.UsageQuery{Limit: page.Limit}
	q.Step = c.Duration("step", history.RetentionMax)
	q.Points = c.onByDefault("points")
	q.Skip = c.positionAfter(page)
	q.From, q.To = c.timeRange()
	q.By = c.String("by")
	q.Policy = c.policyFilter()
	isKept := q.By == wire.ByTenant || q.By == wire.ByPolicy
	if c.Has("by") && !isKept {
		c.Refuse("by", "history is not kept by %.40q: give tenant or policy", q.By)
	}
	q.Tenant = c.historyTenant()
	if err := c.Err(); err != nil {
		return err
	}

	answer, more, err := s.history.Usage(c.ctx, q)
	if err != nil {
		return err
	}
	if more {
		nextPosition := q.Skip + len(answer.Items)
		answer.Next = page.Cursor(strconv.Itoa(nextPosition))
	}
	err = s.history.Annotate(c.ctx, &answer, q.SeriesFilter)
	return ok(c, answer, err)
}

// historyTenant reads whose history is wanted. It returns nil for all tenants, and a pointer to "" for
// the QPs that have no tenant. A tenant's token gets only its own.
func (c *call) historyTenant() *string {
	var wanted *string
	switch text := c.String("tenant"); text {
	case "":
	case history.AllTenants:
		c.Refuse("tenant", "give one tenant, or leave it out for all")
	case wire.NoTenant:
		wanted = new("")
	default:
		wanted = &text
	}

	own := c.caller.Tenant
	if own == "" {
		return wanted
	}
	if wanted != nil && *wanted != own {
		c.forbidden = wire.Forbidden.Fieldf("tenant", "this token reads only the history of %q: leave it out", own)
	}
	return &own
}
