package history

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	device  = "a/dev"
	minimum = 8
	maximum = 1000
)

func span(from, to time.Duration) Span { return Span{from, to} }

// story is a history of one policy, p.
type story struct{ History }

// newStory begins with revision 1, at a rate of 100, called enforced by the time 10.
func newStory(scope policy.Scope) *story {
	s := &story{History{Scopes: map[string]policy.Scope{"p": scope}, Devices: map[string]Range{device: {minimum, maximum}, "b/dev": {minimum, maximum}}}}
	s.put(span(0, 10), 1, 100).Enforced = true
	return s
}

func version(revision int64, kbps rdma.Kbps) Version {
	return Version{Content{Tag: string(rune('a' + revision)), Kbps: kbps}, revision}
}

func (s *story) add(op Op) *Op {
	op.Policy = "p"
	s.Ops = append(s.Ops, op)
	return &s.Ops[len(s.Ops)-1]
}

func (s *story) put(at Span, revision int64, kbps rdma.Kbps) *Op {
	v := version(revision, kbps)
	s.Log = append(s.Log, Commit{Policy: "p", Version: v})
	return s.add(Op{Span: at, Method: http.MethodPut, Sent: v.Content, Outcome: OK, Got: v})
}

func (op *Op) unanswered() {
	op.Outcome = Unknown
	op.Got = Version{}
}

func (s *story) unlog() { s.Log = s.Log[:len(s.Log)-1] }

func (s *story) get(at Span, revision int64, kbps rdma.Kbps) *Op {
	return s.add(Op{Span: at, Method: http.MethodGet, Outcome: OK, Got: version(revision, kbps)})
}

func (s *story) delete(at Span, revision int64) *Op {
	s.Log = append(s.Log, Commit{Policy: "p", Version: Version{Revision: revision}, Deleted: true})
	return s.add(Op{Span: at, Method: http.MethodDelete, IfRevision: revision, Outcome: OK})
}

// see takes a snapshot that lasts one unit of time, of QPs numbered from 0.
func (s *story) see(at time.Duration, limits ...rdma.Kbps) []QP {
	snapshot := Snapshot{Span: span(at, at+1)}
	for i, limit := range limits {
		snapshot.QPs = append(snapshot.QPs, QP{QPKey: QPKey{device, uint32(i)}, Policy: "p", Kbps: limit})
	}
	s.Snapshots = append(s.Snapshots, snapshot)
	return snapshot.QPs
}

func (s *story) reset(at Span)   { s.Resets = append(s.Resets, DeviceFault{at, device}) }
func (s *story) timeout(at Span) { s.Timeouts = append(s.Timeouts, DeviceFault{at, device}) }

type tale struct {
	name string
	tell func(*story)
	// violates lists just the checks that must find something.
	violates []string
}

func tell(t *testing.T, scope policy.Scope, tales []tale) {
	for _, tale := range tales {
		t.Run(tale.name, func(t *testing.T) {
			s := newStory(scope)
			tale.tell(s)
			for _, result := range s.Check() {
				if want := slices.Contains(tale.violates, result.Check); want != (len(result.Violations) > 0) {
					t.Errorf("%s: want a violation: %t, got %q", result.Check, want, result.Violations)
				}
			}
		})
	}
}

