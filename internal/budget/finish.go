package budget

import "slices"

// This file is the last step of a rebalance: from a host's draft to the record that is stored.

// finish returns the host's next grant record. Its serial rises if the host must be sent its grants again.
func (r *rebalancing) finish(d *draft) *GrantRecord {
	next := &GrantRecord{
		Serial:       d.serial,
		Full:         d.GrantRecord.Full,
		ReserveSplit: d.split,
		Incarnation:  d.GrantRecord.Incarnation,
		Doubted:      d.recovery == Awaited,
	}
	if d.Presence == Listening {
		next.Full = r.fullBudgets(d)
		next.Incarnation = r.fleet.Incarnation
	}
	sameTerms := next.ReserveSplit == d.GrantRecord.ReserveSplit && slices.Equal(next.Full, d.GrantRecord.Full)
	reissue := d.recovery == Ahead || d.recovery == Adopting || !sameTerms

	for _, a := range d.accounts {
		if a.isStandardReserve() {
			reissue = reissue || len(d.GrantRecord.Of(a.Pool.Budget)) > 0
			continue
		}
		if r.scope.has(a.Pool.Budget) {
			d.closeIfUnneeded(a)
		}
		if d.Presence == Listening && d.isNewGrant(a) {
			a.Serial = d.serial + 1
			reissue = reissue || !a.isEmpty()
		}

		terms := r.fleet.Budgets[a.Pool.Budget]
		a.Shape = d.shapeOf(a)
		if terms != nil && terms.Fleet {
			a.Shape = terms.Shape
		}
		if a.mustBeStored(terms) {
			next.Accounts = append(next.Accounts, a.Account)
		}
	}
	slices.SortFunc(next.Accounts, func(a, b Account) int { return a.Pool.Compare(b.Pool) })

	if reissue {
		next.Serial++
	}
	// A host that has nothing to do with fleet budgets has no grants for a restore to lose, so it needs no DatabaseID.
	if next.Serial > 0 || next.Doubted || d.hasFleetBudget() {
		next.DatabaseID = r.fleet.DatabaseID
	}
	return next
}

// fullBudgets names those of the host's budgets that can have no more pools.
func (r *rebalancing) fullBudgets(d *draft) (names []string) {
	for _, name := range r.full {
		if d.terms(name) != nil {
			names = append(names, name)
		}
	}
	return names
}

// closeIfUnneeded takes back a grant that a listening host does not need. A host that is away keeps the grants that it
// has, and gets none in a pool that is new to it: it keeps its limits until it is back.
func (d *draft) closeIfUnneeded(a *draftAccount) {
	switch {
	case a.needsGrant:
		a.Closing = false
	case d.Presence == Listening || a.stored == nil:
		a.Grant = Grant{Pool: a.Pool}
		a.Closing = true
	}
}

// isNewGrant reports whether an account's grant may differ from the one that the host has.
func (d *draft) isNewGrant(a *draftAccount) bool {
	return a.stored == nil || d.recovery == Ahead || !a.sameGrant(a.stored)
}

// isEmpty reports whether the account was opened in this rebalance, and has ended with neither a grant nor a charge.
func (a *draftAccount) isEmpty() bool { return a.stored == nil && a.Closing && a.Charged == 0 }

// mustBeStored reports whether the account still has a grant, or a charge that counts. terms is nil if its budget is deleted.
func (a *draftAccount) mustBeStored(terms *Terms) bool {
	// Without the account, the host would take a standard reserve for which there may be no room.
	_, withholdsStandardReserve := a.standardReserve()
	if !a.Closing || withholdsStandardReserve {
		return true
	}
	// An account of which the host was never told has only inherited its charge. That can go with the budget, since
	// the accounts from which it came remain.
	onlyInherited := a.Serial == 0 && terms == nil
	return a.Charged > 0 && !onlyInherited
}
