package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/rdma"
)

// measureFleet compares the full fleet with the peer, with a tenth of itself and with ten hosts.
func measureFleet(ctx context.Context, s settings, results *table) error {
	peer, err := runPeer(ctx, s.peer)
	if err != nil {
		return err
	}
	// on measures a fleet's latencies, and goes on to more while that fleet is still up.
	on := func(hosts int, l *latencies, more func(*system, *fleetWide) error) error {
		return withSystem(ctx, s, hosts, defaultInterval, jobFleet(hosts), func(sys *system) error {
			all := &fleetWide{selector: "role=data", shape: jobShape(hosts)}
			if err := l.measureChanges(ctx, s, sys, all); err != nil {
				return err
			}
			if err := errors.Join(l.measureOneHost(ctx, s, sys), l.measureReads(ctx, s, sys, hosts)); err != nil || more == nil {
				return err
			}
			return more(sys, all)
		})
	}
	var ten, tenth, full latencies
	if err := errors.Join(on(10, &ten, nil), on(s.hosts/10, &tenth, nil)); err != nil {
		return err
	}
	return on(s.hosts, &full, func(sys *system, all *fleetWide) error {
		results.ratio("fleet-wide change, PUT to `enforced`", full.change, "the peer", peer, 0.4)
		results.ratio("the same", full.change, "a tenth of the fleet", tenth.change, 12)
		results.ratio("fleet-wide dry run", full.dryRun, "the peer", peer, 0.2)
		results.ratio("change to one host, PUT to `enforced`", full.oneHost, "a 10-host fleet", ten.oneHost, 2)
		results.judge("messages to hosts for that change", fmt.Sprint(full.pushes), "1", full.pushes == 1)
		results.ratio("a page of devices", full.devices, "a tenth", tenth.devices, 3)
		results.ratio("a page of QPs", full.qps, "a tenth", tenth.qps, 3)
		results.ratio("QPs with a rare status", full.rareQPs, "a tenth", tenth.rareQPs, 3)
		results.ratio("a policy's status", full.policyRead, "a tenth", tenth.policyRead, 3)
		for _, measure := range []func() error{
			func() error { return measureSteadyState(ctx, s, sys, results) },
			func() error { return measureSums(ctx, s, sys, results) },
			func() error { return measureChurn(ctx, s, sys, all, results) },
			func() error { return measureMemory(sys, s.hosts, results) },
			func() error { return measureRestart(ctx, s, sys, peer, results) },
		} {
			if err := measure(); err != nil {
				return err
			}
		}
		return nil
	})
}

func measureSteadyState(ctx context.Context, s settings, sys *system, results *table) error {
	cores := sys.cores()
	var sizes [3]int64
	for i := range sizes {
		err := idle(ctx, s.steady/3)
		if err == nil {
			sizes[i], err = sys.databaseBytes(ctx)
		}
		if err != nil {
			return err
		}
	}
	server, database := cores()
	results.judge("steady state", fmt.Sprintf("%.2f cores: server %.2f, PostgreSQL %.2f", server+database, server, database), "0.5", server+database < 0.5)
	results.judge(fmt.Sprintf("database size without history, every %s", s.steady/3), fmt.Sprintf("%.1f, %.1f, %.1f MB", float64(sizes[0])/1e6, float64(sizes[1])/1e6, float64(sizes[2])/1e6),
		"stops growing", sizes[2] <= sizes[1]+sizes[1]/1000)
	return nil
}

// measureSums times the two reads that take in the whole fleet.
func measureSums(ctx context.Context, s settings, sys *system, results *table) error {
	for _, read := range []struct {
		name string
		do   func() error
	}{
		{"usage by tenant", func() error { _, err := sys.api.Usage(ctx, "tenant", client.Filter{}, client.Page{}); return err }},
		{"a scrape with every counter", func() error { _, err := sys.metric(ctx, "", "qpacer_qps"); return err }},
	} {
		took, err := median(s.rounds, func(int) (time.Duration, error) { return mean(1, read.do) })
		if err != nil {
			return err
		}
		results.note(read.name, spell(took))
	}
	return nil
}

const (
	churnPerSecond = 1000
	churnFor       = 10 * time.Second
	churnWorkers   = 20
)

