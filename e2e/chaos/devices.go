package main

import (
	"context"
	"time"

	"qpacer/e2e/chaos/history"
)

func restartAgent(ctx context.Context, r *run, host int, _ func()) error {
	return r.onSimulator(func() error { return r.simulator.Inject(ctx, hostName(host), cards[0].name, "agent_restart") })
}

// deviceAt turns a target, which counts the devices of all hosts, into names.
func deviceAt(target int) (host, device string) {
	return hostName(target / len(cards)), cards[target%len(cards)].name
}

func resetFirmware(ctx context.Context, r *run, target int, _ func()) error {
	host, device := deviceAt(target)
	return r.onSimulator(func() error {
		from := r.now()
		defer r.noteDeviceFault(&r.Resets, deviceKey(host, device), from)
		return r.simulator.Inject(ctx, host, device, "firmware_reset")
	})
}

func timeOutCommands(ctx context.Context, r *run, target int, hold func()) error {
	host, device := deviceAt(target)
	from := r.now()
	defer r.noteDeviceFault(&r.Timeouts, deviceKey(host, device), from)
	if err := r.onSimulator(func() error { return r.simulator.Inject(ctx, host, device, "command_timeout") }); err != nil {
		return err
	}
	hold()
	return r.onSimulator(func() error { return r.simulator.ClearFaults(ctx, host, device) })
}

// noteDeviceFault records that a device was faulty from some time until now, which excuses its QPs in the checks.
func (r *run) noteDeviceFault(list *[]history.DeviceFault, device string, from time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, history.DeviceFault{Span: r.since(from), Device: device})
}
