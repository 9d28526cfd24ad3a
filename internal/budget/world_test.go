package budget

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"testing"

	"qpacer/rdma"
)

// This file is a fleet in memory: a server and hosts, whose messages arrive in order but at any time.

type push struct {
	specs  []*spec
	grants Grants
}

type report struct {
	specs []*spec
	bid   Bid
	qps   []simQP
}

type simHost struct {
	name   string
	world  *world
	state  Host
	specs  []*spec
	qps    []*simQP
	routes map[string]*Route
	down   []push
	up     []report
	// outdated is set for an agent that knows no standard reserve.
	outdated bool

	// The rest is what the server knows.
	record
	told *push
}

type record struct {
	grantRecord          *GrantRecord
	last                 report
	presence             Presence
	unheard, maintenance bool
}

type world struct {
	t          testing.TB
	specs      []*spec
	hosts      []*simHost
	databaseID string
	modifies   int
	// budgeted is set if there is a fleet budget, or during a write if there was one before.
	budgeted bool
	// restarts counts those of the database.
	restarts int
	// rewrites counts the grant records that were stored.
	rewrites int
	// afterModify runs after each change of a limit.
	afterModify func()
	// rebalanced is what the last rebalance was given.
	rebalanced *Fleet
}

func newWorld(t testing.TB, hosts ...[]*simQP) *world {
	w := &world{t: t, databaseID: "first"}
	for _, qps := range hosts {
		w.addHost(qps)
	}
	w.settle()
	return w
}

func (w *world) addHost(qps []*simQP) *simHost {
	h := &simHost{name: fmt.Sprint("h", len(w.hosts)), world: w, qps: qps, record: record{grantRecord: &GrantRecord{}, presence: Listening}}
	w.hosts = append(w.hosts, h)
	h.resolve()
	h.divide()
	return h
}

func repeat(n int, qp func() *simQP) (qps []*simQP) {
	for range n {
		qps = append(qps, qp())
	}
	return qps
}

func (h *simHost) resolve() {
	h.routes = map[string]*Route{}
	for _, q := range h.qps {
		if q.route == nil || len(q.route.Draws) == 0 {
			q.want = Hungry
		}
		h.route(q)
	}
}

func (h *simHost) route(q *simQP) {
	route := routeOf(h.specs, q)
	key := fmt.Sprint(route)
	if h.routes[key] == nil {
		h.routes[key] = route
	}
	q.route = h.routes[key]
	if len(route.Draws) == 0 {
		q.limit = 0
		q.allotment = Allotment{}
	}
}

// divide sets limits until the host has done all that it can, and then reports. A QP with no limit waits for room.
func (h *simHost) divide() {
	shapes := map[string]uint64{}
	for _, s := range h.specs {
		shapes[s.Name] = s.Shape
	}
	members := slices.DeleteFunc(slices.Clone(h.qps), func(q *simQP) bool { return len(q.route.Draws) == 0 })
	qps := make([]QP, len(members))
	for round := 0; ; round++ {
		for i, q := range members {
			qps[i] = QP{Route: q.route, Claim: Claim{Floor: q.floor, Want: q.want, Ceiling: q.ceiling}, Held: q.limit, Sent: q.sent(), Allotment: q.allotment}
		}
		bid := h.state.Divide(qps)
		bid.Shapes = shapes
		before := h.world.modifies
		for _, waiting := range []bool{false, true} {
			for i, q := range members {
				if (qps[i].Waiting && q.limit == 0) == waiting && (!waiting || before == h.world.modifies) {
					q.fair = qps[i].Fair
					h.set(q, qps[i].Allotment)
				}
			}
		}
		if before == h.world.modifies {
			h.report(bid)
			return
		}
		if round > 8 {
			h.world.t.Fatalf("%s never stops changing its limits", h.name)
		}
	}
}

func (h *simHost) set(q *simQP, allotment Allotment) {
	q.allotment = allotment
	if q.limit != rdma.Kbps(allotment.Share) {
		q.limit = rdma.Kbps(allotment.Share)
		h.world.modifies++
		if h.world.afterModify != nil {
			h.world.afterModify()
		}
	}
}