// churn creates and destroys QPs at a steady pace until ctx ends, and counts them. Each must be born limited.
func churn(ctx context.Context, sys *system, hosts int, count *atomic.Int64) error {
	spec := simapi.QPSpec{Type: rdma.RC, Labels: rdma.Labels{"role": "data"}, Traffic: &devicesim.Traffic{Rate: "3Gbps"}}
	calls := context.WithoutCancel(ctx)
	started := time.Now()
	var workers errgroup.Group
	for worker := range churnWorkers {
		workers.Go(func() error {
			// Each QP lives for a second, so that it is reported.
			var living []devicesim.QP
			for n := worker; idle(ctx, time.Until(started.Add(time.Duration(n)*time.Second/churnPerSecond))) == nil && ctx.Err() == nil; n += churnWorkers {
				qp, err := sys.sim.Create(calls, hostName(n%hosts), fmt.Sprint("bnxt_re", n/hosts%devicesPerHost), spec)
				if err == nil && (qp.RateKbps == 0 || qp.UnshapedBytes > 0) {
					err = fmt.Errorf("a QP was born without its limit: %+v", qp)
				}
				living = append(living, qp)
				if err == nil && len(living) > churnPerSecond/churnWorkers {
					err = sys.sim.Destroy(calls, living[0])
					living = living[1:]
				}
				if err != nil {
					return err
				}
				count.Add(1)
			}
			return nil
		})
	}
	return workers.Wait()
}

func measureChurn(ctx context.Context, s settings, sys *system, all *fleetWide, results *table) error {
	var count atomic.Int64
	churning, stop := context.WithCancel(ctx)
	defer stop()
	var background errgroup.Group
	background.Go(func() error { return churn(churning, sys, s.hosts, &count) })
	cores := sys.cores()
	err := idle(ctx, churnFor)
	server, database := cores()
	results.note("QP churn", fmt.Sprintf("%.0f a second, all born limited: server %.2f cores, PostgreSQL %.2f", float64(count.Load())/churnFor.Seconds(), server, database))
	if err == nil {
		var took time.Duration
		took, err = median(s.rounds, func(int) (time.Duration, error) { return all.change(ctx, sys) })
		results.note("fleet-wide change under that churn", spell(took))
	}
	stop()
	return errors.Join(err, background.Wait())
}

func measureMemory(sys *system, hosts int, results *table) error {
	server, err := peakBytes(sys.server.PID())
	if err != nil {
		return err
	}
	sim, err := peakBytes(sys.sims[0].PID())
	results.judge("server's peak memory, over all of the above", fmt.Sprintf("%d MB", server/1e6), "400 MB", server <= 400e6)
	results.judge("simulator's and agents' peak memory", fmt.Sprintf("%d bytes a QP", sim/(hosts*qpsPerHost)), "1 KB", sim <= 1000*hosts*qpsPerHost)
	return err
}

func measureRestart(ctx context.Context, s settings, sys *system, peer time.Duration, results *table) error {
	took, modifies, err := sys.restart(ctx, s.rounds, s.hosts)
	results.ratio("all hosts back after a server restart", took, "the peer", peer, 5)
	results.judge("modifies sent for those restarts", fmt.Sprint(modifies), "0", modifies == 0)
	return err
}

// restart times from the server's start until so many hosts have reported to it, and counts the modifies that it costs.
func (sys *system) restart(ctx context.Context, rounds, hosts int) (took time.Duration, modifies uint64, err error) {
	before, err := sys.sim.Modifies(ctx)
	if err != nil {
		return 0, 0, err
	}
	took, err = median(rounds, func(int) (time.Duration, error) {
		if err := sys.server.Stop(); err != nil {
			return 0, err
		}
		started := time.Now()
		if err := sys.server.Start(ctx); err != nil {
			return 0, err
		}
		err := await.Poll(ctx, time.Duration(hosts)*10*time.Microsecond, func() error {
			p, err := sys.api.Policy(ctx, "all", wait.Wait)
			if err == nil && (p.Status.State != policy.StateEnforced || p.Status.Hosts.Acknowledged != hosts) {
				err = fmt.Errorf("the status is %+v", *p.Status)
			}
			return err
		})
		return time.Since(started), err
	})
	if err != nil {
		return 0, 0, err
	}
	after, err := sys.sim.Modifies(ctx)
	return took, after - before, err
}
