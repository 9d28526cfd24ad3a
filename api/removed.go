package api

import (
	"slices"

	"qpacer/control/past"
	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/wire"
)

// listDeletedPolicies answers listPolicies with deleted=true: the deleted and expired policies, the last to go first.
func (s *server) listDeletedPolicies(c *call, owner string) error {
	page := c.Page("deleted")
	below := c.numberAfter(page)
	if err := c.Err(); err != nil {
		return err
	}

	records, err := s.store.RemovedPolicies(c.ctx, owner, c.caller.Tenant, below, page.Limit)
	if err != nil {
		return err
	}
	list := converted(storedPage(page, records, auditCursor), past.ShowRemoved)

	// Holders are counted only for the few policies that may have any.
	mayBeHeld := c.snapshot.Removed()
	for _, p := range list.Items {
		if _, found := slices.BinarySearch(mayBeHeld, p.Name); found {
			p.Deleted.HeldBy = query.HeldBy(c.snapshot, c.caller.Tenant, p.Name)
		}
	}
	return ok(c, list, nil)
}

// listHeldPolicies answers listPolicies with held=true: by name, the deleted policies whose limits some host may still hold.
func (s *server) listHeldPolicies(c *call, owner string) error {
	page := c.Page("held")
	if err := c.Err(); err != nil {
		return err
	}

	names := slices.DeleteFunc(c.snapshot.Removed(), func(name string) bool {
		onEarlierPage := name <= page.After
		return onEarlierPage || !c.sees(name)
	})
	records, err := s.store.LastRemovals(c.ctx, names, owner)
	if err != nil {
		return err
	}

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
	list := httpx.Paged(page, held, func(p wire.Policy) string { return p.Name })
	return ok(c, list, nil)
}
