package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

const mixedJobs = 12

// mixedFleet has a few jobs on each host, and hosts and devices of every sort.
func mixedFleet(random *rand.Rand) *fleet.Snapshot {
	rows := &record.Delta{Position: record.Position{Revision: 1}}
	for i := range 8 {
		host := record.Host{Name: fmt.Sprint("h", i), Connection: pick(random, "c", "c", "c", "c", ""), OwnLabels: rdma.Labels{"rack": fmt.Sprint("r", i/2)}}
		host.Maintenance = random.IntN(8) == 0
		rows.Hosts = append(rows.Hosts, host)
		jobs := random.Perm(mixedJobs)[:1+random.IntN(3)]
		driver := pick(random, rdma.BnxtRe, rdma.BnxtRe, rdma.Mlx5)
		for j := range 3 {
			description := card(driver, pick[uint32](random, 4, 64, 64))
			if random.IntN(10) == 0 {
				description = rdma.Device{Driver: rdma.EFA, QPsUnlisted: random.IntN(2) == 0}
			}
			description.Name = fmt.Sprint("d", j)
			var table stream.QPTable
			for k, job := range jobs[random.IntN(2):] {
				group := jobQPs(job, job/2, uint32(10*k+2), 1+random.Uint32N(4))
				group.State = pick(random, rdma.RTS, rdma.RTS, rdma.RTS, rdma.RTS, rdma.Init)
				group.Pacer = random.IntN(8) == 0
				table.Groups = append(table.Groups, group)
			}
			key := record.DeviceKey{Host: host.Name, Name: description.Name}
			source := pick(random, rdma.Simulated, rdma.Simulated, rdma.Simulated, rdma.Simulated, rdma.Simulated, rdma.Managed, rdma.Observed, rdma.Imported)
			rows.Devices = append(rows.Devices, record.Device{DeviceKey: key, Source: source, Description: description, Missing: random.IntN(30) == 0})
			rows.QPs = append(rows.QPs, record.Blob{DeviceKey: key, Data: stream.Encode(table)})
		}
	}
	return new(fleet.Snapshot).Apply(rows, nil)
}

// mixedPolicy is the one of a fleet's policies with some number. One number in six is a tenant's.
func mixedPolicy(random *rand.Rand, number int) policy.Spec {
	job := random.IntN(mixedJobs)
	ofJob := fmt.Sprint("job=j", job)
	spec := policy.Spec{
		Name:           fmt.Sprint("p", number),
		DeviceSelector: pick(random, "", "", "", "rack=r1", "host=h2", "device!=d0"),
		QPSelector:     pick(random, ofJob, ofJob, ofJob, fmt.Sprint("tenant=t", job/2), fmt.Sprint("tenant=t", job/2), ""),
		Scope:          pick(random, policy.ScopeQP, policy.ScopeQP, policy.ScopeFleet, policy.ScopeFleet, policy.ScopeDevice),
		Rate:           pick(random, "20Mbps", "3Gbps", "7Gbps", "40Gbps"),
	}
	if spec.Scope == policy.ScopeFleet {
		spec.Per = pick(random, "", "", "rack")
		spec.ShareBy = pick(random, "", "", "job")
	}
	if number%6 == 5 {
		spec.Name = policy.Qualify(fmt.Sprint("t", number/6), spec.Name)
	} else if spec.Scope == policy.ScopeQP && random.IntN(6) == 0 {
		spec.Rate = "unlimited"
		spec.Priority = 1
	}
	return spec
}

// mixedWrite returns the two sides of a write that puts a policy or two, and may delete one. Hosts may lag behind the first side.
func mixedWrite(t *testing.T, random *rand.Rand) (before, after *fleet.Snapshot, written, deleted []string) {
	var specs []policy.Spec
	for number := range 7 {
		specs = append(specs, mixedPolicy(random, number))
	}
	before = inForce(t, mixedFleet(random), specs...)
	if random.IntN(4) == 0 {
		unconfirmed, _ := compiled(t, 2, mixedPolicy(random, 20))
		before = before.WithPolicies(unconfirmed, nil)
	}

	numbers := random.Perm(12)
	specs = []policy.Spec{mixedPolicy(random, numbers[0]), mixedPolicy(random, numbers[1])}
	policies, written := compiled(t, 3, specs[:1+random.IntN(2)]...)
	if gone := mixedPolicy(random, numbers[2]).Name; before.Policy(gone) != nil && random.IntN(3) == 0 {
		deleted = []string{gone}
	}
	return before, before.WithPolicies(policies, deleted), written, deleted
}

