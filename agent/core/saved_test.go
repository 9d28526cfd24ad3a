package core_test

import (
	"os"
	"testing"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// The files in testdata/saved-1 are as the first release with a state directory wrote them. Never write them again.
func TestSavedStateGoesOnOpening(t *testing.T) {
	device := newFake(rdma.Mlx5, nil)
	device.create(rdma.QP{QPN: 1, State: rdma.RTS, Class: rdma.Class{Type: rdma.RC, Labels: "tenant=a"}, Owner: rdma.Owner{PID: 7}})
	s := &scenario{T: t, world: newWorld(device, rdma.Simulated)}
	intent, err := os.ReadFile("testdata/saved-1/policies.cbor")
	s.must(err)
	holdings, err := os.ReadFile("testdata/saved-1/qps.cbor")
	s.must(err)
	s.must(s.restart(intent, holdings))
	if work := s.host.Decide(s.now); len(work.Batches) > 0 {
		t.Errorf("the successor sends %+v", work.Batches[0].Commands)
	}
	report, table, err := s.report()
	s.must(err)
	want := policy.Shaper{RequestedKbps: rdma.Gbps, AppliedPolicy: "p", AppliedKbps: rdma.Gbps, Mechanism: policy.Hardware, ApplicationKbps: 5 * rdma.Gbps}
	want.Policy = "p"
	want.Status = policy.Enforced
	if got := table.Find(1).Shaper; string(stream.Encode(got)) != string(stream.Encode(want)) || report.Digest != "set-1" {
		t.Errorf("it reports %+v under %q", got, report.Digest)
	}
}

func TestSavedStateIsNotTakenForAnotherHosts(t *testing.T) {
	w := newWorld(newFake(rdma.Mlx5, nil), rdma.Simulated)
	intent := w.host.SaveIntent(w.now)
	holdings := w.host.SaveHoldings(w.now)
	w.config.Host = "other"
	if w.restart(intent, holdings) == nil {
		t.Error("it is restored under another name")
	}
}

func TestACopyOfTheStateOnAnotherMachineIsAnotherAgent(t *testing.T) {
	for boot, want := range map[string]string{"1": "a", "another": "new"} {
		w := newWorld(newFake(rdma.Mlx5, nil), rdma.Simulated)
		intent := w.host.SaveIntent(w.now)
		holdings := w.host.SaveHoldings(w.now)
		w.config.Agent = "new"
		w.now.Boot = boot
		if err := w.restart(intent, holdings); err != nil {
			t.Fatal(err)
		}
		if report, _, _ := w.report(); report.Hello.Agent != want {
			t.Errorf("in boot %s it is agent %q, want %q", boot, report.Hello.Agent, want)
		}
	}
}
