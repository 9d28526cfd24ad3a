package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"qpacer/e2e/await"
	"qpacer/e2e/chaos/history"
	"qpacer/e2e/rig"
)

// kill fails if the process has already gone, since no process may die unless a fault kills it.
func kill(node *rig.Node) error {
	if node.PID() == 0 {
		return fmt.Errorf("a process had died by itself: see %s", node.LogFile)
	}
	node.Kill()
	return nil
}

// startAgain keeps trying as a supervisor would, because a server that finds no database gives up after a while.
func startAgain(ctx context.Context, node *rig.Node) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return await.Poll(ctx, time.Second, func() error { return node.Start(ctx) })
}

func killServer(ctx context.Context, r *run, target int, hold func()) error {
	if err := kill(r.servers[target]); err != nil {
		return err
	}
	hold()
	return startAgain(ctx, r.servers[target])
}

func pauseServer(_ context.Context, r *run, target int, hold func()) error {
	r.servers[target].Pause()
	hold()
	r.servers[target].Resume()
	return nil
}

// withServersDown kills every server, and starts them again after meanwhile. The caller must have locked every server.
func (r *run) withServersDown(ctx context.Context, meanwhile func() error) (err error) {
	for _, server := range r.servers {
		err = errors.Join(err, kill(server))
	}
	if err == nil {
		err = meanwhile()
	}
	for _, server := range r.servers {
		if err == nil {
			err = startAgain(ctx, server)
		}
	}
	return err
}

// onSimulator runs a step that needs the simulator, and waits while a fault has the simulator down.
func (r *run) onSimulator(step func() error) error {
	r.simulatorUp.RLock()
	defer r.simulatorUp.RUnlock()
	return step()
}

// killSimulator is a reboot of every host, since the devices die with their agents.
func killSimulator(ctx context.Context, r *run, _ int, hold func()) error {
	r.simulatorUp.Lock()
	defer r.simulatorUp.Unlock()
	if err := r.snapshot(ctx); err != nil {
		return err
	}
	if err := kill(r.simulatorNode); err != nil {
		return err
	}
	r.Reboots = append(r.Reboots, history.Reboot{At: r.now()})
	r.meter.with(r.meter.Rebooted)
	hold()
	return startAgain(ctx, r.simulatorNode)
}

// killEverything leaves only PostgreSQL, with the leases of agents that are gone for good. It waits for
// the links to be whole: a death behind a silent link is seen only when the lease lapses.
func killEverything(ctx context.Context, r *run, _ int, hold func()) error {
	defer r.partLocks.lockAll(aDatabaseLink)()
	defer r.partLocks.lockAll(aServer)()
	// A dead lease can vouch only for policies that its host had confirmed, so no write may come in between.
	r.writing.Lock()
	defer r.writing.Unlock()
	r.readAll(ctx, r.clients[0], shortWait)
	r.simulatorUp.Lock()
	defer r.simulatorUp.Unlock()
	if err := r.withServersDown(ctx, func() error { return r.killHostsWithTheirState(ctx) }); err != nil {
		return err
	}
	r.readAll(ctx, r.clients[0], 0)
	hold()
	return startAgain(ctx, r.simulatorNode)
}

// killHostsWithTheirState kills the simulator, and removes what its agents had saved. The caller must have locked simulatorUp.
func (r *run) killHostsWithTheirState(ctx context.Context) error {
	err := errors.Join(r.snapshot(ctx), kill(r.simulatorNode), os.RemoveAll(r.stateDir))
	r.Reboots = append(r.Reboots, history.Reboot{At: r.now(), Forgot: true})
	r.meter.with(func() { r.meter.Forgot(r.meter.scraped) })
	return err
}
