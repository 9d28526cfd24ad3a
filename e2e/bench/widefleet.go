package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/internal/history"
	"qpacer/rdma"
	"qpacer/wire"
)

// hardware is what kind of devices a host has, and how its jobs are started.
type hardware struct {
	driver, model string
	pacer         bool
}

// hardwareOf mixes the drivers. One host in 25 has QPs that nothing can limit, so there are findings and partial policies.
func hardwareOf(host int) hardware {
	switch {
	case host%25 == 24:
		return hardware{"mlx5_", devicesim.Mlx5CX6Dx, false}
	case host%10 == 3:
		return hardware{"mlx5_", devicesim.Mlx5CX7, true}
	}
	return hardware{"bnxt_re", devicesim.BnxtP7, false}
}

// mixedFile describes the cluster to the simulator, on mixed hardware. Each host is a YAML document of its own.
func (c *cluster) mixedFile() (string, error) {
	hosts := make([]simapi.Host, c.hosts)
	for i := range hosts {
		hosts[i] = simapi.Host{Name: hostName(i), Labels: rdma.Labels{"rack": fmt.Sprint("r", i/clusterRackHosts)}}
		has := hardwareOf(i)
		for device := range devicesPerHost {
			hosts[i].Devices = append(hosts[i].Devices, simapi.Device{Name: fmt.Sprint(has.driver, device), Model: has.model})
		}
	}
	for _, job := range c.jobs {
		for i, entry := range job.entries {
			host := job.hosts[i/devicesPerHost]
			spec := simapi.QPSpec{
				Type: rdma.RC, Labels: rdma.Labels{"tenant": job.tenant, "job": job.name}, Traffic: &entry.traffic,
				Comm: job.name, Pacer: hardwareOf(host).pacer,
			}
			device := &hosts[host].Devices[i%devicesPerHost]
			device.QPs = append(device.QPs, simapi.QPGroup{Count: &entry.qps, QPSpec: spec})
		}
	}

	var file strings.Builder
	for _, host := range hosts {
		text, err := simapi.Fleet{Hosts: []simapi.Host{host}}.YAML()
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&file, "---\n%s", text)
	}
	return file.String(), nil
}

// policyFile is the cluster's caps, budgets and pools as an operator would keep them. The first few caps have another rate.
func (c *cluster) policyFile(changed int, rate rdma.Kbps) string {
	specs := c.jobCaps()
	for i := range changed {
		specs[i].RateKbps = &rate
	}
	specs = append(specs, c.tenantBudgets()...)

	var file strings.Builder
	for _, spec := range specs {
		fmt.Fprintf(&file, "- name: %s\n  qp_selector: %s\n  rate: %s\n  allow_partial: true\n", spec.Name, spec.QPSelector, spec.RateKbps)
		if spec.Scope != "" {
			fmt.Fprintf(&file, "  scope: %s\n", spec.Scope)
		}
	}
	fmt.Fprintf(&file, "- {name: racks, match_all: true, scope: fleet, per: rack, share_by: tenant, rate: %s, allow_partial: true}\n", rackPools().RateKbps)
	return file.String()
}

// prepare gives the cluster its policies, a past and a tenant's token, and finds the QP that features name.
func (r *wideRun) prepare(ctx context.Context) error {
	const few = 5
	for name, text := range map[string]string{
		"all.yaml":     r.cluster.policyFile(0, 0),
		"few-0.yaml":   r.cluster.policyFile(few, 2*rdma.Gbps),
		"few-1.yaml":   r.cluster.policyFile(few, rdma.Gbps),
		"lowered.yaml": r.cluster.policyFile(len(r.cluster.jobs), 2500*rdma.Mbps),
	} {
		if err := os.WriteFile(filepath.Join(r.sys.rig.Dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	log.Print("applying the policies")
	if err := r.command(ctx, feature{do: "apply -f all.yaml --owner git", shows: "policy racks created"}); err != nil {
		return err
	}
	// The cap gets a second revision, to be rolled back from.
	if err := r.request(ctx, feature{do: `PATCH /v1/policies/job-j8 {"rate":"2Gbps"}`}); err != nil {
		return err
	}

	token, err := r.sys.api.CreateToken(ctx, wire.Identity{Name: "t7", Role: wire.Tenant, Tenant: "t7"})
	if err != nil {
		return err
	}
	r.tenantToken = token.Token

	qps, err := r.sys.api.QPs(ctx, client.Filter{QPSelector: "job=j7", DeviceSelector: "driver=bnxt_re"}, client.Page{Limit: 1})
	if err != nil {
		return err
	}
	if len(qps.Items) == 0 {
		return errors.New("the job j7 has no QP on bnxt_re: try another -seed")
	}
	r.host = qps.Items[0].Host
	r.device = qps.Items[0].Device
	r.qpn = qps.Items[0].QPN

	// Hosts report their usage under the policies, which makes the series that are then given a past.
	if err := idle(ctx, 2*defaultInterval); err != nil {
		return err
	}
	return r.sys.fillSomeHistory(ctx)
}

// fillSomeHistory gives every series a month of hours and days, and finer steps as far back as pages look at them.
func (sys *system) fillSomeHistory(ctx context.Context) error {
	log.Print("writing some history")
	conn, err := pgx.Connect(ctx, sys.database.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := sys.makePartitions(ctx, conn); err != nil {
		return err
	}
	now := history.At(time.Now())
	for tier, span := range [history.Tiers]time.Duration{time.Hour, day, month, month} {
		if err := fillSteps(ctx, conn, history.Tier(tier), now-history.For(span), now); err != nil {
			return err
		}
	}
	return nil
}
