package agent_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"qpacer/agent"
	"qpacer/agent/core"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
)

// countingDevice takes every limit at once.
type countingDevice struct {
	stalledDevice
	calls *atomic.Int32
}

func (d countingDevice) Reach(rdma.Owner) agent.Setter { return d }

func (d countingDevice) Set(context.Context, core.Key, *core.Order) error {
	d.calls.Add(1)
	return nil
}

// cappedHost is an agent's configuration whose state directory has a cap on the device's QP 2.
func cappedHost(t *testing.T) (agent.Config, *atomic.Int32) {
	device := countingDevice{calls: new(atomic.Int32)}
	config := agent.Config{
		Host: "h", Source: rdma.Simulated, StateDir: t.TempDir(), Uptime: uptime.Clock(), Log: slog.New(slog.DiscardHandler),
		Devices: func(context.Context) []agent.Device { return []agent.Device{device} },
	}
	host := core.New(core.Config{Host: "h", Agent: "a"})
	push := &stream.Push{Digest: "a", Whole: true, Policies: []stream.Policy{{Name: "p", Level: 1, Kbps: rdma.Gbps, Scope: policy.ScopeQP}}}
	must(t, host.Pushed(config.Uptime(), streamtest.Raw(push)))
	must(t, os.WriteFile(filepath.Join(config.StateDir, "policies.cbor"), host.SaveIntent(config.Uptime()), 0o600))
	return config, device.calls
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func started(t *testing.T, config agent.Config) *agent.Agent {
	t.Helper()
	a, err := agent.New(config)
	must(t, err)
	a.Settle(t.Context())
	return a
}

func TestAFailedSaveKeepsTheStateAndDoubtsIt(t *testing.T) {
	config, calls := cappedHost(t)
	started(t, config).Stop()
	a := started(t, config)
	if calls.Load() != 1 {
		t.Fatalf("two agents made %d calls for one limit", calls.Load())
	}
	obstacle := filepath.Join(config.StateDir, "qps.cbor.new")
	must(t, os.Mkdir(obstacle, 0o700))
	a.Seen("d", core.QP{QP: rdma.QP{QPN: 3, State: rdma.Reset}})
	a.Stop()
	must(t, os.Remove(obstacle))
	started(t, config).Stop()
	if calls.Load() != 2 {
		t.Errorf("the successor made %d calls, and should have set the limit again", calls.Load()-1)
	}
}

// hang makes writes of a state file block, as opening a pipe for writing does until it has a reader.
func hang(t *testing.T, config agent.Config, file string) {
	must(t, syscall.Mkfifo(filepath.Join(config.StateDir, file+".new"), 0o600))
}

// returns fails if a call is still waiting after longer than any busy machine takes.
func returns(t *testing.T, call func()) {
	t.Helper()
	returned := make(chan struct{})
	go func() { call(); close(returned) }()
	select {
	case <-returned:
	case <-time.After(time.Minute):
		t.Fatal("it waits for the disk")
	}
}

func TestADiskThatHangsHoldsUpNoLimit(t *testing.T) {
	config, calls := cappedHost(t)
	config.CallTimeout = 500 * time.Millisecond
	hang(t, config, "qps.cbor")
	a := started(t, config)
	a.Stop()
	if calls.Load() != 1 {
		t.Errorf("it made %d calls", calls.Load())
	}
}

func TestNoLimitWaitsForTheTotalsToBeFlushed(t *testing.T) {
	config, calls := cappedHost(t)
	config.CallTimeout = time.Hour
	hang(t, config, "totals.cbor")
	var err error
	returns(t, func() { _, err = agent.New(config) }) // which sets the saved limits
	if err != nil || calls.Load() != 1 {
		t.Errorf("it made %d calls (%v)", calls.Load(), err)
	}
}

func TestASlowDiskDoesNotCostAQPTheLimitThatItIsBornWith(t *testing.T) {
	config, _ := cappedHost(t)
	config.CallTimeout = time.Hour
	a := started(t, config)
	hang(t, config, "qps.cbor")
	a.Seen("d", core.QP{QP: rdma.QP{QPN: 3, Class: rdma.Class{Type: rdma.RawPacket}, State: rdma.RTR}})
	var turn *agent.Turn
	returns(t, func() { turn = a.Ask("d", core.Key{QPN: 3}, rdma.Modify{State: rdma.RTS}, time.Second) })
	if turn.Order == nil || turn.Order.Limit.Rate() != rdma.Gbps {
		t.Errorf("its order is %+v", turn.Order)
	}
}
