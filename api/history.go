package api

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"qpacer/control/past"
	"qpacer/internal/history"
	"qpacer/internal/plumbing/httpx"
	"qpacer/internal/timespec"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

// timeRange reads from and to. Either is zero if it is left out.
func (c *call) timeRange() (from, to time.Time) {
	read := func(name string) (t time.Time) {
		text := c.String(name)
		if text == "" {
			return t
		}
		t, err := timespec.ParseInstant(text)
		if err != nil {
			c.Refuse(name, "%v", err)
		}
		return t
	}
	from, to = read("from"), read("to")
	if !to.IsZero() && to.Before(from) {
		c.Refuse("to", "%s is before from: give a later time", to.Format(time.RFC3339))
	}
	return from, to
}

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
	q := past.UsageQuery{Step: c.Duration("step", history.RetentionMax), Points: c.Bool("points") || !c.r.URL.Query().Has("points"), Skip: c.positionAfter(page), Limit: page.Limit}
	q.From, q.To = c.timeRange()
	q.By = c.String("by")
	q.Policy = c.policyFilter()
	if c.r.URL.Query().Has("by") && q.By != wire.ByTenant && q.By != wire.ByPolicy {
		c.Refuse("by", "history is not kept by %.40q: give tenant or policy", q.By)
	}
	switch tenant := c.String("tenant"); tenant {
	case "":
	case history.AllTenants:
		c.Refuse("tenant", "give one tenant, or leave it out for all")
	case wire.NoTenant:
		q.Tenant = new("")
	default:
		q.Tenant = &tenant
	}
	if own := c.caller.Tenant; own != "" {
		if q.Tenant != nil && *q.Tenant != own {
			c.forbidden = wire.Forbidden.Fieldf("tenant", "this token reads only the history of %q: leave it out", own)
		}
		q.Tenant = &own
	}
	if err := c.Err(); err != nil {
		return err
	}
	answer, more, err := s.history.Usage(c.ctx, q)
	if err == nil {
		err = s.history.Annotate(c.ctx, &answer, q.SeriesFilter)
	}
	if more {
		answer.Next = page.Cursor(strconv.Itoa(q.Skip + len(answer.Items)))
	}
	return ok(c, answer, err)
}

// listEvents pages through what has happened.
//
//	@Summary		List events
//	@Description	Newest first: changes to policies, their states, and findings that were raised and cleared. What flaps gets few events,
//	@Description	which say how many changes they stand for.
//	@Tags			history
//	@Security		BearerAuth
//	@Param			from	query		string	false	"Only from this time on, in RFC 3339"
//	@Param			to		query		string	false	"Only up to this time"
//	@Param			kind	query		string	false	"Only these kinds, separated by commas. policy and finding stand for all of theirs"
//	@Param			host	query		string	false	"Only this host's, or with HOST/DEVICE that device's and those of the whole host"
//	@Param			policy	query		string	false	"Only this policy's"
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Event]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/events [get]
func (s *server) listEvents(c *call) error {
	page := c.Page("events")
	place := c.placeFilter()
	filter := store.EventFilter{Span: c.openSpan(), Kinds: c.eventKinds(), Host: place.Host, Device: place.Name, Tenant: c.caller.Tenant}
	if name := c.String("policy"); name != "" {
		filter.Policy = c.ownPolicy("policy", name)
	}
	before := store.EventPlace{Time: math.MaxInt64}
	if _, err := fmt.Sscanf(page.After, "%d/%d", &before.Time, &before.ID); page.After != "" && (err != nil || before.Time < 0) {
		c.BadCursor()
	}
	if err := c.Err(); err != nil {
		return err
	}
	stored, err := s.history.Events(c.ctx, filter, before, page.Limit+1)
	list := httpx.Paged(page, stored, func(e store.StoredEvent) string { return fmt.Sprintf("%d/%d", e.Time, e.ID) })
	events := converted(list, func(e store.StoredEvent) wire.Event { return e.Event })
	if err == nil && len(events.Items) == 0 {
		events.Note, err = s.whyNoEvent(c, place, filter.Policy)
	}
	return ok(c, events, err)
}

func (s *server) whyNoEvent(c *call, place record.DeviceKey, policyName string) (string, error) {
	if policyName != "" {
		if revisions, err := s.store.Revisions(c.ctx, policyName, math.MaxInt64, 1); len(revisions.Items) == 0 {
			return fmt.Sprintf("there has never been a policy %q", policyName), err
		}
	}
	return c.misses().OfPlace(place), nil
}

// openSpan reads from and to, which are the beginning and the end of time if left out.
func (c *call) openSpan() history.Span {
	from, to := c.timeRange()
	if to.IsZero() {
		to = time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return history.Span{From: history.At(from), To: history.At(to)}
}

func (c *call) eventKinds() (kinds []wire.EventKind) {
	text := c.String("kind")
	if text == "" {
		return wire.EventKinds
	}
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		name = strings.TrimSpace(name)
		named := slices.DeleteFunc(slices.Clone(wire.EventKinds), func(kind wire.EventKind) bool { return !strings.HasPrefix(string(kind)+".", name+".") })
		kinds = append(kinds, named...)
		if len(named) == 0 {
			c.Refuse("kind", "%.40q is no kind of event: give policy, finding, or one of %s", name, rdma.Join(wire.EventKinds))
		}
	}
	return kinds
}

func auditCursor(entry wire.AuditRecord) string { return strconv.FormatInt(entry.ID, 10) }

func converted[From, To any](list wire.List[From], convert func(From) To) wire.List[To] {
	items := make([]To, len(list.Items))
	for i, item := range list.Items {
		items[i] = convert(item)
	}
	return wire.List[To]{Items: items, Next: list.Next}
}
