package agreement

import (
	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// put writes a random policy, whose dry run must foretell the outcome.
func (w *world) put() {
	request := w.dice.policy()
	w.Logf("put %+v", request.Spec)
	dryRun, err := w.api.PutPolicy(w.Context(), request, client.Options{DryRun: true})
	w.must(err)
	answer, err := w.api.PutPolicy(w.Context(), request, wait)
	refused := client.Is(err, wire.Unenforceable)
	if refused == dryRun.Plan.Accepted {
		w.Fatalf("the dry run was accepted = %v, and the write got %v", dryRun.Plan.Accepted, err)
	}
	if refused {
		return
	}
	w.must(err)
	if w.estimated(request) {
		return
	}
	if answer.Status.QPs != dryRun.Plan.QPs {
		w.Errorf("the plan was %+v, and the status is %+v", dryRun.Plan.QPs, answer.Status.QPs)
	}
	w.checkChanges(dryRun.Plan)
}

// estimated reports whether a plan may be wrong, because it only estimates a budget's shares.
func (w *world) estimated(request wire.Policy) bool {
	for _, p := range append(w.last.policies, request) {
		if p.Scope == policy.ScopeDevice {
			return true
		}
	}
	return false
}

// checkChanges compares the changes that a plan foretold with those since the last check.
func (w *world) checkChanges(plan *wire.Plan) {
	var got wire.Changes
	limit := func(s *state, i int) rdma.Kbps {
		shaper := s.reported[i].Shaper
		lifted := shaper.AppliedPolicy == "" && shaper.ApplicationKbps == 0
		if s.truth[i].RateKbps == 0 || lifted {
			return rdma.MaxRate
		}
		return rdma.Kbps(s.truth[i].RateKbps)
	}
	now := w.read()
	for i := range now.truth {
		before := limit(w.last, i)
		after := limit(now, i)
		switch {
		case after < before:
			got.Lowered++
		case after > before && after == rdma.MaxRate:
			got.Lifted++
		case after > before:
			got.Raised++
		}
	}
	if got != plan.Changes {
		w.Errorf("the plan's changes were %+v, and the devices' are %+v", plan.Changes, got)
	}
	if w.Failed() {
		for i, qp := range now.reported {
			w.Logf("%s/%s QP %d in %s: %v became %v", qp.Host, qp.Device, qp.QPN, qp.State, w.last.reported[i].Shaper, qp.Shaper)
		}
		w.FailNow()
	}
}

func (w *world) delete() {
	name := w.dice.policyName()
	w.Logf("delete %s", name)
	dryRun, err := w.api.DeletePolicy(w.Context(), name, client.Options{DryRun: true})
	if client.Is(err, wire.NotFound) {
		return
	}
	w.must(err)
	_, err = w.api.DeletePolicy(w.Context(), name, wait)
	w.must(err)
	if !w.estimated(wire.Policy{}) {
		w.checkChanges(dryRun.Plan)
	}
}

func (w *world) relabel() {
	host := pick(w.dice, "h0", "h1")
	rack := pick(w.dice, "r1", "r2")
	w.Logf("move %s to %s", host, rack)
	answer, err := w.api.LabelHost(w.Context(), host, rdma.LabelPatch{"rack": &rack}, client.Options{})
	w.must(err)
	_, err = w.api.Policy(w.Context(), "barrier", wait.Wait)
	w.must(err)
	if !w.estimated(wire.Policy{}) {
		w.checkChanges(answer.Plan)
	}
}

func (w *world) someQP() devicesim.QP { return pick(w.dice, w.last.truth...) }

func (w *world) create() {
	beside := w.someQP()
	spec := w.dice.qp(string(w.last.devices[beside.Host+"/"+beside.Device].Model))
	w.Logf("create %+v on %s/%s", spec, beside.Host, beside.Device)
	_, err := w.sim.Create(w.Context(), beside.Host, beside.Device, spec)
	w.must(err)
}

func (w *world) destroy() {
	if qp := w.someQP(); len(w.last.truth) > 1 {
		w.Logf("destroy %s/%s QP %d", qp.Host, qp.Device, qp.QPN)
		w.must(w.sim.Destroy(w.Context(), qp))
	}
}

func (w *world) modify() {
	qp := w.someQP()
	call := w.dice.verb(qp.State)
	errno, err := w.sim.Modify(w.Context(), qp, call)
	w.must(err)
	w.Logf("modify %s/%s QP %d in %s: %s, rate %v: %q", qp.Host, qp.Device, qp.QPN, qp.State, call.State, call.RateKbps, errno)
}

func (w *world) injectFault() {
	qp := w.someQP()
	fault := pick(w.dice, "firmware_reset", "agent_restart")
	w.Logf("%s on %s/%s", fault, qp.Host, qp.Device)
	w.must(w.sim.Inject(w.Context(), qp.Host, qp.Device, fault))
}
