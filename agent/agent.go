// Package agent speaks for one host. It holds the host's policies, gives each QP its limit, and reports
// what the devices confirmed. It needs no server for the first two: a host that is cut off keeps its
// policies, and gives them to new QPs.
//
// Package core makes every decision. This one does the waiting: it lists and measures the devices, runs
// commands, keeps the state on disk and holds the stream, and tells the core what came of each. Its one lock
// is held only while the core thinks. All methods are safe for concurrent use.
//
// Start reading at [Agent.step]. device.go says what a back end must provide, and owners.go what it may tell the agent.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// The defaults of a Config.
const (
	DefaultReportInterval = 10 * time.Second
	DefaultCallTimeout    = 5 * time.Second
)

// Config describes a host and how it reaches its servers.
type Config struct {
	Host   string
	Labels rdma.Labels
	Source rdma.Source
	// Devices finds the host's devices. It is called at the start and at each report interval.
	Devices func(context.Context) []Device
	// StateDir keeps the policies, and what the QPs hold, for the host's next agent. With "" nothing is kept.
	StateDir string
	// TotalsOnly keeps only the running totals there, for an agent that sets no limit.
	TotalsOnly bool

	// Servers are base URLs. The agent uses one at a time.
	Servers []string
	Token   string
	// HTTPClient dials the servers. It may be nil.
	HTTPClient *http.Client

	// ReportInterval is how often counters and rates are measured.
	ReportInterval time.Duration
	// ListInterval is how often QPs are listed, besides at each report interval. A QP that no owner tells
	// of is unlimited for up to so long, and each listing costs work for every QP. 0 is no more often.
	ListInterval time.Duration
	// CallTimeout is how long a device may take over one call before its QPs count as failing. Reports wait
	// that long for a call that hangs, and a shorter time would blame a host that is only busy.
	CallTimeout time.Duration

	// Process is nil for an agent that has its process to itself.
	Process Process

	// Uptime is the agent's only clock. It defaults to uptime.Clock().
	Uptime func() uptime.Instant
	Log    *slog.Logger
}

// Agent speaks for one host.
type Agent struct {
	config Config
	// ctx ends when Run does, and tasks are the goroutines that call devices.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	// news wakes the stream.
	news  chan struct{}
	state stateDir

	mu      sync.Mutex
	host    *core.Host
	devices map[string]*attached
	// sampled, if set, is called at the end of each round of measurements.
	sampled func()
	// awaitsGlimpse is set while the process keeps a glimpse waiting. Those that fall due meanwhile are left out.
	awaitsGlimpse bool
	// alarm calls the core again at the time that core.Work.Wake asked for.
	alarm *time.Timer
	// granted has a channel for each turn that an owner waits for. The channel is closed when the core grants the turn.
	granted map[*core.Turn]chan struct{}
	// settled is closed once the core has settled. It is nil while nobody waits for that.
	settled chan struct{}
}

// New returns an agent that has taken stock of the host's devices, and enforces the
// policies in its state directory. It goes on until Run returns, or Stop.
func New(config Config) (*Agent, error) {
	a, err := newAgent(config)
	if err != nil {
		return nil, err
	}
	if err := a.restore(); err != nil {
		return nil, err
	}
	a.takeStock()
	return a, nil
}

// NewFrom is New for an agent whose predecessor's state is in memory, and not in a state directory.
func NewFrom(config Config, state State) (*Agent, error) {
	a, err := newAgent(config)
	if err != nil {
		return nil, err
	}
	if err := state.restoreTo(a.host, a.config.Uptime()); err != nil {
		return nil, err
	}
	a.takeStock()
	return a, nil
}

