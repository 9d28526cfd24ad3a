package budget

import (
	"slices"
	"sync"

	"qpacer/rdma"
)

// QP is one shaper that draws on budgets, as its host sees it. As a rule it serves a single QP.
type QP struct {
	Route *Route
	// Members is how many QPs share the shaper. 0 counts as 1.
	Members uint32
	Claim
	// Held is the most that its limit may be now, counting calls that are under way, or 0 if it has none.
	Held rdma.Kbps
	// Lifted is the rate of a limit that was lifted but cannot be removed. It holds no other QP back.
	Lifted rdma.Kbps
	// Sent is its rate in the last interval, unless it is Unmeasured.
	Sent       rdma.Kbps
	Unmeasured bool
	// Pauses is set while it sends in bursts that its share holds back, and no other QP can use the share between them.
	Pauses bool
	// Fair is about what it would get if every shaper of its pools were busy. Divide sets it.
	Fair rdma.Kbps
	// Paused is set while its limit cannot be changed. Its claim is then for just what it holds.
	Paused bool
	// Allotment is what Divide gave it last time, or zero. Divide replaces it.
	Allotment
}

// Allotment is what a QP gets of its budgets.
type Allotment struct {
	// Share is the limit to set now. Setting all shares, in any order, keeps every pool within its rate.
	Share uint32
	// Binding is the place, on the QP's route, of the budget that gives it least.
	Binding uint8
	// Waiting is set while the share is held down until other QPs have been lowered.
	Waiting bool

	// The rest say which of the QP's budgets do not hold, and why.

	// TooSmall are those in which the QP's part of the pool is less than its floor.
	TooSmall DrawSet
	// Ungranted are those in which other QPs or hosts have yet to make room for it.
	Ungranted DrawSet
	// Overflowed are those that have too many pools, so that it is in the Overflow pool.
	Overflowed DrawSet
}

// DrawSet has a bit for each place in a route's draws.
type DrawSet uint16

// Has reports whether the place is in the set.
func (s DrawSet) Has(place int) bool { return s&(1<<place) != 0 }

func (s *DrawSet) add(place int) { *s |= 1 << place }

// Host is a host's side of its budgets. The zero Host has no grants.
type Host struct {
	// Grants is all that an agent needs to save. Change it with Receive.
	Grants Grants
	// admitted are the pools and sharers that the last division told apart. They come before new ones in the next.
	admitted map[drawKey]bool
	// counts show how fast each use is growing.
	counts map[useKey]shaperCounts
}

// useKey names a Use.
type useKey struct {
	pool   Pool
	sharer string
}

// shaperCounts is how many shapers a use had at three times.
type shaperCounts struct {
	// now is at the last division, recent at the end of the last interval, and earlier at the end of the one before.
	now, recent, earlier uint32
}

// Receive takes grants from the server, unless they are older than the host's.
func (h *Host) Receive(grants Grants) {
	if grants.Serial >= h.Grants.Serial {
		h.Grants = grants
	}
}

// EndInterval marks the end of a report interval. Divide should follow it.
func (h *Host) EndInterval() {
	for key, counts := range h.counts {
		h.counts[key] = shaperCounts{now: counts.now, recent: counts.now, earlier: counts.recent}
	}
}

// Divide gives each QP its allotment, and returns the bid for the server, without its Shapes. Call it again whenever
// a QP, its want or its limit has changed: shares rise only once others have been seen to fall.
func (h *Host) Divide(qps []QP) Bid {
	if len(qps) == 0 {
		h.admitted = nil
		h.counts = nil
		return h.emptyBid()
	}
	buffer := qpBuffers.Get().(*[]dividedQP)
	defer qpBuffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], len(qps))[:len(qps)]

	d := h.gather(qps, *buffer)
	d.solve()
	d.steady()
	d.allot()
	return d.bid()
}

// qpBuffers spares each call of Divide its largest allocation.
var qpBuffers = sync.Pool{New: func() any { return new([]dividedQP) }}

// hostDivision is the state of one call of Divide.
type hostDivision struct {
	division
	host   *Host
	qps    []dividedQP
	pools  []*hostPool
	byPool map[Pool]*hostPool
	routes []*hostRoute
	uses   map[useKey]*Use
	// tables are by device.
	tables map[string]*rateTable
}

// dividedQP is a QP during a division.
type dividedQP struct {
	*QP
	route *hostRoute
	// flow is the QP together with those that have the same route and claim.
	flow *flow
	// band has the share to aim for.
	band band
}

// hostPool is a device's pool, or the host's part of a fleet pool.
type hostPool struct {
	*pool
	// grant is nil for a device's pool, and for a fleet pool of which the server has yet to hear.
	grant *Grant
	// hasPaths is set if the grant has parts for single paths.
	hasPaths bool
	grantees map[granteeKey]*grantee

	// grown is the sum of its uses' Grown, and tolerance follows from that.
	grown     int
	tolerance tolerance
	// aimed is the sum of the shares that its QPs aim for. bands lists those, but only if some pool is overfilled.
	aimed rdma.Kbps
	bands []*band
	// held is the sum of its QPs' limits, less the floors that it does not cover.
	held rdma.Kbps
	// fair keeps the result of ifAllBusy, for a pool that has no grant.
	fair map[*sharer]rdma.Kbps
}

func newHostPool(p *pool) *hostPool { return &hostPool{pool: p, grantees: map[granteeKey]*grantee{}} }

// hostRoute is a Route, with what each of its draws leads to on one host.
type hostRoute struct {
	*Route
	// These four have an entry for each draw.
	pools    []*hostPool
	sharers  []*sharer
	grantees []*grantee
	uses     []*Use
	// overflowed are the draws that lead to an Overflow pool, and grantless those on fleet pools with no grant yet.
	overflowed, grantless DrawSet
	// table is that of the route's device, or nil.
	table *rateTable
	// leastWant is what an idle QP is taken to want.
	leastWant rdma.Kbps

	// flows hold the route's QPs. flowKeys has their keys in a fixed order.
	flows    map[flowKey]*flow
	flowKeys []flowKey
	shapers  uint32
	// lastFlow and lastKey are those of the last QP. They spare a lookup, as neighbouring QPs are mostly alike.
	lastFlow *flow
	lastKey  flowKey

	// common is what the allotments of its QPs have in common, and fair is their QP.Fair. allot sets both.
	common Allotment
	fair   rdma.Kbps
}

// flowKey tells the flows of one route apart.
type flowKey struct {
	// Claim is as the server is told it.
	Claim
	// ceiling is the one under which the host divides. It is below the claim's while a grant is missing.
	ceiling rdma.Kbps
	paused  bool
}
