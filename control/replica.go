// Package control puts a server together from its parts, and holds a request's answer until the hosts have reported.
//
//	mirror    follows the database, and keeps a snapshot of it
//	hostlink  serves the hosts' streams, and keeps their leases
//	ingest    turns a host's reports into rows and findings
//	intent    decides and stores each write
//	query     answers questions about the fleet as it is now
//	past      records usage and events, and reads them
//	auth      says whom a token speaks for
//	fleet     is the snapshot, and all that follows from it
//	plan      foresees what a write will do
//
// Package controltest runs a replica for the tests of these parts.
//
// Replicas share nothing but PostgreSQL. Every request first brings the snapshot up to date, so a read
// sees all that any replica has acknowledged. Errors that a client should see are *wire.Problem, or
// match store.ErrUnavailable.
//
// Start with [Replica.Run], which lists every background loop. A Replica is safe for concurrent use.
package control

import (
	"context"
	"log/slog"
	"runtime/pprof"
	"sync"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/hostlink"
	"qpacer/control/intent"
	"qpacer/control/mirror"
	"qpacer/control/past"
	"qpacer/control/query"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/store"
	"qpacer/wire"
)

// Replica is one server. Its life is New, Run, Drain, and then the end of Run's context.
type Replica struct {
	Mirror  *mirror.Mirror
	Hosts   *hostlink.Server
	Intent  *intent.Intent
	Queries *query.Queries
	History *past.History

	store   *store.Store
	timing  Timing
	waiting waitingRoom
	// draining ends when the replica starts to shut down.
	draining context.Context
	drain    context.CancelFunc
}

// New returns a replica over a migrated database. It does nothing until Run.
func New(db *store.Store, timing Timing, log *slog.Logger) *Replica {
	timing = timing.withDefaults()
	r := &Replica{store: db, timing: timing}
	r.draining, r.drain = context.WithCancel(context.Background())

	// The streams need the mirror and the history, which call back into them. No call comes before Run.
	tellHosts := func(before, after *fleet.Snapshot) { r.Hosts.NoteSnapshot(before, after) }
	reportedTraffic := func(connection, device string) (stream.Traffic, bool) { return r.Hosts.Traffic(connection, device) }

	r.Mirror = mirror.New(db, timing.forMirror(), log, tellHosts)
	r.Queries = query.New(db, reportedTraffic)
	r.Intent = intent.New(db, r.Mirror, r.Queries, timing.Plan)
	r.History = past.New(db, r.Mirror, r.Queries, timing.forHistory())
	r.Hosts = hostlink.New(db, r.Mirror, r.History.Offer, timing.forHosts(), log)
	return r
}

// Run does the replica's background work until ctx ends. Each loop's name labels it in logs and profiles.
func (r *Replica) Run(ctx context.Context) {
	loops := map[string]func(context.Context){
		"follow the database":    r.Mirror.Run,
		"store reports":          r.Hosts.StoreReports,
		"store samples":          r.Hosts.StoreSamples,
		"renew leases":           r.every(store.Renewal(r.timing.Lease), r.Hosts.RenewLeases),
		"sweep leases":           r.every(r.timing.Sweep, r.Hosts.SweepLeases),
		"expire policies":        r.every(r.timing.Sweep, r.Intent.ExpirePolicies),
		"trim tenants' records":  r.every(r.timing.Prune, r.Intent.TrimTenants),
		"drop unused lists":      r.every(r.timing.Prune, r.store.DropUnusedLists),
		"rebalance budgets":      r.Intent.KeepRebalancing,
		"evict stalled replicas": r.every(r.timing.Evict, r.store.EvictStalled),
	}
	if r.timing.Retention != RecordNothing {
		loops["record usage"] = r.History.KeepRecordingUsage
		loops["record events"] = r.every(r.timing.Events, r.History.RecordEvents)
		loops["drop old history"] = r.History.KeepDroppingOld
	}
	var running sync.WaitGroup
	for name, run := range loops {
		running.Go(func() { pprof.Do(ctx, pprof.Labels(mirror.LoopLabel, name), run) })
	}
	running.Wait()
}

// every makes a loop that repeats a chore while the database is there.
func (r *Replica) every(interval time.Duration, chore func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		for loop.Pause(ctx, interval) {
			r.Mirror.Attempt(ctx, chore)
		}
	}
}

// Drain closes the hosts' streams, so that they fail over, and ends the requests that wait. It returns
// once the leases are given up. Other requests are served until Run's context ends.
func (r *Replica) Drain() {
	// This tells the other replicas that these hosts will lose their streams through no fault of their own.
	// It runs in the background, as it blocks while the database is away.
	go r.store.Leave()
	r.drain()
	r.Hosts.Drain()

	// Store the usage that hosts have reported here. Most would report it again to another replica, but not one that has gone for good.
	ctx := pprof.WithLabels(context.Background(), pprof.Labels(mirror.LoopLabel, "record usage"))
	ctx, cancel := context.WithTimeout(ctx, r.timing.Release)
	defer cancel()
	r.Mirror.Attempt(ctx, r.History.RecordUsage)
}

var errCannotWrite = wire.Unavailable.Errorf("this server cannot write to its database, and its log has the cause. " +
	"It still answers reads, and hosts keep their limits")

// Ready returns nil if the replica can serve.
func (r *Replica) Ready(ctx context.Context) error {
	if r.draining.Err() != nil {
		return hostlink.ErrDraining
	}
	view, err := r.Mirror.FreshView(ctx)
	if err != nil {
		return err
	}
	if view.Writes.Trouble() != nil {
		return errCannotWrite
	}
	return nil
}
