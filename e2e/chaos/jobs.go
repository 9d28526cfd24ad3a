package main

import (
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
)

// The traffic of jobs that send in bursts. Their steps take about a report interval.
var (
	inTurn  = &devicesim.Traffic{Rate: "10Gbps", StepBytes: new(uint64(4 << 20)), InTurn: true}
	inSteps = &devicesim.Traffic{Rate: "10Gbps", StepBytes: new(uint64(8 << 20)), Pause: "300ms"}
)

const qpsPerJob = 3

// underPacer moves a QP into the one process that its labels have on a device, whose QPs share a shaper under a budget.
// On bnxt_re the card paces them too, and on mlx5 the pacer alone.
func underPacer(spec simapi.QPSpec) simapi.QPSpec {
	spec.Type = rdma.RC
	spec.Pacer = true
	spec.Comm = "job-" + spec.Labels[tenantLabel] + spec.Labels[teamLabel]
	spec.Traffic = inTurn
	return spec
}

// jobs returns a device's jobs. Each budget and the first team have a job under the pacer, whose QPs send in turn.
// The fleet's budget also has a job that sends in steps, with no pacer.
func jobs(c card) []simapi.QPGroup {
	stepping := budgets[0].qp(c)
	stepping.Traffic = inSteps
	specs := []simapi.QPSpec{stepping, underPacer(teamQP(teams[0], c))}
	for _, t := range budgets {
		specs = append(specs, underPacer(t.qp(c)))
	}
	var groups []simapi.QPGroup
	for _, spec := range specs {
		groups = append(groups, simapi.QPGroup{Count: new(qpsPerJob), QPSpec: spec})
	}
	return groups
}
