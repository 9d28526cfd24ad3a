package api

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// describe declares a metric, and puts qpacer_ before its name.
func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("qpacer_"+name, help, labels, nil)
}

var (
	hostsGauge       = describe("hosts", "Hosts, by whether an agent is connected.", "connected")
	agentlessGauge   = describe("hosts_without_agent", "Hosts that are only imported or declared, and so never connect.")
	devicesGauge     = describe("devices", "Devices.", "driver", "source")
	qpsGauge         = describe("qps", "QPs, on devices with or without an agent.")
	findingsGauge    = describe("findings", "What is wrong with hosts and devices.", "code", "severity")
	policyQPsGauge   = describe("policy_qps", "QPs that a policy matches, by how it fares on them.", "policy", "status")
	policyHostGauge  = describe("policy_hosts", "Hosts that a policy selects, by whether they have reported its results.", "policy", "state")
	stateGauge       = describe("policy_state", "1 for the state that a policy is in, and 0 for the others.", "policy", "state")
	rateGauge        = describe("policy_rate_bytes_per_second", "A policy's rate. An exemption has none.", "policy", "scope")
	budgetGauge      = describe("budget_bytes_per_second", "A budget's rate, times its pools.", "policy")
	grantedGauge     = describe("budget_granted_bytes_per_second", "How much of a budget is handed out.", "policy")
	usedGauge        = describe("budget_used_bytes_per_second", "What a budget's QPs send.", "policy")
	overcommitGauge  = describe("budget_overcommit_bytes_per_second", "By how much the limits may exceed a budget.", "policy")
	poolsGauge       = describe("budget_pools", "A budget's pools that have QPs.", "policy")
	unmeasuredGauge  = describe("budget_unmeasured_qps", "A budget's QPs whose traffic cannot be seen, and which share evenly.", "policy")
	staleGauge       = describe("budget_stale_qps", "A budget's QPs on hosts that are not heard from, which its use leaves out.", "policy")
	frozenGauge      = describe("budget_frozen_by_hosts", "Hosts that have been away since a restore, and keep a budget's grants from rising.", "policy")
	poolGrantedGauge = describe("pool_granted_bytes_per_second", "What one share of a fleet budget's pool is granted.", "policy", "pool", "share")
	poolUsedGauge    = describe("pool_used_bytes_per_second", "What the QPs of one share of a fleet budget's pool send.", "policy", "pool", "share")
	drainedGauge     = describe("hosts_drained", "Hosts that are away and in maintenance. They are among those not connected.")
)

// gauges sends a scrape the gauges of the fleet and its policies, as a snapshot has them.
type gauges chan<- prometheus.Metric

func (g gauges) count(desc *prometheus.Desc, n int, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
}

func (g gauges) rate(desc *prometheus.Desc, rate rdma.Kbps, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(rate.BytesPerSecond()), labels...)
}

func (g gauges) ofFleet(snapshot *fleet.Snapshot) {
	size := snapshot.Size()
	g.count(hostsGauge, size.HostsConnected, "true")
	g.count(hostsGauge, size.Hosts-size.HostsConnected, "false")
	g.count(agentlessGauge, size.HostsWithoutAgent)
	g.count(qpsGauge, size.QPs)

	// deviceKind is the labels by which devices are counted.
	type deviceKind struct{ driver, source string }
	devices := map[deviceKind]int{}
	drained := 0
	for _, h := range snapshot.Hosts {
		if h.Drained() {
			drained++
		}
		for _, d := range h.Devices {
			kind := deviceKind{driver: string(d.Description.Driver), source: string(d.Source)}
			devices[kind]++
		}
	}
	g.count(drainedGauge, drained)
	for kind, n := range devices {
		g.count(devicesGauge, n, kind.driver, kind.source)
	}
}

// ofFindings sends a count for every code, so that a series falls to 0 and does not vanish.
func (g gauges) ofFindings(findings []wire.Finding) {
	found := map[wire.FindingCode]int{}
	for _, finding := range findings {
		found[finding.Code]++
	}
	for _, code := range wire.FindingCodes {
		g.count(findingsGauge, found[code], string(code), string(code.Severity()))
	}
}

func (g gauges) ofPolicy(p *rules.Policy, status *wire.PolicyStatus) {
	for qpStatus, n := range status.QPs.All {
		g.count(policyQPsGauge, n, p.Name, string(qpStatus))
	}
	g.count(policyHostGauge, status.Hosts.Acknowledged, p.Name, "acknowledged")
	g.count(policyHostGauge, status.Hosts.Waiting, p.Name, "waiting")
	g.count(policyHostGauge, status.Hosts.Disconnected, p.Name, "disconnected")
	g.count(policyHostGauge, status.Hosts.Unverified, p.Name, "unverified")
	g.count(policyHostGauge, status.Hosts.Maintenance, p.Name, "maintenance")

	for _, state := range policy.States {
		in := 0
		if state == status.State {
			in = 1
		}
		g.count(stateGauge, in, p.Name, string(state))
	}

	if !p.IsExemption() {
		g.rate(rateGauge, p.Kbps, p.Name, string(p.Scope))
	}
	if budget := status.BudgetStatus; budget != nil {
		g.rate(budgetGauge, budget.BudgetKbps, p.Name)
		g.rate(grantedGauge, budget.GrantedKbps, p.Name)
		g.rateIfKnown(usedGauge, budget.UsedKbps, p.Name)
		g.rateIfKnown(overcommitGauge, budget.OvercommitKbps, p.Name)
		g.count(poolsGauge, budget.Pools, p.Name)
		g.count(unmeasuredGauge, budget.UnmeasuredQPs, p.Name)
		g.count(staleGauge, budget.StaleQPs, p.Name)
		g.count(frozenGauge, budget.FrozenByHosts, p.Name)
	}
}

// rateIfKnown sends nothing for a nil rate, as 0 would read as idle.
func (g gauges) rateIfKnown(desc *prometheus.Desc, rate *rdma.Kbps, labels ...string) {
	if rate != nil {
		g.rate(desc, *rate, labels...)
	}
}

// maxPoolSeries keeps labels that tenants choose from flooding a scrape. A budget's largest shares are kept.
const maxPoolSeries = 1000

// ofPools sends the gauges of each pool and share of a fleet budget, if the budget is divided at all.
func (g gauges) ofPools(snapshot *fleet.Snapshot, p *rules.Policy) {
	divided := p.Per != "" || p.ShareBy != ""
	if p.Scope != policy.ScopeFleet || !divided {
		return
	}

	pools := snapshot.Pools(p)
	slices.SortStableFunc(pools, func(a, b wire.Pool) int { return cmp.Compare(b.GrantedKbps, a.GrantedKbps) })
	largest := pools[:min(len(pools), maxPoolSeries)]
	for _, pool := range largest {
		g.rate(poolGrantedGauge, pool.GrantedKbps, p.Name, pool.Pool, pool.Share)
		g.rateIfKnown(poolUsedGauge, pool.UsedKbps, p.Name, pool.Pool, pool.Share)
	}
}
