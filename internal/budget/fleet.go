package budget

import (
	"maps"
	"slices"
	"strings"

	"qpacer/rdma"
)

// This file is the input of a rebalance: what the server knows of its budgets and its hosts.

// Fleet is all that the server knows of its budgets.
type Fleet struct {
	// Budgets are by name. They include those of single devices.
	Budgets map[string]*Terms
	// Hosts should come in a fixed order, which decides who is raised first.
	Hosts []Bidder
	// DatabaseID changes when a dump is restored.
	DatabaseID string
	// Incarnation changes with whatever may take the database back in time: a restore, a restart, a copied data
	// directory, or a standby that takes its place.
	Incarnation string
	// TenantOf returns the tenant to which a budget of that name belongs, or "".
	TenantOf func(name string) string
	// Earlier, unless it is nil, is the fleet of an earlier rebalance whose result was stored. Only the budgets on which
	// the changes since then bear are divided.
	Earlier *Fleet
}

// Presence is whether the server can reach a host.
type Presence uint8

const (
	// Away is a host that is cut off or has yet to report on its stream. It stays charged.
	Away Presence = iota
	// Drained is a host that is away and in maintenance. It is charged nothing.
	Drained
	// Listening is a host whose bid is fresh.
	Listening
)

// Charge is what an account takes from its pool, whose rate is given. A lowered budget cannot reach a host that is away,
// so that host's charge shrinks with the budget. The other hosts are then not starved, and the rest shows as overcommit.
func (p Presence) Charge(a *Account, rate rdma.Kbps) rdma.Kbps {
	switch p {
	case Away:
		return a.scaledCharge(rate)
	case Listening:
		return a.Charged
	default:
		return 0
	}
}

// Bidder is a host as the server sees it.
type Bidder struct {
	Name     string
	Presence Presence
	// Placement changes with the host's labels and devices.
	Placement string
	// Unheard is set if the host has not reported since the database last started.
	Unheard bool
	// Relabelled is set if the host's labels may have changed since its bid.
	Relabelled bool
	// Budgeted is set if a fleet budget selects the host. During a write of policies, it says so of the time before that write.
	Budgeted bool
	// KnowsStandardReserve is set if the host's agent reads Grants.ReserveSplit.
	KnowsStandardReserve bool
	// HoldsAllBudgets, if it is set, spares a search of the bid for each of the host's budgets in its present shape.
	HoldsAllBudgets bool

	// GrantRecord and Bid are never nil. The bid has passed Check, and is not otherwise trusted.
	GrantRecord *GrantRecord
	Bid         *Bid
	// Budgets are those that select a device on which the host can enforce them, in the order of their names.
	Budgets []*Terms
	// Reserves are the fleet pools in which its first QP would land, where its devices' labels decide that. It gets a
	// small grant in each before it has any QP. It gets one in each budget that is Everywhere too, and those are not listed.
	Reserves []Pool

	// QPs is how many the host has listed, and Floor is the highest minimum rate of its devices. Its bid is not believed
	// where it claims more QPs or higher floors.
	QPs   int
	Floor rdma.Kbps
	// HasDevice reports whether the host has listed a device.
	HasDevice func(name string) bool
	// Members returns the QPs of the host's last report. It is called only while the bid is behind the policies, and may
	// return none if no QP is in a budget that the bid has missed.
	Members func() []Member
}

// terms returns the named budget, or nil if it does not select the host.
func (b *Bidder) terms(name string) *Terms {
	i, found := slices.BinarySearchFunc(b.Budgets, name, func(t *Terms, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return nil
	}
	return b.Budgets[i]
}

func (b *Bidder) hasFleetBudget() bool {
	return slices.ContainsFunc(b.Budgets, func(terms *Terms) bool { return terms.Fleet })
}

// highestRate is the highest among the fleet budgets that select the host, or 0 if there is none.
func (b *Bidder) highestRate() (highest rdma.Kbps) {
	for _, terms := range b.Budgets {
		if terms.Fleet {
			highest = max(highest, terms.Rate)
		}
	}
	return highest
}

// Member is some like QPs of a host, as its last report listed them. Members stand in for a bid that is behind the policies.
type Member struct {
	// Route is what they draw on under the present policies.
	Route *Route
	// Drew names the budgets that they drew on at the time of the report.
	Drew []string
	// Claim gives their floor and ceiling. Its Want is not used.
	Claim Claim
	// Limit is the one that each was reported to have, or 0.
	Limit rdma.Kbps
	QPs   uint32
	// Shared is set where they would all use one shaper. Claim is then that shaper's.
	Shared bool
}

// shapers is how many claims the member makes.
func (m *Member) shapers() int {
	if m.Shared {
		return 1
	}
	return int(m.QPs)
}

// held is the sum of the QPs' limits.
func (m *Member) held() rdma.Kbps { return m.Limit * rdma.Kbps(m.QPs) }

// UsesOf makes from a host's members the uses that its bid would have in a budget of which it has yet to hear. It also
// reports whether all the QPs in that budget have a limit.
func UsesOf(terms *Terms, members []Member) (uses []Use, limited bool) {
	byKey := map[useKey]Use{}
	admission := newAdmission()
	limited = true
	for _, m := range members {
		for _, draw := range m.Route.Draws {
			if draw.Terms.Name != terms.Name {
				continue
			}
			draw = admission.admit(draw)
			key := useKey{draw.pool(m.Route.Device), draw.Sharer}

			use := byKey[key]
			use.Pool = key.pool
			use.Sharer = key.sharer
			use.QPs += m.QPs
			use.Unmeasured += m.QPs
			use.Held += m.held()
			byKey[key] = use

			limited = limited && m.Limit != 0
		}
	}
	return slices.SortedFunc(maps.Values(byKey), Use.compare), limited
}
