package core_test

import (
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// Were each device's reading to end an interval, a pool would forget at once that it is growing, and even out all its shares.
func TestTwoDevicesEndOneInterval(t *testing.T) {
	host := core.New(core.Config{Host: "h", Agent: "a", Source: rdma.Simulated, ReportInterval: 10 * time.Second})
	now := uptime.Instant{Boot: "1", Elapsed: time.Second}
	pacing := rdma.Capabilities{RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RC}}}
	host.Discovered(now, []rdma.Device{{Name: "d", Driver: rdma.BnxtRe, Capabilities: pacing}, {Name: "e", Driver: rdma.BnxtRe, Capabilities: pacing}})
	p, err := rules.Compile(policy.Spec{Name: "p", MatchAll: true, Rate: "10Gbps", Scope: policy.ScopeDevice}, 1)
	if err != nil {
		t.Fatal(err)
	}
	deliver(host, now, &stream.Push{Digest: "set", Whole: true, Policies: []stream.Policy{stream.PolicyOf(p)}})
	var qps []core.QP
	for qpn := range uint32(3) {
		qps = append(qps, core.QP{QP: rdma.QP{QPN: qpn + 1, Class: rdma.Class{Type: rdma.RC}, State: rdma.RTS}})
		host.BeginListing("d")
		host.Listed("d", qps)
		host.Decide(now)
	}
	for _, want := range []int32{2, 0} {
		now.Elapsed += 10 * time.Second
		for _, device := range []string{"d", "e"} {
			host.Measured(now, device, core.Reading{}, stream.Sample{})
			host.Decide(now)
		}
		if got := new(core.Reporter).Next(host).Bid.Uses[0].Grown; got != want {
			t.Errorf("after %s the pool has grown by %d, want %d", now.Elapsed, got, want)
		}
	}
}
