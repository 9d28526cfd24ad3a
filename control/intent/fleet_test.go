package intent_test

import (
	"maps"
	"testing"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

func TestWhatAnAgentDescribesIsNeitherReplacedNorDeletedWhileItIsConnected(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	greeting := streamtest.Greeting("agent")
	host := r.Connect("h", greeting)

	_, _, err := r.Intent.Declare(t.Context(), controltest.Operator, "h", *greeting.Devices[0].Description)
	controltest.ExpectProblem(t, err, wire.Conflict)
	err = r.Intent.DeleteDevice(t.Context(), controltest.Operator, record.DeviceKey{Host: "h", Name: streamtest.Device})
	controltest.ExpectProblem(t, err, wire.Conflict)
	controltest.ExpectProblem(t, r.Intent.DeleteHost(t.Context(), controltest.Operator, "h"), wire.Conflict)

	host.Disconnect()
	controltest.Check(t, r.Intent.DeleteHost(t.Context(), controltest.Operator, "h"))
	if r.Snapshot().Host("h") != nil {
		t.Error("the host is still there")
	}
}

func TestAnOperatorsLabelsOverrideAndHideTheAgents(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	greeting := streamtest.Greeting("agent")
	greeting.Hello.Labels = rdma.Labels{"rack": "r1", "spare": "yes", "zone": "z1"}
	r.Connect("h", greeting)

	change := rdma.LabelPatch{"rack": new("r2"), "spare": nil, "absent": nil}
	_, err := r.Intent.PatchHost(t.Context(), controltest.Operator, "h", wire.HostChange{Labels: change})
	controltest.Check(t, err)

	host := r.Snapshot().Host("h")
	if !maps.Equal(host.Labels, rdma.Labels{"rack": "r2", "zone": "z1"}) {
		t.Errorf("the labels are %v", host.Labels)
	}
	if _, kept := host.Patch["absent"]; kept {
		t.Error("a null that hides nothing was stored")
	}
}

func TestAnImportKnowsARenamedCardByItsGUID(t *testing.T) {
	r := controltest.Start(t, control.Timing{})
	importAs := func(name string) {
		card := rdma.Device{Name: name, Driver: rdma.Mlx5, NodeGUID: "0002:c903:0000:0001"}
		_, err := r.Intent.Import(t.Context(), controltest.Operator, "h", []rdma.Inventory{{Device: card}}, func(rdma.Driver, []rdma.QP) {})
		controltest.Check(t, err)
	}
	importAs("mlx5_0")
	_, err := r.Intent.LabelDevice(t.Context(), controltest.Operator, record.DeviceKey{Host: "h", Name: "mlx5_0"}, rdma.LabelPatch{"rail": new("a")})
	controltest.Check(t, err)
	importAs("rocep1s0")

	devices := r.Snapshot().Host("h").Devices
	if len(devices) != 1 || devices[0].Name != "rocep1s0" {
		t.Fatalf("there are %d devices, and the first is %s", len(devices), devices[0].Name)
	}
	if rail, _ := devices[0].Target.Lookup("rail"); rail != "a" {
		t.Errorf("its rail is %q", rail)
	}
}
