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
				// A change that is listed more often is picked more often.
				change := pick(w.dice, w.put, w.put, w.put, w.put, w.delete, w.relabel, w.create, w.destroy, w.modify, w.modify, w.modify, w.injectFault)
				change()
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

// check compares what the server reports with what the devices hold, and with what the oracle says they should.
func (w *world) check() {
	s := w.read()
	w.last = s
	if len(s.reported) != len(s.truth) {
		w.Fatalf("%d QPs are reported, and the devices have %d", len(s.reported), len(s.truth))
	}
	matched := map[string]int{}
	type devicePool struct{ budget, device string }
	drawn := map[devicePool]rdma.Kbps{}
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
				drawn[devicePool{name, qp.Host + "/" + qp.Device}] += rdma.Kbps(truth.RateKbps)
			}
		}
	}
	for _, p := range s.policies {
		if qps := p.Status.QPs; qps.Won()+qps.Overridden != matched[p.Name] {
			w.Fatalf("policy %s matches %d QPs, and counts %+v", p.Name, matched[p.Name], qps)
		}
		for pool, sum := range drawn {
			if pool.budget == p.Name && sum > *p.RateKbps && *cmp.Or(p.Status.OvercommitKbps, new(rdma.Kbps)) == 0 {
				w.Fatalf("budget %s of %s has %s in force on %s, and reports no overcommit", p.Name, p.Rate, sum, pool.device)
			}
		}
	}
}
