package simapi_test

import (
	"reflect"
	"strings"
	"testing"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
	"qpacer/wire"
)

// inventory is what a server would list of a fleet, less what a copy need not share with it.
func inventory(t *testing.T, fleet simapi.Fleet) (devices []wire.Device, qps []wire.QP) {
	b := newBench(t, fleet)
	for _, d := range call[wire.List[simapi.DeviceView]](b, "GET /sim/v1/devices", "").Items {
		d.NodeGUID = ""
		devices = append(devices, wire.Device{Host: strings.TrimPrefix(d.Host, "sim-"), Device: d.Device})
	}
	for _, qp := range call[wire.List[devicesim.QP]](b, "GET /sim/v1/qps?limit=1000", "").Items {
		qp.Peer = nil
		qps = append(qps, wire.QP{Host: strings.TrimPrefix(qp.Host, "sim-"), Device: qp.Device, QP: qp.QP})
	}
	return devices, qps
}

// rewritten is the fleet after a trip through its file.
func rewritten(t *testing.T, fleet simapi.Fleet) simapi.Fleet {
	t.Helper()
	file, err := fleet.YAML()
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, string(file))
}

func TestACloneOfTheDemoHasItsDevicesAndQPs(t *testing.T) {
	devices, qps := inventory(t, simapi.DemoFleet())
	fleet, leftOut := simapi.Clone(devices, qps, []wire.Host{{Name: "gpu-1", Labels: rdma.Labels{"rack": "r1"}}})
	fleet = rewritten(t, fleet)
	if gpu := fleet.Hosts[1]; len(leftOut) > 0 || gpu.Name != "sim-gpu-1" || gpu.Labels["rack"] != "r1" || *gpu.Devices[0].QPs[0].Count != 8 {
		t.Errorf("left out %q, and gpu-1 became %+v", leftOut, gpu)
	}
	if copiedDevices, copiedQPs := inventory(t, fleet); !reflect.DeepEqual(copiedDevices, devices) || !reflect.DeepEqual(copiedQPs, qps) {
		t.Errorf("the copy has\n%+v\n%+v", copiedDevices, copiedQPs)
	}
}

func TestCloneNamesWhatItLeavesOut(t *testing.T) {
	device := func(name string, driver rdma.Driver, model rdma.Text, caps rdma.Capabilities) wire.Device {
		return wire.Device{Host: "real", Device: rdma.Device{Name: name, Driver: driver, Model: model, Capabilities: caps}}
	}
	pacing := &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: 25 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC, rdma.RawPacket}}
	qp := func(class rdma.Class) wire.QP {
		return wire.QP{Host: "real", Device: "terse", QP: rdma.QP{Class: class, State: rdma.RTS}}
	}
	fleet, leftOut := simapi.Clone([]wire.Device{
		device("terse", rdma.BnxtRe, "bnxt-p7", rdma.Capabilities{}),
		device("older", rdma.Mlx5, "mlx5-cx4", rdma.Capabilities{RateLimit: pacing}),
		device("intel", "irdma", "", rdma.Capabilities{}),
		device("odd", rdma.EFA, "efa", rdma.Capabilities{MaxQPWR: new(uint32(0))}),
	}, []wire.QP{qp(rdma.Class{Type: "GSI"}), qp(rdma.Class{Type: rdma.RC, Kernel: true}), qp(rdma.Class{Type: rdma.RC})}, nil)

	wants := []string{"terse: what it can pace is unknown", `terse: its QPs of type "GSI" (1)`, "older: its model (mlx5-cx4)",
		"older: its pacing of RC", "intel: left out, as the driver irdma", "odd: left out"}
	if len(leftOut) != len(wants) {
		t.Fatalf("left out %q", leftOut)
	}
	for i, want := range wants {
		if !strings.HasPrefix(leftOut[i], "real/"+want) {
			t.Errorf("got %q, want %q", leftOut[i], want)
		}
	}
	devices, qps := inventory(t, rewritten(t, fleet))
	older := devices[0].Capabilities.RateLimit
	terse := devices[1].Capabilities.RateLimit
	if terse.Supported || *older.Burst || older.MaxKbps != 25*rdma.Gbps || len(qps) != 2 || !qps[0].Kernel || qps[1].Kernel {
		t.Errorf("the copies pace %+v and %+v, and have %+v", terse, older, qps)
	}
}

func TestClonedHostsHaveNamesOfTheirOwn(t *testing.T) {
	long := strings.Repeat("a", 58)
	var devices []wire.Device
	for _, host := range []string{long + "-1", long + "-2", "gpu", "sim-gpu"} {
		devices = append(devices, wire.Device{Host: host, Device: rdma.Device{Name: "efa_0", Driver: rdma.EFA, Model: "efa"}})
	}
	fleet, _ := simapi.Clone(devices, nil, nil)
	var names []string
	for _, host := range rewritten(t, fleet).Hosts {
		names = append(names, host.Name)
	}
	if want := []string{"sim-" + long, "sim-" + long[1:] + "-2", "sim-gpu-2", "sim-sim-gpu"}; !reflect.DeepEqual(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}
