package core_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// tenancy is a host whose commands are all answered at once.
type tenancy struct {
	*testing.T
	world
	// fault says what the device does with a limit.
	fault  func(rdma.Limit) error
	orders []core.Order
}

func newTenancy(t *testing.T, driver rdma.Driver, slots *uint32, source rdma.Source, classes ...rdma.Class) *tenancy {
	device := newFake(driver, slots)
	device.description.Capabilities.RateLimit.Burst = new(driver == rdma.Mlx5)
	w := &tenancy{T: t, world: newWorld(device, source), fault: func(rdma.Limit) error { return nil }}
	w.grant = 6 * rdma.Gbps
	for _, class := range classes {
		w.create(class)
	}
	return w
}

func ofTenant(name string) rdma.Class {
	return rdma.Class{Type: rdma.RC, Labels: rdma.LabelSet("tenant=" + name)}
}

func (w *tenancy) create(class rdma.Class) {
	w.device.create(rdma.QP{QPN: uint32(len(w.device.qps) + 1), State: rdma.RTS, Class: class, Owner: rdma.Owner{PID: 1}})
	w.list()
	w.settle()
}

func (w *tenancy) settle() {
	for range 6 {
		for _, batch := range w.host.Decide(w.now).Batches {
			for i := range batch.Commands {
				command := &batch.Commands[i]
				command.Answer = w.device.perform(command, fault{err: w.fault(command.Limit)})
				w.orders = append(w.orders, *command.Order)
			}
			w.host.Answered(w.now, batch)
		}
		w.now.Elapsed += 30 * time.Millisecond
	}
}

// calmDown ends some report intervals, as a budget that has just gained or lost QPs keeps its shares only roughly fair.
func (w *tenancy) calmDown() {
	for range 2 {
		w.now.Elapsed += w.config.ReportInterval
		w.host.Measured(w.now, "d", core.Reading{}, stream.Sample{})
		w.settle()
	}
}

func (w *tenancy) put(p stream.Policy) {
	p.Revision = cmp.Or(p.Revision, w.revision+1)
	p.Level = 1
	p.Scope = cmp.Or(p.Scope, policy.ScopeQP)
	w.policies[p.Name] = p
	w.push()
	w.settle()
}

func (w *tenancy) remove(name string) {
	delete(w.policies, name)
	w.push()
	w.settle()
}

func (w *tenancy) table() *stream.QPTable {
	w.Helper()
	_, table, err := w.report()
	if err != nil {
		w.Fatal(err)
	}
	return table
}

// most is all that a QP may send, by what its device holds.
func (w *tenancy) most(qpn uint32) rdma.Kbps {
	return cmp.Or(w.device.qps[qpn].limit.Rate(), 100*rdma.Gbps)
}

