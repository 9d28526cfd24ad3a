package budget

import (
	"fmt"
	"testing"

	"qpacer/rdma"
)

// Each join is taken through the server before the next, dozing QPs are looked at every ten, and an interval ends every hundred.
// The benchmark has 2,000 busy QPs. Idle ones cost more, a little over ten each for the first thousand.
func TestJoiningQPsCostTenModifiesEachAtMost(t *testing.T) {
	for _, c := range []struct {
		driver  string
		budget  *spec
		hosts   int
		offered rdma.Kbps
		joins   int
	}{
		{"mlx5", deviceBudget("b", 100*gbps), 1, busy, 400},
		{"bnxt_re", fleetBudget("b", 100*gbps), 1, 0, 2000},
		{"bnxt_re", fleetBudget("b", 400*gbps), 4, busy, 400},
		{"mlx5", fleetBudget("b", 400*gbps), 8, busy, 400},
		{"bnxt_re", fleetBudget("b", 400*gbps), 80, busy, 400},
	} {
		t.Run(fmt.Sprintf("%s fleet=%t hosts=%d offered=%d", c.driver, c.budget.Fleet, c.hosts, c.offered), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, make([][]*simQP, c.hosts)...)
			w.apply(c.budget)
			for i := range c.joins {
				w.hosts[i%c.hosts].join(drivers[c.driver]("", c.offered))
				if i%10 == 9 {
					w.glimpse()
				}
				w.settle()
				if i%100 == 99 {
					w.pass(1)
					w.checkSums()
				}
				if i%10 == 0 && c.driver == "mlx5" && w.mostLevels() > maxDistinctShares {
					t.Fatalf("%d levels", w.mostLevels())
				}
			}
			w.pass(3)
			t.Log(w.modifies, "modifies")
			if w.modifies > 10*c.joins {
				t.Errorf("%d modifies", w.modifies)
			}
			for _, q := range w.qps() {
				if !near(q.limit, c.budget.Rate/rdma.Kbps(c.joins), 3) {
					t.Fatalf("in the end a QP has %s", q.limit)
				}
			}
		})
	}
}

// racks has so many hosts of four QPs, two on each of two devices, in racks of twenty.
func racks(hosts int, driver func(string, rdma.Kbps) *simQP) (fleet [][]*simQP) {
	for host := range hosts {
		fleet = append(fleet, nil)
		for i := range 4 {
			fleet[host] = append(fleet[host], driver(fmt.Sprintf("rack=r%d,device=d%d", host/20, i/2), busy))
		}
	}
	return fleet
}

func threeLevels(hosts int) []*spec {
	return []*spec{fleetBudget("fleet", rdma.Kbps(hosts)*4*gbps/10), fleetBudget("rack", 10*gbps).each("rack"), deviceBudget("wire", 4*gbps/10)}
}

func TestThreeLevelsFollowDemand(t *testing.T) {
	for name, driver := range drivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, racks(60, driver)...)
			w.apply(threeLevels(60)...)
			for step, offered := range []func(host, qp int) rdma.Kbps{
				func(host, qp int) rdma.Kbps { return rdma.Kbps(min(qp%2, host/20, 1)) * busy },
				func(host, qp int) rdma.Kbps {
					return []rdma.Kbps{50, 70, 100, 150, 250, 600, 2000}[(host*3+qp)%(7-host/20)] * rdma.Mbps
				},
				func(int, int) rdma.Kbps { return busy },
			} {
				for i, q := range w.qps() {
					q.offered = offered(i/4, i%4)
				}
				w.pass(3)
				w.checkSums()
				w.checkAgainstNaive(uint64(step))
				modifies := w.modifies
				rewrites := w.rewrites
				w.pass(2)
				if w.modifies != modifies || w.rewrites != rewrites {
					t.Errorf("step %d: steady demand caused %d modifies and %d writes", step, w.modifies-modifies, w.rewrites-rewrites)
				}
			}
		})
	}
}

func TestAWakingQPMovesFewGrantsAndWaitsForTwoRoundTrips(t *testing.T) {
	w := newWorld(t, racks(1000, bnxt)...)
	h := w.hosts[500]
	for _, q := range h.qps {
		q.offered = 0
	}
	w.apply(fleetBudget("b", 8000*gbps))
	w.pass(1)
	q := h.qps[0]
	rewrites := w.rewrites
	q.offered = busy
	w.glimpse()
	if trips := w.settle(); trips > 2 || w.rewrites-rewrites > 150 {
		t.Errorf("it took %d round trips and %d writes", trips, w.rewrites-rewrites)
	}
	expect(t, h.qps[:1], 2)
}

func TestAGuaranteeIsLentAndComesBack(t *testing.T) {
	llm := bnxt("tenant=llm", 0)
	w := newWorld(t, []*simQP{llm}, []*simQP{bnxt("tenant=etl", busy)})
	w.apply(fleetBudget("b", 90*gbps).by("tenant", map[string]Entitlement{"llm": {Weight: 2, Guarantee: 30 * gbps}}))
	w.pass(1)
	expect(t, w.hosts[1].qps, 90)
	llm.offered = busy
	w.afterModify = w.checkSums
	w.pass(1)
	expect(t, w.qps(), 70, 20)
}

func BenchmarkRebalance(b *testing.B) {
	for _, hosts := range []int{1000, 10_000} {
		w := newWorld(b, racks(hosts, bnxt)...)
		w.apply(threeLevels(hosts)...)
		f := w.fleet()
		b.Run(fmt.Sprint(hosts, " hosts"), func(b *testing.B) {
			for b.Loop() {
				f.Rebalance()
			}
		})
	}
}

func BenchmarkDivide(b *testing.B) {
	w := newWorld(b, repeat(1000, func() *simQP { return bnxt("", busy) }))
	w.apply(threeLevels(1000)...)
	for b.Loop() {
		w.hosts[0].up = nil
		w.hosts[0].divide()
	}
}
