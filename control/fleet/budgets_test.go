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
			if status := s.Status(p); status.State != policy.StateConverging || !s.Awaits("p", func(time.Time) bool { return false }) {
				t.Errorf("after %s, at 50 of 40 Gbps, the status is %+v", name, status)
			}
		}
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
