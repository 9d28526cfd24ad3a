package budget

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"qpacer/rdma"
)

func idleQPs(n int, labels string) []*simQP {
	return repeat(n, func() *simQP { return bnxt(labels, 0) })
}

// withFloor gives QPs another minimum, so that a few stand for thousands.
func withFloor(floor rdma.Kbps, qps []*simQP) []*simQP {
	for _, q := range qps {
		q.floor = floor
	}
	return qps
}

func expectTooSmall(t *testing.T, qps []*simQP, want DrawSet) {
	t.Helper()
	for _, q := range qps {
		if a := q.allotment; a.TooSmall != want || a.Ungranted != 0 || want != 0 && q.limit != q.floor {
			t.Fatalf("%v has %+v, want TooSmall %b", q.labels, a, want)
		}
	}
}

var llmFirst = map[string]Entitlement{"llm": {Weight: 1, Guarantee: 50 * gbps}}

func TestASharerPaysForItsOwnMinimums(t *testing.T) {
	run := func(t *testing.T, scope func(string, rdma.Kbps) *spec, place func(...[]*simQP) [][]*simQP) {
		llm := idleQPs(1, "tenant=llm")
		crowd := idleQPs(12_000, "tenant=crowd")
		w := newWorld(t, place(llm, crowd)...)
		w.apply(scope("b", 100*gbps).by("tenant", llmFirst))
		w.pass(1)
		expectTooSmall(t, w.qps(), 0) // 96 Gbps of minimums fit while the guarantee is lent

		llm[0].offered = busy
		w.pass(2)
		expect(t, llm, 75)
		expectTooSmall(t, llm, 0)
		expectTooSmall(t, crowd, 1)
		w.checkSums()
		modifies := w.modifies
		rewrites := w.rewrites
		w.pass(1)
		if w.modifies != modifies || w.rewrites != rewrites {
			t.Errorf("steady demand caused %d modifies and %d writes", w.modifies-modifies, w.rewrites-rewrites)
		}

		llm[0].offered = 0
		w.pass(1)
		expectTooSmall(t, w.qps(), 0)
	}
	for name, place := range placements {
		t.Run(name, func(t *testing.T) { run(t, fleetBudget, place) })
	}
	t.Run("on a device", func(t *testing.T) { run(t, deviceBudget, placements["on one host"]) })
}

func TestASharerPaysForItsOwnMinimumsWithinAWiderBudget(t *testing.T) {
	for name, place := range placements {
		t.Run(name, func(t *testing.T) {
			llm := busyQPs(1, "org=a,tenant=llm")
			crowd := withFloor(gbps, idleQPs(90, "org=a,tenant=crowd"))
			outsider := busyQPs(1, "org=b")
			w := newWorld(t, place(llm, crowd, outsider)...)
			w.apply(fleetBudget("all", 160*gbps).by("org", nil), fleetBudget("org", 400*gbps).of("org", "a").by("tenant", llmFirst))
			w.pass(2)
			expect(t, llm, 65)
			expect(t, outsider, 80)
			expectTooSmall(t, llm, 0)
			expectTooSmall(t, crowd, 0b01)
		})
	}
}

func TestMinimumsThatComeWhileAHostIsCutOffTakeLittleFromAnotherSharer(t *testing.T) {
	w := newWorld(t, busyQPs(1, "tenant=llm"))
	w.apply(fleetBudget("b", 100*gbps).by("tenant", llmFirst))
	h := w.hosts[0]
	h.cutOff()
	w.afterModify = w.checkSums
	for _, q := range withFloor(gbps, idleQPs(90, "tenant=crowd")) {
		h.join(q)
	}
	if llm := h.qps[0]; llm.limit < 94*gbps || llm.allotment.Ungranted != 0 {
		t.Errorf("the guaranteed QP has %+v", llm.allotment)
	}
	h.reconnect()
	w.pass(2)
	expect(t, h.qps[:1], 75)
	expectTooSmall(t, h.qps[1:], 1)
}

