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
)

const (
	// convergeTimeout is several leases, so that only a system that is stuck runs out of it.
	convergeTimeout = 4 * stream.LeaseDefault
	pollInterval    = 200 * time.Millisecond
)

// record is what a run leaves.
type record struct {
	history.History
	// healed is when the last fault ended, and converged when the system had come to rest.
	healed, converged time.Duration
	// usage compares the bytes that the servers counted with those that the devices sent.
	usage history.Result
}

// run is a cluster, and what has been seen of it so far.
type run struct {
	*cluster
	began     time.Time
	partLocks partLocks
	era       era
	// writing is read-locked through each writer's request. Take it before simulatorUp.
	writing   sync.RWMutex
	meter     meter
	scheduler *scheduler
	// simulatorUp is read-locked by all that needs the simulator. It also guards Reboots.
	simulatorUp sync.RWMutex
	// damage is used only by the fault that has locked theStrayHost.
	damage *rand.Rand
	// greedy are the greedy tenant's clients.
	greedy [replicas]*client.Client
	// watching is held through a snapshot, which keeps the snapshots in order.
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
	r.scheduler = &scheduler{run: r, random: rand.New(rand.NewPCG(o.seed, math.MaxUint64-1)), hosts: hostNames()}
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
	err := await.Poll(ctx, pollInterval, func() error {
		size, err := r.clients[0].Fleet(ctx)
		if err == nil && size.Devices != hostCount*len(cards) {
			err = fmt.Errorf("only %d devices have been reported", size.Devices)
		}
		return err
	})
	if err != nil {
		return err
	}

	for _, t := range tenants {
		if err := r.seedTenant(ctx, t); err != nil {
			return err
		}
	}
	if err := r.seedNested(ctx); err != nil {
		return err
	}
	if err := r.seedCrowd(ctx); err != nil {
		return err
	}
	return r.seedGreedy(ctx)
}

// seedTenant writes a tenant's first policy, and reads it until it is enforced. Both go into the history.
func (r *run) seedTenant(ctx context.Context, t tenant) error {
	tries := 0
	return await.Poll(ctx, pollInterval, func() error {
		read := r.request(ctx, r.clients[0], t, history.Op{Method: http.MethodGet}, longWait)
		if read.Enforced {
			return nil
		}
		tries++
		if read.Outcome == history.NotFound {
			first := history.Content{Tag: fmt.Sprint("first-", tries), Kbps: t.lowest}
			r.request(ctx, r.clients[0], t, history.Op{Method: http.MethodPut, Sent: first}, 0)
		}
		return fmt.Errorf("not enforced: %s", read)
	})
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

	// Each source of choices has a random stream of its own: 0 is the schedule's, 1 the application's, and the rest the writers'.
	newWriter := func(id int) *writer {
		return &writer{run: r, id: id, random: rand.New(rand.NewPCG(seed, uint64(id+2))), seen: map[string]int64{}}
	}
	for id := range writers {
		repeat(writeInterval, newWriter(id).step)
	}
	repeat(crowdWriteInterval, newWriter(writers).changeCrowd)
	repeat(crowdReadInterval, newWriter(writers+1).watchCrowd)
	repeat(jobInterval, r.scheduler.step)
	app := &application{run: r, random: rand.New(rand.NewPCG(seed, 1))}
	repeat(churnInterval, app.step)
	repeat(snapshotInterval, r.watch)
	repeat(scrapeInterval, func(ctx context.Context) error {
		_ = r.scrape(ctx) // the servers may be down
		return nil
	})

	group.Go(func() error {
		defer stop()
		err := r.inject(ctx, faults)
		r.healed = r.now()
		return errors.Join(err, ctx.Err())
	})
	return group.Wait()
}
