package main

import (
	"context"
	"fmt"

	"qpacer/client"
	"qpacer/e2e/chaos/history"
	"qpacer/policy"
	"qpacer/wire"
)

// drainHost puts a host in maintenance and cuts it off. The host goes on sending, as a careless operator's would.
func drainHost(ctx context.Context, r *run, host int, hold func()) error {
	from := r.now()
	if err := r.cutOffInMaintenance(ctx, host, hold); err != nil {
		return err
	}
	// The checks excuse the host until the others have given its share back.
	err := r.retry(ctx, checkNoOvercommit)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.Drains = append(r.Drains, history.Drain{Span: r.since(from), Host: hostName(host)})
	return err
}

func (r *run) cutOffInMaintenance(ctx context.Context, host int, hold func()) error {
	// No backup may be taken meanwhile, because its restore would bring the maintenance back.
	defer r.partLocks.lock(theDatabase, 0)()
	if err := r.setMaintenance(ctx, host, true); err != nil {
		return err
	}
	r.whileCutOff(host, hold)
	return r.setMaintenance(ctx, host, false)
}

// checkNoOvercommit returns nil if each fleet budget that the history covers is known to be within its rate.
func checkNoOvercommit(ctx context.Context, c *client.Client) error {
	// A restore may have brought the stray host back. While it is away, the sums of the crowd's budgets are unknown.
	_ = c.DeleteHost(ctx, strayHost)
	policies, err := listPolicies(ctx, c, "")
	if err != nil {
		return err
	}
	for _, p := range policies {
		inHistory := p.Name != strayBudget.Name && !isGreedy(p.Name)
		if p.Scope != policy.ScopeFleet || !inHistory {
			continue
		}
		if over := p.Status.OvercommitKbps; over == nil || *over > 0 {
			return fmt.Errorf("%s may still be overcommitted", p.Name)
		}
	}
	return nil
}

// setMaintenance locks the first server against faults, so that no request that timed out takes effect later.
func (r *run) setMaintenance(ctx context.Context, host int, maintenance bool) error {
	defer r.partLocks.lock(aDatabaseLink, 0)()
	defer r.partLocks.lock(aServer, 0)()
	return r.retry(ctx, func(ctx context.Context, _ *client.Client) error {
		_, err := r.clients[0].PatchHost(ctx, hostName(host), wire.HostChange{Maintenance: &maintenance}, client.Options{})
		return err
	})
}