func TestAHostPaysForItsOwnMinimums(t *testing.T) {
	t.Run("the other hosts keep their parts", func(t *testing.T) {
		w := newWorld(t, busyQPs(4, ""), busyQPs(4, ""), withFloor(60*gbps, busyQPs(2, "")))
		w.apply(fleetBudget("b", 100*gbps))
		w.pass(2)
		expect(t, w.qps()[:8], 10)
		expectTooSmall(t, w.qps()[:8], 0)
		expectTooSmall(t, w.qps()[8:], 1)
		w.checkSums()
	})
	t.Run("its own QPs make room where they can", func(t *testing.T) {
		mixed := append(withFloor(30*gbps, busyQPs(1, "device=e")), busyQPs(3, "")...)
		w := newWorld(t, mixed, busyQPs(4, ""))
		w.apply(fleetBudget("b", 120*gbps))
		w.afterModify = w.checkSums
		w.pass(2)
		expect(t, w.qps(), 30, 10, 10, 10, 15)
		expectTooSmall(t, w.qps(), 0)
	})
}

func TestAGuaranteeOfAWholePoolLeavesRoomForAFewMinimums(t *testing.T) {
	w := newWorld(t, busyQPs(1, "tenant=llm"), busyQPs(3, "tenant=etl"))
	w.apply(fleetBudget("b", 50*gbps).by("tenant", llmFirst))
	w.pass(2)
	expect(t, w.qps(), 50, 0.008)
	expectTooSmall(t, w.qps(), 0)
	w.checkSums()
}

func TestATenantsWeightsDoNotPushItsMinimumsOutOfAnOperatorsBudget(t *testing.T) {
	w := newWorld(t, busyQPs(1, "tenant=llm"), withFloor(gbps, idleQPs(30, "tenant=etl")))
	own := fleetBudget("t:own", 400*gbps).by("tenant", llmFirst)
	own.OfTenant = true
	w.apply(fleetBudget("b", 50*gbps), own)
	w.pass(2)
	expect(t, w.qps(), 20, 1)
	expectTooSmall(t, w.qps(), 0)
}

func TestAPausedQPsLimitIsPaidForInFull(t *testing.T) {
	terms := &deviceBudget("b", 100*gbps).by("tenant", llmFirst).Terms
	route := func(tenant string) *Route { return &Route{Device: "d", Draws: []Draw{{Terms: terms, Sharer: tenant}}} }
	qps := []QP{
		{Route: route("etl"), Claim: Claim{Floor: 80 * gbps, Want: 80 * gbps, Ceiling: 80 * gbps}, Held: 80 * gbps, Paused: true},
		{Route: route("llm"), Claim: Claim{Floor: 1, Want: Hungry, Ceiling: Hungry}, Held: 1},
	}
	new(Host).Divide(qps)
	if got := rdma.Kbps(qps[1].Share); got > 20*gbps || got < 19*gbps {
		t.Errorf("beside a paused QP with 80 of 100 Gbps, another gets %s", got)
	}
}

// Budgets are about as large as their QPs' minimums.
func TestOnlyMinimumsThatAreReportedTakeAPoolPastItsRate(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 8))
		w := randomWorld(t, random)
		for _, h := range w.hosts {
			floor := pick(random, 8*rdma.Mbps, gbps, 3*gbps)
			for _, q := range h.qps {
				q.floor = floor
				q.ceiling = max(q.ceiling, floor)
			}
			h.divide()
		}
		w.settle()
		var specs []*spec
		for i := range 1 + random.IntN(3) {
			specs = append(specs, randomSpec(random, fmt.Sprint("b", i), random.IntN(3) > 0))
		}
		w.apply(specs...)
		for range 3 {
			w.pass(3)
			w.checkSums()
			for _, q := range w.qps() {
				if q.allotment.Ungranted != 0 || q.allotment.Waiting {
					t.Fatalf("seed %d: %v has only %+v\n%s", seed, q.labels, q.allotment, w)
				}
				q.offered = pick(random, 0, busy, 3*gbps)
			}
		}
	}
}
