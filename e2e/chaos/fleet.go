package main

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/chaos/history"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	replicas  = 2
	hostCount = 4
	// tenantLabel holds the name of the one policy that selects a QP.
	tenantLabel = "tenant"
)

// card is a device that every host has.
type card struct {
	name, model string
	paces       rdma.QPType
	rates       history.Range
}

var cards = []card{
	{"bnxt_re0", devicesim.BnxtP7, rdma.RC, history.Range{Min: 8 * rdma.Mbps, Max: 100 * rdma.Gbps}},
	{"mlx5_0", devicesim.Mlx5CX7, rdma.RawPacket, history.Range{Min: 1, Max: 200 * rdma.Gbps}},
}

// tenant is a policy and the QPs that it selects.
type tenant struct {
	name  string
	scope policy.Scope
	// rack confines it to half the hosts, so that it can be enforced while one of the others is cut off.
	rack string
	// Its rate is drawn from lowest up to twice that.
	lowest rdma.Kbps
	// deletable is set if the writers also delete the policy.
	deletable bool
}

var (
	caps = []tenant{
		{name: "cap-left", scope: policy.ScopeQP, rack: "left", lowest: rdma.Gbps},
		{name: "cap-right", scope: policy.ScopeQP, rack: "right", lowest: rdma.Gbps},
		{name: "cap-fleeting", scope: policy.ScopeQP, lowest: rdma.Gbps, deletable: true},
	}
	budgets = []tenant{
		{name: "fleet-budget", scope: policy.ScopeFleet, lowest: 30 * rdma.Gbps},
		{name: "device-budget", scope: policy.ScopeDevice, lowest: 5 * rdma.Gbps},
	}
	tenants = slices.Concat(caps, budgets)
)

func hostName(host int) string { return fmt.Sprintf("host-%d", host+1) }

func rackOf(host int) string { return []string{"left", "right"}[host%2] }

func (t tenant) runsOn(host int) bool { return t.rack == "" || t.rack == rackOf(host) }

func (t tenant) policy(content history.Content) wire.Policy {
	spec := policy.Spec{Name: t.name, Description: content.Tag, QPSelector: tenantLabel + "=" + t.name, RateKbps: &content.Kbps, Scope: t.scope}
	spec.DeviceSelector = "rack"
	if t.rack != "" {
		spec.DeviceSelector = "rack=" + t.rack
	}
	return wire.Policy{Spec: spec, TTL: lifetime.String()}
}

func (t tenant) drawRate(random *rand.Rand) rdma.Kbps {
	return t.lowest + rdma.Kbps(random.Uint64N(uint64(t.lowest)))
}

func (t tenant) qp(c card) simapi.QPSpec {
	return simapi.QPSpec{Type: c.paces, Labels: rdma.Labels{tenantLabel: t.name}, Traffic: &devicesim.Traffic{Rate: "10Gbps"}}
}

// fleetFile gives each device one busy QP of each tenant of its rack, and of each team, an idle one of the greedy tenant, and its jobs.
func fleetFile() (string, error) {
	var fleet simapi.Fleet
	for i := range hostCount {
		host := simapi.Host{Name: hostName(i), Labels: rdma.Labels{"rack": rackOf(i)}}
		for _, c := range cards {
			device := simapi.Device{Name: c.name, Model: c.model, RateLimit: &simapi.RateLimit{MinKbps: &c.rates.Min, MaxKbps: &c.rates.Max}}
			for _, t := range tenants {
				if t.runsOn(i) {
					device.QPs = append(device.QPs, simapi.QPGroup{QPSpec: t.qp(c)})
				}
			}
			for _, team := range teams {
				device.QPs = append(device.QPs, simapi.QPGroup{QPSpec: teamQP(team, c)})
			}
			device.QPs = append(device.QPs, simapi.QPGroup{QPSpec: greedyQP(c)})
			device.QPs = append(device.QPs, jobs(c)...)
			host.Devices = append(host.Devices, device)
		}
		fleet.Hosts = append(fleet.Hosts, host)
	}
	text, err := fleet.YAML()
	return string(text), err
}

func deviceKey(host, device string) string { return host + "/" + device }

// newHistory tells the checks which policies, devices and pools there are.
func newHistory() history.History {
	h := history.History{Scopes: map[string]policy.Scope{}, Devices: map[string]history.Range{}, Pools: nestedPools()}
	for _, t := range tenants {
		h.Scopes[t.name] = t.scope
	}
	for host := range hostCount {
		for _, c := range cards {
			h.Devices[deviceKey(hostName(host), c.name)] = c.rates
		}
	}
	return h
}
