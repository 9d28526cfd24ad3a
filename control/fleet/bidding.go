package fleet

import (
	"slices"

	"qpacer/internal/budget"
	"qpacer/rdma"
)

// bidding is what a host may ask for. It follows from the host's policies and devices, and not from its bid.
type bidding struct {
	// budgets are those that select a device whose agent enforces, sorted by name.
	budgets []*budget.Terms
	// reserves are the fleet pools in which the host keeps a small grant even while it has no QP there.
	reserves []budget.Pool
	// floor is the highest minimum rate among the host's devices.
	floor rdma.Kbps
}

// setBidding must follow every change to the host's devices, or to the budgets among its policies.
func (h *Host) setBidding() {
	h.bidding = bidding{floor: 1}
	for _, d := range h.Devices {
		if limit := d.Description.Capabilities.RateLimit; limit != nil {
			h.floor = max(h.floor, limit.MinKbps)
		}
	}

	for _, p := range h.Desired {
		if p.Terms != nil {
			h.joinBudget(p)
		}
	}
}

// joinBudget adds a budget to the host's bidding, if it selects a device whose agent enforces.
func (h *Host) joinBudget(p *Policy) {
	selected := false
	earlier := len(h.reserves) // those of other budgets
	for _, d := range h.Devices {
		if !d.Source.CanEnforce() || !p.Selects(&d.Target) {
			continue
		}
		selected = true

		value, hasLabel := d.Target.Lookup(p.Per)
		pool := budget.Pool{Budget: p.Name, Value: value}
		poolIsKnown := hasLabel || p.Per == "" // otherwise each QP's own label decides
		if p.Terms.Fleet && poolIsKnown && !slices.Contains(h.reserves[earlier:], pool) {
			h.reserves = append(h.reserves, pool)
		}
		if p.Per == "" {
			break // all devices are in the same pool
		}
	}

	if selected {
		h.budgets = append(h.budgets, p.Terms)
	}
}

// enforces reports whether the named budget selects a device on which the host's agent enforces, unless the host is excused.
func (h *Host) enforces(name string) bool {
	_, found := find(h.budgets, name, func(terms *budget.Terms) string { return terms.Name })
	return found && !h.excused
}

func (h *Host) hasDevice(name string) bool { return h.Device(name) != nil }

// Listening reports whether the host's bid is fresh, and grants can reach it.
func (h *Host) Listening() bool { return h.Vouches() && h.Digest != nil && !h.Withheld() }

func (h *Host) presence() budget.Presence {
	switch {
	case h.Listening():
		return budget.Listening
	case h.Drained():
		return budget.Drained
	}
	return budget.Away
}
