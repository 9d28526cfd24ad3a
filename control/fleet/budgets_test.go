package fleet

import (
	"fmt"
	"testing"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// budgeted has the budget p of 40 Gbps, which the hosts a and b have confirmed with this bid, on one QP each.
func budgeted(t *testing.T, spec policy.Spec, bid budget.Bid) (*Snapshot, *rules.Policy) {
	spec.Name = "p"
	spec.MatchAll = true
	spec.Rate = "40Gbps"
	p, err := rules.Compile(spec, 1)
	if err != nil {
		t.Fatal(err)
	}
	bid.Shapes = map[string]uint64{"p": p.Terms.Shape}
	s := twoHosts(t).WithPolicies([]*rules.Policy{p}, nil)
	for _, host := range []string{"a", "b"} {
		s = acknowledge(t, reportQPs(t, s, host, streamtest.Limited(2, "t", "p", 25*rdma.Gbps)), host, "p")
		s = edit(t, s, host, func(row *record.Host) { row.Bid = stream.Encode(bid) })
	}
	return s, p
}

func TestABudgetConvergesUntilWhatHostsHoldAfterARestoreIsBooked(t *testing.T) {
	pool := budget.Pool{Budget: "p"}
	s, p := budgeted(t, policy.Spec{Scope: policy.ScopeFleet}, budget.Bid{
		Serial: 9, Granted: []budget.Grant{{Pool: pool, Kbps: 25 * rdma.Gbps}}, Uses: []budget.Use{{Pool: pool, QPs: 1, Held: 25 * rdma.Gbps}},
	})
	for name, grantRecord := range map[string]*budget.GrantRecord{"a dump": {Serial: 9, DatabaseID: "earlier"}, "a standby": {Serial: 1, DatabaseID: "now"}} {
		restored := s.WithGrantRecords(map[string]*budget.GrantRecord{"a": grantRecord, "b": grantRecord})
		restored.Position = record.Position{DatabaseID: "now", Incarnation: "now"}
		for _, s := range []*Snapshot{restored, restored.WithGrantRecords(restored.Rebalance(nil))} {
			if status := s.Status(p); status.State != policy.StateConverging || !s.Survey().Awaits("p", func(time.Time) bool { return false }) {
				t.Errorf("after %s, at 50 of 40 Gbps, the status is %+v", name, status)
			}
		}
	}
}

func TestAnAccountThatOpensWithACutDoesNotBoundTheEarlierReserve(t *testing.T) {
	budgetOf := func(rate rdma.Kbps, revision int64) []*rules.Policy {
		p, err := rules.Compile(policy.Spec{Name: "p", MatchAll: true, Rate: rate.String(), Scope: policy.ScopeFleet}, revision)
		if err != nil {
			t.Fatal(err)
		}
		return []*rules.Policy{p}
	}
	wide := budgetOf(40*rdma.Gbps, 1)
	s := reportQPs(t, twoHosts(t).WithPolicies(wide, nil), "a", streamtest.Limited(2, "t", "p", rdma.Gbps))
	floor := s.Host("a").floor
	busy := budget.Bid{
		Uses:  []budget.Use{{Pool: budget.Pool{Budget: "p"}, QPs: 1, Held: rdma.Gbps}},
		Flows: []budget.Flow{{Claim: budget.Claim{Floor: floor, Want: budget.Hungry, Ceiling: 100 * rdma.Gbps}, QPs: 1, Uses: []int{0}}},
	}
	for host, bid := range map[string]budget.Bid{"a": busy, "b": {}} {
		s = edit(t, acknowledge(t, s, host, "p"), host, func(row *record.Host) {
			row.Level = rules.ReservesLevel
			row.Bid = stream.Encode(bid)
			row.Shapes = stream.ListOf(stream.ShapeEntry(wide[0].Terms))
		})
	}
	s = s.WithGrantRecords(s.Rebalance(nil))

	// The cut leaves no room for standard reserves, so the idle host gets an account.
	narrow := budgetOf(floor, 2)
	cut := s.WithPolicies(narrow, nil)
	cut = cut.WithGrantRecords(cut.RebalanceFor(s, narrow, nil))
	if len(s.GrantRecord("b").Accounts) != 0 || len(cut.GrantRecord("b").Accounts) != 1 {
		t.Fatalf("its record goes from %+v to %+v", s.GrantRecord("b"), cut.GrantRecord("b"))
	}

	if overcommit := edit(t, cut, "b", cutOff).Status(narrow[0]).OvercommitKbps; overcommit != nil {
		t.Errorf("the overcommit is given as %s, with the idle host's record at %+v", overcommit, cut.GrantRecord("b"))
	}
}

func TestUsesThatNoAgentCouldHaveAreLeftOut(t *testing.T) {
	use := func(device, value, sharer string) budget.Use {
		return budget.Use{Pool: budget.Pool{Budget: "p", Device: device, Value: value}, Sharer: sharer, QPs: 1}
	}

	var values, sharers []budget.Use
	for i := range 2 * budget.MaxPoolsPerHost {
		name := fmt.Sprintf("%04d", i)
		values = append(values, use("", name, ""))
		sharers = append(sharers, use("", "", name))
	}

	for name, c := range map[string]struct {
		spec policy.Spec
		uses []budget.Use
		rows int
	}{
		"a device in a fleet's pool": {policy.Spec{Scope: policy.ScopeFleet, Per: "job"}, []budget.Use{use("", "x", ""), use("d", "x", "")}, 1},
		"no device, or an invented":  {policy.Spec{Scope: policy.ScopeDevice}, []budget.Use{use("", "", ""), use("d", "", ""), use("e", "", "")}, 2},
		"labels that are not used":   {policy.Spec{Scope: policy.ScopeFleet}, []budget.Use{use("", "", ""), use("", "", "x"), use("", "x", "")}, 1},
		"too many pools":             {policy.Spec{Scope: policy.ScopeFleet, Per: "job"}, values, budget.MaxPoolsPerHost},
		"too many sharers":           {policy.Spec{Scope: policy.ScopeFleet, ShareBy: "job"}, sharers, budget.MaxPoolsPerHost},
	} {
		s, p := budgeted(t, c.spec, budget.Bid{Uses: c.uses})
		if rows := len(s.Pools(p)); rows != c.rows {
			t.Errorf("%s: %d rows, want %d", name, rows, c.rows)
		}
	}
}
