package hostlink

import (
	"fmt"
	"maps"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func TestACapOnOneHostIsUrgentHoweverManyHostsConnectMeanwhile(t *testing.T) {
	rowsWith := func(connection string) *record.Delta {
		rows := &record.Delta{Position: record.Position{Revision: 1}}
		for i := range 2 * fewHosts {
			key := record.DeviceKey{Host: fmt.Sprint("h", i), Name: "d"}
			rows.Hosts = append(rows.Hosts, record.Host{Name: key.Host, Connection: connection})
			rows.Devices = append(rows.Devices, record.Device{DeviceKey: key, Source: rdma.Simulated, Description: rdma.Device{Name: key.Name}})
		}
		return rows
	}
	before := new(fleet.Snapshot).Apply(rowsWith(""), nil)
	connected := before.Apply(rowsWith("c"), nil)

	for selector, want := range map[string]map[string]bool{"host=h3": {"h3": true}, "device=d": nil} {
		p, err := rules.Compile(policy.Spec{Name: "p", DeviceSelector: selector, Rate: "1Gbps"}, 2)
		if err != nil {
			t.Fatal(err)
		}
		after := connected.WithPolicies([]*rules.Policy{p}, nil)
		if got := urgentAmong(after.News(before), before, after); !maps.Equal(got, want) {
			t.Errorf("a cap on %s is urgent for %v, and should be for %v", selector, got, want)
		}
	}
}
