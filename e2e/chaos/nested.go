package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"qpacer/client"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/await"
	"qpacer/e2e/chaos/history"
	"qpacer/e2e/rig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// The nested QPs belong to two teams, and draw on three budgets at once: the organisation's, their rack's,
// and for the first team their device's. Their policies are only ever renamed, so the sums always bind.
const (
	teamLabel   = "team"
	nestedOwner = "nested"

	organisationRate = 40 * rdma.Gbps
	rackRate         = 24 * rdma.Gbps
	teamRate         = 3 * rdma.Gbps
)

var teams = []string{"a", "b"}

func teamQP(team string, c card) simapi.QPSpec {
	spec := tenant{}.qp(c)
	spec.Labels = rdma.Labels{teamLabel: team}
	return spec
}

func isNested(name string) bool { return strings.HasPrefix(name, nestedOwner+"-") }

// nestedBudgets returns the three under names that end in a number.
func nestedBudgets(number int) wire.Apply {
	set := wire.Apply{Owner: nestedOwner, Prune: true}
	for name, spec := range map[string]policy.Spec{
		"organisation": {
			QPSelector: teamLabel, Rate: organisationRate.String(), Scope: policy.ScopeFleet,
			ShareBy: teamLabel, Shares: map[string]policy.Share{"a": {Weight: new(2.0), Guarantee: "10Gbps"}},
		},
		"racks": {QPSelector: teamLabel, Rate: rackRate.String(), Scope: policy.ScopeFleet, Per: "rack"},
		"team":  {QPSelector: teamLabel + "=" + teams[0], Rate: teamRate.String(), Scope: policy.ScopeDevice},
	} {
		spec.Name = fmt.Sprint(nestedOwner, "-", name, "-", number)
		spec.DeviceSelector = "rack"
		spec.AllowPartial = true
		set.Policies = append(set.Policies, wire.Policy{Spec: spec})
	}
	return set
}

// nestedPools lists the organisation's first.
func nestedPools() []history.Pool {
	pools := []history.Pool{{Name: "the organisation", Kbps: organisationRate}, {Name: "rack " + rackOf(0), Kbps: rackRate}, {Name: "rack " + rackOf(1), Kbps: rackRate}}
	for host := range hostCount {
		for _, c := range cards {
			device := deviceKey(hostName(host), c.name)
			pools[0].Devices, pools[1+host%2].Devices = append(pools[0].Devices, device), append(pools[1+host%2].Devices, device)
			pools = append(pools, history.Pool{Name: "team " + teams[0] + " on " + device, Kbps: teamRate, Devices: []string{device}, Team: teams[0]})
		}
	}
	return pools
}

// insist repeats a request, on each replica in turn, until it succeeds.
func (r *run) insist(ctx context.Context, request func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*convergeTimeout)
	defer cancel()
	tries := 0
	return await.Poll(ctx, lookInterval, func() error {
		ctx, cancel := context.WithTimeout(ctx, longWait+patience)
		defer cancel()
		tries++
		return request(ctx, r.clients[tries%replicas])
	})
}

func (r *run) seedNested(ctx context.Context) error {
	return r.insist(ctx, func(ctx context.Context, c *client.Client) error {
		applied, err := c.Apply(ctx, nestedBudgets(0), client.Options{Wait: longWait})
		for _, p := range applied.Policies {
			if p.Status.State != policy.StateEnforced {
				err = fmt.Errorf("%s is %s", p.Name, p.Status.State)
			}
		}
		return err
	})
}

// renameBudgets does so while a host is cut off, and so keeps its grants under the old names.
func renameBudgets(ctx context.Context, r *run, host int, hold func()) (err error) {
	_ = breakLinks(hostLinks, (*rig.Proxy).Cut)(ctx, r, host, func() {
		r.mu.Lock()
		r.Renames++
		set := nestedBudgets(r.Renames)
		r.mu.Unlock()
		err = r.insist(ctx, func(ctx context.Context, c *client.Client) error {
			_, err := c.Apply(ctx, set, client.Options{})
			return err
		})
		hold()
	})
	return err
}

// drainHost puts a host in maintenance and cuts it off. It goes on sending, as a careless operator's would.
func drainHost(ctx context.Context, r *run, host int, hold func()) error {
	from := r.now()
	// A backup from within would bring the maintenance back.
	release := r.turns.take(theDatabase, 0)
	err := r.setMaintenance(ctx, host, true)
	if err == nil {
		err = errors.Join(breakLinks(hostLinks, (*rig.Proxy).Cut)(ctx, r, host, hold), r.setMaintenance(ctx, host, false))
	}
	release()
	if err != nil {
		return err
	}
	err = r.insist(ctx, func(ctx context.Context, c *client.Client) error {
		policies, err := c.Policies(ctx, "", client.Page{})
		for _, p := range policies.Items {
			if p.Scope == policy.ScopeFleet && p.Name != strayBudget.Name && !isGreedy(p.Name) && (p.Status.OvercommitKbps == nil || *p.Status.OvercommitKbps > 0) {
				err = fmt.Errorf("%s may still be overcommitted", p.Name)
			}
		}
		return err
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Drains = append(r.Drains, history.Drain{Span: r.since(from), Host: hostName(host)})
	return err
}

// setMaintenance uses a server that no fault can hold up, so that no request takes effect late.
func (r *run) setMaintenance(ctx context.Context, host int, maintenance bool) error {
	defer r.turns.take(aDatabaseLink, 0)()
	defer r.turns.take(aServer, 0)()
	return r.insist(ctx, func(ctx context.Context, _ *client.Client) error {
		_, err := r.clients[0].PatchHost(ctx, hostName(host), wire.HostChange{Maintenance: &maintenance}, client.Options{})
		return err
	})
}
