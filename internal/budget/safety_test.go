package budget

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"qpacer/rdma"
)

// Messages are delayed at random while demand moves, QPs come and go, hosts are cut off or reboot, budgets are
// renamed and the database is restored. Every pool's sum is checked after every modify.
func TestNoDelayTakesAPoolPastItsRate(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 5))
		w := randomWorld(t, random)
		w.hosts[0].outdated = seed%5 == 0
		var specs []*spec
		for i := range 1 + random.IntN(3) {
			specs = append(specs, randomSpec(random, fmt.Sprint("b", i), random.IntN(2) == 0))
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w.t = t
			w.apply(specs...)
			w.afterModify = w.checkSums
			saved := w.backup()
			for step := range 300 {
				w.disturb(random, step, &saved)
			}
			w.reconnectAll()
			w.pass(3)
			for _, q := range w.qps() {
				if q.allotment.Ungranted != 0 || q.allotment.Waiting {
					t.Fatalf("in the end %v has only %+v", q.labels, q.allotment)
				}
			}
			for _, h := range w.hosts {
				if slices.ContainsFunc(h.grantRecord.Accounts, func(a Account) bool { return a.Closing || a.Charged != a.Kbps }) || h.grantRecord.Doubted {
					t.Fatalf("in the end %s's grant record is %+v", h.name, h.grantRecord)
				}
			}
		})
	}
}

func (w *world) disturb(random *rand.Rand, step int, saved *backup) {
	at := random.IntN(len(w.hosts))
	h := w.hosts[at]
	switch roll := random.IntN(110); {
	case roll < 25:
		h.receive()
	case roll < 55:
		h.confirm()
	case roll < 72:
		w.rebalance()
	case roll < 82:
		for _, q := range h.qps {
			q.offered = pick(random, 0, 0, busy, 3*gbps)
		}
		h.measure(random.IntN(2) == 0)
	case roll < 85:
		driver := bnxt
		if slices.ContainsFunc(h.qps, func(q *simQP) bool { return q.slots > 0 }) {
			driver = mlx5
		}
		h.join(randomQP(random, at, driver))
	case roll < 87 && len(h.qps) > 0:
		h.leave(random.IntN(len(h.qps)))
	case roll < 90:
		h.cutOff()
	case roll < 98:
		if h.presence != Listening {
			h.reconnect()
		}
	case roll < 102:
		specs := slices.Clone(w.specs)
		only := random.IntN(2 * len(w.specs))
		for i := range specs {
			if i == only || only >= len(specs) {
				specs[i] = specs[i].named(fmt.Sprint(specs[i].Name[:2], "-", step))
			}
		}
		w.write(specs...)
	case roll == 102:
		*saved = w.backup()
	case roll == 103:
		w.restore(*saved, fmt.Sprint(step))
	case roll < 106:
		h.reboot()
	case roll < 108:
		h.restart(random.IntN(2) == 0)
	case roll == 108:
		w.addHost(nil).reconnect()
	default:
		specs := slices.Clone(w.specs)
		specs[0] = specs[0].at(specs[0].Rate)
		w.write(specs...)
	}
}

// lopsided has one busy QP on each of two hosts, of which the second holds nearly all of 40 Gbps.
func lopsided(t *testing.T) (w *world, b *spec, before backup) {
	w = newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", 0)})
	b = fleetBudget("b", 40*gbps)
	w.apply(b)
	w.pass(1)
	before = w.backup()
	w.hosts[0].qps[0].offered = 0
	w.hosts[1].qps[0].offered = busy
	w.pass(1)
	expect(t, w.hosts[1].qps, 40)
	w.hosts[0].qps[0].offered = busy
	w.afterModify = w.checkSums
	return w, b, before
}

func TestARestoreRaisesNothingUntilEveryHostIsAccountedFor(t *testing.T) {
	for name, databaseID := range map[string]string{"a dump": "second", "a copied directory": "first"} {
		t.Run(name, func(t *testing.T) {
			w, _, before := lopsided(t)
			w.restore(before, databaseID)
			w.hosts[0].reconnect()
			w.pass(2)
			if got := w.hosts[0].qps[0].limit; got > gbps/10 {
				t.Errorf("the host that is back was raised to %s", got)
			}
			w.hosts[1].reconnect()
			w.pass(1)
			expect(t, w.qps(), 20)
		})
	}
	t.Run("also for a host that has lost its state", func(t *testing.T) {
		w, _, before := lopsided(t)
		w.hosts[0].reboot()
		w.restore(before, "second")
		w.hosts[0].reconnect()
		w.pass(1)
		expect(t, w.hosts[0].qps, 0.008)
	})
	t.Run("also from before any pool was drawn on", func(t *testing.T) {
		w := newWorld(t, nil, nil)
		w.apply(fleetBudget("b", 40*gbps).each("job"))
		before := w.backup()
		w.hosts[1].join(bnxt("job=x", busy))
		w.pass(1)
		w.restore(before, "second")
		w.hosts[0].reconnect()
		w.hosts[0].join(bnxt("job=x", busy))
		w.pass(1)
		expect(t, w.qps(), 0.008, 40)
	})
	t.Run("or is in maintenance", func(t *testing.T) {
		w, _, before := lopsided(t)
		w.restore(before, "second")
		w.hosts[0].reconnect()
		w.hosts[1].drain(true, false)
		w.afterModify = nil
		w.pass(1)
		expect(t, w.hosts[0].qps, 40)
	})
}

