package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"qpacer/control/auth"
	"qpacer/control/intent"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	demoReportInterval = time.Second
	// demoShiftInterval is how often the analytics tenant's load moves to the next host.
	demoShiftInterval = 15 * time.Second
	demoStartTimeout  = time.Minute
)

var demoPolicies = []wire.Policy{
	{Spec: policy.Spec{
		Name: "infer-cap", Description: "Enforced: these bnxt_re cards limit RC QPs.",
		DeviceSelector: "model=bnxt-p7", QPSelector: "tenant=infer", Rate: "1Gbps",
	}},
	{Spec: policy.Spec{
		Name: "storage-cap", Description: "Unsupported: on mlx5 the rate-limit verb paces no RC QP.",
		DeviceSelector: "driver=mlx5", QPSelector: "tenant=storage", Rate: "4Gbps", AllowPartial: true,
	}},
	{Spec: policy.Spec{
		Name: "backup-trickle", Description: "Rejected: 1 Mbps is below what the card can set.",
		DeviceSelector: "model=bnxt-p7", QPSelector: "tenant=backup,role=reader", Rate: "1Mbps", AllowPartial: true,
	}},
	{Spec: policy.Spec{
		Name: "analytics-budget", Description: "One budget for the whole tenant, which follows its load from host to host.",
		DeviceSelector: "model=bnxt-p7", QPSelector: "tenant=analytics", Rate: "60Gbps", Scope: policy.ScopeFleet,
	}},
	{Spec: policy.Spec{
		Name: "infer-budget", Description: "A ceiling for the whole tenant, however many QPs it opens. Its cap is lower for now.",
		DeviceSelector: "model=bnxt-p7", QPSelector: "tenant=infer", Rate: "40Gbps", Scope: policy.ScopeFleet,
	}},
	{Spec: policy.Spec{
		Name: "rack-uplinks", Description: "A pool for each rack, which two tenants share besides their own budgets. Inference has a guarantee.",
		DeviceSelector: "model=bnxt-p7", QPSelector: "tenant in (analytics,infer)", Rate: "50Gbps", Scope: policy.ScopeFleet,
		Per: "rack", ShareBy: "tenant", Shares: map[string]policy.Share{"infer": {Guarantee: "20Gbps"}},
	}},
	{Spec: policy.Spec{
		Name: "solver-budget", Description: "Two jobs that send in bursts. Each job's QPs share one shaper, which keeps its share while the job computes.",
		DeviceSelector: "driver=mlx5", QPSelector: "tenant=solver", Rate: "20Gbps", Scope: policy.ScopeDevice,
	}},
}

// DemoConfig is what qpacer demo takes.
type DemoConfig struct {
	Listen, SimListen string
	// DataDir may be "", for a temporary one.
	DataDir    string
	AdminToken string
	Log        *slog.Logger
}

// Demo is a server and the demo's fleet, in one process.
type Demo struct {
	*Server
	Simulator *Simulator
	started   stack
}

// StartDemo returns once the fleet is connected, and has reported on the example policies.
func StartDemo(ctx context.Context, config DemoConfig) (_ *Demo, err error) {
	d := &Demo{}
	defer d.started.unwindOn(&err)
	if config.DataDir == "" {
		config.DataDir, err = os.MkdirTemp("", "qpacer-demo-")
		if err != nil {
			return nil, err
		}
		d.started.push(func() { _ = os.RemoveAll(config.DataDir) })
	}

	warmedUp := make(chan struct{})
	d.Server, err = StartServer(ctx, ServerConfig{
		Endpoint: Endpoint{Listen: config.Listen}, DataDir: config.DataDir, AdminToken: config.AdminToken, Log: config.Log, warmedUp: warmedUp,
	})
	if err != nil {
		return nil, err
	}
	d.started.push(d.Server.Stop)

	fleet := simapi.DemoFleet()
	d.Simulator, err = StartSimulator(fleet, Endpoint{Listen: config.SimListen}, Uplink{
		Servers: []string{d.URL}, Token: d.AdminToken, ReportInterval: demoReportInterval, Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	d.started.push(d.Simulator.Stop)

	measured := time.After(demoReportInterval * 11 / 10)
	if err := d.seed(ctx, fleet); err != nil {
		return nil, fmt.Errorf("start the demo's fleet: %w", err)
	}
	// Each host measures its traffic within an interval, so the first look at the demo shows some.
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-measured:
	}
	close(warmedUp)
	d.started.run(d.shiftLoad)
	return d, nil
}

// Stop ends the demo.
func (d *Demo) Stop() { d.started.unwind() }

// seed waits for the hosts, and gives a new database the example policies.
func (d *Demo) seed(ctx context.Context, fleet simapi.Fleet) error {
	ctx, cancel := context.WithTimeout(ctx, demoStartTimeout)
	defer cancel()
	var hosts []string
	for _, host := range fleet.Hosts {
		hosts = append(hosts, host.Name)
	}
	snapshot, err := d.replica.Mirror.AwaitHosts(ctx, hosts)
	if err != nil || snapshot.Position.Revision > 0 {
		return err
	}

	waiter, err := d.replica.Waiter("", demoStartTimeout)
	if err != nil {
		return err
	}
	defer waiter.Close()
	written, err := d.replica.Intent.Apply(ctx, intent.Write{Actor: auth.SystemActor}, wire.Apply{Policies: demoPolicies, Owner: "demo"})
	if err == nil {
		waiter.Answer(ctx, written, false)
	}
	return err
}

// shiftLoad plays the analytics tenant, whose load moves round the GPU hosts.
func (d *Demo) shiftLoad(ctx context.Context) {
	loads := []string{"30Gbps", "20Gbps", "5Gbps", "1Gbps"}
	ticker := time.NewTicker(demoShiftInterval)
	defer ticker.Stop()
	for shift := 1; ; shift++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for i, load := range loads {
			host := fmt.Sprintf("gpu-%d", (i+shift)%len(loads)+1)
			traffic := &devicesim.Traffic{Op: devicesim.OpWrite, Rate: load, MessageBytes: new(uint32(256 << 10))}
			for _, qpn := range []uint32{18, 19} {
				// Whoever is trying the demo may have destroyed the QP.
				_ = d.Simulator.hosts.SetTraffic(rdma.Peer{Host: host, Device: "bnxt_re0", QPN: qpn}, traffic)
			}
		}
	}
}
