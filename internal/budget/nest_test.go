package budget

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func busyQPs(n int, labels string) []*simQP {
	return repeat(n, func() *simQP { return bnxt(labels, busy) })
}

// placements puts some groups of QPs all on one host, and each on a host of its own.
var placements = map[string]func(groups ...[]*simQP) [][]*simQP{
	"on one host":   func(groups ...[]*simQP) [][]*simQP { return [][]*simQP{slices.Concat(groups...)} },
	"on many hosts": func(groups ...[]*simQP) [][]*simQP { return groups },
}

func TestAGuaranteeHoldsWhenAWiderBudgetBinds(t *testing.T) {
	speechFirst := map[string]Entitlement{"speech": {Weight: 1, Guarantee: 30 * gbps}}
	for name, place := range placements {
		t.Run(name, func(t *testing.T) {
			vision := busyQPs(9, "org=research,team=vision")
			speech := busyQPs(1, "org=research,team=speech")
			search := busyQPs(2, "org=product,team=search")
			w := newWorld(t, place(vision, speech, search)...)
			w.apply(fleetBudget("all", 80*gbps).by("org", nil), fleetBudget("research", 80*gbps).of("org", "research").by("team", speechFirst))
			w.afterModify = w.checkSums
			w.pass(2)
			expect(t, vision, 5.0/9)
			expect(t, speech, 35)
			expect(t, search, 20)
			for _, q := range w.qps() {
				if binding := q.route.Draws[q.allotment.Binding].Terms.Name; binding != "all" {
					t.Errorf("%v is bound by %s", q.labels, binding)
				}
			}

			// It is lent within the organisation, and comes back.
			speech[0].offered = 0
			w.pass(2)
			expect(t, vision, 40.0/9)
			speech[0].offered = busy
			w.pass(2)
			expect(t, speech, 35)
		})
	}
}

// The host sees one team of the organisation, beside a QP that is in none. Only its grant can tell it who gets what.
func TestAHostFollowsANestOfWhichItSeesAPart(t *testing.T) {
	speech := bnxt("org=research,team=speech", busy)
	outsider := bnxt("", busy)
	w := newWorld(t, []*simQP{speech, outsider}, busyQPs(9, "org=research,team=vision"))
	w.apply(fleetBudget("all", 44*gbps), fleetBudget("research", 80*gbps).of("org", "research").by("team", nil))
	w.pass(2)
	expect(t, w.qps(), 20, 4, 20.0/9)
}

func TestWeightsDivideEachBottleneckThatTheirQPsMeet(t *testing.T) {
	rack := func(name string) []*simQP {
		return slices.Concat(busyQPs(1, "tenant=few,rack="+name), busyQPs(4, "tenant=many,rack="+name))
	}
	for name, bottleneck := range map[string]*spec{"racks": fleetBudget("narrow", 30*gbps).each("rack"), "devices": deviceBudget("narrow", 30*gbps)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rack("r0"), rack("r1"))
			// Half of the guarantee falls to each, and the weights divide the other 20 Gbps.
			w.apply(bottleneck, fleetBudget("spine", 400*gbps).by("tenant", map[string]Entitlement{"few": {Weight: 3, Guarantee: 20 * gbps}}))
			w.pass(2)
			for _, h := range w.hosts {
				expect(t, h.qps, 25, 1.25)
			}
		})
	}
}

// randomTree has organisations of teams of jobs, and up to two budgets for each of those levels.
func randomTree(t *testing.T, random *rand.Rand) (*world, []*spec) {
	hosts := make([][]*simQP, 1+random.IntN(4))
	driver := pick(random, bnxt, mlx5)
	for i := range hosts {
		for range 2 + random.IntN(8) {
			q := randomQP(random, i, driver)
			q.labels["org"] = pick(random, "a", "a", "b")
			q.labels["team"] = q.labels["org"] + pick(random, "a", "a", "b")
			q.labels["job"] = q.labels["team"] + pick(random, "a", "b")
			hosts[i] = append(hosts[i], q)
		}
	}
	var specs []*spec
	scope := fleetBudget
	for depth, level := range []struct{ per, shareBy, favourite string }{{"", "org", "b"}, {"org", "team", "ab"}, {"team", "job", "aab"}} {
		// A budget within one of a device is of a device too.
		if random.IntN(5) == 0 {
			scope = deviceBudget
		}
		for _, hasSharers := range []bool{false, true} {
			if random.IntN(3) == 0 {
				continue
			}
			s := scope(fmt.Sprint("b", depth, hasSharers), between(random, 10*gbps, 60*gbps)).each(level.per)
			if hasSharers {
				s = s.by(level.shareBy, map[string]Entitlement{
					level.favourite: {Weight: pick(random, 0.5, 1, 3), Guarantee: pick(random, 0, s.Rate/5, s.Rate/8)},
				})
			}
			specs = append(specs, s)
		}
	}
	return newWorld(t, hosts...), specs
}

func TestNestedSharesAgreeWithANaiveAllocator(t *testing.T) {
	for seed := range uint64(60) {
		w, specs := randomTree(t, rand.New(rand.NewPCG(seed, 6)))
		w.apply(specs...)
		w.afterModify = w.checkSums
		w.pass(5)
		// Nobody can tell how much more a QP that is held back would send, and in a nest that counts for its neighbours.
		for _, q := range w.qps() {
			if q.want == Hungry {
				q.offered = busy
			}
		}
		w.checkAgainstNaive(seed)
		before := w.modifies
		w.pass(2)
		if w.modifies != before {
			t.Fatalf("seed %d: steady demand caused %d modifies", seed, w.modifies-before)
		}
	}
}
