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
	// sharings has the results of sharingAmong so far.
	sharings map[reach]*sharing
}

func newSide(snapshot *fleet.Snapshot) *side {
	return &side{snapshot: snapshot, earlier: map[*fleet.Device]*fleet.Device{}, sharings: map[reach]*sharing{}}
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

// viewAll is view for a list of devices.
func (s *side) viewAll(devices []*fleet.Device) []*fleet.Device {
	if len(s.earlier) == 0 {
		return devices
	}
	views := make([]*fleet.Device, len(devices))
	for i, d := range devices {
		views[i] = s.view(d)
	}
	return views
}

// resolverFor resolves a device as its agent does. For a device with no agent, it supposes one that enforces.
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

// reach says which devices take part in a sharing.
type reach int

const (
	// reachedDevices is the fleet as it is. A device with no agent takes nothing, and cut-off hosts keep their charges.
	reachedDevices reach = iota
	// allDevices supposes that every device is reached. It shows what one that is not would get.
	allDevices
)

// sharingAmong shares out the budgets, and remembers the result.
func (s *side) sharingAmong(hosts []*fleet.Host, among reach) *sharing {
	if known := s.sharings[among]; known != nil {
		return known
	}

	shared := &sharing{groups: map[*fleet.Device][]expected{}}
	if among == reachedDevices {
		shared.absences = s.snapshot.Absences()
	}

	shared.Forecast = shared.newForecast()
	for _, h := range hosts {
		for like, resolver := range fleet.RunsOfLike(s.viewAll(h.Devices), s.resolverFor) {
			takesPart := !like[0].Missing && (among == allDevices || reached(h, like[0]))
			if takesPart && resolver.HasBudgets() {
				shared.add(like, resolver)
			}
		}
	}

	shared.Solve()
	s.sharings[among] = shared
	return shared
}

// newForecast returns an empty forecast, in which the hosts that are away keep their charges.
func (s *sharing) newForecast() *budget.Forecast {
	return budget.NewForecast(func(pool budget.Pool) rdma.Kbps { return s.absences[pool].Charged })
}

// add takes in the shapers of some like devices of one host.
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
			share := expected{shaper: forecast, ceiling: part.Ceiling}
			groups[part.Group] = share
			qps := len(like) * part.QPNs.Len()
			s.members = append(s.members, member{expected: share, devices: like, route: shapers.Route, qps: qps})
		}
	}
}

// devicesIn returns the reached devices that have QPs in one of the named fleet budgets. It returns none unless
// the plan has worked out this side's shares.
func (s *side) devicesIn(budgets map[string]bool) map[*fleet.Device]bool {
	devices := map[*fleet.Device]bool{}
	if s.sharings[reachedDevices] == nil {
		return devices
	}
	named := func(draw budget.Draw) bool { return draw.Terms.Fleet && budgets[draw.Terms.Name] }
	for _, m := range s.sharings[reachedDevices].members {
		if slices.ContainsFunc(m.route.Draws, named) {
			for _, d := range m.devices {
				devices[d] = true
			}
		}
	}
	return devices
}