func TestWrites(t *testing.T) {
	tell(t, policy.ScopeQP, []tale{
		{"a read during a write sees either", func(s *story) {
			s.put(span(20, 50), 2, 200)
			s.get(span(21, 22), 1, 100)
			s.get(span(23, 24), 2, 200)
		}, nil},
		{"a stale read", func(s *story) { s.put(span(20, 30), 2, 200); s.get(span(40, 50), 1, 100) }, []string{Linearizable}},
		{"revisions out of order", func(s *story) { s.put(span(20, 30), 3, 200); s.put(span(40, 50), 2, 300) }, []string{Linearizable}},
		{"a failed write lands late", func(s *story) {
			s.put(span(20, 30), 2, 200).unanswered()
			s.get(span(40, 50), 1, 100)
			s.get(span(60, 70), 2, 200)
		}, nil},
		{"a failed write never lands", func(s *story) {
			s.put(span(20, 30), 2, 200).unanswered()
			s.unlog()
			s.get(span(40, 50), 1, 100)
		}, nil},
		{"a failed write is read and then gone", func(s *story) {
			s.put(span(20, 30), 2, 200).unanswered()
			s.unlog()
			s.get(span(40, 50), 2, 200)
		}, []string{Linearizable}},
		{"an acknowledged write is lost under the next", func(s *story) {
			s.put(span(20, 30), 2, 200)
			s.unlog()
			s.put(span(40, 50), 3, 300)
		}, []string{Durable}},
		{"a refused write is stored", func(s *story) {
			op := s.put(span(20, 30), 2, 200)
			op.Outcome = Stale
			op.IfRevision = 7
		}, []string{Durable}},
		{"If-Match ignored", func(s *story) {
			s.put(span(20, 30), 2, 200).IfRevision = 1
			s.put(span(20, 30), 3, 300).IfRevision = 1
		}, []string{Linearizable}},
		{"If-Match refused without cause", func(s *story) {
			s.add(Op{Span: span(20, 30), Method: http.MethodPut, IfRevision: 1, Outcome: Stale})
		}, []string{Linearizable}},
		{"a patch keeps the rate", func(s *story) {
			op := s.put(span(20, 30), 2, 100)
			op.Method = http.MethodPatch
			op.Sent.Kbps = 0
		}, nil},
		{"a patch undoes another write", func(s *story) {
			s.put(span(20, 30), 2, 200)
			op := s.put(span(20, 30), 3, 100)
			op.Method = http.MethodPatch
			op.Sent.Kbps = 0
		}, []string{Linearizable}},
		{"two failed deletes, of which one lands", func(s *story) {
			s.delete(span(20, 30), 1).unanswered()
			s.unlog()
			s.delete(span(60, 70), 1).unanswered()
			s.get(span(40, 50), 0, 0).Outcome = NotFound
		}, nil},
		{"a deleted policy comes back", func(s *story) { s.delete(span(20, 30), 1); s.get(span(40, 50), 1, 100) }, []string{Linearizable}},
		{"a 500", func(s *story) { s.get(span(20, 30), 0, 0).Outcome = Unexpected }, []string{Linearizable}},
	})
}

func TestCaps(t *testing.T) {
	tell(t, policy.ScopeQP, []tale{
		{"the old rate before the answer", func(s *story) { s.put(span(20, 30), 2, 200).Enforced = true; s.see(29, 100, 200) }, nil},
		{"the old rate while converging", func(s *story) { s.put(span(20, 30), 2, 200); s.see(90, 100) }, nil},
		{"the old rate after enforced", func(s *story) { s.put(span(20, 30), 2, 200).Enforced = true; s.see(31, 200, 100) }, []string{Enforced}},
		{"a slow answer about an old version lowers no floor", func(s *story) {
			s.put(span(20, 30), 2, 200).Enforced = true
			s.get(span(15, 40), 1, 100).Enforced = true
			s.see(50, 100)
		}, []string{Enforced}},
		{"a later write in flight", func(s *story) { s.put(span(20, 90), 2, 200).unanswered(); s.see(20, 200) }, nil},
		{"a later write not yet sent", func(s *story) { s.see(20, 200); s.put(span(30, 40), 2, 200) }, []string{Enforced}},
		{"lifted to the maximum", func(s *story) { s.see(20, maximum) }, []string{Enforced}},
		{"lifted", func(s *story) { s.see(20, 100); s.see(30, 0) }, []string{Shaped}},
		{"lifted by a delete", func(s *story) { s.see(20, 100, 100); s.delete(span(25, 40), 1); s.see(30, 0, maximum) }, nil},
		{"still lifted after it was written again", func(s *story) {
			s.delete(span(20, 30), 1)
			s.put(span(40, 50), 2, 200).Enforced = true
			s.see(60, maximum)
		}, []string{Enforced}},
		{"lifted between two snapshots", func(s *story) { s.see(20, 100); s.see(30, 100)[0].UnshapedBytes = 1 }, []string{Shaped}},
		{"unshaped before the policy", func(s *story) { s.see(20, 100)[0].UnshapedBytes = 9; s.see(30, 100)[0].UnshapedBytes = 9 }, nil},
		{"born unshaped", func(s *story) { s.see(20); s.see(30, 100)[0].UnshapedBytes = 1 }, []string{Shaped}},
		{"unshaped during a reset", func(s *story) { s.see(20, 100); s.reset(span(24, 25)); s.see(30, 100)[0].UnshapedBytes = 1 }, nil},
		{"not put back after a reset", func(s *story) { s.see(20, 100); s.reset(span(24, 25)); s.see(30, 0) }, []string{Shaped}},
		{"born during a timeout, and limited after it", func(s *story) {
			s.see(20)
			s.timeout(span(24, 35))
			s.see(30, 0)
			s.see(40, 0)
			s.see(50, 100)[0].UnshapedBytes = 9
		}, nil},
		{"lifted during a timeout", func(s *story) { s.see(20, 100); s.timeout(span(24, 35)); s.see(30, 0) }, []string{Shaped}},
		{"rebooted with its state", func(s *story) {
			s.see(20, 100)
			s.Reboots = []Reboot{{At: 25}}
			s.see(30, 100)[0].UnshapedBytes = 9
		}, nil},
		{"rebooted with its state, and unshaped", func(s *story) { s.see(20, 100); s.Reboots = []Reboot{{At: 25}}; s.see(30, 0) }, []string{Shaped}},
		{"rebooted without it", func(s *story) {
			s.see(20, 100)
			s.get(span(24, 26), 1, 100).Enforced = true
			s.Reboots = []Reboot{{25, true}}
			s.see(30, 0)
			s.see(40, 0)
		}, nil},
		{"called enforced after it has forgotten", func(s *story) {
			s.Reboots = []Reboot{{25, true}}
			s.get(span(26, 27), 1, 100).Enforced = true
			s.see(30, 0)
			s.see(40, 0)
		}, []string{Shaped}},
		{"the excuse ends with the first limit", func(s *story) {
			s.see(20)
			s.timeout(span(24, 25))
			s.see(30, 100)
			s.see(40, 0)
		}, []string{Shaped}},
	})
}

