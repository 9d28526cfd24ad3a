package plan

import (
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func TestANeighbourStaysWithinWhatFartherQPsLeaveIt(t *testing.T) {
	rows := &record.Delta{Position: record.Position{Revision: 1}}
	addHost := func(name, rack string, group stream.QPGroup) {
		key := record.DeviceKey{Host: name, Name: "d"}
		rows.Hosts = append(rows.Hosts, record.Host{Name: name, Connection: "c", OwnLabels: rdma.Labels{"rack": rack}})
		rows.Devices = append(rows.Devices, record.Device{DeviceKey: key, Source: rdma.Simulated, Description: card(rdma.BnxtRe, 64)})
		rows.QPs = append(rows.QPs, record.Blob{DeviceKey: key, Data: stream.Encode(stream.QPTable{Groups: []stream.QPGroup{group}})})
	}
	addHost("changed", "r1", qps("a", 2, 2))
	addHost("neighbour", "r1", qps("b", 2, 2))
	addHost("far", "r2", qps("b", 2, 8))
	before := inForce(t, new(fleet.Snapshot).Apply(rows, nil),
		policy.Spec{Name: "racks", Scope: policy.ScopeFleet, Per: "rack", Rate: "10Gbps"},
		policy.Spec{Name: "b", QPSelector: "tenant=b", Scope: policy.ScopeFleet, Rate: "10Gbps"})

	after, names := with(t, before, policy.Spec{Name: "a", QPSelector: "tenant=a", Scope: policy.ScopeFleet, Rate: "7Gbps"})
	draft, _ := ForPolicies(before, after, names, nil)
	for _, d := range draft.Devices() {
		if d.Host.Name == "far" {
			t.Error("the plan asks for the rates of a host that shares no pool with the change")
		}
		draft.Measure(d, stream.Traffic{}.Append(2, rdma.Gbps, 0).Append(3, rdma.Gbps, 0))
	}
	draft.Complete()

	// The far host holds 8 Gbps of b's 10, so the neighbour takes only 2 of the rack's 10.
	if got := draft.Traffic.AfterKbps; got == nil || *got != 7*rdma.Gbps {
		t.Errorf("the traffic is %+v, and should come to 7 Gbps", draft.Traffic)
	}
}
