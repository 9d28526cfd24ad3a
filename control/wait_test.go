package control_test

import (
	"testing"
	"time"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/control/intent"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func answer(t *testing.T, r *controltest.Replica, written *intent.Written, wait time.Duration) wire.Applied {
	waiter, err := r.Waiter("", wait)
	if err != nil {
		t.Error(err)
		return wire.Applied{}
	}
	defer waiter.Close()
	return waiter.Answer(t.Context(), written, false)
}

func TestAnAnswerSaysEnforcedOnlyOnceTheHostHasConfirmed(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	host := r.Connect("h", streamtest.Greeting("agent", streamtest.Group(2, "vision")))
	written := r.Put(controltest.Cap("a", "1Gbps"))

	early := answer(t, r, written, time.Millisecond)
	if state := early.Policies[0].Status.State; state != policy.StateConverging {
		t.Errorf("a wait that ran out says %s", state)
	}

	patient := make(chan wire.Applied)
	go func() { patient <- answer(t, r, written, control.MaxWait) }()
	host.Confirm(streamtest.Limited(2, "vision", "a", rdma.Gbps))
	if state := (<-patient).Policies[0].Status.State; state != policy.StateEnforced {
		t.Errorf("a wait for the host says %s", state)
	}
}

func TestALaterRevisionDoesNotVouchForAnEarlierWrite(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	overtaken := r.Put(controltest.Cap("a", "1Gbps"))
	r.Put(controltest.Cap("a", "2Gbps"))
	host := r.Connect("h", streamtest.Greeting("agent"))
	host.Confirm(streamtest.Limited(2, "vision", "a", 2*rdma.Gbps))

	p := answer(t, r, overtaken, control.MaxWait).Policies[0]
	if p.Revision != 1 || p.Status.State != policy.StateConverging {
		t.Errorf("revision %d is %s", p.Revision, p.Status.State)
	}
}
