package daemon

import (
	"context"
	"sync"

	"qpacer/agent"
	"qpacer/agent/linux"
	"qpacer/agent/linux/pacer"
	"qpacer/rdma"
)

// AgentConfig is what qpacer agent takes.
type AgentConfig struct {
	Name    string
	Labels  rdma.Labels
	Machine linux.Config
	// StateDir may be "" without Machine.Enforce, and then nothing is kept.
	StateDir string
	// These are used only with Machine.Enforce. With no Socket, nothing is limited in software.
	LockFile, Socket string
}

// RunAgent runs the agent for this machine's real devices until ctx ends. The limits that it has set outlast it.
func RunAgent(ctx context.Context, config AgentConfig, uplink Uplink) error {
	config.Machine.Log = uplink.Log
	machine := linux.New(config.Machine)
	settings := agent.Config{
		Host: config.Name, Labels: config.Labels, Source: rdma.Observed,
		Servers: uplink.Servers, Token: uplink.Token, HTTPClient: uplink.HTTPClient, ReportInterval: uplink.ReportInterval, Log: uplink.Log,
		Devices: func(ctx context.Context) []agent.Device { return scan(ctx, machine) },
	}
	if err := machine.Preflight(ctx); err != nil {
		return err
	}

	doing := "observing, read-only"
	if config.Machine.Enforce {
		lock, err := linux.Lock(config.LockFile)
		if err != nil {
			return err
		}
		defer lock.Close()
		settings.Source = rdma.Managed
		settings.StateDir = config.StateDir
		doing = "enforcing"
	} else if config.StateDir != "" {
		dir, lock, err := takeObserversDir(config)
		if err != nil {
			uplink.Log.Warn("keeping no running totals on disk, so a restart may leave a gap in the history: pass a --state-dir that this user can write", "error", err)
		} else {
			defer lock.Close()
			settings.StateDir = dir
			settings.TotalsOnly = true
		}
	}

	// Jobs under qpacer run connect to the pacers' server, through which they are limited.
	var pacers *pacer.Server
	if config.Machine.Enforce && config.Socket != "" {
		var err error
		pacers, err = pacer.Listen(config.Socket, uplink.Log)
		if err != nil {
			return err
		}
		defer pacers.Close()
		settings.Devices = func(ctx context.Context) []agent.Device { return scanWithPacers(ctx, machine, pacers) }
		settings.Devices(ctx) // The pacers' server must know the devices before it answers a job.
		pacers.Start(ctx)
	}

	hostAgent, err := agent.New(settings)
	if err != nil {
		return err
	}
	if pacers != nil {
		pacers.Attach(hostAgent)
	}

	uplink.Log.Info(doing, "host", config.Name)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { machine.Watch(ctx, hostAgent.ListDevice) })
	hostAgent.Run(ctx)
	return nil
}

// scan finds the machine's devices.
func scan(ctx context.Context, machine *linux.Host) (devices []agent.Device) {
	for _, device := range machine.Scan(ctx) {
		devices = append(devices, device)
	}
	return devices
}

// scanWithPacers finds the machine's devices, and wraps them so that they can also limit QPs in software.
func scanWithPacers(ctx context.Context, machine *linux.Host, pacers *pacer.Server) []agent.Device {
	var devices []pacer.Device
	for _, device := range machine.Scan(ctx) {
		devices = append(devices, device)
	}
	return pacers.Wrap(devices)
}
