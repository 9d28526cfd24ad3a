// Package control is the server's work. A Replica has five parts:
//
//   - Mirror follows the database, and keeps a fleet.Snapshot of it.
//   - Hosts serves the hosts' streams and keeps their leases.
//   - Intent decides and stores each write.
//   - Queries answers the reads that need more than a snapshot.
//   - History records usage and events, and reads them.
//
// Replicas share nothing but PostgreSQL. Every request first brings the snapshot up to date, so a read
// sees all that any replica has acknowledged. Errors that a client should see are *wire.Problem, or
// match store.ErrUnavailable.
package control

import (
	"context"
	"log/slog"
	"runtime/pprof"
	"sync"
	"time"

	"qpacer/internal/plumbing/loop"
	"qpacer/store"
	"qpacer/wire"
)

// Replica is one server. Its life is New, Run, Drain, and then the end of Run's context.
type Replica struct {
	Mirror  *Mirror
	Hosts   *Hosts
	Intent  *Intent
	Queries *Queries
	History *History

	store   *store.Store
	log     *slog.Logger
	timing  Timing
	waiting waitingRoom
	// draining ends when the replica starts to shut down.
	draining context.Context
	drain    context.CancelFunc
}

// New returns a replica over a migrated database. It does nothing until Run.
func New(db *store.Store, timing Timing, log *slog.Logger) *Replica {
	r := &Replica{store: db, log: log, timing: timing.withDefaults()}
	r.draining, r.drain = context.WithCancel(context.Background())
	rates := newRates(db)
	r.Hosts = &Hosts{store: db, rates: rates, log: log, timing: r.timing, draining: r.draining, readers: newCrew(), pushers: newCrew()}
	r.Mirror = newMirror(db, r.timing, log, r.Hosts.sessions.wake)
	r.Hosts.mirror = r.Mirror
	r.Hosts.samples = newRecorder(r.Mirror, func() bool { return false }, db.Sample)
	r.Hosts.reports = newRecorder(r.Mirror, r.Mirror.awaited, r.Hosts.observe)
	r.Intent = &Intent{store: db, rates: rates, mirror: r.Mirror, writing: make(chan struct{}, 1), tenantsWriting: make(chan struct{}, 1), allowances: newAllowances()}
	r.Queries = &Queries{store: db, rates: rates}
	r.History = newHistory(db, r.Mirror, r.Queries, r.timing)
	r.Hosts.history = r.History
	return r
}

// Run does the replica's background work until ctx ends. Each loop's name labels it in logs and profiles.
func (r *Replica) Run(ctx context.Context) {
	loops := map[string]func(context.Context){
		"follow the database":    r.Mirror.run,
		"store reports":          r.Hosts.reports.run,
		"store samples":          r.Hosts.samples.run,
		"renew leases":           r.every(r.timing.renewal(), r.Hosts.renewLeases),
		"sweep leases":           r.every(r.timing.Sweep, r.Hosts.sweepLeases),
		"expire policies":        r.every(r.timing.Sweep, r.Intent.expirePolicies),
		"trim tenants' records":  r.every(r.timing.Prune, r.Intent.trimTenants),
		"rebalance budgets":      r.Intent.rebalanceBudgets,
		"evict stalled replicas": r.every(r.timing.Evict, r.store.EvictStalled),
	}
	if r.History.records {
		loops["record usage"] = r.History.keepRecordingUsage
		loops["record events"] = r.every(r.timing.Events, r.History.recordEvents)
		loops["drop old history"] = r.History.keepDroppingOld
	}
	var running sync.WaitGroup
	for name, run := range loops {
		running.Go(func() { pprof.Do(ctx, pprof.Labels(loopLabel, name), run) })
	}
	running.Wait()
}

const loopLabel = "loop"

// every makes a loop that repeats a chore while the database is there.
func (r *Replica) every(interval time.Duration, chore func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		for loop.Pause(ctx, interval) {
			r.Mirror.attempt(ctx, chore)
		}
	}
}

// Drain closes the hosts' streams, so that they fail over, and ends the requests that wait. It returns
// once the leases are given up. Other requests are served until Run's context ends.
func (r *Replica) Drain() {
	go r.store.Leave() // it waits for a database that is away
	r.drain()
	r.Hosts.sessions.open.close()
	// A host that has gone for good cannot send its last totals to another replica.
	ctx, cancel := context.WithTimeout(pprof.WithLabels(context.Background(), pprof.Labels(loopLabel, "record usage")), r.timing.Release)
	defer cancel()
	r.Mirror.attempt(ctx, r.History.recordUsage)
}

var (
	errDraining  = wire.Unavailable.Errorf("this server is shutting down: try again, or try another")
	errInArrears = wire.Unavailable.Errorf("this server cannot write to its database, and its log has the cause. It still answers reads, and hosts keep their limits")
)

// Ready returns nil if the replica can serve.
func (r *Replica) Ready(ctx context.Context) error {
	if r.draining.Err() != nil {
		return errDraining
	}
	view, err := r.Mirror.freshView(ctx)
	if err != nil {
		return err
	}
	if view.arrears.cause() != nil {
		return errInArrears
	}
	return nil
}
