package budget

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"qpacer/rdma"
)

const gbps = rdma.Gbps

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func between(random *rand.Rand, low, high rdma.Kbps) rdma.Kbps {
	return low + rdma.Kbps(random.Uint64N(uint64(high-low+1)))
}

func randomQP(random *rand.Rand, host int, driver func(string, rdma.Kbps) *simQP) *simQP {
	q := driver(fmt.Sprintf("host=h%d,rack=r%d,device=%s,tenant=%s,%s", host, host/2, pick(random, "d0", "d1"), pick(random, "a", "b", "c"), pick(random, "", "job=x", "job=y")),
		pick(random, busy, busy, 0, between(random, gbps/2, 12*gbps)))
	if random.IntN(5) == 0 {
		q.ceiling = between(random, gbps, 10*gbps)
	}
	return q
}

func randomWorld(t *testing.T, random *rand.Rand) *world {
	hosts := make([][]*simQP, 1+random.IntN(6))
	driver := pick(random, bnxt, mlx5)
	for i := range hosts {
		hosts[i] = repeat(random.IntN(7), func() *simQP { return randomQP(random, i, driver) })
	}
	return newWorld(t, hosts...)
}

func randomSpec(random *rand.Rand, name string, sharers bool) *spec {
	s := pick(random, fleetBudget, fleetBudget, deviceBudget)(name, between(random, 5*gbps, 80*gbps)).each(pick(random, "", "", "rack", "tenant", "job"))
	s = pick(random, s, s, s.of("tenant", "a"), s.of("job", "x"), s.of("rack", "r0"))
	if sharers {
		s = s.by(pick(random, "tenant", "tenant", "job"), map[string]Entitlement{
			"x": {Weight: pick(random, 1.0, 4), Guarantee: pick(random, 0, s.Rate/8)},
			"a": {Weight: pick(random, 0.5, 1, 3), Guarantee: pick(random, 0, s.Rate/2)},
			"b": {Weight: pick(random, 1.0, 2), Guarantee: pick(random, 0, s.Rate/3)},
		})
	}
	return s
}

// checkAgainstNaive allows for the 2.5% of headroom that each satisfied QP holds and does not send.
func (w *world) checkAgainstNaive(seed uint64) {
	w.t.Helper()
	offered := map[*simQP]rdma.Kbps{}
	for _, q := range w.qps() {
		offered[q] = q.offered
		q.offered = q.offered * 1025 / 1000
	}
	exact := w.naive()
	for i, q := range w.qps() {
		q.offered = offered[q]
		if want := min(exact[q], q.offered); q.limit != 0 && !near(q.sent(), want, 5) && max(q.sent(), want)-min(q.sent(), want) > 2*drop {
			w.t.Fatalf("seed %d: QP %d %v sends %s, and the naive allocator gives it %s\n%s", seed, i, q.labels, q.sent(), want, w)
		}
	}
}

func TestOverlappingBudgetsAgreeWithANaiveAllocator(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		w := randomWorld(t, random)
		var specs []*spec
		for i := range 1 + random.IntN(5) {
			specs = append(specs, randomSpec(random, fmt.Sprint("b", i), false))
		}
		w.apply(specs...)
		w.pass(3)
		w.checkSums()
		w.checkAgainstNaive(seed)
	}
}

func TestWeightsAndGuaranteesAgreeWithANaiveAllocator(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 2))
		w := randomWorld(t, random)
		shared := randomSpec(random, "shared", true)
		shared.selector = nil
		shared.ShareBy = "tenant"
		// A ceiling for one tenant is another budget.
		w.apply(shared, deviceBudget("ceiling", between(random, gbps, 20*gbps)).of("tenant", "c").each(shared.Per))
		w.pass(3)
		w.checkSums()
		w.checkAgainstNaive(seed)
	}
}

// Several budgets with sharers have no single right answer, as their weights may disagree. In every
// right one, a QP that wants more has a full pool in which nobody has a better claim to it.
func TestEveryQPThatWantsMoreHasABottleneck(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 3))
		w := randomWorld(t, random)
		var specs []*spec
		for i := range 1 + random.IntN(5) {
			specs = append(specs, randomSpec(random, fmt.Sprint("b", i), random.IntN(3) > 0))
		}
		w.apply(specs...)
		w.pass(4)
		w.checkSums()
		bottlenecked := map[*simQP]bool{}
		for at, qps := range w.pools() {
			for _, q := range qps {
				bottlenecked[q] = bottlenecked[q] || isBottleneck(w.spec(at.Budget), qps, q)
			}
		}
		for q, is := range bottlenecked {
			if !is && q.limit < min(q.offered, q.ceiling)*95/100 {
				t.Fatalf("seed %d: nothing justifies holding %v to %s\n%s", seed, q.labels, q.limit, w)
			}
		}
		before := w.modifies
		w.pass(2)
		if w.modifies != before {
			t.Fatalf("seed %d: steady demand caused %d modifies", seed, w.modifies-before)
		}
	}
}

