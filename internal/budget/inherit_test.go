package budget

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"qpacer/rdma"
)

// overlapping has a host that holds nearly all of a wide budget, and has one idle QP in a narrow one.
// Another host has the narrow budget's busy QP.
func overlapping(t *testing.T) (w *world, wide, narrow *spec) {
	w = newWorld(t, []*simQP{bnxt("job=x", busy)}, []*simQP{bnxt("tenant=a", busy), bnxt("tenant=a,job=x", 0)})
	return w, fleetBudget("wide", 100*gbps).of("tenant", "a"), fleetBudget("narrow", 50*gbps).of("job", "x")
}

func TestDeletingABudgetCostsAnotherNothing(t *testing.T) {
	w, wide, narrow := overlapping(t)
	w.apply(wide, narrow)
	w.pass(2)
	w.hosts[1].cutOff()
	w.apply(narrow)
	w.pass(2)
	expect(t, w.hosts[0].qps, 50)
}

func TestANewBudgetIsChargedForWhatItsOwnQPsHoldOfAnother(t *testing.T) {
	for name, stays := range map[string]bool{"beside it": true, "in its place": false} {
		t.Run(name, func(t *testing.T) {
			w, wide, narrow := overlapping(t)
			w.apply(wide)
			w.pass(2)
			away := w.hosts[1]
			away.cutOff()
			if stays {
				w.apply(wide, narrow)
			} else {
				w.apply(narrow)
			}
			w.pass(2)
			expect(t, w.hosts[0].qps, 50)
			// The host may give that QP all its grant, and a status must show as much.
			if charged := away.grantRecord.Of("narrow")[0].Charged; charged < limits(away.qps) {
				t.Errorf("the host is taken to hold %s at most", charged)
			}
		})
	}
}

func TestNoDeleteRaisesAChargeInAnotherBudget(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 7))
		w := randomWorld(t, random)
		var specs []*spec
		for i := range 4 {
			specs = append(specs, randomSpec(random, fmt.Sprint("b", i), random.IntN(2) == 0))
		}
		// The host has never heard of the last one or two.
		w.apply(specs[:2+random.IntN(2)]...)
		w.pass(2)
		away := pick(random, w.hosts...)
		away.cutOff()
		w.apply(specs...)
		charges := func() map[Pool]rdma.Kbps {
			charges := map[Pool]rdma.Kbps{}
			for _, account := range away.grantRecord.Accounts {
				if s := w.fleet().Budgets[account.Pool.Budget]; s != nil {
					charges[account.Pool] = Away.Charge(&account, s.Rate)
				}
			}
			return charges
		}
		before := charges()
		deleted := random.IntN(len(specs))
		w.apply(slices.Delete(specs, deleted, deleted+1)...)
		for pool, charge := range charges() {
			if charge > before[pool] {
				t.Fatalf("seed %d: deleting b%d took the charge in %+v from %s to %s", seed, deleted, pool, before[pool], charge)
			}
		}
	}
}

// The server has heard of no QP on the host, so only the budgets' shapes can tell it that they are the same.
func TestABudgetOfTheSameShapeTakesOverGrantsThatNoKnownQPUses(t *testing.T) {
	for name, c := range map[string]struct {
		next    func(*spec) *spec
		charged bool
	}{
		"a rename":                   {func(b *spec) *spec { return b.named("c") }, true},
		"a rename with another rate": {func(b *spec) *spec { return b.named("c").at(80 * gbps) }, true},
		"other QPs":                  {func(b *spec) *spec { return b.named("c").of("tenant", "b") }, false},
		"a tenant's":                 {func(b *spec) *spec { return b.named("t:c") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			h := w.hosts[0]
			h.outdated = true // so that its reserve has an account
			b := fleetBudget("b", 40*gbps).of("tenant", "a")
			w.apply(b)
			h.cutOff()
			h.join(bnxt("tenant=a", busy))
			w.apply()
			next := c.next(b)
			w.apply(next)
			if charged, _ := total(h.grantRecord.Of(next.Name)); charged >= h.qps[0].limit != c.charged {
				t.Errorf("it is charged %s, and its QP has %s", charged, h.qps[0].limit)
			}
		})
	}
}

func TestARenameThatIsUndoneBeforeAHostReportsKeepsWhatItWasGrantedBetween(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)})
	b := fleetBudget("b", 40*gbps)
	w.apply(b)
	slow := w.hosts[0]
	other := w.hosts[1]
	other.qps[0].offered = 0
	other.qps[0].ceiling = gbps
	w.afterModify = w.checkSums
	w.write(b.named("c"))
	for range 4 {
		for slow.receive() || other.receive() || other.confirm() {
		}
		w.rebalance()
	}
	expect(t, slow.qps, 39)
	slow.cutOff()
	other.qps[0].offered = busy
	other.qps[0].ceiling = 100 * gbps
	w.apply(b.named("b"))
	w.pass(2)
}
