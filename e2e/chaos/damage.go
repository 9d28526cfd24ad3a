package main

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"qpacer/client"
	"qpacer/e2e/rig"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	// strayHost sends the damaged reports. It has no rack, so of the policies in the history only the crowd's select it.
	strayHost      = "stray"
	damagedReports = 20
	// damagePause is how long a damaged report's stream stays open.
	damagePause = 100 * time.Millisecond
)

// strayBudget takes the stray host's reports through plans and rebalances. It is no part of the history.
var strayBudget = wire.Policy{Spec: policy.Spec{
	Name: "stray-budget", DeviceSelector: "host=" + strayHost, QPSelector: tenantLabel, Rate: "10Gbps", Scope: policy.ScopeFleet, AllowPartial: true,
}}

// sendDamagedReports has the stray host send reports that no sound agent would. They also claim a part of the tenants' fleet budget.
func sendDamagedReports(ctx context.Context, r *run, _ int, _ func()) error {
	for range damagedReports {
		report := streamtest.Damaged(r.damage, budgets[0].name, strayBudget.Name)
		if report.Hello != nil {
			report.Hello.Agent += rand.Text()
		}
		err := r.retryAtRandom(ctx, func(ctx context.Context, replica int) error {
			if _, err := r.clients[replica].PutPolicy(ctx, strayBudget, client.Options{}); err != nil {
				return err
			}
			agent, err := rig.DialAgent(ctx, r.servers[replica].URL, r.simulator.Token, strayHost, report)
			if err == nil {
				loop.Pause(ctx, damagePause)
				agent.Close()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.removeStray(ctx)
}

// removeStray deletes the stray host and its budget. It runs again at the end, because a restore can bring them back.
func (r *run) removeStray(ctx context.Context) error {
	return r.retryAtRandom(ctx, func(ctx context.Context, replica int) error {
		_, policyErr := r.clients[replica].DeletePolicy(ctx, strayBudget.Name, client.Options{})
		hostErr := r.clients[replica].DeleteHost(ctx, strayHost)
		return errors.Join(unlessNotFound(policyErr), unlessNotFound(hostErr))
	})
}

func unlessNotFound(err error) error {
	if client.Is(err, wire.NotFound) {
		return nil
	}
	return err
}
