package budget

import (
	"maps"
	"slices"
)

// A change of one budget's shares can move another's only through a QP that draws on both. So a rebalance divides only the
// budgets on which something has changed, and those that QPs connect with them. All other grants stay as they are.

// scope is the budgets that a rebalance divides, by name. The nil scope has them all.
type scope map[string]bool

func (s scope) has(budget string) bool { return s == nil || s[budget] }

// findScope returns the scope of a rebalance whose drafts are open.
func (r *rebalancing) findScope(written []string) scope {
	earlier := r.fleet.Earlier
	if earlier == nil || earlier.Incarnation != r.fleet.Incarnation || len(earlier.Hosts) != len(r.drafts) {
		return nil
	}

	s := scope{}
	for name, terms := range r.fleet.Budgets {
		if earlier.Budgets[name] != terms {
			s[name] = true
		}
	}
	for _, name := range written {
		s[name] = true
	}

	for i, d := range r.drafts {
		was := &earlier.Hosts[i]
		if d.bearsOnAllBudgets(was) {
			return nil
		}
		if !d.asksAsBefore(was) {
			s.addBudgetsOf(was)
			s.addBudgetsOf(d.Bidder)
		}
		s.addMoving(d)
	}
	s.addConnected(r.drafts)
	return s
}

// bearsOnAllBudgets reports whether a host's standard reserves, or the trust in its record, differ from what they were.
func (d *draft) bearsOnAllBudgets(was *Bidder) bool {
	sameHost := d.Name == was.Name && d.Presence == was.Presence && d.Placement == was.Placement
	sameReserves := d.split == d.GrantRecord.ReserveSplit && d.split == was.GrantRecord.ReserveSplit
	staysTrusted := d.recovery == Trusted && !d.GrantRecord.Doubted && !was.GrantRecord.Doubted
	staysAwaited := d.recovery == Awaited && d.GrantRecord.Doubted && was.GrantRecord.Doubted
	return !sameHost || !sameReserves || !staysTrusted && !staysAwaited
}

// asksAsBefore reports whether a host's record and claims are what they were. The shapes of budgets in which it has neither
// a QP nor an account do not count, as those change on every host with each new budget.
func (b *Bidder) asksAsBefore(was *Bidder) bool {
	if b.GrantRecord != was.GrantRecord || b.QPs != was.QPs || b.Floor != was.Floor {
		return false
	}
	if b.Bid == was.Bid {
		return true
	}
	for name := range b.budgetsInPlay {
		if b.Bid.Shapes[name] != was.Bid.Shapes[name] {
			return false
		}
	}
	return b.Bid.AsksAlike(was.Bid)
}

// budgetsInPlay yields the budgets in which the host has a QP, an account or a listed reserve. Some come more than once.
func (b *Bidder) budgetsInPlay(yield func(string) bool) {
	for name := range b.Bid.budgets {
		if !yield(name) {
			return
		}
	}
	for i := range b.GrantRecord.Accounts {
		if !yield(b.GrantRecord.Accounts[i].Pool.Budget) {
			return
		}
	}
	for _, pool := range b.Reserves {
		if !yield(pool.Budget) {
			return
		}
	}
}

func (s scope) addBudgetsOf(b *Bidder) {
	for name := range b.budgetsInPlay {
		s[name] = true
	}
}

// addMoving adds the budgets in which the host's charges have just risen, or whose QPs its bid does not have yet.
func (s scope) addMoving(d *draft) {
	for _, a := range d.accounts {
		// A charge that falls changes the record, which brings its budget into the next step.
		chargeRose := a.stored == nil || a.Charged > a.stored.Charged
		if chargeRose || d.fleet.Budgets[a.Pool.Budget] == nil {
			s[a.Pool.Budget] = true
		}
	}
	if d.Presence != Listening {
		return
	}
	for _, m := range d.members {
		for _, draw := range m.Route.Draws {
			if d.isUnreported(draw.Terms) {
				s[draw.Terms.Name] = true
			}
		}
	}
}

// addConnected adds every budget that the listening hosts' QPs connect with one in the scope.
func (s scope) addConnected(drafts []*draft) {
	if len(s) == 0 {
		return
	}
	type link struct{ from, to string }
	known := map[link]bool{}
	neighbours := map[string][]string{}
	for _, d := range drafts {
		if d.Presence != Listening {
			continue
		}
		for from, to := range d.Bid.links {
			if !known[link{from, to}] {
				known[link{from, to}] = true
				neighbours[from] = append(neighbours[from], to)
				neighbours[to] = append(neighbours[to], from)
			}
		}
	}

	pending := slices.Collect(maps.Keys(s))
	for i := 0; i < len(pending); i++ {
		for _, name := range neighbours[pending[i]] {
			if !s[name] {
				s[name] = true
				pending = append(pending, name)
			}
		}
	}
}

// links yields pairs of budgets that share a QP, enough to connect all that do.
func (b *Bid) links(yield func(from, to string) bool) {
	for i, flow := range b.Flows {
		if i > 0 && slices.Equal(flow.Uses, b.Flows[i-1].Uses) {
			continue
		}
		for j := 1; j < len(flow.Uses); j++ {
			if !yield(b.Uses[flow.Uses[j-1]].Pool.Budget, b.Uses[flow.Uses[j]].Pool.Budget) {
				return
			}
		}
	}
}
