package intent_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/internal/budget"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/wire"
)

// impatient makes writes give up the lock to plan, however small the fleet.
var impatient = control.Timing{Plan: time.Nanosecond}

// connectVision connects a host that has one sending QP of the tenant "vision".
func connectVision(r *controltest.Replica) {
	r.Connect("h", streamtest.Greeting("agent", streamtest.Group(2, "vision")))
}

// atOnce makes so many writes on two replicas, and returns their errors.
func atOnce(r *controltest.Replica, writes int, write func(in *intent.Intent, i int) error) []error {
	replicas := []*controltest.Replica{r, r.Another()}
	errs := make([]error, writes)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = write(replicas[i%2].Intent, i) })
	}
	writers.Wait()
	return errs
}

func TestWritesThatPlanWithoutTheLockAreRefusedAsIfTheyCameInTurn(t *testing.T) {
	r := controltest.Start(t, impatient)
	connectVision(r)

	errs := atOnce(r, 3*budget.MaxDraws, func(in *intent.Intent, i int) error {
		p := controltest.Cap(fmt.Sprint("b", i), "10Gbps")
		p.Scope = policy.ScopeFleet
		_, err := in.Apply(t.Context(), controltest.Operator, wire.Apply{Policies: []wire.Policy{p}})
		return err
	})
	for _, err := range errs {
		if err != nil {
			controltest.ExpectProblem(t, err, wire.Unenforceable)
		}
	}
	if stored := len(r.Snapshot().Policies); stored != budget.MaxDraws {
		t.Errorf("%d budgets are stored, and a QP can draw on %d", stored, budget.MaxDraws)
	}
}

func TestAWriteThatPlansWithoutTheLockLosesNoOtherWrite(t *testing.T) {
	r := controltest.Start(t, impatient)
	connectVision(r)
	r.Put(controltest.Cap("p", "1Gbps"))

	const writes = 12
	raisePriority := func(present *fleet.Policy) (wire.Policy, error) {
		next := wire.Policy{Spec: present.Spec}
		next.Priority++
		return next, nil
	}
	errs := atOnce(r, writes, func(in *intent.Intent, _ int) error {
		_, err := in.PutPolicy(t.Context(), controltest.Operator, "p", intent.Condition{}, raisePriority)
		return err
	})
	for _, err := range errs {
		controltest.Check(t, err)
	}
	if got := r.Snapshot().Policy("p").Priority; got != writes {
		t.Errorf("the priority is %d after %d writes that each add one", got, writes)
	}
}
