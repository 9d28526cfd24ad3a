package agreement

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

var (
	seeds = flag.Uint64("seeds", 10, "how many random fleets to try")
	steps = flag.Int("steps", 40, "how many changes to make to each")
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }

var wait = client.Options{Wait: await.Patience}

func TestPlanStatusAndDevicesAgree(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			w := start(t, dice{rand.New(rand.NewPCG(seed, 0))})
			for range *steps {
				pick(w.dice, w.put, w.put, w.put, w.put, w.delete, w.relabel, w.create, w.destroy, w.modify, w.modify, w.modify, w.upset)()
				w.check()
			}
		})
	}
}

// world is a server and a random fleet, which the test changes one step at a time.
type world struct {
	*testing.T
	dice dice
	api  *client.Client
	sim  rig.Simulator
	// last is the state after the previous step.
	last     *state
	barriers int
}

// state is all that both APIs say, once the hosts have reported.
type state struct {
	policies []wire.Policy
	racks    map[string]string
	devices  map[string]wire.Device
	// reported and truth list the same QPs in the same order.
	reported []wire.QP
	truth    []devicesim.QP
}

func (w *world) must(err error) {
	w.Helper()
	testrig.Check(w.T, err)
}

func all[T any](w *world, list func(client.Page) (wire.List[T], error)) []T {
	items, err := client.Collect(list)
	w.must(err)
	return items
}

func start(t *testing.T, d dice) *world {
	w := &world{T: t, dice: d}
	server := testrig.Server(t, daemon.ServerConfig{})
	fleet := d.fleet()
	// With no measurements, a budget's QPs all count as busy, as they do in its plan.
	simulator := testrig.Simulator(t, fleet, daemon.Uplink{Servers: []string{server.URL}, ReportInterval: time.Hour})
	w.api = testrig.Client(server)
	w.sim = testrig.SimulatorClient(simulator)
	await.Until(t, func() error {
		devices, err := w.api.Devices(t.Context(), "device=d0", client.Page{})
		if err == nil && len(devices.Items) < len(fleet.Hosts) {
			err = fmt.Errorf("%d of %d hosts have reported", len(devices.Items), len(fleet.Hosts))
		}
		return err
	})
	w.check()
	return w
}

// barrier returns once every host has reported all that it did before.
func (w *world) barrier() {
	w.barriers++
	answer, err := w.api.PutPolicy(w.Context(), wire.Policy{Spec: policy.Spec{
		Name: "barrier", Description: fmt.Sprint(w.barriers), QPSelector: "tenant=nobody", Rate: "1Gbps", AllowPartial: true,
	}}, wait)
	w.must(err)
	if answer.Status.State != policy.StateIdle {
		w.Fatalf("the hosts did not report: %+v", answer.Status)
	}
}

func (w *world) read() *state {
	ctx := w.Context()
	before, err := w.sim.QPs(ctx, "")
	w.must(err)
	w.barrier()
	s := &state{racks: map[string]string{}, devices: map[string]wire.Device{}}
	s.truth, err = w.sim.QPs(ctx, "")
	w.must(err)
	// The barrier changes nothing, so a device that hears of it had been left wrong, or is being pestered.
	for i, qp := range s.truth {
		if qp.Modifies != before[i].Modifies {
			w.Fatalf("an unrelated policy sent a command to %+v, which was %+v", qp, before[i])
		}
	}
	s.policies = all(w, func(p client.Page) (wire.List[wire.Policy], error) { return w.api.Policies(ctx, "", p) })
	s.reported = all(w, func(p client.Page) (wire.List[wire.QP], error) { return w.api.QPs(ctx, client.Filter{}, p) })
	for _, h := range all(w, func(p client.Page) (wire.List[wire.Host], error) { return w.api.Hosts(ctx, p) }) {
		s.racks[h.Name] = h.Labels["rack"]
	}
	for _, d := range all(w, func(p client.Page) (wire.List[wire.Device], error) { return w.api.Devices(ctx, "", p) }) {
		s.devices[d.Host+"/"+d.Name] = d
	}
	return s
}

func (w *world) check() {
	s := w.read()
	w.last = s
	if len(s.reported) != len(s.truth) {
		w.Fatalf("%d QPs are reported, and the devices have %d", len(s.reported), len(s.truth))
	}
	matched := map[string]int{}
	drawn := map[[2]string]rdma.Kbps{}
	for i, truth := range s.truth {
		qp := s.reported[i]
		if qp.Host != truth.Host || qp.Device != truth.Device || qp.QPN != truth.QPN || qp.State != truth.State {
			w.Fatalf("%+v is reported as %+v", truth, qp)
		}
		if err := s.judge(truth, qp.Shaper); err != nil {
			w.Fatalf("%s/%s QP %d, %s in %s, is reported as %+v, but %v", qp.Host, qp.Device, qp.QPN, qp.Type, qp.State, qp.Shaper, err)
		}
		_, _, matching := s.contenders(truth)
		for _, name := range matching {
			matched[name]++
		}
		for _, name := range qp.Shaper.Budgets {
			if qp.State != rdma.Err {
				drawn[[2]string{name, qp.Host + "/" + qp.Device}] += rdma.Kbps(truth.RateKbps)
			}
		}
	}
	for _, p := range s.policies {
		if qps := p.Status.QPs; qps.Won()+qps.Overridden != matched[p.Name] {
			w.Fatalf("policy %s matches %d QPs, and counts %+v", p.Name, matched[p.Name], qps)
		}
		for pool, sum := range drawn {
			if pool[0] == p.Name && sum > *p.RateKbps && *cmp.Or(p.Status.OvercommitKbps, new(rdma.Kbps)) == 0 {
				w.Fatalf("budget %s of %s has %s in force on %s, and reports no overcommit", p.Name, p.Rate, sum, pool[1])
			}
		}
	}
}

func (w *world) put() {
	request := w.dice.policy()
	w.Logf("put %+v", request.Spec)
	dryRun, err := w.api.PutPolicy(w.Context(), request, client.Options{DryRun: true})
	w.must(err)
	answer, err := w.api.PutPolicy(w.Context(), request, wait)
	if refused := client.Is(err, wire.Unenforceable); refused == dryRun.Plan.Accepted {
		w.Fatalf("the dry run was accepted = %v, and the write got %v", dryRun.Plan.Accepted, err)
	} else if refused {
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

// estimated reports whether a plan may be out, as it only estimates a budget's shares.
func (w *world) estimated(request wire.Policy) bool {
	for _, p := range append(w.last.policies, request) {
		if p.Scope == policy.ScopeDevice {
			return true
		}
	}
	return false
}

func (w *world) checkChanges(plan *wire.Plan) {
	var got wire.Changes
	limit := func(s *state, i int) rdma.Kbps {
		if shaper := s.reported[i].Shaper; s.truth[i].RateKbps == 0 || shaper.AppliedPolicy == "" && shaper.ApplicationKbps == 0 {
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

func (w *world) upset() {
	qp := w.someQP()
	fault := pick(w.dice, "firmware_reset", "agent_restart")
	w.Logf("%s on %s/%s", fault, qp.Host, qp.Device)
	w.must(w.sim.Inject(w.Context(), qp.Host, qp.Device, fault))
}
