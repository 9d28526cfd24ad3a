package control

import (
	"cmp"
	"time"

	"qpacer/control/hostlink"
	"qpacer/control/mirror"
	"qpacer/control/past"
	"qpacer/internal/stream"
)

// The defaults of Timing. Its Lease is stream.LeaseDefault.
const (
	PollDefault        = 50 * time.Millisecond
	AwaitedPollDefault = 10 * time.Millisecond
	AwayPollDefault    = 200 * time.Millisecond
	SweepDefault       = 250 * time.Millisecond
	EvictDefault       = time.Second
	FreshDefault       = 10 * time.Second
	RemigrateDefault   = 3 * time.Second
	RejoinDefault      = 5 * time.Second
	ReleaseDefault     = 3 * time.Second
	OverdueDefault     = 3 * time.Second
	PlanDefault        = 200 * time.Millisecond
	UsageDefault       = 5 * time.Second
	EventsDefault      = 500 * time.Millisecond
	PruneDefault       = time.Minute
)

// RecordNothing, as a Retention, turns history off. What is stored of it stays, and can be read.
const RecordNothing time.Duration = -1

// Timing holds a replica's intervals and time-outs. A zero field takes its default.
type Timing struct {
	// Lease is the silence after which a host counts as cut off. Agents are told it, and pace their pings
	// by it. Too short, and a busy host is dropped; too long, and a dead one vouches for its limits
	// meanwhile. The replicas of one database must agree on it.
	Lease time.Duration
	// Poll is how often the mirror asks whether other replicas have written. AwaitedPoll holds while a
	// request waits for hosts, and AwayPoll while the database is away.
	Poll, AwaitedPoll, AwayPoll time.Duration
	// Sweep is how often lapsed leases and expired policies are looked for.
	Sweep time.Duration
	// Evict is how often a replica that has stalled while it holds a lock is looked for.
	Evict time.Duration
	// Fresh bounds a request's wait for a database that has gone silent.
	Fresh time.Duration
	// Remigrate gives a restore time to fill a database that has been found empty.
	Remigrate time.Duration
	// Rejoin is what hosts need to find a replica that has just started, or regained its database.
	// Requests wait that long for hosts that are not connected.
	Rejoin time.Duration
	// Release bounds the attempt to give up a lease when its stream ends.
	Release time.Duration
	// Overdue is how long the database may take to store hosts' reports before those hosts stop vouching. Too short,
	// and a busy database degrades every policy; too long, and one that cannot write hides what has gone wrong.
	Overdue time.Duration
	// Plan is how long a write may plan under the lock, before it lets other writes pass. Too short, and most writes
	// take the lock twice; too long, and an emergency cap waits.
	Plan time.Duration
	// Usage is how often the hosts' totals are added to the history. Where that is slow, the pause is up to twice as long.
	Usage time.Duration
	// Events is how often policies' states and findings are looked at. What comes and goes in between has no event.
	Events time.Duration
	// Retention is how long history is kept. It is stored for all replicas, and 0 leaves it as it is.
	// Prune is how often what is older is dropped, and must be under an hour.
	Retention, Prune time.Duration
}

func (t Timing) withDefaults() Timing {
	t.Lease = cmp.Or(t.Lease, stream.LeaseDefault)
	t.Poll = cmp.Or(t.Poll, PollDefault)
	t.AwaitedPoll = cmp.Or(t.AwaitedPoll, AwaitedPollDefault)
	t.AwayPoll = cmp.Or(t.AwayPoll, AwayPollDefault)
	t.Sweep = cmp.Or(t.Sweep, SweepDefault)
	t.Evict = cmp.Or(t.Evict, EvictDefault)
	t.Fresh = cmp.Or(t.Fresh, FreshDefault)
	t.Remigrate = cmp.Or(t.Remigrate, RemigrateDefault)
	t.Rejoin = cmp.Or(t.Rejoin, RejoinDefault)
	t.Release = cmp.Or(t.Release, ReleaseDefault)
	t.Overdue = cmp.Or(t.Overdue, OverdueDefault)
	t.Plan = cmp.Or(t.Plan, PlanDefault)
	t.Usage = cmp.Or(t.Usage, UsageDefault)
	t.Events = cmp.Or(t.Events, EventsDefault)
	t.Prune = cmp.Or(t.Prune, PruneDefault)
	return t
}

func (t Timing) forMirror() mirror.Timing {
	return mirror.Timing{
		Lease: t.Lease, Poll: t.Poll, AwaitedPoll: t.AwaitedPoll, AwayPoll: t.AwayPoll,
		Sweep: t.Sweep, Fresh: t.Fresh, Remigrate: t.Remigrate, Overdue: t.Overdue,
	}
}

func (t Timing) forHosts() hostlink.Timing {
	return hostlink.Timing{Lease: t.Lease, Release: t.Release}
}

func (t Timing) forHistory() past.Timing {
	return past.Timing{Lease: t.Lease, Usage: t.Usage, Events: t.Events, Prune: t.Prune, Retention: t.Retention}
}
