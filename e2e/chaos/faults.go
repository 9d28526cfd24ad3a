package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/e2e/chaos/history"
	"qpacer/e2e/rig"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
)

const (
	// calm comes before the first fault, so that even a short run has enforced answers to check.
	calm = 3 * time.Second
	// Faults start up to maxGap apart and last up to maxLength, so many overlap.
	maxGap    = 4 * time.Second
	maxLength = 4 * time.Second
	// longLength outlasts the lease.
	longLength = stream.LeaseDefault + 3*time.Second
	slowLink   = 300 * time.Millisecond
)

// part is a kind of thing that breaks. Two faults of the same one take turns.
type part struct {
	name  string
	count int
}

var (
	aServer          = part{"server", replicas}
	theDatabase      = part{"database", 1}
	aDatabaseLink    = part{"database link", replicas}
	aHostLink        = part{"host link", hostCount}
	anAgent          = part{"agent", hostCount}
	aFirmware        = part{"firmware", hostCount * len(cards)}
	aCommandQueue    = part{"command queue", hostCount * len(cards)}
	theSimulator     = part{"simulator", 1}
	theDatabaseClock = part{"database clock", 1}
	aProcessClock    = part{"clock of a server or the hosts", replicas + 1}
	theStrayHost     = part{"stray host", 1}
	theGreedyTenant  = part{"greedy tenant", 1}
)

// turns makes two faults of one part take turns. A fault that needs more parts than its own takes
// them in this order: the simulator, host links, the database, database links, servers.
type turns struct{ locks sync.Map }