func share(rate rdma.Kbps, qps []QP) {
	for i := range qps {
		qps[i].Shared = SharedShaper{ID: "shaper", Kbps: rate}
	}
}

func TestBudgets(t *testing.T) {
	twoDevices := func(s *story) { s.see(20, 60, 60)[1].Device = "b/dev" }
	tell(t, policy.ScopeDevice, []tale{
		{"each device has its own", twoDevices, nil},
		{"over on one device", func(s *story) { s.see(20, 60, 41) }, []string{Budget}},
	})
	tell(t, policy.ScopeFleet, []tale{
		{"devices share it", twoDevices, []string{Budget}},
		{"all of it", func(s *story) { s.see(20, 60, 40) }, nil},
		{"a shared shaper counts once", func(s *story) { share(60, s.see(20, 40, 60, 60, 60)[1:]) }, nil},
		{"a shared shaper still counts", func(s *story) { share(60, s.see(20, 41, 60, 60)[1:]) }, []string{Budget}},
		{"capped QPs together fill their shaper", func(s *story) { share(60, s.see(20, 41, 30, 30)[1:]) }, []string{Budget}},
		{"capped QPs cannot fill their shaper", func(s *story) { share(90, s.see(20, 40, 30, 30)[1:]) }, nil},
		{"over by a minimum", func(s *story) { s.see(20, 60, 40, minimum) }, nil},
		{"over by more than its minimums", func(s *story) { s.see(20, 60, 41, minimum) }, []string{Budget}},
		{"lowered and not confirmed", func(s *story) { s.put(span(20, 30), 2, 50); s.see(40, 60, 40) }, nil},
		{"lowered and confirmed", func(s *story) { s.put(span(20, 30), 2, 50).Enforced = true; s.see(40, 60, 40) }, []string{Budget}},
		{"being raised", func(s *story) { s.put(span(20, 30), 2, 200); s.see(25, 100, 100) }, nil},
	})
}

func TestTheCrowdIsCheckedApart(t *testing.T) {
	seeCrowd := func(limits ...rdma.Kbps) func(*story) {
		return func(s *story) {
			s.see(15)
			qps := s.see(20, limits...)
			s.Snapshots[1].QPs = nil
			s.Snapshots[1].Crowd = qps
		}
	}
	tell(t, policy.ScopeFleet, []tale{
		{"all of it", seeCrowd(99, 1), nil},
		{"over by a reserve", seeCrowd(100, 1), []string{CrowdBudget}},
		{"born with no limit", seeCrowd(99, 0), []string{CrowdShaped}},
	})
}

