package plan

import (
	"fmt"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// BenchmarkALargeApply plans 2,000 policies on 8,000 devices.
func BenchmarkALargeApply(b *testing.B) {
	pacing := &rdma.RateLimit{Supported: true, MinKbps: 8000, MaxKbps: 100 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC}}
	var rows record.Delta
	for i := range 1000 {
		host := fmt.Sprint("h", i)
		rows.Hosts = append(rows.Hosts, record.Host{Name: host, Connection: "c"})
		for j := range 8 {
			device := rdma.Device{Name: fmt.Sprint("d", j), Driver: rdma.BnxtRe, Capabilities: rdma.Capabilities{RateLimit: pacing}}
			rows.Devices = append(rows.Devices, record.Device{DeviceKey: record.DeviceKey{Host: host, Name: device.Name}, Source: rdma.Simulated, Description: device})
		}
	}

	before := new(fleet.Snapshot).Apply(&rows, nil)
	var err error
	policies := make([]*rules.Policy, 2000)
	names := make([]string, 2000)
	for i := range policies {
		names[i] = fmt.Sprint("p", i)
		spec := policy.Spec{Name: names[i], DeviceSelector: "driver=bnxt_re", QPSelector: fmt.Sprint("tenant=t", i), Rate: "1Gbps"}
		policies[i], err = rules.Compile(spec, 1)
		if err != nil {
			b.Fatal(err)
		}
	}

	for b.Loop() {
		if _, refusal := ForPolicies(before, before.WithPolicies(policies, nil), names, nil); refusal != nil {
			b.Fatal(refusal)
		}
	}
}

// BenchmarkCluster plans writes where each job has a cap, and then each tenant a budget, and then each rack a pool.
func BenchmarkCluster(b *testing.B) {
	for _, hosts := range []int{100, 1000} {
		measure := func(name string, before *fleet.Snapshot, specs ...policy.Spec) {
			policies, names := compiled(b, 2, specs...)
			after := before.WithPolicies(policies, nil)
			b.Run(fmt.Sprint(hosts, "/", name), func(b *testing.B) {
				var draft *Draft
				for b.Loop() {
					draft, _ = ForPolicies(before, after, names, nil)
				}
				b.ReportMetric(float64(len(draft.Devices())), "devices-to-measure")
			})
		}
		capped := inForce(b, cluster(hosts), jobCaps(hosts)...)
		measure("tenants' budgets", capped, tenantBudgets(hosts)...)
		budgeted := inForce(b, capped, tenantBudgets(hosts)...)
		measure("a job's budget", budgeted, jobBudget)
		pooled := inForce(b, budgeted, rackPools)
		measure("a job's cap in racks", pooled, jobCap(7, "50Mbps"))
		measure("a job's budget in racks", pooled, jobBudget)
	}
}