func (h *simHost) report(bid Bid) {
	if err := bid.Check(func(string) bool { return true }); err != nil {
		h.world.t.Fatalf("%s's bid is refused: %v", h.name, err)
	}
	r := report{specs: h.specs, bid: bid, qps: make([]simQP, len(h.qps))}
	for i, q := range h.qps {
		r.qps[i] = *q
	}
	h.up = append(h.up, r)
}

func (h *simHost) join(q *simQP) {
	q.want = Newcomer
	h.qps = append(h.qps, q)
	h.route(q)
	h.divide()
}

func (h *simHost) leave(i int) {
	h.qps = slices.Delete(h.qps, i, i+1)
	h.divide()
}

// measure is what a host does twice in an interval.
func (h *simHost) measure(endsInterval bool) {
	for _, q := range h.qps {
		if q.limit != 0 {
			q.want = Want(q.want, q.sent(), q.limit)
			q.judged = q.sent()
		}
	}
	if endsInterval {
		h.state.EndInterval()
	}
	h.divide()
}

// receive and confirm deliver one message, if there is one and the host is not cut off.
func (h *simHost) receive() bool {
	if len(h.down) == 0 || h.presence != Listening {
		return false
	}
	p := h.down[0]
	h.down = h.down[1:]
	h.state.Receive(p.grants)
	if !slices.Equal(h.specs, p.specs) {
		h.specs = p.specs
		h.resolve()
	}
	h.divide()
	return true
}

func (h *simHost) confirm() bool {
	if len(h.up) == 0 || h.presence != Listening {
		return false
	}
	h.last = h.up[0]
	h.up = h.up[1:]
	return true
}

// reboot loses the host's limits and all that its agent knew.
func (h *simHost) reboot() {
	h.cutOff()
	h.state = Host{}
	h.specs = nil
	h.resolve()
}

// restart is a reboot after which the agent has its policies and grants. Its QPs are new, and may come after its first report.
func (h *simHost) restart(reportsFirst bool) {
	qps := h.qps
	h.cutOff()
	h.state = Host{Grants: h.state.Grants}
	h.qps = nil
	for _, q := range qps {
		q.limit = 0
		q.allotment = Allotment{}
	}
	if reportsFirst {
		h.reconnect()
	}
	for _, q := range qps {
		h.join(q)
	}
}

func (h *simHost) cutOff() { h.drain(h.maintenance, false) }

func (h *simHost) drain(maintenance, connected bool) {
	h.maintenance = maintenance
	if connected {
		return
	}
	h.presence = Away
	h.down = nil
	h.told = nil
	if maintenance {
		h.presence = Drained
	}
}

func (h *simHost) reconnect() {
	h.presence = Listening
	h.unheard = false
	h.up = nil
	h.divide()
	h.confirm()
	h.tell()
}

func (h *simHost) tell() {
	p := push{h.world.specs, h.grantRecord.Grants(h.world.databaseID)}
	if h.presence == Listening && (h.told == nil || h.told.grants.Serial != p.grants.Serial || !slices.Equal(h.told.specs, p.specs)) {
		h.told = &p
		h.down = append(h.down, p)
	}
}

func (w *world) fleet() *Fleet {
	f := &Fleet{Budgets: map[string]*Terms{}, DatabaseID: w.databaseID, Incarnation: fmt.Sprint(w.restarts)}
	f.TenantOf = func(name string) string { return name[:max(strings.Index(name, ":"), 0)] }
	var terms []*Terms
	for _, s := range w.specs {
		f.Budgets[s.Name] = &s.Terms
		terms = append(terms, &s.Terms)
	}
	for _, h := range w.hosts {
		f.Hosts = append(f.Hosts, Bidder{
			Name: h.name, Presence: h.presence, Unheard: h.unheard, Budgeted: w.budgeted,
			Relabelled: !slices.Equal(h.last.specs, w.specs), GrantRecord: h.grantRecord, Bid: new(h.last.bid),
			Budgets: terms, KnowsStandardReserve: !h.outdated, QPs: len(h.last.qps), Floor: h.floor(), Members: h.members,
			HasDevice: func(name string) bool { return !strings.HasPrefix(name, "invented") },
		})
	}
	return f
}