func newAgent(config Config) (*Agent, error) {
	if err := rdma.CheckName(config.Host); err != nil {
		return nil, fmt.Errorf("host: %w", err)
	}
	if err := config.Labels.Check(); err != nil {
		return nil, fmt.Errorf("labels: %w", err)
	}
	if min(config.ReportInterval, config.ListInterval, config.CallTimeout) < 0 {
		return nil, errors.New("an interval is negative")
	}
	config.ReportInterval = cmp.Or(config.ReportInterval, DefaultReportInterval)
	config.CallTimeout = cmp.Or(config.CallTimeout, DefaultCallTimeout)
	if config.Uptime == nil {
		config.Uptime = uptime.Clock()
	}
	if config.Process == nil {
		config.Process = ownProcess{}
	}

	a := &Agent{config: config, news: make(chan struct{}, 1), granted: map[*core.Turn]chan struct{}{}}
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.host = core.New(core.Config{
		Host:           config.Host,
		Labels:         config.Labels,
		Source:         config.Source,
		Agent:          rand.Text(),
		ReportInterval: config.ReportInterval,
		Hold:           config.Process.Hold,
	})
	// The alarm stays stopped until the core asks for it.
	a.alarm = time.AfterFunc(time.Hour, func() { a.step(nil) })
	a.alarm.Stop()
	return a, nil
}

func (a *Agent) log() *slog.Logger {
	return cmp.Or(a.config.Log, slog.Default()).With("host", a.config.Host)
}

// Run keeps the stream open and the devices watched until ctx ends. The limits stay as they are then.
func (a *Agent) Run(ctx context.Context) {
	var streaming sync.WaitGroup
	if len(a.config.Servers) > 0 {
		streaming.Go(func() { a.stayConnected(ctx) })
	}
	a.watch(ctx)
	streaming.Wait()
	a.Stop()
}

// Stop ends the work of an agent that is not being Run, and saves its state.
func (a *Agent) Stop() {
	a.mu.Lock()
	a.stop()
	a.alarm.Stop()
	a.mu.Unlock()
	a.awaitTasks()
	a.save()
}

// awaitTasks waits for the goroutines that call devices, but gives up after a call's time, as a call may hang.
func (a *Agent) awaitTasks() {
	ended := make(chan struct{})
	go func() {
		a.tasks.Wait()
		close(ended)
	}()
	timeout := time.NewTimer(a.config.CallTimeout)
	defer timeout.Stop()
	select {
	case <-ended:
	case <-timeout.C:
	}
}

// step tells the core of an event, which may be nil, and starts the work that follows.
func (a *Agent) step(event func(now uptime.Instant)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.config.Uptime()
	if event != nil {
		event(now)
	}
	a.decide(now)
	loop.Wake(a.news)
}

// decide asks the core what to do next, and starts that work. The caller holds the lock.
func (a *Agent) decide(now uptime.Instant) {
	if a.ctx.Err() != nil {
		return
	}
	work := a.host.Decide(now)
	for _, batch := range work.Batches {
		device := a.devices[batch.Device].Device
		a.tasks.Go(func() { a.carryOut(device, batch) })
	}
	for _, turn := range work.Turns {
		close(a.granted[turn])
		delete(a.granted, turn)
	}
	for _, name := range work.Mark {
		a.assign(a.devices[name], mark)
	}
	if len(work.Glimpse) > 0 && !a.awaitsGlimpse {
		a.awaitsGlimpse = true
		a.tasks.Go(func() { a.glimpse(work.Glimpse, work.GlimpsedQPs) })
	}
	if work.List {
		a.assignAll(list)
	}
	if work.Wake > 0 {
		a.alarm.Reset(work.Wake)
	}
	if a.settled != nil && a.host.Settled() {
		close(a.settled)
		a.settled = nil
	}
}

// Settle returns once the devices have answered all that follows from the events so far, or have been
// given up on. It also returns when ctx ends, or the agent stops.
func (a *Agent) Settle(ctx context.Context) {
	a.mu.Lock()
	if a.settled == nil && !a.host.Settled() {
		a.settled = make(chan struct{})
	}
	settled := a.settled
	a.mu.Unlock()
	if settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		case <-a.ctx.Done():
		}
	}
}
