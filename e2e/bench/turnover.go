package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/internal/plumbing/loop"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	// jobStartEvery is as often as a thousand jobs turn over if each runs for half an hour.
	jobStartEvery = 2 * time.Second
	// shortJobsAtOnce is how many of the short jobs run at a time.
	shortJobsAtOnce = 5
)

// turnover starts and ends short jobs on a cluster, as a scheduler and its hooks would.
type turnover struct {
	sys     *system
	cluster *cluster
	running []runningJob
	started int
}

// runningJob is a short job with the QPs that it has made.
type runningJob struct {
	clusterJob
	made []devicesim.QP
}

// run goes on until ctx ends.
func (t *turnover) run(ctx context.Context) error {
	random := rand.New(rand.NewPCG(1, 1))
	// The end of the turnover must not fail a call that is under way.
	calls := context.WithoutCancel(ctx)
	began := time.Now()
	for ctx.Err() == nil {
		hosts := random.Perm(t.cluster.hosts)[:jobsPerHost]
		tenant := tenantName(random.IntN(t.cluster.tenants))
		if err := t.start(calls, newClusterJob(random, fmt.Sprint("short", t.started), tenant, hosts)); err != nil {
			return err
		}
		if len(t.running) > shortJobsAtOnce {
			if err := t.endOldest(calls); err != nil {
				return err
			}
		}
		loop.Pause(ctx, time.Until(began.Add(time.Duration(t.started)*jobStartEvery)))
	}
	return nil
}

// start writes the job's cap and then makes its QPs. Its tenant's budget has been there all along, so each must be born limited.
func (t *turnover) start(ctx context.Context, job clusterJob) error {
	if _, err := t.sys.api.PutPolicy(ctx, wire.Policy{Spec: job.cap(jobCapRate)}, client.Options{}); err != nil {
		return err
	}
	running := runningJob{clusterJob: job}
	for i, entry := range job.entries {
		host := hostName(job.hosts[i/devicesPerHost])
		device := fmt.Sprint("bnxt_re", i%devicesPerHost)
		spec := simapi.QPSpec{Type: rdma.RC, Labels: rdma.Labels{"tenant": job.tenant, "job": job.name}, Traffic: &entry.traffic}
		for range entry.qps {
			qp, err := t.sys.sim.Create(ctx, host, device, spec)
			if err != nil {
				return err
			}
			if qp.RateKbps == 0 || qp.UnshapedBytes > 0 {
				return fmt.Errorf("a QP was born without its limit: %+v", qp)
			}
			running.made = append(running.made, qp)
		}
	}
	t.running = append(t.running, running)
	t.started++
	return nil
}

func (t *turnover) endOldest(ctx context.Context) error {
	job := t.running[0]
	t.running = t.running[1:]
	for _, qp := range job.made {
		if err := t.sys.sim.Destroy(ctx, qp); err != nil {
			return err
		}
	}
	_, err := t.sys.api.DeletePolicy(ctx, job.cap(jobCapRate).Name, client.Options{})
	return err
}
