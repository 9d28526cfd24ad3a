package budget

import (
	"fmt"
	"testing"

	"qpacer/rdma"
)

func TestLabelsCannotMakePoolsWithoutEnd(t *testing.T) {
	unique := func(host, n int, labels string) (qps []*simQP) {
		for i := range n {
			qps = append(qps, mlx5(fmt.Sprintf("job=%d-%d,%s", host, i, labels), busy))
		}
		return qps
	}
	overflowed := func(w *world) (n int) {
		for _, q := range w.qps() {
			if q.allotment.Overflowed != 0 {
				n++
			}
		}
		return n
	}
	t.Run("on a host", func(t *testing.T) {
		w := newWorld(t, unique(0, MaxPoolsPerHost+50, ""))
		w.apply(fleetBudget("b", 10*gbps).each("job"))
		if got := len(w.hosts[0].grantRecord.Accounts); got != MaxPoolsPerHost+1 || overflowed(w) != 50 {
			t.Errorf("%d accounts, and %d QPs past the limit", got, overflowed(w))
		}
		expect(t, w.qps()[MaxPoolsPerHost-1:], 10, 0.2)
		if got := len(w.hosts[0].state.Grants.Pools); got != MaxPoolsPerHost+1 {
			t.Errorf("%d pools have a grant", got)
		}
	})
	t.Run("in the fleet", func(t *testing.T) {
		var hosts [][]*simQP
		for i := range MaxPools/MaxPoolsPerHost + 2 {
			hosts = append(hosts, unique(i, MaxPoolsPerHost, ""))
		}
		w := newWorld(t, hosts...)
		w.apply(fleetBudget("b", 10*gbps).each("job"))
		if overflowed(w) != 2*MaxPoolsPerHost {
			t.Errorf("%d QPs are past the limit", overflowed(w))
		}
		expect(t, w.hosts[len(hosts)-1].qps, 10.0/(2*MaxPoolsPerHost))
	})
	t.Run("nor crowd out a guarantee", func(t *testing.T) {
		w := newWorld(t, append(unique(0, 2*MaxPoolsPerHost, ""), mlx5("job=llm", busy)))
		w.apply(fleetBudget("b", 100*gbps).by("job", map[string]Entitlement{"llm": {Weight: 1, Guarantee: 50 * gbps}}))
		if got := len(w.hosts[0].last.bid.Uses); got != MaxPoolsPerHost+2 {
			t.Errorf("%d sharers", got)
		}
		expect(t, w.qps()[2*MaxPoolsPerHost:], 50)
	})
}

func TestABidThatIsOutOfRangeIsRefused(t *testing.T) {
	uses := []Use{{Pool: Pool{Budget: "a"}, QPs: 1}, {Pool: Pool{Budget: "a", Value: "x"}, QPs: 1}}
	for name, bid := range map[string]Bid{
		"a name":                  {Shapes: map[string]uint64{"bad": 1}},
		"a value":                 {Uses: []Use{{Pool: Pool{Budget: "a", Value: "bad"}}}},
		"a grant":                 {Granted: []Grant{{Pool: Pool{Budget: "a"}, Kbps: rdma.MaxRate + 1}}},
		"a serial":                {Serial: -1},
		"pools out of order":      {Uses: []Use{uses[1], uses[0]}},
		"more held than can be":   {Uses: []Use{{Pool: Pool{Budget: "a"}, QPs: 1, Held: rdma.MaxQPRate + 1}}},
		"a floor over a ceiling":  {Flows: []Flow{{Claim: Claim{Floor: 2, Ceiling: 1}}}},
		"too many QPs":            {Flows: []Flow{{QPs: maxBidQPs}, {QPs: 1}}},
		"a pool that is not used": {Uses: uses, Flows: []Flow{{Uses: []int{2}}}},
		"one budget twice":        {Uses: uses, Flows: []Flow{{Uses: []int{0, 1}}}},
	} {
		if bid.Check(func(name string) bool { return name != "bad" }) == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}