func TestAPlainRestartWithADeadHostFreezesNothing(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)})
	w.apply(fleetBudget("b", 30*gbps))
	w.restore(w.backup(), w.databaseID)
	w.hosts[0].reconnect()
	w.hosts[1].reconnect()
	w.hosts[1].qps[0].offered = 0
	w.pass(1)
	expect(t, w.hosts[0].qps, 20)
}

func TestChargesOutlastTheirPolicy(t *testing.T) {
	for name, change := range map[string]func(*world, *spec){
		"a rename":                  func(w *world, b *spec) { w.apply(b.named("c")) },
		"two renames":               func(w *world, b *spec) { w.apply(b.named("c")); w.apply(b.named("d")) },
		"a copy, then a delete":     func(w *world, b *spec) { c := b.named("c"); w.apply(b, c); w.apply(c) },
		"a delete, then a rename":   func(w *world, b *spec) { w.apply(); w.apply(b.named("c")) },
		"a rename and a selector":   func(w *world, b *spec) { w.apply(b.named("c").of("device", "d")) },
		"a rename after an upgrade": func(w *world, b *spec) { w.hosts[1].grantRecord.Accounts[0].Shape = 0; w.apply(b.named("c")) },
		"a new per":                 func(w *world, b *spec) { w.apply(b.each("device")) },
		"a delete and rollback":     func(w *world, b *spec) { w.apply(); w.apply(b.at(b.Rate)) },
	} {
		t.Run(name, func(t *testing.T) {
			w, b, _ := lopsided(t)
			w.hosts[1].cutOff()
			change(w, b)
			w.pass(2)
			w.checkSums()
			w.hosts[1].reconnect()
			w.pass(1)
			expect(t, w.qps(), 20)
			if accounts := w.hosts[1].grantRecord.Accounts; len(accounts) != 1 {
				t.Errorf("old accounts are left: %+v", accounts)
			}
		})
	}
}

// Its QPs have no limit, like those that a write takes in for the first time. But the others hold all that it did not.
func TestAWriteRaisesNoHostThatHasLostItsState(t *testing.T) {
	for name, change := range map[string]func(*spec) *spec{
		"a rename":  func(b *spec) *spec { return b.named("c") },
		"a rewrite": func(b *spec) *spec { return b.at(b.Rate) },
	} {
		t.Run(name, func(t *testing.T) {
			w, b, _ := lopsided(t)
			w.hosts[0].reboot()
			w.hosts[0].reconnect()
			w.write(change(b))
			for w.hosts[0].receive() {
			}
			w.pass(1)
			expect(t, w.qps(), 20)
		})
	}
}

func TestARenameDropsNobodyToTheFloor(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)})
	w.apply(fleetBudget("b", 40*gbps))
	w.hosts[1].cutOff()
	before := w.modifies
	w.apply(fleetBudget("c", 40*gbps))
	w.hosts[1].reconnect()
	w.pass(1)
	if w.modifies != before {
		t.Errorf("%d modifies", w.modifies-before)
	}
}

func TestLoweringABudgetDoesNotStarveLiveHostsForADeadOne(t *testing.T) {
	w := newWorld(t, busyQPs(4, ""), busyQPs(9, ""), busyQPs(9, ""))
	b := fleetBudget("b", 500*gbps)
	w.apply(b)
	w.hosts[0].cutOff()
	w.apply(b.at(80 * gbps))
	expect(t, w.hosts[1].qps, 80.0/22)
	// Put back, the dead host's charge is whole again.
	w.apply(b.at(500 * gbps))
	expect(t, w.qps(), 500.0/22)
}

// A status calls a lowered budget enforced as soon as the hosts' reports fit it, which is before a rebalance has taken in them.
func TestAHostThatIsLostOnceALoweredBudgetFitsKeepsItsWholeCharge(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 9))
		w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)})
		b := fleetBudget("b", 90*gbps)
		w.apply(b)
		// The first host's part then falls by less than the rate does.
		w.hosts[2].qps[0].offered = pick(random, 10*gbps, 20*gbps, busy)
		w.hosts[2].measure(true)
		w.hosts[2].confirm()
		lowered := b.at(pick(random, 60*gbps, 85*gbps))
		w.write(lowered)
		fits := func() bool {
			var charged rdma.Kbps
			for _, h := range w.hosts {
				charged += h.grantRecord.Accounts[0].ConfirmedBy(&h.last.bid)
				if h.last.qps[0].route.Draws[0].Terms != &lowered.Terms {
					return false
				}
			}
			return charged <= lowered.Rate
		}
		for !fits() {
			switch h := pick(random, w.hosts...); random.IntN(7) {
			case 0, 1:
				h.receive()
			case 2, 3, 4:
				h.confirm()
			case 5:
				w.rebalance()
			default:
				h.qps[0].offered = pick(random, 0, 10*gbps, busy)
				h.measure(true)
			}
		}
		w.afterModify = w.checkSums
		w.hosts[0].cutOff()
		w.hosts[1].qps[0].offered = busy
		w.pass(2)
	}
}

