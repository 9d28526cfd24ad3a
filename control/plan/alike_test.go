package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// nearlyLikeDevices has hosts whose devices are mostly alike.
func nearlyLikeDevices(random *rand.Rand) *record.Delta {
	delta := &record.Delta{Position: record.Position{Revision: 1}}
	for _, host := range []string{"a", "b", "c"} {
		delta.Hosts = append(delta.Hosts, record.Host{Name: host, Connection: pick(random, "c", "c", ""), Digest: new("")})
		description := card(pick(random, rdma.BnxtRe, rdma.BnxtRe, rdma.Mlx5), pick[uint32](random, 3, 64))
		for i := range 4 {
			key := record.DeviceKey{Host: host, Name: fmt.Sprint("d", i)}
			description.Name = key.Name
			description.Labels = pick(random, nil, nil, rdma.Labels{"rail": "1"}, rdma.Labels{"tenant": "x"})
			table := stream.QPTable{Groups: []stream.QPGroup{qps("x", 2, pick[uint32](random, 3, 3, 3, 9)), qps("y", 20, 1)}}
			table.Groups[1].Shaper.ApplicationKbps = 20 * rdma.Mbps
			delta.Devices = append(delta.Devices, record.Device{DeviceKey: key, Source: pick(random, rdma.Simulated, rdma.Simulated, rdma.Simulated, rdma.Imported), Description: description})
			delta.QPs = append(delta.QPs, record.Blob{DeviceKey: key, Data: stream.Encode(table)})
		}
	}
	return delta
}

func TestTakingLikeDevicesTogetherChangesNoPlanOrGrant(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var specs []policy.Spec
		for i := range 1 + random.IntN(2) {
			specs = append(specs, policy.Spec{
				Name: fmt.Sprint("p", i), Rate: pick(random, "7Gbps", "90Gbps"), Scope: pick(random, policy.ScopeFleet, policy.ScopeFleet, policy.ScopeDevice),
				Per: pick(random, "", "", "rail"), ShareBy: pick(random, "", "tenant", "tenant", "device"), DeviceSelector: pick(random, "", "", "device!=d2"),
			})
		}
		delta := nearlyLikeDevices(random)
		apart := new(fleet.Snapshot).Apply(delta, nil)
		together := new(fleet.Snapshot).Apply(delta, stream.NewDecoder())
		want := planOf(t, apart, specs...)
		got := planOf(t, together, specs...)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: the plan is\n%+v, and should be\n%+v", seed, got, want)
		}
		apart, _ = with(t, apart, specs...)
		together, _ = with(t, together, specs...)
		if !reflect.DeepEqual(together.Rebalance(nil), apart.Rebalance(nil)) {
			t.Fatalf("seed %d: the grant records differ", seed)
		}
	}
}
