package budget

import (
	"fmt"
	"testing"

	"qpacer/rdma"
)

func TestAHostThatIsAheadOfAStandbyIsChargedWhatItHolds(t *testing.T) {
	for name, before := range map[string]func(w *world, other *simHost){
		"in the same step as the others": func(_ *world, other *simHost) { other.reconnect() },
		"after the others": func(w *world, other *simHost) {
			w.afterModify = nil // nothing shows yet that the database is behind
			other.reboot()
			other.reconnect()
			w.pass(1)
		},
	} {
		for _, rebalanced := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, rebalanced=%t", name, rebalanced), func(t *testing.T) {
				w, _, standby := lopsided(t)
				w.restore(standby, w.databaseID)
				before(w, w.hosts[0])
				holder := w.hosts[1]
				holder.reconnect()
				if rebalanced {
					w.rebalance()
				}
				holder.cutOff()
				w.pass(2)
				if rebalanced {
					w.checkSums()
				} else if !holder.grantRecord.Doubted {
					t.Errorf("its grant record is %+v", holder.grantRecord)
				}
				holder.reconnect()
				w.pass(1)
				expect(t, w.qps(), 20)
			})
		}
	}
}

func TestAFirstReportIsBelievedOnlyAsFarAsItCouldBeTrue(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)}, nil)
	b := fleetBudget("b", 40*gbps)
	w.apply(b, fleetBudget("others", 80*gbps))
	w.restore(w.backup(), "second")
	w.hosts[1].reconnect()
	bid := &w.hosts[1].last.bid
	bid.Serial = 1 << 40
	bid.Granted = nil
	for _, name := range []string{"b", "gone", "others"} {
		bid.Granted = append(bid.Granted, Grant{Pool: Pool{Budget: name}, Kbps: rdma.MaxRate})
		bid.Uses = append(bid.Uses, Use{Pool: Pool{Budget: name}, QPs: 1000, Held: 1000 * gbps})
	}
	f := w.fleet()
	f.Hosts[1].Budgets = f.Hosts[1].Budgets[:1]
	grantRecord := f.Rebalance()["h1"]
	for name, want := range map[string]rdma.Kbps{"b": b.Rate, "gone": b.Rate, "others": 0} {
		if charged, _ := total(grantRecord.Of(name)); charged != want {
			t.Errorf("it is charged %s in %q, want %s", charged, name, want)
		}
	}
}

func TestInventedDevicesMakeNoPools(t *testing.T) {
	w := newWorld(t, []*simQP{bnxt("", busy)})
	w.apply(deviceBudget("b", 40*gbps))
	bid := &w.hosts[0].last.bid
	for i := range 1000 {
		bid.Uses = append(bid.Uses, Use{Pool: Pool{Budget: "b", Device: fmt.Sprintf("invented%04d", i)}})
	}
	if pools := len(w.fleet().gather(nil).division.pools); pools != 1 {
		t.Errorf("there are %d pools", pools)
	}
}
