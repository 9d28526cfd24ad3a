package api

import (
	"slices"

	"qpacer/control/past"
	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/wire"
)

// listDeletedPolicies is the other half of listPolicies.
func (s *server) listDeletedPolicies(c *call, owner string) error {
	page := c.Page("deleted")
	below := c.numberAfter(page)
	if err := c.Err(); err != nil {
		return err
	}
	records, err := s.store.RemovedPolicies(c.ctx, owner, c.caller.Tenant, below, page.Limit)
	list := converted(storedPage(page, records, auditCursor), past.ShowRemoved)
	mayBeHeld := c.snapshot.Removed()
	for _, p := range list.Items {
		if _, found := slices.BinarySearch(mayBeHeld, p.Name); found {
			p.Deleted.HeldBy = query.HeldBy(c.snapshot, c.caller.Tenant, p.Name)
		}
	}
	return ok(c, list, err)
}

// listHeldPolicies lists, by name, the deleted ones whose limits are not known to be lifted everywhere.
func (s *server) listHeldPolicies(c *call, owner string) error {
	page := c.Page("held")
	if err := c.Err(); err != nil {
		return err
	}
	names := slices.DeleteFunc(c.snapshot.Removed(), func(name string) bool { return name <= page.After || !c.sees(name) })
	records, err := s.store.LastRemovals(c.ctx, names, owner)
	var held []wire.Policy
	for _, record := range records {
		p := past.ShowRemoved(record)
		p.Deleted.HeldBy = query.HeldBy(c.snapshot, c.caller.Tenant, p.Name)
		if p.Deleted.HeldBy > 0 {
			held = append(held, p)
		}
		if len(held) > page.Limit {
			break
		}
	}
	return ok(c, httpx.Paged(page, held, func(p wire.Policy) string { return p.Name }), err)
}
