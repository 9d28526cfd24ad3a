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
	// reserves are the fleet pools in which the host keeps a small grant even while it has no QP there. Those of budgets
	// that are everywhere are left out.
	reserves []budget.Pool
	// floor is the highest minimum rate among the host's devices.
	floor rdma.Kbps
}

func (h *Host) setFloor() {
	h.floor = 1
	for _, d := range h.Devices {
		if limit := d.Description.Capabilities.RateLimit; limit != nil {
			h.floor = max(h.floor, limit.MinKbps)
		}
	}
}

// setBudgets sets budgets and reserves. It must follow every change to the host's devices or policies.
func (h *Host) setBudgets() {
	h.budgets = nil
	h.reserves = nil
	if !slices.ContainsFunc(h.Devices, func(d *Device) bool { return d.Source.CanEnforce() }) {
		return
	}

	h.budgets = h.allBudgets
	for _, p := range h.placedBudgets {
		if selected := h.addReserves(p); !selected {
			h.budgets = slices.DeleteFunc(slices.Clone(h.budgets), func(terms *budget.Terms) bool { return terms == p.Terms })
		}
	}
}

// addReserves adds the host's reserves in a placed budget, and reports whether that selects a device whose agent enforces.
func (h *Host) addReserves(p *Policy) (selected bool) {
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
	return selected
}

// holdsAllBudgets reports whether the host's bid is known to have been made under all its budgets, in their present shapes.
func (h *Host) holdsAllBudgets() bool { return h.Shapes == h.shapes && h.unreadableBid == "" }

// bidIsFresh reports whether the host's stored QPs would tell nothing newer than its bid. A current host may be away, but
// its last bid was made under its present policies and labels.
func (h *Host) bidIsFresh() bool { return h.Listening() || h.Current() }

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
