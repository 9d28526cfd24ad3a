package intent_test

import (
	"slices"
	"testing"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/wire"
)

func put(t *testing.T, r *controltest.Replica, w intent.Write, condition intent.Condition, p wire.Policy) (*intent.Written, error) {
	return r.Intent.PutPolicy(t.Context(), w, p.Name, condition, func(*fleet.Policy) (wire.Policy, error) { return p, nil })
}

func expectPolicies(t *testing.T, r *controltest.Replica, want ...string) {
	t.Helper()
	var stored []string
	for _, p := range r.Snapshot().Policies {
		stored = append(stored, p.Name)
	}
	if !slices.Equal(stored, want) {
		t.Errorf("the policies are %q, want %q", stored, want)
	}
}

func TestOnlyAChangeThatIsStoredMakesARevision(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	r.Put(controltest.Cap("a", "1Gbps"))
	r.Put(controltest.Cap("a", "1Gbps"))
	_, err := put(t, r, intent.Write{DryRun: true}, intent.Condition{}, controltest.Cap("a", "2Gbps"))
	controltest.Check(t, err)
	if p := r.Snapshot().Policy("a"); p.Revision != 1 || p.Kbps != rdma.Gbps {
		t.Errorf("a repeat and a dry run left %s at revision %d", p.Rate, p.Revision)
	}

	if written := r.Put(controltest.Cap("a", "2Gbps")); written.Created || written.Policies[0].Revision != 2 {
		t.Errorf("a change made revision %d (created: %t)", written.Policies[0].Revision, written.Created)
	}
}

func TestAConditionIsJudgedByWhatAnyReplicaHasStored(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	other := r.Another()
	r.Put(controltest.Cap("a", "1Gbps"))
	other.Put(controltest.Cap("a", "2Gbps"))

	for _, condition := range []intent.Condition{{IfAbsent: true}, {IfMatch: `"1"`}} {
		_, err := put(t, r, controltest.Operator, condition, controltest.Cap("a", "3Gbps"))
		controltest.ExpectProblem(t, err, wire.PreconditionFailed)
	}
	_, err := put(t, r, controltest.Operator, intent.Condition{IfMatch: "*"}, controltest.Cap("new", "3Gbps"))
	controltest.ExpectProblem(t, err, wire.PreconditionFailed)

	_, err = put(t, r, controltest.Operator, intent.Condition{IfMatch: `"1", "2"`}, controltest.Cap("a", "3Gbps"))
	controltest.Check(t, err)
}

func TestAnApplyStoresAllOrNone(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	_, err := r.Intent.Apply(t.Context(), controltest.Operator, wire.Apply{Policies: []wire.Policy{controltest.Cap("a", "1Gbps"), controltest.Cap("b", "fast")}})
	if problem := controltest.ProblemIn(t, err, wire.InvalidRequest); problem.Field != "policies[1].rate" {
		t.Errorf("the field at fault is %q", problem.Field)
	}
	expectPolicies(t, r)
}

func TestAnApplyTouchesOnlyItsOwnersAndItsTenantsPolicies(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	tenant := intent.Write{Actor: "bob", Tenant: "vision"}
	prune := func(w intent.Write, owner, name string) error {
		_, err := r.Intent.Apply(t.Context(), w, wire.Apply{Owner: owner, Prune: true, Policies: []wire.Policy{controltest.Cap(name, "1Gbps")}})
		return err
	}
	controltest.Check(t, prune(controltest.Operator, "git", "old"))
	controltest.Check(t, prune(controltest.Operator, "cron", "nightly"))
	controltest.Check(t, prune(tenant, "git", "own"))
	expectPolicies(t, r, "nightly", "old", "vision:own")

	controltest.Check(t, prune(controltest.Operator, "git", "new"))
	controltest.ExpectProblem(t, prune(controltest.Operator, "git", "nightly"), wire.Conflict)
	controltest.ExpectProblem(t, prune(tenant, "git", "speech:theirs"), wire.Forbidden)
	_, err := r.Intent.DeletePolicy(t.Context(), tenant, "new", intent.Condition{})
	controltest.ExpectProblem(t, err, wire.Forbidden)
	expectPolicies(t, r, "new", "nightly", "vision:own")
}

func TestARollbackStoresEarlierContentAsANewRevision(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	rollBack := func() (*intent.Written, error) {
		return r.Intent.Rollback(t.Context(), controltest.Operator, "a", intent.Condition{}, wire.Rollback{})
	}
	r.Put(controltest.Cap("a", "1Gbps"))
	_, err := rollBack()
	controltest.ExpectProblem(t, err, wire.NotFound)

	r.Put(controltest.Cap("a", "2Gbps"))
	written, err := rollBack()
	controltest.Check(t, err)
	if p := written.Policies[0]; p.Kbps != rdma.Gbps || p.Revision != 3 {
		t.Errorf("the rollback gave %s at revision %d", p.Rate, p.Revision)
	}

	_, err = r.Intent.DeletePolicy(t.Context(), controltest.Operator, "a", intent.Condition{})
	controltest.Check(t, err)
	_, err = rollBack()
	controltest.Check(t, err)
	expectPolicies(t, r, "a")
}

func TestAPolicyIsDeletedOnceItHasExpired(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	brief := controltest.Cap("brief", "1Gbps")
	brief.TTL = "1ms"
	r.Put(brief, controltest.Cap("lasting", "1Gbps"))

	r.Snapshot()
	r.Await("the policy has expired", func(s *fleet.Snapshot) bool { return s.Policy("brief") == nil })
	expectPolicies(t, r, "lasting")
}

func TestALimitThatNoDeviceCanHoldIsRefused(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	r.Connect("h", streamtest.Greeting("agent", streamtest.Group(2, "vision")))
	belowTheMinimum := controltest.Cap("a", "1Mbps")

	_, err := put(t, r, controltest.Operator, intent.Condition{}, belowTheMinimum)
	controltest.ExpectProblem(t, err, wire.Unenforceable)
	written, err := put(t, r, intent.Write{DryRun: true}, intent.Condition{}, belowTheMinimum)
	controltest.Check(t, err)
	if written.Plan.Accepted {
		t.Error("the dry run's plan accepts it")
	}
	expectPolicies(t, r)
}

func TestTheFirstPolicyReplacesAnotherDatabasesOnlyIfAsked(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	greeting := streamtest.Greeting("agent", streamtest.Limited(2, "vision", "theirs", rdma.Gbps))
	greeting.Digest = "another"
	greeting.Held = &[]string{"theirs"}
	r.Connect("h", greeting)

	_, err := put(t, r, controltest.Operator, intent.Condition{}, controltest.Cap("ours", "1Gbps"))
	controltest.ExpectProblem(t, err, wire.Conflict)
	expectPolicies(t, r)

	written, err := put(t, r, intent.Write{Actor: "alice", Replace: true}, intent.Condition{}, controltest.Cap("ours", "1Gbps"))
	controltest.Check(t, err)
	if !slices.Contains(written.Awaited, "h") {
		t.Errorf("the write awaits %q", written.Awaited)
	}
}
