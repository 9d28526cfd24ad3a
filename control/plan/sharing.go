package plan

import (
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// side is the fleet before a change, or after it.
type side struct {
	snapshot *fleet.Snapshot
	resolver *rules.Resolver
	// earlier is empty on the side after the change. On the side before, it maps each device whose labels or
	// capabilities change to a copy that has the old ones, and the present QPs.
	earlier map[*fleet.Device]*fleet.Device
	// sharings has the results of sharingAmong, by its argument all.
	sharings map[bool]*sharing
}

func newSide(snapshot *fleet.Snapshot) *side {
	return &side{snapshot: snapshot, earlier: map[*fleet.Device]*fleet.Device{}, sharings: map[bool]*sharing{}}
}

// remember notes how a device that changes was on this side, if it was there.
func (s *side) remember(d *fleet.Device) {
	h := s.snapshot.Host(d.Host)
	if h == nil || h.Device(d.Name) == nil {
		return
	}
	earlier := *d
	earlier.Target = h.Device(d.Name).Target
	s.earlier[d] = &earlier
}

// view returns one of the devices from after the change, as it is on this side.
func (s *side) view(d *fleet.Device) *fleet.Device {
	if earlier := s.earlier[d]; earlier != nil {
		return earlier
	}
	return d
}

func (s *side) resolverFor(d *fleet.Device) *rules.DeviceResolver {
	if s.resolver == nil {
		s.resolver = s.snapshot.Resolver()
	}
	if !d.Source.HasAgent() {
		return s.resolver.Supposing(&d.Target)
	}
	return s.resolver.For(&d.Target)
}

// sharing is how all the fleet's budgets would be shared if every QP were busy. It covers more than the
// devices in the change, since budgets overlap.
type sharing struct {
	*budget.Forecast
	// groups has an item for each group of a device's table. The item is zero for a group that draws on no budget.
	groups   map[*fleet.Device][]expected
	members  []member
	absences map[budget.Pool]fleet.Absent
}

// expected is the forecast for some QPs' shapers, and the most that each QP may have of that.
type expected struct {
	shaper  *budget.Expected
	ceiling rdma.Kbps
}

func (e expected) allotment() budget.Allotment {
	allotment := e.shaper.Allotment()
	allotment.Share = min(allotment.Share, uint32(e.ceiling))
	return allotment
}

// member is some like QPs of some like devices.
type member struct {
	expected
	devices []*fleet.Device
	route   *budget.Route
	qps     int
}

// reached reports whether a change would reach the device now.
func reached(h *fleet.Host, d *fleet.Device) bool { return d.Source.HasAgent() && h.Listening() }

// sharingAmong shares out the budgets, and remembers the result. Without all, only the devices that are reached take
// part, and cut-off hosts keep their charges. With all, it supposes that every device is reached. The second case
// shows what a device with no agent would get, and the first keeps that device from taking anything from the others.
func (s *side) sharingAmong(hosts []*fleet.Host, all bool) *sharing {
	if known := s.sharings[all]; known != nil {
		return known
	}

	shared := &sharing{groups: map[*fleet.Device][]expected{}}
	if !all {
		shared.absences = s.snapshot.Absences()
	}

	shared.Forecast = shared.newForecast()
	for _, h := range hosts {
		devices := h.Devices
		if len(s.earlier) > 0 {
			devices = nil
			for _, d := range h.Devices {
				devices = append(devices, s.view(d))
			}
		}
		for like, resolver := range fleet.RunsOfLike(devices, s.resolverFor) {
			takesPart := !like[0].Missing && (all || reached(h, like[0]))
			if takesPart && resolver.HasBudgets() {
				shared.add(like, resolver)
			}
		}
	}

	shared.Solve()
	s.sharings[all] = shared
	return shared
}

func (s *sharing) newForecast() *budget.Forecast {
	return budget.NewForecast(func(pool budget.Pool) rdma.Kbps { return s.absences[pool].Charged })
}

func (s *sharing) add(like []*fleet.Device, resolver *rules.DeviceResolver) {
	d := like[0]
	groups := make([]expected, len(d.Table.Groups))
	for _, other := range like {
		s.groups[other] = groups
	}
	for shapers := range d.Shapers(resolver) {
		forecast := s.Add(d.Host, shapers.Route, shapers.Claim, len(like)*shapers.Count)
		for _, part := range shapers.Parts {
			// A group's QPs may be in several processes' shapers. Those have one route, so their QPs get the same.
			groups[part.Group] = expected{shaper: forecast, ceiling: part.Ceiling}
			s.members = append(s.members, member{expected: groups[part.Group], devices: like, route: shapers.Route, qps: len(like) * part.QPNs.Len()})
		}
	}
}

// devicesIn returns the reached devices that have QPs in one of the named fleet budgets. It returns none unless
// the plan has worked out this side's shares.
func (s *side) devicesIn(budgets map[string]bool) map[*fleet.Device]bool {
	devices := map[*fleet.Device]bool{}
	if s.sharings[false] == nil {
		return devices
	}
	named := func(draw budget.Draw) bool { return draw.Terms.Fleet && budgets[draw.Terms.Name] }
	for _, m := range s.sharings[false].members {
		if slices.ContainsFunc(m.route.Draws, named) {
			for _, d := range m.devices {
				devices[d] = true
			}
		}
	}
	return devices
}
