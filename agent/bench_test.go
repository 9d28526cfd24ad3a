package agent

import (
	"context"
	"fmt"
	"testing"

	"qpacer/agent/core"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// steadyDevice has QPs that take every limit and send nothing.
type steadyDevice struct{ qps uint32 }

func (steadyDevice) Describe() rdma.Device {
	limit := &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RC}}
	return rdma.Device{Name: "d", Driver: "other", Capabilities: rdma.Capabilities{RateLimit: limit}}
}

func (d steadyDevice) QPs(_ context.Context, into []core.QP) ([]core.QP, error) {
	for qpn := range d.qps {
		into = append(into, core.QP{QP: rdma.QP{QPN: qpn + 1, Class: rdma.Class{Type: rdma.RC}, State: rdma.RTS}})
	}
	return into, nil
}

func (d steadyDevice) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	for qpn := range d.qps {
		into = append(into, rdma.QPBytes{QPN: qpn + 1})
	}
	return into
}

func (steadyDevice) Counters(context.Context, rdma.CounterNames) (rdma.Reading, int64) {
	return rdma.Reading{}, 0
}

func (steadyDevice) Ended() []core.Ended                              { return nil }
func (steadyDevice) ReadBack(core.Key) core.ReadBack                  { return core.ReadBack{} }
func (d steadyDevice) Reach(rdma.Owner) Setter                        { return d }
func (steadyDevice) Set(context.Context, core.Key, *core.Order) error { return nil }
func (steadyDevice) Close()                                           {}

// newSteadyAgent returns an agent with one device of a thousand QPs.
func newSteadyAgent(b *testing.B) *Agent {
	devices := func(context.Context) []Device { return []Device{steadyDevice{qps: 1000}} }
	a, err := New(Config{Host: "h", Source: rdma.Simulated, Devices: devices})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(a.Stop)
	return a
}

// enforce pushes one policy for all QPs, and waits until they have their limits.
func enforce(tb testing.TB, a *Agent, scope policy.Scope, rate string) {
	p, err := rules.Compile(policy.Spec{Name: "p", MatchAll: true, Rate: rate, Scope: scope}, 1)
	if err != nil {
		tb.Fatal(err)
	}
	push := &stream.Push{Digest: rate, Whole: true, Policies: []stream.Policy{stream.PolicyOf(p)}}
	deliver(tb, a, stream.Encode(push))
}

func deliver(tb testing.TB, a *Agent, push []byte) {
	if err := a.applyPush(tb.Context(), push); err != nil {
		tb.Fatal(err)
	}
	a.Settle(tb.Context())
}

// BenchmarkReportInterval is what a host pays in each interval while nothing changes.
func BenchmarkReportInterval(b *testing.B) {
	for _, scope := range []policy.Scope{policy.ScopeQP, policy.ScopeDevice} {
		b.Run(string(scope), func(b *testing.B) {
			a := newSteadyAgent(b)
			enforce(b, a, scope, "10Gbps")
			for b.Loop() {
				a.takeStock()
			}
		})
	}
}

// BenchmarkChangeOfCap is what a host pays to give every QP a new limit, twice.
func BenchmarkChangeOfCap(b *testing.B) {
	a := newSteadyAgent(b)
	for b.Loop() {
		enforce(b, a, policy.ScopeQP, "1Gbps")
		enforce(b, a, policy.ScopeQP, "2Gbps")
	}
}

// BenchmarkOthersPolicies is what a host with a thousand caps pays for pushes that match none of its QPs. Each round makes a change and undoes it.
func BenchmarkOthersPolicies(b *testing.B) {
	numbered := func(key string, count int, scope policy.Scope, rate rdma.Kbps) (policies []stream.Policy, names []string) {
		for i := range count {
			name := fmt.Sprintf("%s-%04d", key, i)
			policies = append(policies, stream.Policy{Name: name, Level: 1, QPSelector: fmt.Sprint(key, "=", i), Kbps: rate, Scope: scope})
			names = append(names, name)
		}
		return policies, names
	}
	caps, _ := numbered("job", 1000, policy.ScopeQP, rdma.Gbps)
	lowered, _ := numbered("job", 1, policy.ScopeQP, rdma.Mbps)
	budgets, budgetNames := numbered("tenant", 300, policy.ScopeFleet, rdma.Tbps)

	for _, c := range []struct {
		name         string
		change, undo stream.Push
	}{
		{"one cap", stream.Push{Digest: "b", Policies: lowered}, stream.Push{Digest: "a", Policies: caps[:1]}},
		{"300 budgets", stream.Push{Digest: "b", Policies: budgets}, stream.Push{Digest: "a", Removed: budgetNames}},
	} {
		b.Run(c.name, func(b *testing.B) {
			a := newSteadyAgent(b)
			deliver(b, a, stream.Encode(stream.Push{Digest: "a", Whole: true, Policies: caps}))
			change := stream.Encode(c.change)
			undo := stream.Encode(c.undo)
			for b.Loop() {
				deliver(b, a, change)
				deliver(b, a, undo)
			}
		})
	}
}
