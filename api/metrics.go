package api

import (
	"bufio"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"qpacer/store/record"
)

// metrics count what this replica has done. The fleet's metrics are not kept, but worked out at each scrape.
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
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "qpacer_http_requests_total",
			Help: "Requests that this replica has answered.",
		}, []string{"method", "route", "code"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "qpacer_http_request_duration_seconds",
			Help:    "How long requests took, waiting for hosts included.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}, []string{"method", "route"}),
		streams: prometheus.NewGauge(prometheus.GaugeOpts{Name: "qpacer_streams", Help: "Hosts' streams that are open on this replica."}),
		pushes:  prometheus.NewCounter(prometheus.CounterOpts{Name: "qpacer_pushes_total", Help: "Messages that this replica has sent to hosts."}),
	}
	m.registry.MustRegister(m.requests, m.duration, m.streams, m.pushes)
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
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
	withCounters := c.onByDefault("counters")
	if err := c.Err(); err != nil {
		return err
	}

	// All that can fail comes first, as an error cannot be answered once the body has begun.
	ofReplica, err := s.metrics.registry.Gather()
	if err != nil {
		return err
	}
	ofFleet, err := s.fleetMetrics(c)
	if err != nil {
		return err
	}
	var ledgers []record.Ledger
	if withCounters {
		ledgers, err = s.liveLedgers(c)
		if err != nil {
			return err
		}
	}

	c.w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	out := bufio.NewWriterSize(c.w, 64<<10)
	// Only the client's going away can fail these writes, and then every later one fails too.
	for _, family := range ofReplica {
		_, _ = expfmt.MetricFamilyToText(out, family)
	}
	_ = ofFleet.sendCounters(out, ledgers)
	_ = ofFleet.sendRest(out)
	_ = out.Flush()
	return nil
}

// fleetMetrics returns the metrics of the fleet and its policies, without the devices' hardware counters.
func (s *server) fleetMetrics(c *call) (*exposition, error) {
	findings, err := s.queries.Findings(c.ctx, c.snapshot)
	if err != nil {
		return nil, err
	}
	usage, err := s.store.LifetimeUsage(c.ctx)
	if err != nil {
		return nil, err
	}

	e := newExposition()
	e.addFleet(c.snapshot)
	e.addFindings(findings)
	survey := c.snapshot.Survey()
	for _, p := range c.snapshot.Policies {
		e.addPolicy(p.Policy, survey.Status(p.Policy))
		e.addPools(survey, p.Policy)
	}
	e.addUsage(usage)
	return e, nil
}
