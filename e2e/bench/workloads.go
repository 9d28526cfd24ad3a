package main

import (
	"fmt"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
)

// workload is a kind of job that sends in bursts. These follow real programs on soft-RoCE, with a thousand
// times the rates and the bytes, so that they take the same time and stay above bnxt_re's lowest rate.
type workload struct {
	name, title string
	// Each process has so many QPs, which step together.
	processes, qps int
	stepBytes      uint64
	rate           rdma.Kbps
	// pause follows each step. With inTurn, the QPs send one after another and not together.
	pause  string
	inTurn bool
	// What is left of the budget beside the job's fair share is a bulk tenant's, on another host.
	budget, fairShare rdma.Kbps
	guaranteed        bool
	// target is the least speed, against the job under a fixed limit. It goes by the mean step unless byWorst.
	target  float64
	byWorst bool
}

// scaledKiB is a KiB of the real program, at a thousand times the size.
const scaledKiB = 1000 << 10

var workloads = []workload{
	{
		name: "in-turn", title: "32 QPs in turn, alone",
		processes: 1, qps: 32, stepBytes: 256 * scaledKiB, rate: 100 * rdma.Gbps, inTurn: true,
		budget: 40 * rdma.Gbps, fairShare: 40 * rdma.Gbps, target: 0.95,
	},
	{
		name: "short-rests", title: "8 QPs together with rests of 1 s, beside bulk",
		processes: 1, qps: 8, stepBytes: 64 * scaledKiB, rate: 20 * rdma.Gbps, pause: "1s",
		budget: 40 * rdma.Gbps, fairShare: 20 * rdma.Gbps, target: 0.9,
	},
	{
		name: "long-rests", title: "8 QPs together with rests of 6 s, beside bulk",
		processes: 1, qps: 8, stepBytes: 64 * scaledKiB, rate: 20 * rdma.Gbps, pause: "6s",
		budget: 40 * rdma.Gbps, fairShare: 20 * rdma.Gbps, target: 0.9,
	},
	{
		name: "allreduce", title: "4 ranks that send for 15 ms in 24, and need half the budget",
		processes: 4, qps: 2, stepBytes: 7_500_000, rate: 4 * rdma.Gbps, pause: "9ms",
		budget: 40 * rdma.Gbps, fairShare: 40 * rdma.Gbps, target: 0.9,
	},
	{
		name: "rotating", title: "4 ranks that go round 3 peers in 10 ms",
		processes: 4, qps: 3, stepBytes: 3_300_000, rate: 8 * rdma.Gbps, pause: "2ms", inTurn: true,
		budget: 40 * rdma.Gbps, fairShare: 40 * rdma.Gbps, target: 0.9,
	},
	{
		name: "requests", title: "one request a second under a guarantee, beside bulk",
		processes: 1, qps: 1, stepBytes: 16 * scaledKiB, rate: 100 * rdma.Gbps, pause: "1s",
		budget: 25 * rdma.Gbps, fairShare: 20 * rdma.Gbps, guaranteed: true, target: 0.5, byWorst: true,
	},
}

func (w workload) besideBulk() bool { return w.fairShare < w.budget }

// mechanism is what holds a job to its share.
type mechanism struct {
	name, title, model string
	pacer              bool
}

var mechanisms = []mechanism{
	{name: "pacer", title: "under the pacer", model: devicesim.Mlx5CX7, pacer: true},
	{name: "bnxt", title: "on bnxt_re", model: devicesim.BnxtP7},
}

// trial is one workload on one mechanism. It has a host for each role.
type trial struct {
	workload
	where mechanism
}

// The roles, which are also the hosts' tenants.
const (
	roleJob  = "job"
	roleBulk = "bulk"
	// roleFixed is the same job with no policy, on a link whose speed is its fair share. That is a fixed
	// limit for the whole job, in which the agent has no part.
	roleFixed = "fixed"
)

func allTrials() (trials []trial) {
	for _, where := range mechanisms {
		for _, w := range workloads {
			trials = append(trials, trial{w, where})
		}
	}
	return trials
}

func (t trial) id() string { return t.name + "-" + t.where.name }

func (t trial) host(role string) string { return t.id() + "-" + role }

// hostFor describes the host that plays a role in the trial.
func (t trial) hostFor(role string) simapi.Host {
	host := simapi.Host{Name: t.host(role)}
	device := simapi.Device{Name: "dev0", Model: t.where.model}
	if role == roleFixed {
		device.LinkKbps = &t.fairShare
	} else {
		host.Labels = rdma.Labels{"budget": t.id()}
	}

	qp := simapi.QPSpec{Type: rdma.RC, Labels: rdma.Labels{"tenant": role}, Pacer: t.where.pacer}
	if role == roleBulk {
		qp.Traffic = &devicesim.Traffic{Op: devicesim.OpWrite, Rate: "100Gbps"}
		device.QPs = []simapi.QPGroup{{QPSpec: qp}}
	} else {
		qp.Traffic = &devicesim.Traffic{Op: devicesim.OpWrite, Rate: t.rate.String(), StepBytes: &t.stepBytes, Pause: t.pause, InTurn: t.inTurn}
		for rank := range t.processes {
			qp.Comm = fmt.Sprint("rank", rank)
			device.QPs = append(device.QPs, simapi.QPGroup{Count: &t.qps, QPSpec: qp})
		}
	}
	host.Devices = []simapi.Device{device}
	return host
}

func fleetOf(trials []trial) (file string, hosts int, err error) {
	var fleet simapi.Fleet
	for _, t := range trials {
		fleet.Hosts = append(fleet.Hosts, t.hostFor(roleJob), t.hostFor(roleFixed))
		if t.besideBulk() {
			fleet.Hosts = append(fleet.Hosts, t.hostFor(roleBulk))
		}
	}
	text, err := fleet.YAML()
	return string(text), len(fleet.Hosts), err
}
