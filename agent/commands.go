package agent

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/plumbing/uptime"
	"qpacer/rdma"
)

// carryOut makes a batch's calls in order, and hands the answers to the core.
func (a *Agent) carryOut(device Device, batch *core.Batch) {
	// The record of a limit must be on disk before the limit is set.
	a.saveLimits()
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	var made atomic.Int64
	watchdog := time.AfterFunc(a.config.CallTimeout/4, func() {
		if a.hangs(ctx, &made) {
			a.step(func(uptime.Instant) { a.host.Stalled(batch) })
			cancel()
		}
	})

	setter := device.Reach(batch.Owner)
	for i := range batch.Commands {
		command := &batch.Commands[i]
		command.Answer = perform(ctx, device, setter, command)
		made.Add(1)
		if errors.Is(command.Answer.Err, context.Canceled) {
			command.Answer.Err = core.ErrGivenUp
		}
		if endsBatch(ctx, i, command.Answer.Err) {
			break
		}
	}
	setter.Close()
	watchdog.Stop()

	a.step(func(now uptime.Instant) {
		a.host.Answered(now, batch)
		batch.Recycle()
	})
}

// commandsPerCheck is how many commands may succeed between two looks at whether the batch has been given up on.
const commandsPerCheck = 64

// endsBatch reports whether the commands after the one at an index, which was answered with err, are to be left unmade.
func endsBatch(ctx context.Context, index int, err error) bool {
	if err != nil {
		return core.Silence(err) || ctx.Err() != nil
	}
	return index%commandsPerCheck == 0 && ctx.Err() != nil
}

// hangs returns true once the count of calls made has stood still for three quarters of CallTimeout, or false when ctx
// ends. The watchdog has waited the first quarter.
func (a *Agent) hangs(ctx context.Context, made *atomic.Int64) bool {
	for before := made.Load(); loop.Pause(ctx, a.config.CallTimeout*3/4); before = made.Load() {
		if made.Load() == before {
			return true
		}
	}
	return false
}

// perform carries out one command, with the pacer's part of it before or after the limit as core.Order says.
func perform(ctx context.Context, device Device, setter Setter, command *core.Command) core.Answer {
	if !command.Shares {
		return setLimit(ctx, device, setter, command)
	}
	// A QP leaves its bucket only after it has its own limit, and joins a bucket before, so it is never without both.
	if command.Sharing.Shaper == 0 && command.Way != core.OnlySharing {
		answer := setLimit(ctx, device, setter, command)
		answer.Shared = share(device, command.Key, command.Order) == nil
		return answer
	}
	if err := share(device, command.Key, command.Order); err != nil {
		return core.Answer{Made: true, Err: err}
	}
	answer := setLimit(ctx, device, setter, command)
	answer.Shared = true
	return answer
}

// share gives the pacer an order's Sharing.
func share(device Device, qp core.Key, order *core.Order) error {
	sharer, hasPacer := device.(Sharer)
	if !hasPacer {
		return core.Unreachable("its pacer has no buckets")
	}
	return sharer.Share(qp, order.Sharing, order.SharingLife)
}

// setLimit makes the calls that set a QP's own limit, in the way that the command asks for.
func setLimit(ctx context.Context, device Device, setter Setter, command *core.Command) core.Answer {
	answer := core.Answer{Made: true}
	switch command.Way {
	case core.IfShaped:
		answer.ReadBack = device.ReadBack(command.Key)
		if answer.ReadBack.Readable && !answer.ReadBack.Allocated {
			return answer
		}
	case core.ThroughZero:
		none := *command.Order
		none.Limit = rdma.Limit{}
		answer.Err = setter.Set(ctx, command.Key, &none)
	case core.OnlySharing:
		return answer
	case core.Directly:
	}
	if answer.Err == nil {
		answer.Err = setter.Set(ctx, command.Key, command.Order)
	}
	if command.ReadBack && (answer.Err == nil || errors.Is(answer.Err, core.ErrNewReadBack)) {
		answer.ReadBack = device.ReadBack(command.Key)
	}
	return answer
}