// wholePlan predicts every device that a write selects, and shares out every budget among all hosts.
func wholePlan(before, after *fleet.Snapshot, written, deleted []string) *wire.Plan {
	p := newPlanner(before, after)
	revisions := p.addPolicies(slices.Concat(written, deleted))
	change := rules.NewResolver(revisions)
	for _, h := range after.Hosts {
		for _, d := range h.Devices {
			if k := p.kindOf(d, change); k.isSelected(d) {
				p.addUnlessDrained(h, d, k, true)
			}
		}
	}

	for _, s := range []*side{p.was, p.will} {
		s.linked = &linked{budgets: map[string]bool{}, hosts: after.Hosts}
		for _, stored := range s.snapshot.Policies {
			s.linked.budgets[stored.Name] = true
		}
	}
	draft, _ := p.planWrite()
	return draft.Plan
}

func TestLookingOnlyAtWhatAWriteTouchesChangesNoPlan(t *testing.T) {
	for seed := range uint64(600) {
		before, after, written, deleted := mixedWrite(t, rand.New(rand.NewPCG(seed, 0)))
		want := wholePlan(before, after, written, deleted)
		got, _ := ForPolicies(before, after, written, deleted)
		if !reflect.DeepEqual(got.Plan, want) {
			t.Fatalf("seed %d: the plan is\n%+v, and should be\n%+v", seed, got.Plan, want)
		}
	}
}

func TestAPlanForOneJobLooksAtThatJobAndItsNeighbours(t *testing.T) {
	const hosts = 100
	before := inForce(t, cluster(hosts), slices.Concat(jobCaps(hosts), tenantBudgets(hosts))...)
	plannerOf := func(spec policy.Spec) *planner {
		policies, names := compiled(t, 2, spec)
		p := newPlanner(before, before.WithPolicies(policies, nil))
		p.survey(p.addPolicies(names))
		p.plan()
		return p
	}
	hostsOf := func(name string) []*fleet.Host {
		return slices.DeleteFunc(slices.Clone(before.Hosts), func(h *fleet.Host) bool { return h.Tally[name].Won() == 0 })
	}

	capping := plannerOf(jobCap(7, "50Mbps"))
	if want := 8 * len(hostsOf("job-j7")); len(capping.devices) != want || capping.will.linked != nil {
		t.Errorf("a cap has %d devices predicted, and should have %d and no forecast", len(capping.devices), want)
	}

	budgeting := plannerOf(jobBudget)
	if n := len(budgeting.will.linked.budgets); n > 1+3*len(hostsOf("job-j7")) {
		t.Errorf("a budget's forecast has %d budgets, which is more than the job's hosts have", n)
	}
	if got, want := len(budgeting.draft.Devices()), 8*len(hostsOf("tenant-t7")); got != want {
		t.Errorf("a budget has %d devices measured, and its tenant has %d", got, want)
	}
}

func TestALowerCapNeedsNoForecastWhileHostsCatchUpWithABudget(t *testing.T) {
	pools, _ := compiled(t, 2, rackPools)
	before := inForce(t, cluster(20), jobCaps(20)...).WithPolicies(pools, nil)
	policies, names := compiled(t, 3, jobCap(7, "50Mbps"))
	p := newPlanner(before, before.WithPolicies(policies, nil))
	p.survey(p.addPolicies(names))
	plan := p.plan()

	if p.will.linked != nil || p.was.linked != nil {
		t.Error("the plan has made a forecast")
	}
	if qps := before.Status(before.Policy("job-j7").Policy).QPs.Won(); qps == 0 || plan.Changes.Lowered != qps {
		t.Errorf("the plan lowers %d of the job's %d QPs", plan.Changes.Lowered, qps)
	}
}
