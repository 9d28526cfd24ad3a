package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	hostsPerTenant = 5
	day            = 24 * time.Hour
	month          = 30 * day
)

// tenantFleet has another tenant on each of a host's devices, with 50 busy QPs.
func tenantFleet(hosts int) []string {
	var file strings.Builder
	file.WriteString("hosts:\n")
	for host := range hosts {
		fmt.Fprintf(&file, "- name: %s\n  devices:\n", hostName(host))
		for device := range devicesPerHost {
			fmt.Fprintf(&file, "  - {name: bnxt_re%d, model: bnxt-p7, qps: [{count: 50, type: RC, labels: {tenant: t%d}, traffic: {op: write, rate: 3Gbps}}]}\n",
				device, (host*devicesPerHost+device)%(hosts/hostsPerTenant))
		}
	}
	return []string{file.String()}
}

// measureHistory compares the steady state with and without history, and then times reports on that history.
func measureHistory(ctx context.Context, s settings, results *table) error {
	tenants := s.hosts / hostsPerTenant
	var without, with cpuUse
	s.serveFlags = []string{"--history-retention", "off"}
	err := withSystem(ctx, s, s.hosts, defaultInterval, tenantFleet(s.hosts), func(sys *system) (err error) {
		without, err = measureCappedTenants(ctx, s, sys, tenants, results)
		return err
	})
	if err != nil {
		return err
	}

	s.serveFlags = []string{"--history-retention", "90d"}
	err = withSystem(ctx, s, s.hosts, defaultInterval, tenantFleet(s.hosts), func(sys *system) (err error) {
		with, err = measureCappedTenants(ctx, s, sys, tenants, results)
		if err != nil {
			return err
		}
		return measureReports(ctx, s, sys, tenants, results)
	})
	if err != nil {
		return err
	}

	extra := with.total()/without.total() - 1
	results.judge(fmt.Sprintf("history's part of that, with %d tenants", tenants), fmt.Sprintf("%+.1f%%", 100*extra), "15%", extra <= 0.15)
	return nil
}

// measureCappedTenants measures the steady state in which each tenant is held by a cap of its own.
func measureCappedTenants(ctx context.Context, s settings, sys *system, tenants int, results *table) (cpuUse, error) {
	var caps wire.Apply
	for tenant := range tenants {
		spec := policy.Spec{Name: fmt.Sprint("cap-", tenant), QPSelector: fmt.Sprint("tenant=t", tenant), Rate: "1Gbps"}
		caps.Policies = append(caps.Policies, wire.Policy{Spec: spec})
	}
	if _, err := sys.api.Apply(ctx, caps, confirmed); err != nil {
		return cpuUse{}, err
	}
	if err := idle(ctx, 2*defaultInterval); err != nil {
		return cpuUse{}, err
	}

	cpu, err := sys.steadyCPU(ctx, s.steady)
	result := fmt.Sprintf("%.3f cores: server %.3f, PostgreSQL %.3f", cpu.total(), cpu.server, cpu.database)
	results.note("steady state, with "+strings.Join(s.serveFlags, " "), result)
	return cpu, err
}

// measureReports compares a month's report with a day's. It stops the hosts, and replaces their history.
func measureReports(ctx context.Context, s settings, sys *system, tenants int, results *table) error {
	live, err := sys.api.History(ctx, client.HistoryQuery{}, client.Page{Limit: wire.MaxPageSize})
	if err != nil {
		return err
	}
	if len(live.Items) == 0 || live.Items[0].LimitedSeconds == 0 {
		return fmt.Errorf("the history of the steady state has nothing held: %+v", live)
	}
	sys.sims[0].Kill()
	if err := sys.fillHistory(ctx, results); err != nil {
		return err
	}

	for _, kind := range []struct {
		name       string
		totalsOnly bool
	}{{"a month's report", true}, {"the same with its points", false}} {
		ofDay, err := timeReport(ctx, s, sys, tenants, day, kind.totalsOnly)
		if err != nil {
			return err
		}
		ofMonth, err := timeReport(ctx, s, sys, tenants, month, kind.totalsOnly)
		if err != nil {
			return err
		}
		results.ratio(kind.name, ofMonth, "a day's", ofDay, 5)
	}
	return nil
}

// timeReport times the report on the last day or month, and checks that it covers the tenants and the time.
func timeReport(ctx context.Context, s settings, sys *system, tenants int, length time.Duration, totalsOnly bool) (time.Duration, error) {
	query := client.HistoryQuery{Period: client.Period{From: time.Now().Add(-length)}, TotalsOnly: totalsOnly}
	read := func() error {
		report, err := sys.api.History(ctx, query, client.Page{Limit: wire.MaxPageSize})
		if err != nil {
			return err
		}
		if len(report.Items) < min(tenants, 500) || report.Items[0].LimitedSeconds < 0.99*length.Seconds() {
			return fmt.Errorf("the report of %s is short: it has %d tenants", length, len(report.Items))
		}
		return nil
	}
	return median(s.rounds, func(int) (time.Duration, error) { return mean(3, read) })
}
