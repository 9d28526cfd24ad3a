package fleet

import (
	"testing"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func TestAHostThatIsAwayStaysChargedUntilItIsDrained(t *testing.T) {
	const rate = 10 * rdma.Gbps
	p, err := rules.Compile(policy.Spec{Name: "p", MatchAll: true, Rate: rate.String(), Scope: policy.ScopeFleet}, 1)
	if err != nil {
		t.Fatal(err)
	}

	s := twoHosts(t)
	for _, host := range []string{"a", "b"} {
		s = acknowledge(t, reportQPs(t, s, host, streamtest.Group(2, "t")), host, "")
	}

	s = s.WithPolicies([]*rules.Policy{p}, nil)
	s = s.WithGrantRecords(s.Rebalance(nil))
	charges := func(s *Snapshot) (a, b rdma.Kbps) {
		grants := s.WithGrantRecords(s.Rebalance(nil)).HostGrants(p)
		return grants[0].ChargedKbps, grants[1].ChargedKbps
	}

	a, b := charges(s)
	if a != b || a+b > rate || a < rate*4/10 {
		t.Fatalf("two like hosts are charged %s and %s of %s", a, b, rate)
	}

	s = edit(t, s, "b", cutOff)
	if near, away := charges(s); away != b || near+away > rate || s.Status(p).State == policy.StateEnforced {
		t.Errorf("with b away, they are charged %s and %s, and the status is %+v", near, away, s.Status(p))
	}

	if _, drained := charges(edit(t, s, "b", func(row *record.Host) { row.Maintenance = true })); drained != 0 {
		t.Errorf("in maintenance, b is charged %s", drained)
	}
}

func TestAWriteGrantsAheadOfRoomOnlyToAHostThatItTakesIn(t *testing.T) {
	const rate = 10 * rdma.Gbps
	selecting := func(devices string) []*rules.Policy {
		p, err := rules.Compile(policy.Spec{Name: "p", DeviceSelector: devices, Rate: rate.String(), Scope: policy.ScopeFleet}, 1)
		if err != nil {
			t.Fatal(err)
		}
		return []*rules.Policy{p}
	}

	s := twoHosts(t)
	for _, host := range []string{"a", "b"} {
		s = acknowledge(t, reportQPs(t, s, host, streamtest.Group(2, "t")), host, "")
	}

	whole := budget.Account{Grant: budget.Grant{Pool: budget.Pool{Budget: "p"}, Kbps: rate}, Serial: 1, Charged: rate, ChargeRate: rate}
	s = s.WithGrantRecords(map[string]*budget.GrantRecord{"a": {Serial: 1, Accounts: []budget.Account{whole}}})
	for selected, want := range map[string]rdma.Kbps{"host=a": rate / 2, "host": 0} {
		before := s.WithPolicies(selecting(selected), nil)
		written := selecting("host")
		if got := before.WithPolicies(written, nil).RebalanceFor(before, written, nil)["b"].Of("p")[0].Kbps; got != want {
			t.Errorf("where the budget had selected %q, b is granted %s, want %s", selected, got, want)
		}
	}
}

func TestARebalanceOutlastsOnlyWritesThatMoveNoGrant(t *testing.T) {
	decidedOn, p := budgeted(t, policy.Spec{Scope: policy.ScopeFleet}, budget.Bid{})
	decidedOn = decidedOn.WithGrantRecords(decidedOn.Rebalance(nil))
	at := func(s *Snapshot, position record.Position) *Snapshot {
		s = new(*s)
		s.Position = position
		return s
	}

	policyWrite := record.Position{Revision: 1, Version: 1}
	otherWrite := record.Position{Version: 1}
	for name, c := range map[string]struct {
		later  *Snapshot
		admits bool
	}{
		"a report":            {at(edit(t, decidedOn, "b", cutOff), record.Position{Tick: 1}), true},
		"a cap":               {at(put(t, decidedOn, "cap", "", "1Gbps", 2), policyWrite), true},
		"a cap in its place":  {at(put(t, decidedOn, "p", "", "1Gbps", 2), policyWrite), false},
		"a change to it":      {at(decidedOn.WithPolicies([]*rules.Policy{p.At(2)}, nil), policyWrite), false},
		"its deletion":        {at(decidedOn.WithPolicies(nil, []string{"p"}), policyWrite), false},
		"a grant that moved":  {at(decidedOn.WithGrantRecords(map[string]*budget.GrantRecord{"a": {Serial: 9}}), policyWrite), false},
		"a label, or a drain": {at(decidedOn, otherWrite), false},
		"a restore":           {at(decidedOn, record.Position{Incarnation: "next"}), false},
	} {
		if got := c.later.AdmitsRebalanceOf(decidedOn); got != c.admits {
			t.Errorf("after %s, the step is admitted: %v", name, got)
		}
	}
}
