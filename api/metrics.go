package api

import (
	"bufio"
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// metrics are those of the replica itself.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	streams  prometheus.Gauge
	pushes   prometheus.Counter
}

func newMetrics() *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "qpacer_http_requests_total", Help: "Requests that this replica has answered."}, []string{"method", "route", "code"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "qpacer_http_request_duration_seconds", Help: "How long requests took, waiting for hosts included.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}, []string{"method", "route"}),
		streams: prometheus.NewGauge(prometheus.GaugeOpts{Name: "qpacer_streams", Help: "Hosts' streams that are open on this replica."}),
		pushes:  prometheus.NewCounter(prometheus.CounterOpts{Name: "qpacer_pushes_total", Help: "Messages that this replica has sent to hosts."}),
	}
	m.registry.MustRegister(m.requests, m.duration, m.streams, m.pushes, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) countRequest(method, route string, status int, took time.Duration) {
	m.requests.WithLabelValues(method, route, strconv.Itoa(status)).Inc()
	m.duration.WithLabelValues(method, route).Observe(took.Seconds())
}

// scrape serves Prometheus.
//
//	@Summary		Scrape metrics
//	@Description	In Prometheus' text format, in base units and with no series per QP. Every replica gives the same figures for the fleet.
//	@Tags			operations
//	@Security		BearerAuth
//	@Produce		plain
//	@Param			counters	query		bool	false	"Include each device's hardware counters, of which a large fleet has very many"	default(true)
//	@Success		200			{string}	string
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/metrics [get]
func (s *server) scrape(c *call) error {
	withCounters := c.Bool("counters") || !c.r.URL.Query().Has("counters")
	if err := c.Err(); err != nil {
		return err
	}
	findings, err := s.queries.Findings(c.ctx, c.snapshot)
	if err != nil {
		return err
	}
	usage, err := s.store.LifetimeUsage(c.ctx)
	if err != nil {
		return err
	}
	var ledgers deviceLedgers
	if withCounters {
		ledgers, err = s.liveLedgers(c)
		if err != nil {
			return err
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauges(out).ofFleet(c.snapshot, findings)
		collectUsage(out, usage)
		for _, p := range c.snapshot.Policies {
			gauges(out).ofPolicy(p.Policy, c.snapshot.Status(p.Policy))
			gauges(out).ofPools(c.snapshot, p.Policy)
		}
	}))
	families, err := prometheus.Gatherers{registry, s.metrics.registry}.Gather()
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	out := bufio.NewWriterSize(c.w, 64<<10)
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(out, family)
	}
	ledgers.writeTo(out)
	_ = out.Flush() // only the client's going away can fail these
	return nil
}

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

type gauges chan<- prometheus.Metric

func (g gauges) count(desc *prometheus.Desc, n int, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
}

func (g gauges) rate(desc *prometheus.Desc, rate rdma.Kbps, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(rate.BytesPerSecond()), labels...)
}

func (g gauges) ofFleet(snapshot *fleet.Snapshot, findings []wire.Finding) {
	size := snapshot.Size()
	g.count(hostsGauge, size.HostsConnected, "true")
	g.count(hostsGauge, size.Hosts-size.HostsConnected, "false")
	g.count(agentlessGauge, size.HostsWithoutAgent)
	g.count(qpsGauge, size.QPs)
	devices := map[[2]string]int{}
	drained := 0
	for _, h := range snapshot.Hosts {
		if h.Drained() {
			drained++
		}
		for _, d := range h.Devices {
			devices[[2]string{string(d.Description.Driver), string(d.Source)}]++
		}
	}
	g.count(drainedGauge, drained)
	for labels, n := range devices {
		g.count(devicesGauge, n, labels[:]...)
	}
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
		g.known(usedGauge, budget.UsedKbps, p.Name)
		g.known(overcommitGauge, budget.OvercommitKbps, p.Name)
		g.count(poolsGauge, budget.Pools, p.Name)
		g.count(unmeasuredGauge, budget.UnmeasuredQPs, p.Name)
		g.count(staleGauge, budget.StaleQPs, p.Name)
		g.count(frozenGauge, budget.FrozenByHosts, p.Name)
	}
}

// known leaves out a rate that is not.
func (g gauges) known(desc *prometheus.Desc, rate *rdma.Kbps, labels ...string) {
	if rate != nil {
		g.rate(desc, *rate, labels...)
	}
}

// maxPoolSeries keeps labels that tenants choose from flooding a scrape. A budget's largest shares are kept.
const maxPoolSeries = 1000

func (g gauges) ofPools(snapshot *fleet.Snapshot, p *rules.Policy) {
	if p.Scope != policy.ScopeFleet || p.Per == "" && p.ShareBy == "" {
		return
	}
	pools := snapshot.Pools(p)
	slices.SortStableFunc(pools, func(a, b wire.Pool) int { return cmp.Compare(b.GrantedKbps, a.GrantedKbps) })
	for _, pool := range pools[:min(len(pools), maxPoolSeries)] {
		g.rate(poolGrantedGauge, pool.GrantedKbps, p.Name, pool.Pool, pool.Share)
		g.known(poolUsedGauge, pool.UsedKbps, p.Name, pool.Pool, pool.Share)
	}
}
