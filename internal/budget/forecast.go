package budget

import (
	"qpacer/rdma"
)

// Forecast works out in one place the shares on which the server and the hosts would settle.
type Forecast struct {
	division
	withheld func(Pool) rdma.Kbps
	pools    map[hostsPool]*hostPool
	order    []hostsPool
	// counts has the number of each fleet budget's pools.
	counts map[string]int
	hosts  []*forecastHost
}

// hostsPool names a pool across the fleet. A fleet pool has no host.
type hostsPool struct {
	host string
	Pool
}

type forecastHost struct {
	name   string
	seats  *seats
	lanes  map[*Route]*lane
	tables map[string]*table
}

// Expected is some like QPs in a forecast.
type Expected struct {
	lane *lane
	flow *flow
	band band
}

// NewForecast takes what each fleet pool cannot give, as hosts that are left out are charged for it.
func NewForecast(withheld func(Pool) rdma.Kbps) *Forecast {
	return &Forecast{withheld: withheld, pools: map[hostsPool]*hostPool{}, counts: map[string]int{}}
}

// Add takes in some QPs. Those of one host must be added together.
func (f *Forecast) Add(host string, route *Route, claim Claim, qps int) *Expected {
	if len(f.hosts) == 0 || f.hosts[len(f.hosts)-1].name != host {
		f.hosts = append(f.hosts, &forecastHost{name: host, seats: newSeats(), lanes: map[*Route]*lane{}, tables: map[string]*table{}})
	}
	h := f.hosts[len(f.hosts)-1]
	if h.lanes[route] == nil {
		h.lanes[route] = f.connect(h, route)
	}
	e := &Expected{lane: h.lanes[route]}
	e.flow = f.addFlow(host, claim, e.lane.sharers)
	e.flow.addQPs(rdma.Kbps(qps))
	if t := e.lane.table; t != nil {
		t.expected = append(t.expected, e)
	}
	return e
}

func (f *Forecast) connect(h *forecastHost, route *Route) *lane {
	l := &lane{Route: route, table: tableOf(h.tables, route)}
	for place, draw := range route.Draws {
		draw = h.seats.admit(draw)
		name := hostsPool{h.name, draw.pool(route.Device)}
		if draw.Terms.Fleet {
			name.host = ""
			if f.pools[name] == nil && draw.Value != "" && f.counts[name.Budget] >= MaxPools {
				name.Value = Overflow
			}
		}
		if name.Value == Overflow {
			l.overflowed |= 1 << place
		}
		p := f.pools[name]
		if p == nil {
			p = newHostPool(f.addPool(name.Pool, draw.Terms))
			p.rate = less(p.rate, f.withheld(name.Pool))
			f.pools[name], f.order = p, append(f.order, name)
			f.counts[name.Budget]++
		}
		l.pools = append(l.pools, p)
		l.join(p.grantee(draw.Sharer, l.path))
	}
	return l
}

// Solve comes after the last Add.
func (f *Forecast) Solve() {
	f.solve()
	for _, h := range f.hosts {
		for _, t := range h.tables {
			for _, e := range t.expected {
				if share := e.flow.share; share < e.flow.Ceiling {
					e.band = band{value: share, low: share, fair: share, high: share}
					t.bands = append(t.bands, &e.band)
				}
			}
			t.thin()
		}
	}
}

// Allotment is what each of the QPs would get.
func (e *Expected) Allotment() Allotment {
	a := e.lane.standing(e.flow)
	e.lane.noteShortfalls(e.flow, &a)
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
