package core_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
)

// world is a host with one fake device, and the caller that the core expects.
type world struct {
	config core.Config
	host   *core.Host
	device *fake
	now    uptime.Instant
	// alarm is when the core asked to be woken, or 0.
	alarm    time.Duration
	policies map[string]stream.Policy
	// grant is that of every fleet budget.
	grant    rdma.Kbps
	revision int64
	// faults are by QP number, and at 0 for all.
	faults map[uint32]fault
	// held are the batches that are not answered, as their owner is among those that hang.
	hanging map[uint32]bool
	held    []*core.Batch
	// verbs wait for their turns.
	verbs   map[*core.Turn]func()
	listing []core.QP
}

// databaseEpoch is the database's time at the host's boot. No wall clock comes into a scenario.
var databaseEpoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newWorld(device *fake, source rdma.Source) world {
	w := world{
		config: core.Config{Host: "h", Agent: "a", Source: source, ReportInterval: 10 * time.Second}, device: device, now: uptime.Instant{Boot: "1", Elapsed: time.Second},
		policies: map[string]stream.Policy{}, faults: map[uint32]fault{}, hanging: map[uint32]bool{}, verbs: map[*core.Turn]func(){},
	}
	w.host = core.New(w.config)
	w.host.Discovered(w.now, []rdma.Device{device.description})
	w.list()
	return w
}

func (w *world) list() {
	w.host.BeginListing("d")
	w.host.Listed("d", w.device.list())
}

func (w *world) push() {
	w.revision++
	push := &stream.Push{Digest: fmt.Sprint("set-", w.revision), Whole: true, Now: databaseEpoch.Add(w.now.Elapsed), Grants: budget.Grants{Serial: w.revision}}
	for _, name := range slices.Sorted(maps.Keys(w.policies)) {
		push.Policies = append(push.Policies, w.policies[name])
		push.Grants.Pools = append(push.Grants.Pools, budget.Grant{Pool: budget.Pool{Budget: name}, Kbps: w.grant})
	}
	deliver(w.host, w.now, push)
}

// deliver gives a host a push that is sound.
func deliver(host *core.Host, now uptime.Instant, push *stream.Push) {
	if err := host.Pushed(now, streamtest.Raw(push)); err != nil {
		panic(err)
	}
}

// restart replaces the agent with one that has only what it saved.
func (w *world) restart(intent, holdings []byte) error {
	w.host = core.New(w.config)
	w.held = nil
	err := cmp.Or(w.host.RestoreIntent(w.now, intent), w.host.RestoreHoldings(w.now, holdings))
	w.host.Discovered(w.now, []rdma.Device{w.device.description})
	w.list()
	return err
}

func (w *world) report() (*stream.Report, *stream.QPTable, error) {
	report := new(core.Reporter).Next(w.host)
	table, err := stream.DecodeQPTable(report.Devices[0].QPs)
	return report, table, err
}
