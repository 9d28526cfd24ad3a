package core

import (
	"cmp"
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// Config describes a host.
type Config struct {
	Host   string
	Labels rdma.Labels
	Source rdma.Source
	// Agent tells this agent from another with the same host name. One that was saved in the same boot replaces it.
	Agent          string
	ReportInterval time.Duration
	// Hold stands in for the function of that name, unless it is nil.
	Hold func(encoded []byte) (*HeldPolicy, error)
}

// Host is all that an agent knows. It is not safe for concurrent use.
type Host struct {
	config Config
	// streams counts those that this agent and its predecessors have opened.
	streams int64
	intent  intent
	devices []*device // by name
	// absent are those that were not found last time. If one comes back, its QPs' limits are still the agent's to lift.
	absent []*device
	// turns are the owners' verbs that wait to be made, or are being made.
	turns  []*Turn
	totals totals

	bid budget.Bid
	// bidBudgets are the budgets that the bid speaks for.
	bidBudgets []*budget.Terms
	// sharings counts the times that the budgets have been shared. Each makes a new bid.
	sharings uint64
	// rewritten is set from a change of some QP's policies or labels until the budgets have been shared.
	rewritten bool
	// intervalEnded is set from the end of a report interval until the same.
	intervalEnded bool
	// reshare is set when the budgets must be shared again, and reshareAt when that can wait for more answers.
	reshare   bool
	reshareAt deadline
	// glimpseAt is when to read the counts of the devices with watched shapers next.
	glimpseAt deadline
	// raisesWait is set while some share is held back until others have been lowered.
	raisesWait bool
	// dropped keeps Revisions growing when a device goes.
	dropped uint64
}

// New returns a host with no devices and no policies.
func New(config Config) *Host {
	if config.Hold == nil {
		config.Hold = Hold
	}
	h := &Host{config: config, totals: totals{id: config.Agent, lines: map[stream.Subject]*line{}}}
	h.intent.resolver = rules.NewResolver(nil)
	return h
}

// deadline is a time as uptime.Instant.Elapsed gives it. Zero is never.
type deadline time.Duration

func after(now uptime.Instant, wait time.Duration) deadline { return deadline(now.Elapsed + wait) }

func (d deadline) passed(now uptime.Instant) bool { return d != 0 && time.Duration(d) <= now.Elapsed }

func (d deadline) earlier(other deadline) deadline { return min(cmp.Or(d, other), cmp.Or(other, d)) }

// Work is what the caller is to do next.
type Work struct {
	// Batches may run side by side. Each is to be handed back to Answered.
	Batches []*Batch
	// Turns are the verbs that their owners may now make.
	Turns []*Turn
	// Mark names the devices whose byte counts are to be read, for Gauged.
	Mark []string
	// Glimpse names more such devices. These readings come several times a second, and little is lost if one is left out.
	Glimpse []string
	// GlimpsedQPs is how many QPs those devices have.
	GlimpsedQPs int
	// List is set when a QP was not where the last listing had it.
	List bool
	// Wake is how soon to call Decide again if no event comes first, or 0 for never.
	Wake time.Duration
}

// Decide brings every QP towards its goal, and returns the work that this takes.
func (h *Host) Decide(now uptime.Instant) (work Work) {
	h.catchUp(now)
	h.reconcile(now)
	work.Turns = h.grantTurns(now)
	work.Glimpse, work.GlimpsedQPs = h.watch(now)
	wake := h.reshareAt.earlier(h.glimpseAt)
	if expiry := h.intent.expiry; !expiry.IsZero() {
		wake = wake.earlier(after(now, expiry.Sub(h.intent.clock.Now(now))))
	}
	for _, turn := range h.turns {
		wake = wake.earlier(turn.deadline)
	}
	for _, d := range h.devices {
		work.Batches = append(work.Batches, d.dispatcher.takeBatches()...)
		if d.due.has(dueMark) && !d.busy() {
			d.due.remove(dueMark)
			work.Mark = append(work.Mark, d.description.Name)
		}
		work.List = work.List || d.due.has(dueListing)
		d.due.remove(dueListing)
		wake = wake.earlier(d.dispatcher.retryAt)
	}
	if wake != 0 {
		work.Wake = max(time.Duration(wake)-now.Elapsed, 1)
	}
	return work
}

// catchUp acts on what has come due.
func (h *Host) catchUp(now uptime.Instant) {
	if h.intent.outdated(h.intent.clock.Now(now)) {
		h.followPolicies(now)
	}
	h.endOverdueTurns(now)
	for _, d := range h.devices {
		d.counter.stamp(now.Elapsed)
		d.today = h.intent.clock.Now(now)
		if d.dispatcher.retryAt.passed(now) {
			d.dispatcher.retryAt = 0
			d.due.add(dueAllQPs)
		}
	}
	// A sharing that waits for more answers need not once none is to come.
	if h.reshareAt.passed(now) || h.reshareAt != 0 && !slices.ContainsFunc(h.devices, (*device).busy) {
		h.reshare = true
	}
}

// reconcile looks again at the QPs that events have touched, or at all where shares may have changed.
func (h *Host) reconcile(now uptime.Instant) {
	for _, d := range h.devices {
		d.forgetRefusals()
		d.admitTenants()
		anyShareMayChange := d.due.has(dueAllQPs) && len(h.intent.budgets) > 0
		h.reshare = h.reshare || d.due.has(dueSharing) || anyShareMayChange
		d.due.remove(dueSharing)
	}
	if h.reshare {
		h.reshare = false
		h.reshareAt = 0
		h.raisesWait = false
		h.shareBudgets(now)
	}
	for _, d := range h.devices {
		convergeStale(d)
	}
}

// Settled reports whether the host has done all that it can for now. Until then, what its QPs hold is
// not the result of its policies. A call that has stalled, or waits for a retry, does not count.
func (h *Host) Settled() bool {
	return !slices.ContainsFunc(h.devices, (*device).busy) && !slices.ContainsFunc(h.turns, (*Turn).obstructs)
}

// device returns nil for one that the host does not have. An event about such a device is dropped.
func (h *Host) device(name string) *device {
	for _, d := range h.devices {
		if d.description.Name == name {
			return d
		}
	}
	return nil
}
