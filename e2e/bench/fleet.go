package main

import (
	"context"
	"fmt"
	"time"
)

// measureFleet compares the full fleet with the peer, with a tenth of itself and with ten hosts.
func measureFleet(ctx context.Context, s settings, results *table) error {
	peer, err := runPeer(ctx, s.peer)
	if err != nil {
		return err
	}
	var ten, tenth, full latencies
	if err := ten.measureAlone(ctx, s, 10); err != nil {
		return err
	}
	if err := tenth.measureAlone(ctx, s, s.hosts/10); err != nil {
		return err
	}

	return withSystem(ctx, s, s.hosts, defaultInterval, jobFleet(s.hosts), func(sys *system) error {
		all := capOnData(jobShape(s.hosts))
		if err := full.measure(ctx, s, sys, all); err != nil {
			return err
		}
		results.ratio("fleet-wide change, PUT to `enforced`", full.change, "the peer", peer, 0.25)
		results.ratio("the same", full.change, "a tenth of the fleet", tenth.change, 12)
		results.ratio("fleet-wide dry run", full.dryRun, "the peer", peer, 0.2)
		results.ratio("change to one host, PUT to `enforced`", full.oneHost, "a 10-host fleet", ten.oneHost, 2)
		results.judge("messages to hosts for that change", fmt.Sprint(full.pushes), "1", full.pushes == 1)
		results.ratio("a page of devices", full.devices, "a tenth", tenth.devices, 3)
		results.ratio("a page of QPs", full.qps, "a tenth", tenth.qps, 3)
		results.ratio("QPs with a rare status", full.rareQPs, "a tenth", tenth.rareQPs, 3)
		results.ratio("a policy's status", full.policyRead, "a tenth", tenth.policyRead, 3)

		if err := measureSteadyState(ctx, s, sys, results); err != nil {
			return err
		}
		if err := measureSums(ctx, s, sys, results); err != nil {
			return err
		}
		if err := measureChurn(ctx, s, sys, all, results); err != nil {
			return err
		}
		if err := measureMemory(sys, s.hosts, results); err != nil {
			return err
		}
		return measureRestart(ctx, s, sys, peer, results)
	})
}

// measureSteadyState watches the CPU and the database's size while nothing changes.
func measureSteadyState(ctx context.Context, s settings, sys *system, results *table) error {
	usedSince := sys.watchCPU()
	var megabytes [3]float64
	for i := range megabytes {
		if err := idle(ctx, s.steady/3); err != nil {
			return err
		}
		size, err := sys.databaseBytes(ctx)
		if err != nil {
			return err
		}
		megabytes[i] = float64(size) / 1e6
	}
	cpu := usedSince()

	cores := fmt.Sprintf("%.2f cores: server %.2f, PostgreSQL %.2f", cpu.total(), cpu.server, cpu.database)
	results.judge("steady state", cores, "0.5", cpu.total() < 0.5)
	sizes := fmt.Sprintf("%.1f, %.1f, %.1f MB", megabytes[0], megabytes[1], megabytes[2])
	stoppedGrowing := megabytes[2] <= 1.001*megabytes[1]
	results.judge(fmt.Sprintf("database size without history, every %s", s.steady/3), sizes, "stops growing", stoppedGrowing)
	return nil
}

// measureSums times the two reads that take in the whole fleet.
func measureSums(ctx context.Context, s settings, sys *system, results *table) error {
	for _, read := range []struct {
		name string
		do   func() error
	}{
		{"usage by tenant", func() error { return sys.readUsage(ctx) }},
		{"a scrape with every counter", func() error {
			_, err := sys.metric(ctx, "", "qpacer_qps")
			return err
		}},
	} {
		took, err := median(s.rounds, func(int) (time.Duration, error) { return timed(read.do) })
		if err != nil {
			return err
		}
		results.note(read.name, formatTime(took))
	}
	return nil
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
