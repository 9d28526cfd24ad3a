package plan

import (
	"slices"
	"sync"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// side is the fleet before a change, or after it.
type side struct {
	snapshot *fleet.Snapshot
	resolver func() *rules.Resolver
	// earlier is empty on the side after the change. On the side before, it maps each device whose labels or
	// capabilities change to a copy that has the old ones, and the present QPs.
	earlier map[*fleet.Device]*fleet.Device
	// linked is nil until the first forecast. forecasts has the results of forecastOf so far.
	linked    *linked
	forecasts map[scope]*fleetForecast
}

func newSide(snapshot *fleet.Snapshot) *side {
	return &side{
		snapshot:  snapshot,
		resolver:  sync.OnceValue(snapshot.Resolver),
		earlier:   map[*fleet.Device]*fleet.Device{},
		forecasts: map[scope]*fleetForecast{},
	}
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

func (s *side) resolverFor(d *fleet.Device) *rules.DeviceResolver {
	return resolverFor(d, s.resolver())
}

// resolverFor resolves a device as its agent does. For a device with no agent, it supposes one that enforces.
func resolverFor(d *fleet.Device, resolver *rules.Resolver) *rules.DeviceResolver {
	if !d.Source.HasAgent() {
		return resolver.Supposing(&d.Target)
	}
	return resolver.For(&d.Target)
}

// fleetForecast is how the linked budgets would be shared if every QP were busy.
type fleetForecast struct {
	*budget.Forecast
	// groups has an item for each group of a device's table. The item is zero for a group that draws on none of the budgets.
	groups  map[*fleet.Device][]expected
	members []member
	// absences has what the hosts that are away are charged in each pool. It is nil in the scope allDevices.
	absences map[budget.Pool]fleet.Absent
}

// likeShapers are those of one host that ask for the same of the same pools. A forecast takes them as one.
type likeShapers struct {
	route *budget.Route
	claim budget.Claim
	count int
	// result is known only once the forecast is solved.
	result *budget.Expected
}

// expected is what each QP of a group is forecast to get: its share by way of its shaper, up to its own ceiling.
type expected struct {
	shapers *likeShapers
	// ceiling is the most that the QP may have, whatever its shaper gets.
	ceiling rdma.Kbps
}

// allotment returns the share of one QP, cut down to its ceiling.
func (e expected) allotment() budget.Allotment {
	allotment := e.shapers.result.Allotment()
	allotment.Share = min(allotment.Share, uint32(e.ceiling))
	return allotment
}

// member is QPs that draw on the same pools and are forecast the same share. They are of one group, on each of some
// devices of a host that have the same QPs and policies (see fleet.Device.IsLike).
type member struct {
	expected
	// devices are as they are after the change, on either side.
	devices []*fleet.Device
	// qps counts them on one of those devices, and held is the sum of their present limits there.
	qps  int
	held rdma.Kbps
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

// forecastOf divides one side's linked budgets among the devices in a scope, and keeps the result for later calls.
func (p *planner) forecastOf(s *side, among scope) *fleetForecast {
	if s.linked == nil {
		s.linked = new(s.linkedTo(p.touchedHosts(), p.after.Hosts))
	}
	if s.forecasts[among] == nil {
		s.forecasts[among] = s.forecast(among)
	}
	return s.forecasts[among]
}

func (p *planner) touchedHosts() map[*fleet.Host]bool {
	hosts := map[*fleet.Host]bool{}
	for _, d := range p.devices {
		if d.touched {
			hosts[d.host] = true
		}
	}
	return hosts
}

func (s *side) forecast(among scope) *fleetForecast {
	f := &fleetForecast{groups: map[*fleet.Device][]expected{}}
	if among == reachedDevices {
		f.absences = s.snapshot.Absences()
	}
	f.Forecast = budget.NewForecast(func(pool budget.Pool) rdma.Kbps { return f.absences[pool].Charged })

	gathered := hostShapers{last: map[likeness]*likeShapers{}}
	for _, h := range s.linked.hosts {
		rest := h.Devices
		for like, resolver := range fleet.RunsOfLike(s.viewAll(h.Devices), s.resolverFor) {
			present := rest[:len(like)]
			rest = rest[len(like):]
			if !like[0].Missing && (among == allDevices || reached(h, like[0])) {
				f.addMembers(like, present, resolver, s.linked.budgets, &gathered)
			}
		}
		for _, shapers := range gathered.take() {
			shapers.result = f.Add(h.Name, shapers.route, shapers.claim, shapers.count)
		}
	}
	f.Solve()
	return f
}

// addMembers takes in those QPs of like devices that draw on some budgets, and gathers their shapers. The first device stands for them all.
// present has the same devices as they are after the change.
func (f *fleetForecast) addMembers(like, present []*fleet.Device, resolver *rules.DeviceResolver, budgets map[string]bool, gathered *hostShapers) {
	d := like[0]
	groups := make([]expected, len(d.Table.Groups))
	for _, other := range like {
		f.groups[other] = groups
	}
	for shapers := range d.Shapers(resolver) {
		// A route links its budgets, so one of them speaks for all.
		if !budgets[shapers.Route.Draws[0].Terms.Name] {
			continue
		}
		joined := gathered.add(shapers.Route, shapers.Claim, len(like)*shapers.Count)
		for _, part := range shapers.Parts {
			// A group's QPs may be in several processes' shapers. Those have one route, so their QPs get the same.
			share := expected{shapers: joined, ceiling: part.Ceiling}
			groups[part.Group] = share
			qps := part.QPNs.Len()
			held := d.Table.Groups[part.Group].Shaper.SumKbps(qps)
			f.members = append(f.members, member{expected: share, devices: present, qps: qps, held: held})
		}
	}
}

// hostShapers gathers the shapers of one host. A job that runs on all its cards has like shapers on each.
type hostShapers struct {
	all  []*likeShapers
	last map[likeness]*likeShapers
}

// likeness is a part of what like shapers have in common, which is enough to find them by.
type likeness struct {
	claim       budget.Claim
	first, last budget.Draw
}

// add returns the likeShapers that some more shapers have joined.
func (h *hostShapers) add(route *budget.Route, claim budget.Claim, count int) *likeShapers {
	key := likeness{claim: claim, first: route.Draws[0], last: route.Draws[len(route.Draws)-1]}
	like := h.last[key]
	if like == nil || !leadAlike(like.route, route) {
		like = &likeShapers{route: route, claim: claim}
		h.last[key] = like
		h.all = append(h.all, like)
	}
	like.count += count
	return like
}

// take returns all that has been gathered, and begins again.
func (h *hostShapers) take() []*likeShapers {
	all := h.all
	h.all = nil
	clear(h.last)
	return all
}

// leadAlike reports whether two routes have the same pools, and neither has anything that is its device's own.
func leadAlike(a, b *budget.Route) bool {
	ofDevice := func(draw budget.Draw) bool { return !draw.Terms.Fleet }
	return a.TableSlots == 0 && b.TableSlots == 0 && slices.Equal(a.Draws, b.Draws) && !slices.ContainsFunc(a.Draws, ofDevice)
}
