package core

import (
	"cmp"
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// shaper is what budgets are divided among: one QP's own limit, or a bucket in the pacer, from which all of
// a process's QPs on one device and one route spend.
type shaper struct {
	// read is set once the present reading has had a count for the shaper, and newlyWaited is the longest wait in that
	// reading.
	read        bool
	newlyWaited time.Duration
	gauge
	// number is a bucket's within its process, and 0 for a QP's own limit.
	number uint32
	qps    []*qp
	route  *budget.Route
	// allotment is what it last got of its budgets.
	allotment budget.Allotment
	// waits is set while the shaper's share is held back until other shapers have been lowered. A bucket waits only while
	// none of its QPs has a limit.
	waits bool
}

func (s *shaper) isBucket() bool { return s.number != 0 }

// shaperSet is the shapers of one device that draw on budgets, as of the last sharing.
type shaperSet struct {
	// changes is the device's.
	changes *changes
	all     []*shaper
	// buckets are those of them that are the pacer's.
	buckets map[bucketName]*shaper
	// watched is set while some shaper might need a larger share at any moment.
	watched bool
}

// bucketName names a bucket among a device's.
type bucketName struct{ pid, number uint32 }

// gather works out the shapers from those of a device's QPs that draw on budgets now. With rewritten, the policies have
// just changed, so a QP that is new to its budgets may have been sending for long.
func (set *shaperSet) gather(qps qpList, routes *routeCache, rewritten bool) {
	clear(set.all)
	set.all = set.all[:0]
	var paced []pacedGroup
	groups := map[pacedKey]int{}
	for _, q := range qps {
		if len(q.resolution.Drawn) == 0 {
			continue
		}
		if !q.takesPart() {
			set.dismiss(q, q.resolution.Idle())
			continue
		}
		if q.member == nil {
			q.member = &member{}
			set.changes.due.add(dueMark)
		}

		route := routes.of(q.resolution)
		if !q.resolution.Class().Pacer {
			set.addOwnShaper(q, route, rewritten)
			continue
		}
		key := pacedKey{q.pid, routes.canonical(route)}
		at, known := groups[key]
		if !known {
			at = len(paced)
			groups[key] = at
			paced = append(paced, pacedGroup{pid: q.pid, route: route})
		}
		paced[at].add(q, route)
	}
	set.addBuckets(paced, rewritten)
}

// takesPart reports whether a QP with budgets has a share of them. It has while it can be shaped, and can send or is about to.
func (q *qp) takesPart() bool {
	joining := q.member != nil && q.member.joinBy != 0
	return (joining || q.traits().Active(q.state)) && q.refusal != noShaper
}

// dismiss takes a QP out of its budgets.
func (set *shaperSet) dismiss(q *qp, allotment budget.Allotment) {
	q.member = nil
	update(set.changes, &q.allotment, allotment)
	update(set.changes, &q.place, place{})
}

// addOwnShaper adds a QP whose own limit carries its share.
func (set *shaperSet) addOwnShaper(q *qp, route *budget.Route, rewritten bool) {
	s := q.member.shaper
	if s == nil || s.isBucket() {
		s = newShaper([]*qp{q}, q.mayHold(), rewritten)
		s.limit = q.inForce().Rate()
		q.member.shaper = s
	}
	s.route = route
	set.all = append(set.all, s)
}

// newShaper guesses at a want until there are measurements. held is the limit that it has, or 0.
func newShaper(qps []*qp, held rdma.Kbps, rewritten bool) *shaper {
	s := &shaper{qps: qps}
	first := qps[0]
	hasShare := slices.ContainsFunc(first.resolution.Drawn, func(v *rules.Verdict) bool { return v.Policy.Name == first.Policy })
	switch {
	case first.member.joinBy != 0:
		// It has yet to send, so it stays a budget.Newcomer.
	case held != 0 && hasShare:
		// An earlier agent gave it its share, which is the best guess there is.
		s.allotment.Share = uint32(held)
		s.demand = budget.Wanting(held)
	case rewritten:
		s.demand = budget.Wanting(budget.Hungry)
	}
	return s
}

// pacedGroup is the QPs that are to share one bucket.
type pacedGroup struct {
	pid    uint32
	route  *budget.Route
	qps    []*qp
	number uint32
}

// pacedKey is what the QPs of one bucket have in common.
type pacedKey struct {
	pid   uint32
	route *budget.Route
}

func (g *pacedGroup) add(q *qp, route *budget.Route) {
	g.qps = append(g.qps, q)
	if route.TableSlots != 0 { // the share will take an entry of the rate table
		g.route = route
	}
}

// addBuckets gives each group its bucket, which keeps its demand for as long as it keeps its number.
func (set *shaperSet) addBuckets(groups []pacedGroup, rewritten bool) {
	numberBuckets(groups)
	earlier := set.buckets
	set.buckets = make(map[bucketName]*shaper, len(groups))
	for _, group := range groups {
		name := bucketName{group.pid, group.number}
		s := earlier[name]
		if s == nil {
			held := heldIn(group.number, group.qps).inside
			s = newShaper(group.qps, held, rewritten)
			s.number = group.number
			s.limit = held
		}
		s.qps = group.qps
		s.route = group.route
		s.showsWaits = !slices.ContainsFunc(group.qps, (*qp).waitsUnseen)
		for _, q := range group.qps {
			q.member.shaper = s
		}
		set.buckets[name] = s
		set.all = append(set.all, s)
	}
}

// waitsUnseen reports whether the QP's own limit has its share too, and may hold work back where the bucket has not.
func (q *qp) waitsUnseen() bool {
	_, limit := q.resolution.Carried(q.allotment)
	return q.traits().Mechanism == policy.Hardware || limit.MaxBurstBytes != 0
}

// numberBuckets lets a group stay in a bucket that one of its QPs has, so that a change of budgets seldom moves any.
func numberBuckets(groups []pacedGroup) {
	taken := map[bucketName]bool{}
	occupied := map[bucketName]bool{}
	for i := range groups {
		group := &groups[i]
		for _, q := range group.qps {
			name := bucketName{group.pid, cmp.Or(q.place.Shaper, q.sharing.Shaper)}
			if group.number == 0 && name.number != 0 && !taken[name] {
				group.number = name.number
				taken[name] = true
			}
			occupied[bucketName{group.pid, q.sharing.Shaper}] = true
		}
	}
	for i := range groups {
		group := &groups[i]
		for number := uint32(1); group.number == 0; number++ {
			if name := (bucketName{group.pid, number}); !taken[name] && !occupied[name] {
				group.number = number
				taken[name] = true
			}
		}
	}
}