// want checks a QP's limit, and some standings such as "cap enforced" or "a:own rejected below_min".
func (w *tenancy) want(qpn uint32, limit rdma.Kbps, standings ...string) {
	w.Helper()
	var got []string
	for s := range w.table().Find(qpn).Standings {
		got = append(got, fmt.Sprint(s.Policy, " ", s.Status), fmt.Sprint(s.Policy, " ", s.Status, " ", s.Reason))
	}
	if w.device.qps[qpn].limit.Rate() != limit || slices.ContainsFunc(standings, func(s string) bool { return !slices.Contains(got, s) }) {
		w.Fatalf("QP %d has %s and %q, want %s and %q", qpn, w.device.qps[qpn].limit.Rate(), got, limit, standings)
	}
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// Two hosts get the same writes of an operator and of the tenant b. Only one gets those of the tenant a.
func TestNoTenantsWriteRaisesALimitOrTouchesAnothersQPs(t *testing.T) {
	lowered := 0
	lent := 0
	for seed := range uint64(450) {
		r := rand.New(rand.NewPCG(seed, 17))
		driver := oneOf(r, rdma.BnxtRe, rdma.Mlx5, "other")
		slots := oneOf(r, nil, new(uint32(3)), new(uint32(5)), new(uint32(13)), new(uint32(64)))
		source := oneOf(r, rdma.Simulated, rdma.Simulated, rdma.Managed)
		shared := seed%3 == 0
		var classes []rdma.Class
		for range 6 {
			classes = append(classes, rdma.Class{Type: rdma.RC, Labels: oneOf[rdma.LabelSet](r, "tenant=a", "job=x,tenant=a", "tenant=b", "job=x,tenant=b", "")})
		}
		with := newTenancy(t, driver, slots, source, classes...)
		without := newTenancy(t, driver, slots, source, classes...)

		for step := range int64(30) {
			p := randomWrite(r, shared)
			p.Revision = step + 1
			deletes := r.IntN(4) == 0
			for _, w := range []*tenancy{with, without} {
				switch {
				case w == without && policy.TenantOf(p.Name) == "a":
				case deletes:
					w.remove(p.Name)
				default:
					w.put(p)
				}
				if shared {
					w.calmDown()
				}
			}
			lower, higher := compareTenancies(with, without, fmt.Sprintf("seed %d, step %d", seed, step))
			lowered = lowered + lower
			lent = lent + higher
		}
	}
	if lowered < 1000 || lent < 100 {
		t.Errorf("the writes did too little to show anything: %d limits were lowered, and %d QPs were lent more", lowered, lent)
	}
}

// randomWrite gives tenants' policies also the fields that a server would refuse. With shared, the operator has one budget.
func randomWrite(r *rand.Rand, shared bool) stream.Policy {
	p := stream.Policy{
		Name: oneOf(r, "first", "second", "a:first", "a:second", "a:third", "b:first"), Priority: oneOf[int32](r, -1, 0, 1, 1<<31-1),
		QPSelector: oneOf(r, "", "", "tenant=a", "tenant=b", "tenant!=a", "!tenant", "job=x"), Clamp: r.IntN(4) == 0,
		Kbps: oneOf(r, 0, rdma.Mbps, 100*rdma.Mbps, 300*rdma.Mbps, rdma.Gbps, 2*rdma.Gbps, 5*rdma.Gbps, 50*rdma.Gbps, 200*rdma.Gbps),
	}
	switch tenant := policy.TenantOf(p.Name); {
	case tenant != "":
		p.Scope = oneOf(r, policy.ScopeQP, policy.ScopeQP, policy.ScopeDevice, policy.ScopeFleet)
		p.Overwrite = r.IntN(12) == 0
		if r.IntN(12) == 0 && p.Kbps != 0 {
			p.MaxBurstBytes = 1 << 30
		}
	case shared && p.Name == "first":
		p.Scope = policy.ScopeDevice
		p.Kbps = 6 * rdma.Gbps
		p.Overwrite = true
	case shared:
		p.Clamp = true
		p.Overwrite = true
	default:
		p.Overwrite = r.IntN(3) > 0
		if p.Kbps != 0 {
			p.MaxBurstBytes = oneOf[uint32](r, 0, 0, 4096)
		}
	}
	return p
}

// compareTenancies counts the QPs that the tenant a has lowered, and those that a shared budget has lent more.
func compareTenancies(with, without *tenancy, when string) (lowered, lent int) {
	got := with.table()
	base := without.table()
	var inShared, inOwn, wasInOwn rdma.Kbps
	for _, q := range with.device.sorted() {
		is := got.Find(q.QPN)
		was := base.Find(q.QPN)
		has := with.most(q.QPN)
		had := without.most(q.QPN)
		fail := func(what string) {
			with.Fatalf("%s: QP %d (%s) %s\nwith a    %s %+v %+v\nwithout a %s %+v %+v\n%+v", when, q.QPN, q.Labels, what, has, is.Shaper, is.Others, had, was.Shaper, was.Others, with.policies)
		}
		shares := slices.Contains(was.Shaper.Budgets, "first") && was.Shaper.AppliedKbps != 0
		switch burst := without.device.qps[q.QPN].limit.MaxBurstBytes; {
		case with.policies["first"].Scope == policy.ScopeDevice && slices.Contains(was.Shaper.Budgets, "b:first"):
			// What one of b's QPs is lent, b's own budget may take from another, so only their sum tells.
			inOwn = inOwn + is.Shaper.AppliedKbps
			wasInOwn = wasInOwn + was.Shaper.AppliedKbps
		case shares && has > had:
			lent++
		case has > had:
			fail("is raised")
		case q.Tenant() != "a" && (!shares && has != had || has < had*9/10): // shares that are nearly right are left alone
			fail("is another's, and is lowered")
		case q.limit.MaxBurstBytes > 4096 || was.Shaper.Status == policy.Enforced && q.limit.MaxBurstBytes != burst:
			fail("has another burst")
		case has < had:
			lowered++
		}
		if shares {
			inShared += has
		}
		standings := slices.Collect(is.Standings)
		for s := range was.Standings {
			if !slices.ContainsFunc(standings, func(now policy.Standing) bool { return now.Policy == s.Policy && now.Status == s.Status }) {
				fail("fares otherwise under " + s.Policy)
			}
			if p := with.policies[s.Policy]; s.Status == policy.Enforced && has > max(p.Kbps, 8*rdma.Mbps) {
				fail("is above " + s.Policy)
			}
		}
	}
	if inShared > 6*rdma.Gbps || inOwn < wasInOwn*9/10 {
		with.Fatalf("%s: the shared budget has %s in force, and b's own %s where it would have %s", when, inShared, inOwn, wasInOwn)
	}
	return lowered, lent
}

func TestATenantsLimitThatTheDeviceRefusesLeavesTheOperatorsInForce(t *testing.T) {
	w := newTenancy(t, rdma.BnxtRe, new(uint32(64)), rdma.Simulated, ofTenant("a"))
	w.fault = func(limit rdma.Limit) error {
		if limit.Rate() < 20*rdma.Mbps {
			return rdma.EINVAL
		}
		return nil
	}
	w.put(stream.Policy{Name: "a:own", Kbps: 10 * rdma.Mbps})
	w.put(stream.Policy{Name: "cap", Kbps: rdma.Gbps})
	w.want(1, rdma.Gbps, "cap enforced", "a:own rejected below_min")
	w.create(ofTenant("a"))
	w.want(2, rdma.Gbps, "cap enforced", "a:own rejected below_min")
	w.put(stream.Policy{Name: "a:own", Kbps: 30 * rdma.Mbps})
	w.want(1, 30*rdma.Mbps, "cap enforced", "a:own enforced")
}

func TestATenantsLimitThatGoesUnansweredDegradesNoCapThatHolds(t *testing.T) {
	w := newTenancy(t, rdma.Mlx5, new(uint32(64)), rdma.Simulated, ofTenant("a"))
	w.put(stream.Policy{Name: "cap", Kbps: 2 * rdma.Gbps})
	w.fault = func(rdma.Limit) error { return rdma.EIO }
	w.put(stream.Policy{Name: "a:own", Kbps: 100 * rdma.Mbps})
	w.want(1, 2*rdma.Gbps, "cap enforced", "a:own pending device_error")
	w.put(stream.Policy{Name: "cap", Kbps: rdma.Gbps})
	w.want(1, 2*rdma.Gbps, "cap pending device_error")
}

func TestATenantCannotShedTheLimitThatARefusedChangeKept(t *testing.T) {
	w := newTenancy(t, rdma.BnxtRe, new(uint32(64)), rdma.Simulated, ofTenant("a"))
	w.put(stream.Policy{Name: "cap", Kbps: rdma.Gbps})
	w.put(stream.Policy{Name: "cap", Kbps: rdma.Mbps})
	w.put(stream.Policy{Name: "a:own", Kbps: 5 * rdma.Gbps})
	w.want(1, rdma.Gbps, "cap rejected below_min", "a:own rejected operator_failing")
	w.remove("a:own")
	w.want(1, rdma.Gbps)
}

func TestATenantsBudgetsGiveWayToTheOperators(t *testing.T) {
	w := newTenancy(t, "other", nil, rdma.Simulated, ofTenant("a"))
	for i := range 16 {
		w.put(stream.Policy{Name: fmt.Sprint("a:", i), Kbps: 50 * rdma.Gbps, Scope: policy.ScopeDevice, Priority: 9})
	}
	w.put(stream.Policy{Name: "budget", Kbps: rdma.Gbps, Scope: policy.ScopeDevice})
	w.want(1, rdma.Gbps, "budget enforced", "a:15 rejected too_many_budgets")
}

func TestTenantsTakeSlotsOnlyWhileTheDeviceHasPlenty(t *testing.T) {
	for driver, kept := range map[rdma.Driver]rdma.Kbps{rdma.BnxtRe: rdma.Gbps, rdma.Mlx5: 0} {
		w := newTenancy(t, driver, new(uint32(5)), rdma.Simulated, ofTenant("a"), ofTenant("b"))
		w.put(stream.Policy{Name: "a:own", Kbps: rdma.Gbps})
		w.want(1, rdma.Gbps, "a:own enforced")
		w.create(ofTenant("a"))
		w.want(3, 0, "a:own rejected slots_reserved")
		w.want(1, kept) // a table's entry is given back, and a shaper cannot be
	}

	w := newTenancy(t, rdma.BnxtRe, nil, rdma.Simulated, ofTenant("a"))
	w.put(stream.Policy{Name: "a:own", Kbps: rdma.Gbps})
	w.want(1, 0, "a:own rejected slots_reserved")
	w.put(stream.Policy{Name: "cap", Kbps: 50 * rdma.Gbps})
	w.want(1, rdma.Gbps, "cap enforced", "a:own enforced")
}

func TestAPacerDoesNotEndAnOperatorsLimitWithATenants(t *testing.T) {
	w := newTenancy(t, "other", nil, rdma.Managed, rdma.Class{Type: rdma.UD, Pacer: true, Labels: "tenant=a"})
	life := func() time.Duration { return w.orders[len(w.orders)-1].Life.Round(time.Hour) }
	w.put(stream.Policy{Name: "a:own", Kbps: rdma.Gbps, ExpiresAt: new(databaseEpoch.Add(time.Hour))})
	alone := life()
	w.put(stream.Policy{Name: "cap", Kbps: 2 * rdma.Gbps, ExpiresAt: new(databaseEpoch.Add(3 * time.Hour))})
	underLonger := life()
	w.put(stream.Policy{Name: "cap", Kbps: 2 * rdma.Gbps})
	if alone != time.Hour || underLonger != 3*time.Hour || life() != 0 {
		t.Errorf("the limit lives for %s alone, %s under a longer cap, and %s under a lasting one", alone, underLonger, life())
	}
}

func TestATenantsManyPoliciesLeaveRoomInTheTotals(t *testing.T) {
	c := newCounter(t)
	c.device.create(rdma.QP{QPN: 1, State: rdma.RTS, Class: rdma.Class{Type: rdma.RC, Pacer: true, Labels: "tenant=a"}})
	c.device.description.Capabilities.RateLimit = &rdma.RateLimit{}
	c.host.Discovered(c.now, []rdma.Device{c.device.description})
	c.run("list")
	for round := range 80 {
		clear(c.policies)
		for i := range 16 {
			name := fmt.Sprintf("a:%d-%d", round, i)
			c.policies[name] = stream.Policy{Name: name, Revision: 1, Level: 1, Kbps: rdma.Gbps, Scope: policy.ScopeDevice}
		}
		c.push()
		c.settle()
		for range 2 {
			c.send(time.Second)
			c.host.Gauged("d", core.Reading{Moment: core.Moment{Before: c.now.Elapsed, After: c.now.Elapsed}, Counts: []rdma.QPBytes{c.device.qps[1].bytes}}, false)
		}
	}
	if lines := len(c.read().Lines); lines < 100 || lines > stream.MaxTotals/4 {
		t.Errorf("the totals have %d lines", lines)
	}
}
