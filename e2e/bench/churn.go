package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/internal/plumbing/loop"
	"qpacer/rdma"
)

const (
	churnPerSecond = 1000
	churnFor       = 10 * time.Second
	churnWorkers   = 20
)

// measureChurn measures the CPU, and then a fleet-wide change, while QPs come and go.
func measureChurn(ctx context.Context, s settings, sys *system, all *fleetCap, results *table) error {
	churning, stop := context.WithCancel(ctx)
	defer stop()
	load := &churn{sys: sys, hosts: s.hosts, started: time.Now()}
	var workers errgroup.Group
	for worker := range churnWorkers {
		workers.Go(func() error { return load.work(churning, worker) })
	}

	cpu, err := sys.steadyCPU(ctx, churnFor)
	perSecond := float64(load.created.Load()) / churnFor.Seconds()
	results.note("QP churn", fmt.Sprintf("%.0f a second, all born limited: server %.2f cores, PostgreSQL %.2f", perSecond, cpu.server, cpu.database))
	if err == nil {
		var took time.Duration
		took, err = median(s.rounds, func(int) (time.Duration, error) {
			spent, err := all.change(ctx, sys)
			return spent.took, err
		})
		results.note("fleet-wide change under that churn", formatTime(took))
	}

	stop()
	return errors.Join(err, workers.Wait())
}

// churn creates and destroys QPs at a steady pace, all over the fleet.
type churn struct {
	sys     *system
	hosts   int
	started time.Time
	created atomic.Int64
}

// work makes every churnWorkers-th QP, starting with the given one, until ctx ends. Each QP must be born limited.
func (c *churn) work(ctx context.Context, first int) error {
	// A QP lives for a second, so that its host reports it.
	const mostLiving = churnPerSecond / churnWorkers
	spec := simapi.QPSpec{Type: rdma.RC, Labels: rdma.Labels{"role": "data"}, Traffic: &devicesim.Traffic{Rate: "3Gbps"}}
	// The end of the churn must not fail a call that is under way.
	calls := context.WithoutCancel(ctx)

	var living []devicesim.QP
	for n := first; ; n += churnWorkers {
		due := c.started.Add(time.Duration(n) * time.Second / churnPerSecond)
		loop.Pause(ctx, time.Until(due))
		if ctx.Err() != nil {
			return nil
		}

		device := fmt.Sprint("bnxt_re", n/c.hosts%devicesPerHost)
		qp, err := c.sys.sim.Create(calls, hostName(n%c.hosts), device, spec)
		if err != nil {
			return err
		}
		if qp.RateKbps == 0 || qp.UnshapedBytes > 0 {
			return fmt.Errorf("a QP was born without its limit: %+v", qp)
		}

		living = append(living, qp)
		if len(living) > mostLiving {
			if err := c.sys.sim.Destroy(calls, living[0]); err != nil {
				return err
			}
			living = living[1:]
		}
		c.created.Add(1)
	}
}
