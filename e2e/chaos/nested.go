package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"qpacer/client"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/chaos/history"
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

// nestedBudgets returns the three budgets, under names that end in a number.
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

// nestedPools lists the pools of those budgets. The organisation's comes first.
func nestedPools() []history.Pool {
	organisation := history.Pool{Name: "the organisation", Kbps: organisationRate}
	racks := []history.Pool{{Name: "rack " + rackOf(0), Kbps: rackRate}, {Name: "rack " + rackOf(1), Kbps: rackRate}}
	var devices []history.Pool
	for host := range hostCount {
		rack := &racks[host%len(racks)]
		for _, c := range cards {
			device := deviceKey(hostName(host), c.name)
			organisation.Devices = append(organisation.Devices, device)
			rack.Devices = append(rack.Devices, device)
			devices = append(devices, history.Pool{Name: "team " + teams[0] + " on " + device, Kbps: teamRate, Devices: []string{device}, Team: teams[0]})
		}
	}
	return slices.Concat([]history.Pool{organisation}, racks, devices)
}

// seedNested returns once the nested budgets are enforced.
func (r *run) seedNested(ctx context.Context) error {
	return r.retry(ctx, func(ctx context.Context, c *client.Client) error {
		applied, err := c.Apply(ctx, nestedBudgets(0), client.Options{Wait: longWait})
		for _, p := range applied.Policies {
			if p.Status.State != policy.StateEnforced {
				err = fmt.Errorf("%s is %s", p.Name, p.Status.State)
			}
		}
		return err
	})
}

// renameBudgets renames the nested budgets while a host is cut off. That host keeps its grants under the old names.
func renameBudgets(ctx context.Context, r *run, host int, hold func()) (err error) {
	r.whileCutOff(host, func() {
		r.mu.Lock()
		r.Renames++
		set := nestedBudgets(r.Renames)
		r.mu.Unlock()
		err = r.retry(ctx, func(ctx context.Context, c *client.Client) error {
			_, err := c.Apply(ctx, set, client.Options{})
			return err
		})
		hold()
	})
	return err
}