func TestAHostInMaintenanceIsChargedNothingWhileItIsAway(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)})
	w.apply(fleetBudget("b", 40*gbps))
	for _, step := range []struct {
		maintenance, connected bool
		gbps                   float64
	}{{true, true, 20}, {true, false, 40}, {false, false, 20}} {
		w.hosts[1].drain(step.maintenance, step.connected)
		w.settle()
		expect(t, w.hosts[0].qps, step.gbps)
	}
}

func TestADeletedDeviceIsNotChargedFor(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy), bnxt("device=e", busy)})
	w.apply(fleetBudget("b", 30*gbps))
	dead := w.hosts[1]
	dead.cutOff()
	for i, want := range []float64{20, 30} {
		dead.grantRecord = dead.grantRecord.Without(dead.members()[i:i+1], func(string) bool { return i == 0 }, i == 1)
		w.settle()
		expect(t, w.hosts[0].qps, want)
	}
}

func TestAFalseReportCostsNoOtherHost(t *testing.T) {
	pool := Pool{Budget: "b"}
	greedy := Claim{Floor: 40 * gbps, Want: Hungry, Ceiling: Hungry}
	for name, lie := range map[string]func(*Bidder){
		"from a host that is not selected": func(b *Bidder) {
			b.Budgets = nil
			b.Reserves = nil
			b.QPs = 1000
		},
		"of QPs that it has not listed": func(*Bidder) {},
		"from a host that was never seen": func(b *Bidder) {
			if b.GrantRecord.Serial < b.Bid.Serial {
				b.GrantRecord = &GrantRecord{}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, []*simQP{bnxt("", busy)}, nil, nil)
			b := fleetBudget("b", 40*gbps)
			w.apply(b)
			// The database restarts, and the third host stays unheard.
			w.restore(w.backup(), w.databaseID)
			w.hosts[0].reconnect()
			w.hosts[1].reconnect()
			w.pass(1)
			liar := w.hosts[1]
			liar.last.bid = Bid{
				Serial: 1 << 40, Granted: []Grant{{Pool: pool, Kbps: 40 * gbps}}, Shapes: map[string]uint64{"b": b.Shape},
				Uses: []Use{{Pool: pool, QPs: 1000, Held: 40 * gbps}}, Flows: []Flow{{Claim: greedy, QPs: 1000, Uses: []int{0}}},
			}
			for _, presence := range []Presence{Listening, Listening, Away} {
				f := w.fleet()
				f.Hosts[1].Presence = presence
				lie(&f.Hosts[1])
				changed := f.Rebalance()
				if changed["h0"] != nil || changed["h2"] != nil {
					t.Fatalf("the honest hosts' grant records became %+v and %+v", changed["h0"], changed["h2"])
				}
				if grantRecord := changed["h1"]; grantRecord != nil {
					liar.grantRecord = grantRecord
				}
				if charged, _ := total(liar.grantRecord.Accounts); charged > maxReserve {
					t.Fatalf("the liar is charged %s", charged)
				}
			}
		})
	}
}

func TestFloorsThatDoNotFitAreGivenAndReported(t *testing.T) {
	for _, b := range []*spec{deviceBudget("b", 10*rdma.Mbps), fleetBudget("b", 20*rdma.Mbps)} {
		w := newWorld(t, []*simQP{bnxt("", busy), bnxt("", 0)}, []*simQP{bnxt("", busy), bnxt("", 0)})
		w.apply(fleetBudget("ample", gbps), b)
		for _, q := range w.qps() {
			if want := (Allotment{Share: 8000, Binding: 1, TooSmall: 0b10}); q.allotment != want {
				t.Errorf("got %+v, want %+v", q.allotment, want)
			}
		}
	}
}

// Demand moves in every step, so each rebalance has a new grant for each host. Their answers always come a step late.
func TestAHostThatLagsBehindChangingDemandStillGivesUpItsCharge(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)}, []*simQP{bnxt("", busy)})
	b := fleetBudget("b", 90*gbps)
	w.apply(b)
	w.write(b.at(30 * gbps))
	restless := w.hosts[2]
	for step := range 6 {
		restless.qps[0].offered = rdma.Kbps(1+step) * gbps
		restless.qps[0].want = restless.qps[0].offered
		restless.divide()
		for restless.receive() || restless.confirm() {
		}
		for _, h := range w.hosts[:2] {
			for h.confirm() {
			}
			h.receive()
		}
		w.rebalance()
	}
	for _, h := range w.hosts[:2] {
		if charged, _ := total(h.grantRecord.Accounts); charged > 15*gbps {
			t.Errorf("%s is still charged %s", h.name, charged)
		}
	}
}