func (h *simHost) floor() rdma.Kbps {
	floor := 8 * rdma.Mbps
	for _, q := range h.last.qps {
		floor = max(floor, q.floor)
	}
	return floor
}

func (h *simHost) members() (members []Member) {
	for _, q := range h.last.qps {
		m := Member{Route: routeOf(h.world.specs, &q), Claim: Claim{Floor: q.floor, Ceiling: q.ceiling}, Limit: q.limit, QPs: 1}
		for _, draw := range q.route.Draws {
			m.Drew = append(m.Drew, draw.Terms.Name)
		}
		members = append(members, m)
	}
	return members
}

func (w *world) rebalance(written ...string) bool {
	f := w.fleet()
	f.Earlier = w.rebalanced
	changed := f.Rebalance(written...)
	f.Earlier = nil
	w.rebalanced = f
	w.rewrites += len(changed)
	for _, h := range w.hosts {
		h.grantRecord = cmp.Or(changed[h.name], h.grantRecord)
		h.tell()
	}
	return len(changed) > 0
}

// write replaces the policies, and delivers nothing.
func (w *world) write(specs ...*spec) {
	var written []string
	for _, s := range specs {
		if !slices.Contains(w.specs, s) {
			shape := fnv.New64()
			_, _ = fmt.Fprint(shape, s.Fleet, s.selector, s.Per, s.ShareBy)
			s.Shape = shape.Sum64()
			s.Everywhere = s.Fleet && s.Per == ""
			written = append(written, s.Name)
		}
	}
	w.budgeted = slices.ContainsFunc(w.specs, func(s *spec) bool { return s.Fleet })
	w.specs = slices.SortedFunc(slices.Values(specs), func(a, b *spec) int { return strings.Compare(a.Name, b.Name) })
	w.rebalance(written...)
	w.budgeted = slices.ContainsFunc(w.specs, func(s *spec) bool { return s.Fleet })
}

func (w *world) apply(specs ...*spec) {
	w.write(specs...)
	w.settle()
}

// settle delivers everything until nothing changes, and returns how many round trips that took.
func (w *world) settle() (trips int) {
	for ; ; trips++ {
		for _, h := range w.hosts {
			for h.receive() || h.confirm() {
			}
		}
		if !w.rebalance() {
			w.checkNothingWasLeftOut()
			return trips
		}
		if trips > 12 {
			w.t.Fatal("the grants never settle")
		}
	}
}

// checkNothingWasLeftOut fails if a rebalance of all budgets would move a grant that those of the changed ones have not.
func (w *world) checkNothingWasLeftOut() {
	for host, grantRecord := range w.fleet().Rebalance() {
		w.t.Fatalf("a whole rebalance gives %s %+v\n%s", host, grantRecord, w)
	}
}

// glimpse is what hosts do several times a second.
func (w *world) glimpse() {
	for _, h := range w.hosts {
		woke := false
		for _, q := range h.qps {
			if Dozes(q.want, q.judged, q.limit) && Woke(q.sent(), q.limit) {
				q.want = Hungry
				woke = true
			}
		}
		if woke {
			h.divide()
		}
	}
}

// pass lets some report intervals go by.
func (w *world) pass(intervals int) {
	for half := range 2 * intervals {
		for _, h := range w.hosts {
			h.measure(half%2 == 1)
		}
		w.settle()
	}
}

type backup struct {
	specs   []*spec
	records []record
}

func (w *world) backup() backup {
	b := backup{specs: w.specs}
	for _, h := range w.hosts {
		b.records = append(b.records, h.record)
	}
	return b
}

// restore takes the server back, and leaves every host cut off. A copied data directory keeps its databaseID.
func (w *world) restore(b backup, databaseID string) {
	w.specs = b.specs
	w.databaseID = databaseID
	w.restarts = w.restarts + 1
	for i, h := range w.hosts {
		h.record = record{grantRecord: &GrantRecord{}}
		if i < len(b.records) {
			h.record = b.records[i]
		}
		h.unheard = true
		h.cutOff()
	}
	w.rebalance()
}

func (w *world) qps() (qps []*simQP) {
	for _, h := range w.hosts {
		qps = append(qps, h.qps...)
	}
	return qps
}
