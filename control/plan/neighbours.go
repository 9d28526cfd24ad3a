package plan

import (
	"cmp"
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/rdma"
)

// At the present load, QPs whose share may move are weighed against their neighbours: the QPs in the same fleet pools.

// prepareLoad adds the neighbours' devices to the draft, and gives it its forecasts.
func (p *planner) prepareLoad() {
	if len(p.moved) == 0 {
		return
	}

	draft := p.draft
	affected := map[*fleet.Device]*deviceTraffic{}
	for _, d := range draft.devices {
		affected[d.Device] = d.deviceTraffic
	}
	measured := map[*fleet.Device]bool{}
	for _, s := range []*side{p.was, p.will} {
		s.addNeighbours(measured, affected, p.moved)
	}

	// The list is made again, so that each host's devices stay in a row.
	draft.devices = nil
	for _, h := range p.after.Hosts {
		for _, d := range h.Devices {
			if affected[d] != nil || measured[d] {
				measured[d] = true
				draft.devices = append(draft.devices, DeviceOnHost{Host: h, Device: d, deviceTraffic: cmp.Or(affected[d], &deviceTraffic{})})
			}
		}
	}

	draft.will = p.will.loadForecast(measured)
	// Only QPs whose limit may change by load alone need the forecast from before the change.
	if slices.ContainsFunc(draft.devices, DeviceOnHost.mayChangeByLoad) {
		draft.was = p.was.loadForecast(measured)
	}
}

func (d DeviceOnHost) mayChangeByLoad() bool {
	return slices.ContainsFunc(d.affected, func(qps affected) bool { return qps.onlyByLoad })
}

// fleetPools yields those that the member's QPs draw on.
func (m *member) fleetPools(yield func(budget.Pool) bool) {
	for _, draw := range m.shapers.route.Draws {
		if draw.Terms.Fleet && !yield(budget.Pool{Budget: draw.Terms.Name, Value: draw.Value}) {
			return
		}
	}
}

// addNeighbours adds to a set the reached devices that share a pool of the moved budgets with an affected device.
// It adds none unless the plan has worked out this side's shares.
func (s *side) addNeighbours(into map[*fleet.Device]bool, affected map[*fleet.Device]*deviceTraffic, moved map[string]bool) {
	forecast := s.forecasts[reachedDevices]
	if forecast == nil {
		return
	}

	shared := map[budget.Pool]bool{}
	isAffected := func(d *fleet.Device) bool { return affected[d] != nil }
	for _, m := range forecast.members {
		if slices.ContainsFunc(m.devices, isAffected) {
			for pool := range m.fleetPools {
				shared[pool] = moved[pool.Budget]
			}
		}
	}

	for _, m := range forecast.members {
		for pool := range m.fleetPools {
			if shared[pool] {
				for _, d := range m.devices {
					into[d] = true
				}
				break
			}
		}
	}
}

// loadForecast returns an empty forecast for the measured devices, or nil unless the plan has needed this side's shares.
func (s *side) loadForecast(measured map[*fleet.Device]bool) *loadForecast {
	forecast := s.forecasts[reachedDevices]
	if forecast == nil {
		return nil
	}

	heldElsewhere := map[budget.Pool]rdma.Kbps{}
	for _, m := range forecast.members {
		for _, d := range m.devices {
			if measured[d] {
				continue
			}
			for pool := range m.fleetPools {
				heldElsewhere[pool] += m.held
			}
		}
	}
	withheld := func(pool budget.Pool) rdma.Kbps { return forecast.absences[pool].Charged + heldElsewhere[pool] }
	return &loadForecast{Forecast: budget.NewForecast(withheld), side: s}
}
