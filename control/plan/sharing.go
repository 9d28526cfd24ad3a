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
	// forecasts has the results of forecastFor so far.
	forecasts map[scope]*fleetForecast
}

func newSide(snapshot *fleet.Snapshot) *side {
	return &side{snapshot: snapshot, earlier: map[*fleet.Device]*fleet.Device{}, forecasts: map[scope]*fleetForecast{}}
}

// remember is called on the side before the change, with a device from after it whose labels or capabilities change.
// It keeps a copy with the old ones, for view to return. A device that is new gets no copy.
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

// fleetForecast is how all the fleet's budgets would be shared if every QP were busy. It covers more than the
// devices in the change, since budgets overlap.
type fleetForecast struct {
	*budget.Forecast
	// groups has an item for each group of a device's table. The item is zero for a group that draws on no budget.
	groups  map[*fleet.Device][]expected
	members []member
	// absences has what the hosts that are away are charged in each pool. It is nil in the scope allDevices.
	absences map[budget.Pool]fleet.Absent
}

// expected is what each QP of a group is forecast to get: its share by way of its shaper, up to its own ceiling.
type expected struct {
	// shaper has its result only once the forecast is solved.
	shaper *budget.Expected
	// ceiling is the most that the QP may have, whatever its shaper gets.
	ceiling rdma.Kbps
}

// allotment returns the share of one QP, cut down to its ceiling.
func (e expected) allotment() budget.Allotment {
	allotment := e.shaper.Allotment()
	allotment.Share = min(allotment.Share, uint32(e.ceiling))
	return allotment
}

// member is QPs that draw on the same pools and are forecast the same share. They are of one group, on each of some
// devices of a host that have the same QPs and policies (see fleet.Device.IsLike). qps counts them over all those devices.
type member struct {
	expected
	devices []*fleet.Device
	route   *budget.Route
	qps     int
}

// reached reports whether a change would reach the device now.
func reached(h *fleet.Host, d *fleet.Device) bool { return d.Source.HasAgent() && h.Listening() }

// scope says which devices take part in a forecast.
type scope int

const (
	// reachedDevices is the fleet as it is. A device with no agent takes nothing, and cut-off hosts keep their charges.
	reachedDevices scope = iota
	// allDevices supposes that every device is reached. It shows what one that is not would get.
	allDevices
)

// forecastFor divides the budgets among the devices in a scope, and keeps the result for later calls.
func (s *side) forecastFor(hosts []*fleet.Host, among scope) *fleetForecast {
	if known := s.forecasts[among]; known != nil {
		return known
	}

	forecast := &fleetForecast{groups: map[*fleet.Device][]expected{}}
	if among == reachedDevices {
		forecast.absences = s.snapshot.Absences()
	}

	forecast.Forecast = forecast.newForecast()
	for _, h := range hosts {
		for like, resolver := range fleet.RunsOfLike(s.viewAll(h.Devices), s.resolverFor) {
			takesPart := !like[0].Missing && (among == allDevices || reached(h, like[0]))
			if takesPart && resolver.HasBudgets() {
				forecast.add(like, resolver)
			}
		}
	}

	forecast.Solve()
	s.forecasts[among] = forecast
	return forecast
}

// newForecast returns an empty forecast, in which the hosts that are away keep their charges.
func (f *fleetForecast) newForecast() *budget.Forecast {
	return budget.NewForecast(func(pool budget.Pool) rdma.Kbps { return f.absences[pool].Charged })
}

// add takes in the shapers of devices of one host that have the same QPs and policies. The first stands for them all.
func (f *fleetForecast) add(like []*fleet.Device, resolver *rules.DeviceResolver) {
	d := like[0]
	groups := make([]expected, len(d.Table.Groups))
	for _, other := range like {
		f.groups[other] = groups
	}
	for shapers := range d.Shapers(resolver) {
		shaper := f.Add(d.Host, shapers.Route, shapers.Claim, len(like)*shapers.Count)
		for _, part := range shapers.Parts {
			// A group's QPs may be in several processes' shapers. Those have one route, so their QPs get the same.
			share := expected{shaper: shaper, ceiling: part.Ceiling}
			groups[part.Group] = share
			qps := len(like) * part.QPNs.Len()
			f.members = append(f.members, member{expected: share, devices: like, route: shapers.Route, qps: qps})
		}
	}
}

// devicesIn returns the reached devices that have QPs in one of the named fleet budgets. It returns none unless
// the plan has worked out this side's shares.
func (s *side) devicesIn(budgets map[string]bool) map[*fleet.Device]bool {
	devices := map[*fleet.Device]bool{}
	if s.forecasts[reachedDevices] == nil {
		return devices
	}
	named := func(draw budget.Draw) bool { return draw.Terms.Fleet && budgets[draw.Terms.Name] }
	for _, m := range s.forecasts[reachedDevices].members {
		if slices.ContainsFunc(m.route.Draws, named) {
			for _, d := range m.devices {
				devices[d] = true
			}
		}
	}
	return devices
}