func (t *turns) take(p part, target int) (release func()) {
	lock, _ := t.locks.LoadOrStore(fmt.Sprint(p.name, target), &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	return lock.(*sync.Mutex).Unlock
}

func (t *turns) takeAll(p part) (release func()) {
	releases := make([]func(), p.count)
	for target := range releases {
		releases[target] = t.take(p, target)
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

// kind is a way to break a part.
type kind struct {
	name string
	part part
	// It outlasts the lease in the round longFrom, and every longEvery rounds from then on.
	longFrom, longEvery int
	// inject breaks the part, calls hold, and mends it. A fault that is over at once does not call hold.
	inject func(ctx context.Context, r *run, target int, hold func()) error
}

const databaseClockSteps = "clock steps in PostgreSQL"

var kinds = []kind{
	{name: "kill -9 of a server", part: aServer, longFrom: 2, longEvery: 7, inject: killServer},
	{name: "SIGSTOP of a server", part: aServer, longFrom: 1, longEvery: 5, inject: pauseServer},
	{name: "PostgreSQL restart", part: theDatabase, inject: restartDatabase},
	{name: "PostgreSQL crash", part: theDatabase, inject: crashDatabase},
	{name: "server to database: silent", part: aDatabaseLink, longFrom: 3, longEvery: 5, inject: breakLinks(databaseLink, (*rig.Proxy).Silence)},
	{name: "server to database: cut", part: aDatabaseLink, inject: breakLinks(databaseLink, (*rig.Proxy).Cut)},
	{name: "host to both servers: silent", part: aHostLink, longFrom: 0, longEvery: 3, inject: breakLinks(hostLinks, (*rig.Proxy).Silence)},
	{name: "host to both servers: cut", part: aHostLink, longFrom: 2, longEvery: 3, inject: breakLinks(hostLinks, (*rig.Proxy).Cut)},
	{name: "host to both servers: slow", part: aHostLink, inject: breakLinks(hostLinks, func(p *rig.Proxy) { p.Delay(slowLink) })},
	{name: "host to one server: silent", part: aHostLink, longFrom: 1, longEvery: 3, inject: breakLinks(oneHostLink, (*rig.Proxy).Silence)},
	{name: "budgets renamed while a host is cut off", part: aHostLink, inject: renameBudgets},
	{name: "maintenance of a host that is cut off", part: aHostLink, inject: drainHost},
	{name: "agent_restart", part: anAgent, inject: restartAgent},
	{name: "firmware_reset", part: aFirmware, inject: resetFirmware},
	{name: "command_timeout", part: aCommandQueue, inject: timeOutCommands},
	{name: "kill -9 of the simulator, which keeps its state", part: theSimulator, inject: killSimulator},
	{name: "kill -9 of the servers and the simulator, which loses its state", part: theSimulator, inject: killEverything},
	{name: "clock steps in a server or the hosts", part: aProcessClock, inject: stepProcessClock},
	{name: databaseClockSteps, part: theDatabaseClock, longFrom: 1, longEvery: 4, inject: stepDatabaseClock},
	{name: "PostgreSQL failover", part: theDatabase, inject: failOver},
	{name: "PostgreSQL restore", part: theDatabase, inject: restoreBackup},
	{name: "damaged reports", part: theStrayHost, inject: sendDamagedReports},
	{name: "PostgreSQL cannot write", part: theDatabase, longFrom: 2, longEvery: 4, inject: fillDisk},
	{name: "PostgreSQL cannot write, and the hosts lose their state", part: theSimulator, inject: rebootWithDiskFull},
	{name: "PostgreSQL loses its synchronous standby", part: theDatabase, longFrom: 3, longEvery: 5, inject: loseStandby},
	{name: "a tenant writes at its limits", part: theGreedyTenant, longFrom: 1, longEvery: 3, inject: writeGreedily},
}

// fault is one entry of the schedule.
type fault struct {
	*kind
	target    int
	at, lasts time.Duration
}

// schedule deals the kinds in shuffled rounds, so that each comes equally often.
func schedule(kinds []kind, count int, seed uint64) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	for round, at := 0, calm; len(faults) < count; round++ {
		for _, i := range random.Perm(len(kinds)) {
			k := &kinds[i]
			f := fault{kind: k, target: random.IntN(k.part.count), at: at, lasts: between(maxLength/10, maxLength)}
			if k.longEvery > 0 && round%k.longEvery == k.longFrom {
				f.lasts = longLength
			}
			faults, at = append(faults, f), at+between(0, maxGap)
		}
	}
	return faults[:count]
}

// inject carries out a schedule, and returns once every fault has been healed.
func (r *run) inject(ctx context.Context, faults []fault) error {
	group, ctx := errgroup.WithContext(ctx)
	began := r.now()
	loop.Pause(ctx, calm)
	for i, f := range faults {
		target := fmt.Sprintf("%s %d", f.part.name, f.target+1)
		if !loop.Pause(ctx, began+f.at-r.now()) {
			break
		}
		group.Go(func() error {
			defer r.turns.take(f.part, f.target)()
			from := r.now()
			if err := f.inject(ctx, r, f.target, func() { loop.Pause(ctx, f.lasts) }); err != nil {
				return fmt.Errorf("%s (%s): %w", f.name, target, err)
			}
			log.Printf("fault %d of %d, %s: %s (%s)", i+1, len(faults), r.since(from), f.name, target)
			return nil
		})
	}
	return group.Wait()
}

func databaseLink(r *run, server int) []*rig.Proxy { return r.toDatabase[server : server+1] }
func hostLinks(r *run, host int) []*rig.Proxy      { return r.toServers[host][:] }
func oneHostLink(r *run, host int) []*rig.Proxy    { return hostLinks(r, host)[host%replicas:][:1] }

func breakLinks(links func(*run, int) []*rig.Proxy, how func(*rig.Proxy)) func(context.Context, *run, int, func()) error {
	return func(_ context.Context, r *run, target int, hold func()) error {
		for _, link := range links(r, target) {
			how(link)
			defer link.Pass()
		}
		hold()
		return nil
	}
}

func restartAgent(ctx context.Context, r *run, host int, _ func()) error {
	return r.onSimulator(func() error { return r.simulator.Inject(ctx, hostName(host), cards[0].name, "agent_restart") })
}

func deviceAt(target int) (host, device string) {
	return hostName(target / len(cards)), cards[target%len(cards)].name
}

func resetFirmware(ctx context.Context, r *run, target int, _ func()) error {
	host, device := deviceAt(target)
	return r.onSimulator(func() error {
		defer r.noteDeviceFault(&r.Resets, deviceKey(host, device), r.now())
		return r.simulator.Inject(ctx, host, device, "firmware_reset")
	})
}

func timeOutCommands(ctx context.Context, r *run, target int, hold func()) error {
	host, device := deviceAt(target)
	defer r.noteDeviceFault(&r.Timeouts, deviceKey(host, device), r.now())
	if err := r.onSimulator(func() error { return r.simulator.Inject(ctx, host, device, "command_timeout") }); err != nil {
		return err
	}
	hold()
	return r.onSimulator(func() error { return r.simulator.ClearFaults(ctx, host, device) })
}

func (r *run) noteDeviceFault(list *[]history.DeviceFault, device string, from time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, history.DeviceFault{Span: r.since(from), Device: device})
}