// sharersOf returns the QP's draws on budgets with sharers. Only QPs that have the same ones are due the same.
func sharersOf(q *simQP) []Draw {
	draws := slices.DeleteFunc(slices.Clone(q.route.Draws), func(d Draw) bool { return d.Terms.ShareBy == "" })
	for i, draw := range draws {
		if !draw.Terms.Fleet {
			draws[i].Value += q.labels["host"] + q.route.Device
		}
	}
	return draws
}

func isBottleneck(s *spec, qps []*simQP, q *simQP) bool {
	got := map[string]float64{}
	mine := q.labels[s.ShareBy]
	for _, other := range qps {
		got[other.labels[s.ShareBy]] += float64(other.limit)
		if slices.Equal(sharersOf(other), sharersOf(q)) && other.limit > q.limit*105/100 {
			return false
		}
	}
	tide := func(name string, margin float64) float64 {
		e := s.entitlement(name)
		return (got[name]*margin - float64(e.Guarantee)) / e.Weight
	}
	for name := range got {
		if tide(name, 0.96) > math.Max(tide(mine, 1.04), 0) {
			return false
		}
	}
	return limits(qps) >= s.Rate*97/100
}

func TestAddingABudgetNeverTakesAnotherPastItsRate(t *testing.T) {
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 4))
		w := randomWorld(t, random)
		var specs []*spec
		for i := range 5 {
			// The earlier budgets hold at every instant, and the new one once it has arrived.
			earlier := &world{t: t, specs: w.specs, hosts: w.hosts}
			w.afterModify = earlier.checkSums
			specs = append(specs, randomSpec(random, fmt.Sprint("b", i), random.IntN(2) == 0))
			w.apply(specs...)
			w.afterModify = w.checkSums
			w.pass(1)
		}
	}
}

func TestADeviceBudgetDoesNotFreeQPsFromAFleetBudget(t *testing.T) {
	var hosts [][]*simQP
	for i := range 8 {
		hosts = append(hosts, []*simQP{bnxt(fmt.Sprint("near=", i < 6), busy)})
	}
	w := newWorld(t, hosts...)
	w.apply(fleetBudget("tenant", 100*gbps), deviceBudget("link", 50*gbps).of("near", "true"))
	expect(t, w.qps(), 12.5)
}

func TestOpeningMoreQPsWinsASharerNothing(t *testing.T) {
	w := newWorld(t, repeat(9, func() *simQP { return bnxt("tenant=many", busy) }), []*simQP{bnxt("tenant=one", busy), bnxt("", busy)})
	w.apply(fleetBudget("spine", 27*gbps).by("tenant", nil))
	expect(t, w.hosts[0].qps, 1)
	expect(t, w.hosts[1].qps, 9)
}

func TestTheBindingBudgetIsNamed(t *testing.T) {
	// The rack's pool is full, and the first host's grant of it is just what its tenant's own budget allows.
	w := newWorld(t, []*simQP{bnxt("tenant=a", busy)}, []*simQP{bnxt("tenant=b", busy), bnxt("tenant=c,device=e", busy)})
	w.apply(fleetBudget("rack", 30*gbps), fleetBudget("tenant", 4*gbps).of("tenant", "a"), deviceBudget("wire", 6*gbps).of("tenant", "c"))
	w.pass(1)
	expect(t, w.qps(), 4, 20, 6)
	for i, want := range []string{"tenant", "rack", "wire"} {
		if q := w.qps()[i]; q.route.Draws[q.allotment.Binding].Terms.Name != want {
			t.Errorf("QP %d is bound by %s, want %s", i, q.route.Draws[q.allotment.Binding].Terms.Name, want)
		}
	}
}

