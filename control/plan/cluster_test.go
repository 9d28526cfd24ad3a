package plan

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// compiled returns policies at a revision, and their names.
func compiled(t testing.TB, revision int64, specs ...policy.Spec) (policies []*rules.Policy, names []string) {
	t.Helper()
	for _, spec := range specs {
		spec.MatchAll = true
		p, err := rules.Compile(spec, revision)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
		names = append(names, p.Name)
	}
	return policies, names
}

// caughtUp returns the snapshot once every agent has reported on its policies. Each QP in a budget has the given share.
func caughtUp(s *fleet.Snapshot, share rdma.Kbps) *fleet.Snapshot {
	reports := &record.Delta{Position: s.Position}
	resolver := s.Resolver()
	for _, h := range s.Hosts {
		row := h.Host
		row.Digest = &h.DesiredDigest
		reports.Hosts = append(reports.Hosts, row)
		for _, d := range h.Devices {
			if d.Source.HasAgent() {
				table := reportedTable(d, resolver.For(&d.Target), share)
				reports.QPs = append(reports.QPs, record.Blob{DeviceKey: d.DeviceKey, Data: stream.Encode(table)})
			}
		}
	}
	return s.Apply(reports, stream.NewDecoder())
}

func reportedTable(d *fleet.Device, resolver *rules.DeviceResolver, share rdma.Kbps) (table stream.QPTable) {
	for _, group := range d.Table.Groups {
		r := resolver.Resolve(group.Class)
		allotment := budget.Allotment{Share: uint32(min(share, r.Ceiling))}
		group.Shaper, group.Others = r.Report(rules.Result{Outcome: policy.Outcome{Status: policy.Enforced}, Allotment: allotment})
		if carried, limit := r.Carried(allotment); carried != nil {
			group.Shaper.AppliedPolicy = carried.Name
			group.Shaper.AppliedKbps = limit.Rate()
		}
		table.Groups = append(table.Groups, group)
	}
	return table
}

func jobQPs(job, tenant int, numbers ...uint32) stream.QPGroup {
	group := qps("", numbers...)
	group.Labels = rdma.Labels{"job": fmt.Sprint("j", job), "tenant": fmt.Sprint("t", tenant)}.Set()
	return group
}

// cluster has hosts that all differ, in racks of 20. It has as many jobs as hosts, and each job runs on three of them.
func cluster(hosts int) *fleet.Snapshot {
	random := rand.New(rand.NewPCG(1, 0))
	placements := [][]int{random.Perm(hosts), random.Perm(hosts), random.Perm(hosts)}
	rows := &record.Delta{Position: record.Position{Revision: 1}}
	for i := range hosts {
		host := record.Host{Name: fmt.Sprintf("h%04d", i), Connection: "c", OwnLabels: rdma.Labels{"rack": fmt.Sprint("r", i/20)}}
		rows.Hosts = append(rows.Hosts, host)
		for j := range 8 {
			description := card(rdma.BnxtRe, 1024)
			description.Name = fmt.Sprint("d", j)
			var table stream.QPTable
			for k, jobs := range placements {
				table.Groups = append(table.Groups, jobQPs(jobs[i], jobs[i]%(hosts*3/10), uint32(100*k+2), 2+random.Uint32N(29)))
			}
			key := record.DeviceKey{Host: host.Name, Name: description.Name}
			rows.Devices = append(rows.Devices, record.Device{DeviceKey: key, Source: rdma.Simulated, Description: description})
			rows.QPs = append(rows.QPs, record.Blob{DeviceKey: key, Data: stream.Encode(table)})
		}
	}
	return new(fleet.Snapshot).Apply(rows, nil)
}

func jobCap(job int, rate string) policy.Spec {
	return policy.Spec{Name: fmt.Sprint("job-j", job), QPSelector: fmt.Sprint("job=j", job), Rate: rate}
}

func jobCaps(hosts int) (caps []policy.Spec) {
	for job := range hosts {
		caps = append(caps, jobCap(job, "3Gbps"))
	}
	return caps
}

func tenantBudgets(hosts int) (budgets []policy.Spec) {
	for i := range hosts * 3 / 10 {
		rate := fmt.Sprint(1000+i%21*100, "Gbps")
		budgets = append(budgets, policy.Spec{Name: fmt.Sprint("tenant-t", i), QPSelector: fmt.Sprint("tenant=t", i), Scope: policy.ScopeFleet, Rate: rate})
	}
	return budgets
}

var (
	rackPools = policy.Spec{Name: "racks", Scope: policy.ScopeFleet, Per: "rack", ShareBy: "tenant", Rate: "11Tbps"}
	jobBudget = policy.Spec{Name: "budget-j7", QPSelector: "job=j7", Scope: policy.ScopeFleet, Rate: "100Gbps"}
)

// inForce returns the snapshot once some more policies are stored, and every agent has reported on them.
func inForce(t testing.TB, s *fleet.Snapshot, specs ...policy.Spec) *fleet.Snapshot {
	policies, _ := compiled(t, 1, specs...)
	return caughtUp(s.WithPolicies(policies, nil), rdma.Gbps)
}
