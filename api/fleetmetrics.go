package api

import (
	"cmp"
	"slices"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

var (
	hostsGauge       = gauge("hosts", "Hosts, by whether an agent is connected.", "connected")
	agentlessGauge   = gauge("hosts_without_agent", "Hosts that are only imported or declared, and so never connect.")
	devicesGauge     = gauge("devices", "Devices.", "driver", "source")
	qpsGauge         = gauge("qps", "QPs, on devices with or without an agent.")
	findingsGauge    = gauge("findings", "What is wrong with hosts and devices.", "code", "severity")
	policyQPsGauge   = gauge("policy_qps", "QPs that a policy matches, by how it fares on them.", "policy", "status")
	policyHostGauge  = gauge("policy_hosts", "Hosts that a policy selects, by whether they have reported its results.", "policy", "state")
	stateGauge       = gauge("policy_state", "1 for the state that a policy is in, and 0 for the others.", "policy", "state")
	rateGauge        = gauge("policy_rate_bytes_per_second", "A policy's rate. An exemption has none.", "policy", "scope")
	budgetGauge      = gauge("budget_bytes_per_second", "A budget's rate, times its pools.", "policy")
	grantedGauge     = gauge("budget_granted_bytes_per_second", "How much of a budget is handed out.", "policy")
	usedGauge        = gauge("budget_used_bytes_per_second", "What a budget's QPs send.", "policy")
	overcommitGauge  = gauge("budget_overcommit_bytes_per_second", "By how much the limits may exceed a budget.", "policy")
	poolsGauge       = gauge("budget_pools", "A budget's pools that have QPs.", "policy")
	unmeasuredGauge  = gauge("budget_unmeasured_qps", "A budget's QPs whose traffic cannot be seen, and which share evenly.", "policy")
	staleGauge       = gauge("budget_stale_qps", "A budget's QPs on hosts that are not heard from, which its use leaves out.", "policy")
	frozenGauge      = gauge("budget_frozen_by_hosts", "Hosts that have been away since a restore, and keep a budget's grants from rising.", "policy")
	poolGrantedGauge = gauge("pool_granted_bytes_per_second", "What one share of a fleet budget's pool is granted.", "policy", "pool", "share")
	poolUsedGauge    = gauge("pool_used_bytes_per_second", "What the QPs of one share of a fleet budget's pool send.", "policy", "pool", "share")
	drainedGauge     = gauge("hosts_drained", "Hosts that are away and in maintenance. They are among those not connected.")
)

func (e *exposition) addCount(m *metric, n int, labels ...string) { e.add(m, float64(n), labels...) }

func (e *exposition) addRate(m *metric, rate rdma.Kbps, labels ...string) {
	e.add(m, float64(rate.BytesPerSecond()), labels...)
}

func (e *exposition) addFleet(snapshot *fleet.Snapshot) {
	size := snapshot.Size()
	e.addCount(hostsGauge, size.HostsConnected, "true")
	e.addCount(hostsGauge, size.Hosts-size.HostsConnected, "false")
	e.addCount(agentlessGauge, size.HostsWithoutAgent)
	e.addCount(qpsGauge, size.QPs)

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
	e.addCount(drainedGauge, drained)
	for kind, n := range devices {
		e.addCount(devicesGauge, n, kind.driver, kind.source)
	}
}

// addFindings adds a count for every code, so that a series falls to 0 and does not vanish.
func (e *exposition) addFindings(findings []wire.Finding) {
	found := map[wire.FindingCode]int{}
	for _, finding := range findings {
		found[finding.Code]++
	}
	for _, code := range wire.FindingCodes {
		e.addCount(findingsGauge, found[code], string(code), string(code.Severity()))
	}
}

func (e *exposition) addPolicy(p *rules.Policy, status *wire.PolicyStatus) {
	for qpStatus, n := range status.QPs.All {
		e.addCount(policyQPsGauge, n, p.Name, string(qpStatus))
	}
	e.addCount(policyHostGauge, status.Hosts.Acknowledged, p.Name, "acknowledged")
	e.addCount(policyHostGauge, status.Hosts.Waiting, p.Name, "waiting")
	e.addCount(policyHostGauge, status.Hosts.Disconnected, p.Name, "disconnected")
	e.addCount(policyHostGauge, status.Hosts.Unverified, p.Name, "unverified")
	e.addCount(policyHostGauge, status.Hosts.Maintenance, p.Name, "maintenance")

	for _, state := range policy.States {
		in := 0
		if state == status.State {
			in = 1
		}
		e.addCount(stateGauge, in, p.Name, string(state))
	}

	if !p.IsExemption() {
		e.addRate(rateGauge, p.Kbps, p.Name, string(p.Scope))
	}
	if budget := status.BudgetStatus; budget != nil {
		e.addRate(budgetGauge, budget.BudgetKbps, p.Name)
		e.addRate(grantedGauge, budget.GrantedKbps, p.Name)
		e.addRateIfKnown(usedGauge, budget.UsedKbps, p.Name)
		e.addRateIfKnown(overcommitGauge, budget.OvercommitKbps, p.Name)
		e.addCount(poolsGauge, budget.Pools, p.Name)
		e.addCount(unmeasuredGauge, budget.UnmeasuredQPs, p.Name)
		e.addCount(staleGauge, budget.StaleQPs, p.Name)
		e.addCount(frozenGauge, budget.FrozenByHosts, p.Name)
	}
}

// addRateIfKnown adds nothing for a nil rate, as 0 would read as idle.
func (e *exposition) addRateIfKnown(m *metric, rate *rdma.Kbps, labels ...string) {
	if rate != nil {
		e.addRate(m, *rate, labels...)
	}
}

// maxPoolSeries keeps labels that tenants choose from flooding a scrape. A budget's largest shares are kept.
const maxPoolSeries = 1000

// addPools adds the gauges of each pool and share of a fleet budget, if the budget is divided at all.
func (e *exposition) addPools(survey *fleet.Survey, p *rules.Policy) {
	divided := p.Per != "" || p.ShareBy != ""
	if p.Scope != policy.ScopeFleet || !divided {
		return
	}

	pools := survey.Pools(p)
	slices.SortStableFunc(pools, func(a, b wire.Pool) int { return cmp.Compare(b.GrantedKbps, a.GrantedKbps) })
	largest := pools[:min(len(pools), maxPoolSeries)]
	for _, pool := range largest {
		e.addRate(poolGrantedGauge, pool.GrantedKbps, p.Name, pool.Pool, pool.Share)
		e.addRateIfKnown(poolUsedGauge, pool.UsedKbps, p.Name, pool.Pool, pool.Share)
	}
}
