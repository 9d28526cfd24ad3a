package budget

import "qpacer/rdma"

// Forecast works out, in one division, the shares on which the server and the hosts would settle. Plans use it. Call Add
// for all QPs, then Solve, and then read the results.
type Forecast struct {
	division
	withheld func(Pool) rdma.Kbps
	pools    map[poolOnHost]*hostPool
	// order has the pools' names as they were added.
	order []poolOnHost
	// poolCounts says how many pools each budget has.
	poolCounts map[string]int
	hosts      []*forecastHost
}

// poolOnHost names a pool across the fleet. A fleet pool has no host.
type poolOnHost struct {
	host string
	Pool
}

// forecastHost is what a forecast keeps apart for each host.
type forecastHost struct {
	name      string
	admission *admission
	routes    map[*Route]*hostRoute
	// tables are by device.
	tables map[string]*rateTable
}

// Expected is some like QPs in a forecast.
type Expected struct {
	route *hostRoute
	flow  *flow
	// band has their share once it fits a rate table. It is zero where their share takes no entry in one.
	band band
}

// NewForecast returns an empty forecast. withheld says how much of a pool cannot be given, because hosts that the forecast
// leaves out are charged for it.
func NewForecast(withheld func(Pool) rdma.Kbps) *Forecast {
	return &Forecast{withheld: withheld, pools: map[poolOnHost]*hostPool{}, poolCounts: map[string]int{}}
}

// Add takes in some QPs. Those of one host must be added together.
func (f *Forecast) Add(host string, route *Route, claim Claim, qps int) *Expected {
	h := f.currentHost(host)
	if h.routes[route] == nil {
		h.routes[route] = f.connect(h, route)
	}

	e := &Expected{route: h.routes[route]}
	e.flow = f.addFlow(host, claim, e.route.sharers)
	e.flow.addQPs(rdma.Kbps(qps))
	if t := e.route.table; t != nil {
		t.expected = append(t.expected, e)
	}
	return e
}

// currentHost returns the last host if that has the name, and otherwise begins a new one.
func (f *Forecast) currentHost(name string) *forecastHost {
	if n := len(f.hosts); n > 0 && f.hosts[n-1].name == name {
		return f.hosts[n-1]
	}
	h := &forecastHost{name: name, admission: newAdmission(), routes: map[*Route]*hostRoute{}, tables: map[string]*rateTable{}}
	f.hosts = append(f.hosts, h)
	return h
}

// connect finds what each of a route's draws leads to.
func (f *Forecast) connect(h *forecastHost, route *Route) *hostRoute {
	r := &hostRoute{Route: route, table: countRoute(h.tables, route)}
	for place, draw := range route.Draws {
		draw = h.admission.admit(draw)
		name := f.poolName(h, draw, route.Device)
		if name.Value == Overflow {
			r.overflowed.add(place)
		}

		p := f.poolFor(name, draw.Terms)
		r.pools = append(r.pools, p)
		r.addGrantee(p.grantee(draw.Sharer, r.path))
	}
	return r
}

// poolName returns the pool that a draw leads to. That is the Overflow pool if a fleet budget has no room for another.
func (f *Forecast) poolName(h *forecastHost, draw Draw, device string) poolOnHost {
	if !draw.Terms.Fleet {
		return poolOnHost{host: h.name, Pool: draw.pool(device)}
	}
	name := poolOnHost{Pool: draw.pool(device)}
	if f.pools[name] == nil && draw.Value != "" && f.poolCounts[name.Budget] >= MaxPools {
		name.Value = Overflow
	}
	return name
}

// poolFor returns a pool, which it adds if that is new.
func (f *Forecast) poolFor(name poolOnHost, terms *Terms) *hostPool {
	if known := f.pools[name]; known != nil {
		return known
	}
	p := newHostPool(f.addPool(name.Pool, terms))
	p.rate = subOrZero(p.rate, f.withheld(name.Pool))
	f.pools[name] = p
	f.order = append(f.order, name)
	f.poolCounts[name.Budget]++
	return p
}

// Solve works out the shares. It comes after the last Add.
func (f *Forecast) Solve() {
	f.solve()
	for _, h := range f.hosts {
		for _, t := range h.tables {
			for _, e := range t.expected {
				if e.flow.share < e.flow.Ceiling {
					e.band = exactly(e.flow.share)
					t.bands = append(t.bands, &e.band)
				}
			}
			t.mergeShares()
		}
	}
}

// Allotment is what each of the QPs would get.
func (e *Expected) Allotment() Allotment {
	a := e.route.commonAllotment(e.flow)
	e.route.noteShortfalls(e.flow, &a)
	a.Share = uint32(e.flow.share)
	if e.band.value != 0 {
		a.Share = uint32(e.band.value)
	}
	return a
}

// Pools yields each pool with the sum of its QPs' shares.
func (f *Forecast) Pools(yield func(Pool, rdma.Kbps) bool) {
	for _, name := range f.order {
		if !yield(name.Pool, f.pools[name].given) {
			return
		}
	}
}
