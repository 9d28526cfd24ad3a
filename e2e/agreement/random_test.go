package agreement

import (
	"fmt"
	"math/rand/v2"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// dice draws fleets, policies and calls from one seed.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) tenant() string { return pick(d, "a", "b", "c") }

func (d dice) fleet() (fleet simapi.Fleet) {
	for h := range 2 + d.IntN(2) {
		host := simapi.Host{Name: fmt.Sprint("h", h), Labels: rdma.Labels{"rack": pick(d, "r1", "r2")}}
		for i := range 1 + d.IntN(3) {
			host.Devices = append(host.Devices, d.device(fmt.Sprint("d", i)))
		}
		fleet.Hosts = append(fleet.Hosts, host)
	}
	return fleet
}

// device has few shapers and narrow ranges, so that every refusal comes up.
func (d dice) device(name string) simapi.Device {
	model := pick(d, devicesim.BnxtP7, devicesim.BnxtP7, devicesim.BnxtP7, devicesim.Mlx5CX6Dx, devicesim.Mlx5CX6Dx,
		devicesim.Mlx5CX5, devicesim.BnxtP5, devicesim.EFA)
	device := simapi.Device{Name: name, Model: model}
	limit := &simapi.RateLimit{MaxKbps: new(pick(d, 25*rdma.Gbps, 100*rdma.Gbps))}
	switch device.Model {
	case devicesim.BnxtP7:
		limit.Slots = new(pick[uint32](d, 3, 6, 100))
		device.RateLimit = limit
	case devicesim.Mlx5CX6Dx:
		limit.Slots = new(pick[uint32](d, 2, 3, 100))
		limit.Burst = new(!d.oneIn(3))
		limit.QPTypes = pick(d, nil, []rdma.QPType{rdma.RawPacket, rdma.UD})
		device.RateLimit = limit
	}
	for range 1 + d.IntN(4) {
		device.QPs = append(device.QPs, simapi.QPGroup{Count: new(1 + d.IntN(3)), QPSpec: d.qp(device.Model)})
	}
	return device
}

func (d dice) qp(model string) simapi.QPSpec {
	spec := simapi.QPSpec{Labels: rdma.Labels{"tenant": d.tenant()}, State: rdma.RTS, KernelOwned: d.oneIn(25)}
	switch model {
	case devicesim.EFA:
		spec.Type = pick(d, rdma.SRD, rdma.UD)
	case devicesim.BnxtP5, devicesim.BnxtP7:
		spec.Type = pick(d, rdma.RC, rdma.RC, rdma.RC, rdma.RC, rdma.UD)
	default:
		spec.Type = pick(d, rdma.RawPacket, rdma.RawPacket, rdma.RawPacket, rdma.UD, rdma.RC)
	}
	if d.oneIn(4) {
		spec.State = pick(d, rdma.Reset, rdma.Init, rdma.RTR, rdma.SQD, rdma.Err)
	}
	return spec
}

func (d dice) policyName() string { return fmt.Sprint("p", d.IntN(6)) }

func (d dice) policy() wire.Policy {
	spec := policy.Spec{
		Name: d.policyName(), Priority: int32(d.IntN(3)), MatchAll: true, Clamp: d.oneIn(3), AllowPartial: !d.oneIn(3),
		DeviceSelector: pick(d, "", "", "rack=r1", "driver=bnxt_re", "driver=mlx5", "model=bnxt-p7", "host!=h0"),
		QPSelector:     pick(d, "", "tenant="+d.tenant(), "tenant="+d.tenant(), "tenant!="+d.tenant(), "type=RC", "type=RAW_PACKET"),
		Rate:           pick(d, "1Mbps", "20Mbps", "1Gbps", "2Gbps", "3Gbps", "5Gbps", "50Gbps", "400Gbps", policy.Unlimited),
	}
	if spec.Rate != policy.Unlimited && d.oneIn(6) {
		spec.MaxBurstBytes = 65536
	}
	if spec.Rate != policy.Unlimited && d.oneIn(6) {
		spec.Scope = policy.ScopeDevice
	}
	return wire.Policy{Spec: spec}
}

// verb is a call that an application might make, valid or not.
func (d dice) verb(state rdma.QPState) (call simapi.ModifyCall) {
	next := map[rdma.QPState]rdma.QPState{rdma.Reset: rdma.Init, rdma.Init: rdma.RTR, rdma.RTR: rdma.RTS, rdma.SQD: rdma.RTS, rdma.Err: rdma.Reset}
	call.State = next[state]
	if call.State == "" {
		call.State = pick(d, "", "", "", rdma.Reset, rdma.Err, rdma.SQD)
	}
	if call.State == "" || d.oneIn(5) {
		call.RateKbps = new(pick[uint32](d, 0, 500_000, 1_000_000, 4_000_000, 20_000_000))
	}
	return call
}
