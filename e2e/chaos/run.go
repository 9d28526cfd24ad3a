package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/chaos/history"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	// convergeTimeout is several leases, so that only a system that is stuck runs out of it.
	convergeTimeout = 4 * stream.LeaseDefault
	lookInterval    = 200 * time.Millisecond
)

// record is what a run leaves.
type record struct {
	history.History
	healed, converged time.Duration
	usage             history.Result
}

// run is a cluster, and what has been seen of it so far.
type run struct {
	*cluster
	began time.Time
	turns turns
	era   era
	// writing is read-locked through each writer's step. Take it before simulatorUp.
	writing sync.RWMutex
	meter   meter
	// simulatorUp is read-locked by all that needs the simulator. It also guards Reboots.
	simulatorUp sync.RWMutex
	// damage belongs to the fault that has the stray host's turn.
	damage *rand.Rand
	// greedy are the greedy tenant's clients.
	greedy [replicas]*client.Client
	// watching is held through a snapshot, which keeps them in order.
	watching sync.Mutex
	// mu guards the record.
	mu sync.Mutex
	record
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) since(from time.Duration) history.Span { return history.Span{From: from, To: r.now()} }

// play starts a cluster, puts it under load and faults, and lets it come to rest.
func play(ctx context.Context, binary, dir string, o options, faults []fault) (_ *record, err error) {
	c, err := startCluster(ctx, binary, dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.stop()) }()
	r := &run{cluster: c, began: time.Now(), damage: rand.New(rand.NewPCG(o.seed, math.MaxUint64)), record: record{History: newHistory()}}
	qps, err := r.simulator.QPs(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("read the devices: %w", err)
	}
	r.meterQPs(qps)
	if err := r.database.fitDisk(ctx); err != nil {
		return nil, err
	}
	if err := r.seed(ctx); err != nil {
		return nil, fmt.Errorf("write the first policies: %w", err)
	}
	if err := r.stress(ctx, o.seed, faults); err != nil {
		return nil, err
	}
	if err := r.removeStray(ctx); err != nil {
		return nil, fmt.Errorf("remove the stray host: %w", err)
	}
	if err := r.removeGreedy(ctx); err != nil {
		return nil, fmt.Errorf("remove the greedy tenant's policies: %w", err)
	}
	if err := r.converge(ctx); err != nil {
		return nil, fmt.Errorf("look at the healed system: %w", err)
	}
	if err := r.settleUsage(ctx); err != nil {
		return nil, fmt.Errorf("compare the history with the devices: %w", err)
	}
	return &r.record, r.closeEra(ctx)
}

// seed returns once each policy has been called enforced on the whole fleet.
func (r *run) seed(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err := await.Poll(ctx, lookInterval, func() error {
		size, err := r.clients[0].Fleet(ctx)
		if err == nil && size.Devices != len(r.Devices) {
			err = fmt.Errorf("only %d devices have been reported", size.Devices)
		}
		return err
	})
	for _, t := range tenants {
		tries := 0
		err = errors.Join(err, await.Poll(ctx, lookInterval, func() error {
			read := r.request(ctx, r.clients[0], t, history.Op{Method: http.MethodGet}, longWait)
			if read.Enforced {
				return nil
			}
			tries++
			if read.Outcome == history.NotFound {
				r.request(ctx, r.clients[0], t, history.Op{Method: http.MethodPut, Sent: history.Content{Tag: fmt.Sprint("first-", tries), Kbps: t.lowest}}, 0)
			}
			return fmt.Errorf("not enforced: %s", read)
		}))
	}
	return errors.Join(err, r.seedNested(ctx), r.seedGreedy(ctx))
}

// stress runs the workload until the last fault has been healed.
func (r *run) stress(ctx context.Context, seed uint64, faults []fault) error {
	group, ctx := errgroup.WithContext(ctx)
	// A step in progress is not cut short, as that would leave it unknown what it did.
	working, stop := context.WithCancel(ctx)
	defer stop()
	repeat := func(interval time.Duration, step func(context.Context) error) {
		group.Go(func() (err error) {
			for err == nil && loop.Pause(working, interval) {
				err = step(ctx)
			}
			return err
		})
	}
	for i := range writers {
		w := &writer{run: r, id: i, random: rand.New(rand.NewPCG(seed, uint64(i+2))), seen: map[string]int64{}}
		repeat(writeInterval, w.step)
	}
	repeat(churnInterval, (&application{run: r, random: rand.New(rand.NewPCG(seed, 1))}).step)
	repeat(snapshotInterval, r.watch)
	repeat(scrapeInterval, func(ctx context.Context) error { _ = r.scrape(ctx); return nil }) // the servers may be down
	group.Go(func() error {
		defer stop()
		err := r.inject(ctx, faults)
		r.healed = r.now()
		return errors.Join(err, ctx.Err())
	})
	return group.Wait()
}

