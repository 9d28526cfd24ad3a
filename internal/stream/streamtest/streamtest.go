// Package streamtest makes the reports of an agent that is sound, and of one that is not.
package streamtest

import (
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// Device is the name of the one device in these reports.
const Device = "d"

// Greeting is the first report of a host that holds nothing, and has one device that can limit RC QPs.
func Greeting(agent string, groups ...stream.QPGroup) *stream.Report {
	limit := &rdma.RateLimit{Supported: true, MinKbps: 8 * rdma.Mbps, MaxKbps: 100 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC}, Slots: new(uint32(64))}
	return &stream.Report{
		Hello: &stream.Hello{Agent: agent, Source: rdma.Simulated, Attempt: 1, Level: rules.CurrentLevel}, Held: &[]string{},
		Devices: []stream.DeviceReport{{
			Name: Device, QPs: stream.Encode(stream.QPTable{Groups: groups}),
			Description: &rdma.Device{Name: Device, Driver: rdma.BnxtRe, Capabilities: rdma.Capabilities{RateLimit: limit}},
		}},
	}
}

// Group is one sending RC QP of a tenant, which no policy matches.
func Group(qpn uint32, tenant string) stream.QPGroup {
	group := stream.QPGroup{Class: rdma.Class{Type: rdma.RC, Labels: rdma.Labels{"tenant": tenant}.Set()}, State: rdma.RTS, QPNs: stream.QPNs{qpn, 1}}
	group.Shaper.Status = policy.Unmanaged
	return group
}

// Limited is a Group on which a policy is enforced.
func Limited(qpn uint32, tenant, by string, rate rdma.Kbps) stream.QPGroup {
	group := Group(qpn, tenant)
	group.Shaper.Status = policy.Enforced
	group.Shaper.Policy = by
	group.Shaper.AppliedPolicy = by
	group.Shaper.RequestedKbps = rate
	group.Shaper.AppliedKbps = rate
	return group
}
