package main

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	// strayHost sends the damaged reports. It has no rack, so no tenant's policy selects it.
	strayHost      = "stray"
	damagedReports = 20
	// damagePause is how long a damaged report's stream stays open.
	damagePause = 100 * time.Millisecond
)

// strayBudget takes the stray host's reports through plans and rebalances. It is no part of the history.
var strayBudget = wire.Policy{Spec: policy.Spec{
	Name: "stray-budget", DeviceSelector: "host=" + strayHost, QPSelector: tenantLabel, Rate: "10Gbps", Scope: policy.ScopeFleet, AllowPartial: true,
}}

// sendDamagedReports also claims, in them, a part of the tenants' fleet budget.
func sendDamagedReports(ctx context.Context, r *run, _ int, _ func()) error {
	for range damagedReports {
		report := streamtest.Damaged(r.damage, budgets[0].name, strayBudget.Name)
		if report.Hello != nil {
			report.Hello.Agent += rand.Text()
		}
		err := r.persist(ctx, func(ctx context.Context, replica int) error {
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

// removeStray is needed at the end of the run as well, as a restore can bring it back.
func (r *run) removeStray(ctx context.Context) error {
	return r.persist(ctx, func(ctx context.Context, replica int) error {
		_, err := r.clients[replica].DeletePolicy(ctx, strayBudget.Name, client.Options{})
		errs := []error{err, r.clients[replica].DeleteHost(ctx, strayHost)}
		return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return client.Is(err, wire.NotFound) })...)
	})
}

// persist tries the replicas until one does as asked, since other faults may be under way.
func (r *run) persist(ctx context.Context, ask func(ctx context.Context, replica int) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	return await.Poll(ctx, lookInterval, func() error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return ask(ctx, mathrand.IntN(replicas))
	})
}