// watch takes a snapshot of the devices.
func (r *run) watch(ctx context.Context) error {
	r.simulatorUp.RLock()
	defer r.simulatorUp.RUnlock()
	return r.snapshot(ctx)
}

// snapshot is watch for a caller that has locked simulatorUp.
func (r *run) snapshot(ctx context.Context) error {
	r.watching.Lock()
	defer r.watching.Unlock()
	from := r.now()
	qps, err := r.simulator.QPs(ctx, "")
	if err != nil {
		return fmt.Errorf("read the devices: %w", err)
	}
	r.meterQPs(qps)
	snapshot := history.Snapshot{Span: r.since(from), QPs: make([]history.QP, 0, len(qps))}
	for _, qp := range qps {
		if owner, _ := qp.Labels.Lookup(tenantLabel); qp.State != rdma.RTS || owner == greedyTenant {
			continue
		}
		seen := history.QP{QPKey: history.QPKey{Device: deviceKey(qp.Host, qp.Device), QPN: qp.QPN}, Kbps: rdma.Kbps(qp.RateKbps), UnshapedBytes: qp.UnshapedBytes}
		seen.Shared = history.SharedShaper{ID: qp.ShaperID, Kbps: rdma.Kbps(qp.ShaperKbps)}
		var nested bool
		seen.Policy, nested = qp.Labels.Lookup(teamLabel)
		if nested {
			snapshot.Nested = append(snapshot.Nested, seen)
		} else {
			seen.Policy, _ = qp.Labels.Lookup(tenantLabel)
			snapshot.QPs = append(snapshot.QPs, seen)
		}
	}
	r.Snapshots = append(r.Snapshots, snapshot)
	return nil
}

// converge looks at the system, writing nothing, until it is at rest or the time is up. Then it reads each
// policy on each replica, which puts the final state into the history.
func (r *run) converge(ctx context.Context) error {
	var failed error
	patience, cancel := context.WithTimeout(ctx, convergeTimeout)
	defer cancel()
	// Whether it converged is for the check to say.
	_ = await.Poll(patience, lookInterval, func() error {
		r.End, failed = r.look(ctx)
		if failed != nil || r.End.Check(r.Devices).Passed() {
			return failed
		}
		return errors.New("not at rest")
	})
	r.converged = r.now()
	for _, replica := range r.clients {
		r.readAll(ctx, replica, 0)
	}
	return errors.Join(failed, r.watch(ctx))
}

// readAll puts what a replica says of each policy into the history.
func (r *run) readAll(ctx context.Context, replica *client.Client, wait time.Duration) {
	for _, t := range tenants {
		r.request(ctx, replica, t, history.Op{Method: http.MethodGet}, wait)
	}
}

func (r *run) look(ctx context.Context) (end history.End, err error) {
	if err := r.watch(ctx); err != nil {
		return end, err
	}
	last := r.Snapshots[len(r.Snapshots)-1]
	end.QPs = last.QPs
	end.Nested = last.Nested
	end.Full = r.Pools[:1]
	for _, c := range r.clients {
		policies, policiesErr := c.Policies(ctx, "", client.Page{})
		findings, findingsErr := c.Findings(ctx, "", client.Page{})
		qps, qpsErr := c.QPs(ctx, client.Filter{QPSelector: "!" + teamLabel + "," + tenantLabel + "!=" + greedyTenant}, client.Page{Limit: wire.MaxPageSize})
		replica := history.Replica{QPs: qps.Items, Findings: findings.Items}
		for _, p := range policies.Items {
			if isNested(p.Name) {
				replica.Nested = append(replica.Nested, p)
			} else {
				replica.Policies = append(replica.Policies, p)
			}
		}
		end.Replicas = append(end.Replicas, replica)
		err = errors.Join(err, policiesErr, findingsErr, qpsErr)
	}
	return end, err
}
