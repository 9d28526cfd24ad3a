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
	// tenants are those that have QPs on every device of their rack.
	tenants = slices.Concat(caps, budgets)
	// recorded are all whose policies are part of the history.
	recorded = slices.Concat(tenants, crowd)
)

func hostName(host int) string { return fmt.Sprintf("host-%d", host+1) }

func hostNames() (names []string) {
	for host := range hostCount {
		names = append(names, hostName(host))
	}
	return names
}

func rackOf(host int) string { return []string{"left", "right"}[host%2] }

func (t tenant) runsOn(host int) bool { return t.rack == "" || t.rack == rackOf(host) }

func (t tenant) policy(content history.Content) wire.Policy {
	spec := policy.Spec{Name: t.name, Description: content.Tag, QPSelector: tenantLabel + "=" + t.name, RateKbps: &content.Kbps, Scope: t.scope}
	switch {
	case inCrowd(t.name):
		spec.Owner = crowdOwner
	case t.rack != "":
		spec.DeviceSelector = "rack=" + t.rack
	default:
		spec.DeviceSelector = "rack"
	}
	return wire.Policy{Spec: spec, TTL: lifetime.String()}
}

func (t tenant) drawRate(random *rand.Rand) rdma.Kbps {
	return t.lowest + rdma.Kbps(random.Uint64N(uint64(t.lowest)))
}

func (t tenant) qp(c card) simapi.QPSpec {
	return simapi.QPSpec{Type: c.paces, Labels: rdma.Labels{tenantLabel: t.name}, Traffic: &devicesim.Traffic{Rate: "10Gbps"}}
}

func (c card) device() simapi.Device {
	return simapi.Device{Name: c.name, Model: c.model, RateLimit: &simapi.RateLimit{MinKbps: &c.rates.Min, MaxKbps: &c.rates.Max}}
}

// fleetFile gives each device one busy QP of each tenant of its rack, of its residents and of each team, an idle one
// of the greedy tenant, and its jobs. The guests have no QPs.
func fleetFile() (string, error) {
	var fleet simapi.Fleet
	for i := range hostCount {
		host := simapi.Host{Name: hostName(i), Labels: rdma.Labels{"rack": rackOf(i)}}
		for _, c := range cards {
			device := c.device()
			for _, t := range slices.Concat(tenants, residentsOf(i, c)) {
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
	for _, name := range guestNames() {
		guest := simapi.Host{Name: name, Labels: rdma.Labels{guestLabel: "yes"}}
		for _, c := range cards {
			guest.Devices = append(guest.Devices, c.device())
		}
		fleet.Hosts = append(fleet.Hosts, guest)
	}
	text, err := fleet.YAML()
	return string(text), err
}

func deviceKey(host, device string) string { return host + "/" + device }

// newHistory tells the checks which policies, devices and pools there are.
func newHistory() history.History {
	h := history.History{Scopes: map[string]policy.Scope{}, Devices: map[string]history.Range{}, Pools: nestedPools()}
	for _, t := range recorded {
		h.Scopes[t.name] = t.scope
	}
	for _, host := range slices.Concat(hostNames(), guestNames()) {
		for _, c := range cards {
			h.Devices[deviceKey(host, c.name)] = c.rates
		}
	}
	return h
}