func TestConvergence(t *testing.T) {
	for name, spoil := range map[string]func(*End, *Replica){
		"":                   func(*End, *Replica) {},
		"degraded":           func(_ *End, r *Replica) { r.Policies[0].Status.State = policy.StateDegraded },
		"idle with a QP":     func(_ *End, r *Replica) { r.Policies[0].Status.State = policy.StateIdle },
		"miscounted":         func(_ *End, r *Replica) { r.Policies[0].Status.QPs.Enforced = 2 },
		"another rate":       func(_ *End, r *Replica) { *r.Policies[0].RateKbps = 200 },
		"deleted but in use": func(_ *End, r *Replica) { r.Policies = nil },
		"a finding":          func(_ *End, r *Replica) { r.Findings = []wire.Finding{{Code: wire.HostDisconnected}} },
		"stale":              func(_ *End, r *Replica) { r.QPs[0].Stale = true },
		"misreported":        func(_ *End, r *Replica) { r.QPs[0].Shaper.AppliedKbps = 99 },
		"half a budget": func(_ *End, r *Replica) {
			r.Policies[0].Scope = policy.ScopeFleet
			*r.Policies[0].RateKbps = 200
		},
		"nothing seen": func(e *End, _ *Replica) { e.Replicas = nil },
	} {
		end := End{QPs: []QP{{QPKey: QPKey{device, 2}, Policy: "p", Kbps: 100}}, Replicas: []Replica{{
			Policies: []wire.Policy{{
				Spec:   policy.Spec{Name: "p", Scope: policy.ScopeQP, RateKbps: new(rdma.Kbps(100))},
				Status: &wire.PolicyStatus{State: policy.StateEnforced, QPs: policy.Counts{Enforced: 1}},
			}},
			QPs: []wire.QP{{Host: "a", Device: "dev", QP: rdma.QP{QPN: 2}, Shaper: policy.Shaper{AppliedKbps: 100}}},
		}}}
		spoil(&end, &end.Replicas[0])
		if result := end.Check(map[string]Range{device: {minimum, maximum}}); result.Passed() != (name == "") {
			t.Errorf("%q: passed is %t, with %q", name, result.Passed(), result.Violations)
		}
	}
}

func TestAnEmptyHistoryPassesNoCheck(t *testing.T) {
	for _, result := range new(History).Check() {
		if result.Passed() {
			t.Errorf("%s passed", result.Check)
		}
	}
}

func TestPools(t *testing.T) {
	// Team x has a QP on each device, and team y one on the first.
	see := func(s *story, at time.Duration, x1, x2, y rdma.Kbps) {
		s.Pools = []Pool{{Name: "all", Kbps: 100, Devices: []string{device, "b/dev"}}, {Name: "x", Kbps: 40, Devices: []string{device}, Team: "x"}}
		s.Snapshots = append(s.Snapshots, Snapshot{Span: span(at, at+1), Nested: []QP{
			{QPKey: QPKey{device, 1}, Policy: "x", Kbps: x1}, {QPKey: QPKey{"b/dev", 1}, Policy: "x", Kbps: x2}, {QPKey: QPKey{device, 2}, Policy: "y", Kbps: y},
		}})
	}
	drain := func(s *story) { s.Drains = []Drain{{span(20, 30), "a"}} }
	tell(t, policy.ScopeFleet, []tale{
		{"both pools are full", func(s *story) { see(s, 25, 40, 30, 30) }, nil},
		{"over by a minimum", func(s *story) { see(s, 25, 40, 60, minimum) }, nil},
		{"the outer pool is over", func(s *story) { see(s, 25, 40, 31, 30) }, []string{Pools}},
		{"the inner pool is over", func(s *story) { see(s, 25, 41, 10, 10) }, []string{Pools}},
		{"a drained host's part goes to the other", func(s *story) { drain(s); see(s, 25, 40, 100, 30) }, nil},
		{"but not once it is back", func(s *story) { drain(s); see(s, 35, 40, 100, 30) }, []string{Pools}},
		{"an answer during a drain does not speak for the host", func(s *story) { drain(s); s.get(span(21, 22), 1, 100).Enforced = true; s.see(35, 200) }, nil},
		{"one after it does", func(s *story) { drain(s); s.get(span(31, 32), 1, 100).Enforced = true; s.see(35, 200) }, []string{Budget}},
		{"a drained host's own pool still binds", func(s *story) { drain(s); see(s, 25, 41, 10, 10) }, []string{Pools}},
	})
}
