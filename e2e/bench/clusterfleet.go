package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"qpacer/devicesim"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	jobsPerHost      = 3
	clusterRackHosts = 20
	// A job has between so many QPs on each device of its hosts.
	fewestJobQPs = 2
	mostJobQPs   = 30
)

// cluster is a fleet whose hosts all differ. It has as many jobs as hosts, and three tenants for every ten jobs.
type cluster struct {
	hosts, tenants int
	jobs           []clusterJob
}

// clusterJob runs on every device of a few hosts.
type clusterJob struct {
	name, tenant string
	hosts        []int
	// entries has what the job runs on each device, for its first host and then for the others.
	entries []jobEntry
}

// jobEntry is a job's QPs on one device.
type jobEntry struct {
	qps     int
	traffic devicesim.Traffic
}

// newCluster makes the same cluster for the same size and seed.
func newCluster(hosts int, seed uint64) *cluster {
	random := rand.New(rand.NewPCG(seed, 0))
	c := &cluster{hosts: hosts, tenants: hosts * 3 / 10}
	// Each placement gives every host one more job.
	var placements [jobsPerHost][]int
	for i := range placements {
		placements[i] = random.Perm(hosts)
	}
	for job := range hosts {
		var jobHosts []int
		for _, placement := range placements {
			jobHosts = append(jobHosts, placement[job])
		}
		c.jobs = append(c.jobs, newClusterJob(random, fmt.Sprint("j", job), tenantName(job%c.tenants), jobHosts))
	}
	return c
}

func tenantName(i int) string { return fmt.Sprint("t", i) }

// newClusterJob gives each of a job's entries a size and a rate of its own. One job in four sends in steps.
func newClusterJob(random *rand.Rand, name, tenant string, hosts []int) clusterJob {
	job := clusterJob{name: name, tenant: tenant, hosts: hosts}
	sendsInSteps := random.IntN(4) == 0
	pause := fmt.Sprint(500+random.IntN(4000), "ms")
	for range len(hosts) * devicesPerHost {
		entry := jobEntry{qps: fewestJobQPs + random.IntN(mostJobQPs-fewestJobQPs+1)}
		entry.traffic = devicesim.Traffic{Op: "write", Rate: fmt.Sprint(100+random.IntN(3900), "Mbps")}
		if sendsInSteps {
			entry.traffic.StepBytes = new(uint64(128 << 20))
			entry.traffic.Pause = pause
		}
		job.entries = append(job.entries, entry)
	}
	return job
}

func (j *clusterJob) qps() (sum int) {
	for _, entry := range j.entries {
		sum += entry.qps
	}
	return sum
}

func (j *clusterJob) cap(rate rdma.Kbps) policy.Spec {
	return policy.Spec{Name: "job-" + j.name, QPSelector: "job=" + j.name, RateKbps: &rate}
}

func (c *cluster) qps() (sum int) {
	for i := range c.jobs {
		sum += c.jobs[i].qps()
	}
	return sum
}

// file describes the cluster to the simulator.
func (c *cluster) file() string {
	devices := make([]strings.Builder, c.hosts*devicesPerHost)
	for _, job := range c.jobs {
		for i, entry := range job.entries {
			device := &devices[job.hosts[i/devicesPerHost]*devicesPerHost+i%devicesPerHost]
			fmt.Fprintf(device, "    - {count: %d, type: RC, labels: {tenant: %s, job: %s}, traffic: {op: write, rate: %s", entry.qps, job.tenant, job.name, entry.traffic.Rate)
			if entry.traffic.StepBytes != nil {
				fmt.Fprintf(device, ", step_bytes: %d, pause: %s", *entry.traffic.StepBytes, entry.traffic.Pause)
			}
			device.WriteString("}}\n")
		}
	}

	var file strings.Builder
	for host := range c.hosts {
		fmt.Fprintf(&file, "---\nhosts:\n- name: %s\n  labels: {rack: r%d}\n  devices:\n", hostName(host), host/clusterRackHosts)
		for device := range devicesPerHost {
			fmt.Fprintf(&file, "  - name: bnxt_re%d\n    model: bnxt-p7\n    qps:\n%s", device, &devices[host*devicesPerHost+device])
		}
	}
	return file.String()
}

// jobCapRate holds back a quarter of the QPs.
const jobCapRate = 3 * rdma.Gbps

func (c *cluster) jobCaps() (caps []policy.Spec) {
	for i := range c.jobs {
		caps = append(caps, c.jobs[i].cap(jobCapRate))
	}
	return caps
}

// tenantBudgets are from 1 to 3 Tbps. A tenant offers about 2, so some are held back and some are not.
func (c *cluster) tenantBudgets() (budgets []policy.Spec) {
	for i := range c.tenants {
		rate := rdma.Kbps(1000+i%21*100) * rdma.Gbps
		tenant := tenantName(i)
		budgets = append(budgets, policy.Spec{Name: "tenant-" + tenant, QPSelector: "tenant=" + tenant, Scope: policy.ScopeFleet, RateKbps: &rate})
	}
	return budgets
}

// rackPools give each rack about what its QPs send, shared by tenant.
func rackPools() policy.Spec {
	return policy.Spec{Name: "racks", MatchAll: true, Scope: policy.ScopeFleet, Per: "rack", ShareBy: "tenant", RateKbps: new(11_000 * rdma.Gbps)}
}

// enforceAll writes many policies at once, and checks that the answer calls them enforced, on so many QPs in all.
func (sys *system) enforceAll(ctx context.Context, specs []policy.Spec, qps int) error {
	var set wire.Apply
	for _, spec := range specs {
		set.Policies = append(set.Policies, wire.Policy{Spec: spec})
	}
	applied, err := sys.api.Apply(ctx, set, confirmed)
	if err != nil {
		return err
	}
	covered := 0
	for _, p := range applied.Policies {
		if p.Status.State != policy.StateEnforced {
			return fmt.Errorf("policy %s should be enforced, but its status is %+v", p.Name, *p.Status)
		}
		covered += p.Status.QPs.Enforced
	}
	if covered < qps {
		return fmt.Errorf("the policies are enforced on %d QPs, and should be on %d", covered, qps)
	}
	return nil
}
