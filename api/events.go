package api

import (
	"fmt"
	"math"
	"strings"

	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
	"qpacer/wire"
)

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
	filter := store.EventFilter{Host: place.Host, Device: place.Name, Tenant: c.caller.Tenant}
	filter.Span = c.openSpan()
	filter.Kinds = c.eventKinds()
	if name := c.String("policy"); name != "" {
		filter.Policy = c.ownPolicy("policy", name)
	}
	before := c.eventAfter(page)
	if err := c.Err(); err != nil {
		return err
	}

	stored, err := s.history.Events(c.ctx, filter, before, page.Limit+1)
	if err != nil {
		return err
	}
	list := httpx.Paged(page, stored, eventCursor)
	events := converted(list, func(e store.StoredEvent) wire.Event { return e.Event })
	if len(events.Items) == 0 {
		events.Note, err = s.whyNoEvent(c, place, filter.Policy)
	}
	return ok(c, events, err)
}

// eventCursor is the key by which events are paged.
func eventCursor(e store.StoredEvent) string { return fmt.Sprintf("%d/%d", e.Time, e.ID) }

// eventAfter reads a cursor that eventCursor made. The first page starts from the end of time, as the newest come first.
func (c *call) eventAfter(page httpx.Page) store.EventPlace {
	last := store.EventPlace{Time: math.MaxInt64}
	if page.After == "" {
		return last
	}
	_, err := fmt.Sscanf(page.After, "%d/%d", &last.Time, &last.ID)
	if err != nil || last.Time < 0 {
		c.BadCursor()
	}
	return last
}

// whyNoEvent returns a note if an empty list's filter names a policy, host or device that is not known.
func (s *server) whyNoEvent(c *call, place record.DeviceKey, policyName string) (string, error) {
	if policyName != "" {
		revisions, err := s.store.Revisions(c.ctx, policyName, math.MaxInt64, 1)
		if err != nil {
			return "", err
		}
		if len(revisions.Items) == 0 {
			return fmt.Sprintf("there has never been a policy %q", policyName), nil
		}
	}
	return c.misses().OfPlace(place), nil
}

// eventKinds reads the parameter kind, a list separated by commas. If it is left out, all kinds are wanted.
func (c *call) eventKinds() []wire.EventKind {
	text := c.String("kind")
	if text == "" {
		return wire.EventKinds
	}

	var kinds []wire.EventKind
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		name = strings.TrimSpace(name)
		named := kindsNamed(name)
		if len(named) == 0 {
			c.Refuse("kind", "%.40q is no kind of event: give policy, finding, or one of %s", name, rdma.Join(wire.EventKinds))
		}
		kinds = append(kinds, named...)
	}
	return kinds
}

// kindsNamed returns the kind with that name, or all the kinds of a family such as "policy".
func kindsNamed(name string) []wire.EventKind {
	var kinds []wire.EventKind
	for _, kind := range wire.EventKinds {
		inFamily := strings.HasPrefix(string(kind), name+".")
		if string(kind) == name || inFamily {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