func TestBusyQPsGetEqualSharesWhateverIsBesideThem(t *testing.T) {
	modest := repeat(100, func() *simQP { return bnxt("", 850*rdma.Mbps) })
	w := newWorld(t, append([]*simQP{bnxt("", busy)}, modest...), append([]*simQP{bnxt("", busy)}, repeat(100, func() *simQP { return bnxt("", 0) })...), []*simQP{bnxt("", busy)})
	w.apply(fleetBudget("b", 100*gbps))
	for step := range rdma.Kbps(20) {
		for _, q := range modest {
			q.offered = 850*rdma.Mbps + step*rdma.Mbps
		}
		w.pass(2)
		shares := []rdma.Kbps{w.hosts[0].qps[0].limit, w.hosts[1].qps[0].limit, w.hosts[2].qps[0].limit}
		if slices.Min(shares)*100 < slices.Max(shares)*97 {
			t.Fatalf("step %d: the busy QPs get %v", step, shares)
		}
	}
}

func TestARateTableIsNeverMoreThanHalfFull(t *testing.T) {
	for _, c := range []struct{ slots, tenants, levels, usedPercent int }{{127, 1, 16, 95}, {127, 30, 45, 95}, {127, 100, 63, 90}, {9, 6, 4, 50}, {1, 2, 1, 1}} {
		var qps []*simQP
		weights := map[string]Entitlement{}
		for i := range 200 {
			q := mlx5(fmt.Sprint("tenant=t", i%c.tenants), rdma.Kbps(i*i+100)*rdma.Mbps/20)
			q.slots = c.slots
			qps = append(qps, q)
			weights[q.labels["tenant"]] = Entitlement{Weight: 1 + float64(i%c.tenants)/10}
		}
		w := newWorld(t, qps)
		w.apply(deviceBudget("b", 60*gbps).by("tenant", weights))
		w.pass(8)
		var sent rdma.Kbps
		for _, q := range qps {
			sent += q.sent()
		}
		before := w.modifies
		w.pass(2)
		w.checkSums()
		if w.mostLevels() > c.levels || sent < 60*gbps*rdma.Kbps(c.usedPercent)/100 || w.modifies != before {
			t.Errorf("%+v: %d levels, %s sent, and %d modifies under steady demand", c, w.mostLevels(), sent, w.modifies-before)
		}
	}
}

func TestTheManualsExamples(t *testing.T) {
	ample := func(text string) *simQP { q := bnxt(text, rdma.Tbps); q.ceiling = rdma.Tbps; return q }
	t.Run("a team in an organisation", func(t *testing.T) {
		w := newWorld(t, []*simQP{ample("team=vision")}, []*simQP{ample("team=speech")})
		w.apply(fleetBudget("research", 400*gbps).by("team", nil), fleetBudget("vision", 100*gbps).of("team", "vision"))
		expect(t, w.qps(), 100, 300)
		for _, team := range []string{"a", "b", "c"} {
			w.hosts[1].join(ample("team=" + team))
		}
		w.pass(3)
		expect(t, w.qps(), 80)
	})
	t.Run("a rack's uplink", func(t *testing.T) {
		llm := ample("rack=r1,tenant=llm")
		etl := ample("rack=r1,tenant=etl")
		w := newWorld(t, []*simQP{llm}, []*simQP{etl, ample("rack=r1,tenant=batch")}, []*simQP{ample("rack=r2,tenant=etl")})
		w.apply(fleetBudget("uplinks", 800*gbps).each("rack").by("tenant", map[string]Entitlement{"llm": {Weight: 2, Guarantee: 200 * gbps}}))
		expect(t, w.qps(), 500, 150, 150, 800)
		etl.offered = 60 * gbps
		w.pass(2)
		expect(t, w.qps(), 560, 61, 180, 800)
		llm.offered = 0
		etl.offered = rdma.Tbps
		w.pass(2)
		expect(t, w.qps()[1:], 400, 400, 800)
	})
}

func TestFairIsWhatAQPWouldGetIfAllWereBusy(t *testing.T) {
	for name, place := range placements {
		t.Run(name, func(t *testing.T) {
			llm := idleQPs(2, "tenant=llm")
			etl := busyQPs(5, "tenant=etl")
			w := newWorld(t, place(llm, etl)...)
			w.apply(fleetBudget("b", 100*gbps).by("tenant", llmFirst), deviceBudget("wide", 400*gbps))
			w.pass(2)
			for _, q := range w.qps() {
				exact := map[string]rdma.Kbps{"llm": 37500 * rdma.Mbps, "etl": 5 * gbps}[q.labels["tenant"]]
				if q.fair > exact || q.fair < exact*2/3 {
					t.Errorf("%v: got %s, want up to %s", q.labels, q.fair, exact)
				}
			}
		})
	}
}
