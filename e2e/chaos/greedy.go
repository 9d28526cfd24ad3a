package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"qpacer/client"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/chaos/history"
	"qpacer/internal/plumbing/loop"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// The greedy tenant writes as much as it may. It has an idle QP on each device, so that its policies reach
// every host. Neither they nor its QPs are part of the history: the checks show that the others do not suffer.
const (
	greedyTenant = "greedy"
	// These are the limits in docs/reference/tenants.md and docs/reference/budgets.md.
	greedyPolicies, greedyBudgets, greedyShares = 20, 16, 1000
	// greedyInterval is shorter than its rate of writes allows.
	greedyInterval = 100 * time.Millisecond
)

func greedyQP(c card) simapi.QPSpec {
	return simapi.QPSpec{Type: c.paces, Labels: rdma.Labels{tenantLabel: greedyTenant, "job": "one"}}
}

func isGreedy(policyName string) bool { return policy.TenantOf(policyName) == greedyTenant }

// seedGreedy gives the tenant its token, before the first backup, so that no restore removes the token.
func (r *run) seedGreedy(ctx context.Context) error {
	token, err := r.clients[0].CreateToken(ctx, wire.Identity{Name: greedyTenant, Role: wire.Tenant, Tenant: greedyTenant})
	for i, server := range r.servers {
		r.greedy[i] = client.New([]string{server.URL}, token.Token, nil)
	}
	return err
}

// greedySet is all the policies that the tenant may have, with the longest names, and lifetimes that end one after another.
func greedySet(round, shares int) wire.Apply {
	set := wire.Apply{Owner: greedyTenant, Prune: true}
	for i := range greedyPolicies {
		name := fmt.Sprintf("%s:%02d", greedyTenant, i)
		rate := rdma.Gbps + rdma.Kbps(round+i)
		spec := policy.Spec{Name: name + strings.Repeat("x", 63-len(name)), DeviceSelector: "rack", RateKbps: &rate, AllowPartial: true}
		if i < greedyBudgets {
			spec.Scope = policy.ScopeFleet
			spec.ShareBy = "job"
			spec.Shares = map[string]policy.Share{}
			for share := range shares {
				spec.Shares[fmt.Sprint("job-", share)] = policy.Share{Weight: new(2.0)}
			}
		}
		set.Policies = append(set.Policies, wire.Policy{Spec: spec, TTL: (time.Duration(i+1) * time.Second).String()})
	}
	return set
}

// writeGreedily sends its largest set to one replica after the other. Where that passes its quota, it sends a small set.
func writeGreedily(ctx context.Context, r *run, _ int, hold func()) error {
	holding, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		hold()
		stop()
	}()
	for round := 0; loop.Pause(holding, greedyInterval); round++ {
		err := r.applyGreedily(ctx, round, greedyShares)
		if client.Is(err, wire.RateLimited) {
			err = r.applyGreedily(ctx, round, 1)
		}
		if outcomeOf(err) == history.Unexpected && !client.Is(err, wire.RateLimited) {
			return fmt.Errorf("a write within the tenant's limits was refused: %w", err)
		}
	}
	return nil
}

func (r *run) applyGreedily(ctx context.Context, round, shares int) error {
	ctx, cancel := context.WithTimeout(ctx, longWait+answerTimeout)
	defer cancel()
	_, err := r.greedy[round%replicas].Apply(ctx, greedySet(round, shares), client.Options{})
	return err
}

// removeGreedy deletes the policies that have yet to expire, as after a step of the database's clock.
func (r *run) removeGreedy(ctx context.Context) error {
	return r.retry(ctx, func(ctx context.Context, c *client.Client) error {
		policies, err := c.Policies(ctx, greedyTenant, client.Page{})
		for _, p := range policies.Items {
			_, deleteErr := c.DeletePolicy(ctx, p.Name, client.Options{})
			err = errors.Join(err, deleteErr)
		}
		return err
	})
}
