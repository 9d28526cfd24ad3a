package faults

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/wire"
)

func serveHistory(t *testing.T, db database) *replica {
	r := newReplica(t, db)
	r.config.Timing.Usage = 200 * time.Millisecond
	r.config.Timing.Events = 50 * time.Millisecond
	testrig.Check(t, r.start())
	return r
}

// series returns the zero Series if the query finds none.
func (r *replica) series(query client.HistoryQuery) (wire.Series, error) {
	report, err := r.History(r.t.Context(), query, client.Page{})
	return append(report.Items, wire.Series{})[0], err
}

func (r *replica) awaitSeries(query client.HistoryQuery, holds func(wire.Series) bool) (series wire.Series) {
	r.t.Helper()
	await.Until(r.t, func() (err error) {
		series, err = r.series(query)
		if err == nil && !holds(series) {
			series.Points = nil
			err = fmt.Errorf("the history is %+v", series)
		}
		return err
	})
	return series
}

func within2Percent(got, want float64) bool { return math.Abs(got/want-1) <= 0.02 }

func TestAReportAfterEverythingRestartsAgreesWithTheDevices(t *testing.T) {
	t.Parallel()
	own, err := postgres.Start(t.Context(), t.TempDir())
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, own.Stop()) })
	var replicas []*replica
	for range 2 {
		r := newReplica(t, database{})
		r.config.DatabaseURL = own.URL()
		r.config.Timing.Usage = 200 * time.Millisecond
		r.config.Timing.Events = 50 * time.Millisecond
		testrig.Check(t, r.start())
		replicas = append(replicas, r)
	}
	r := replicas[0]
	ctx := t.Context()
	hosts := []*host{simulate(t, "h1", replicas[0].URL), simulate(t, "h2", replicas[1].URL)}
	r.awaitHosts(2)

	// All of the tenant's QPs are made here, and fall idle before they go, so the devices' counts are whole.
	var sent float64
	tenant := client.HistoryQuery{Tenant: new("c")}
	byPolicy := client.HistoryQuery{By: wire.ByPolicy, Policy: "c"}
	open := func(h *host, device string) devicesim.QP {
		qp, err := h.Create(ctx, h.name, device, busy(device, "c"))
		testrig.Check(t, err)
		return qp
	}
	finish := func(h *host, qp devicesim.QP) {
		testrig.Check(t, h.SetTraffic(ctx, qp, nil))
		qps := h.qps("c")
		sent += float64(qps[slices.IndexFunc(qps, func(q devicesim.QP) bool { return q.Device == qp.Device && q.QPN == qp.QPN })].TxBytes)
		testrig.Check(t, h.Destroy(ctx, qp))
	}
	lasting := []devicesim.QP{open(hosts[0], bnxt), open(hosts[1], mlx5)}
	r.awaitSeries(tenant, func(s wire.Series) bool { return s.TxBytes > 0 })

	capped := limit("c", rdma.Gbps)
	began := time.Now()
	r.enforce(capped)
	finish(hosts[0], open(hosts[0], mlx5))
	r.awaitSeries(byPolicy, func(s wire.Series) bool { return s.LimitedSeconds >= 2 })
	capped.TTL = "1s"
	stored := r.put(capped, 0)
	r.awaitEvent(client.EventFilter{Kind: string(wire.PolicyExpired)})
	if holders, err := r.Holders(ctx, "c", await.Patience, client.Page{}); err != nil || len(holders.Items) > 0 {
		t.Fatalf("the cap is not lifted: %+v, %v", holders.Items, err)
	}
	life := time.Since(began)

	for _, replica := range replicas {
		replica.Stop()
	}
	testrig.Check(t, own.Crash())
	for _, h := range hosts {
		brief := open(h, bnxt)
		testrig.Check(t, h.Inject(ctx, h.name, bnxt, "agent_restart"))
		finish(h, brief)
	}
	testrig.Check(t, own.Restart(ctx))
	for _, replica := range replicas {
		testrig.Check(t, replica.start())
	}
	r.awaitHosts(2)
	for i, h := range hosts {
		finish(h, lasting[i])
	}

	// Once a later tenant's bytes are in from both hosts, so is all of this one's.
	for _, h := range hosts {
		_, err := h.Create(ctx, h.name, mlx5, busy(mlx5, "after-"+h.name))
		testrig.Check(t, err)
		r.awaitSeries(client.HistoryQuery{Tenant: new("after-" + h.name)}, func(s wire.Series) bool { return s.TxBytes > 5e9 })
	}
	for _, replica := range replicas {
		got, err := replica.series(tenant)
		testrig.Check(t, err)
		if !within2Percent(float64(got.TxBytes), sent) {
			t.Errorf("the report has %d bytes, and the devices sent %.0f", got.TxBytes, sent)
		}
		t.Logf("the report has %d bytes of the devices' %.0f", got.TxBytes, sent)
	}
	held, err := r.series(byPolicy)
	allowed := 3 * float64(rdma.Gbps.BytesPerSecond()) * life.Seconds()
	testrig.Check(t, err)
	if held.LimitedSeconds < 2 || held.LimitedSeconds > life.Seconds()+2 || held.TxBytes == 0 || float64(held.TxBytes) > allowed {
		t.Errorf("a cap of 1Gbps for %s has %d bytes, and held for %v s", life, held.TxBytes, held.LimitedSeconds)
	}
	text, err := rig.Scrape(ctx, replicas[1].URL, adminToken)
	testrig.Check(t, err)
	for name, want := range map[string]float64{
		`tenant_tx_bytes_total{tenant="c"}`: sent, `tenant_limited_seconds_total{tenant="c"}`: held.LimitedSeconds,
		`policy_tx_bytes_total{policy="c"}`: float64(held.TxBytes), `policy_limited_seconds_total{policy="c"}`: held.LimitedSeconds,
	} {
		found := append(regexp.MustCompile(`\nqpacer_`+regexp.QuoteMeta(name)+` (.*)`).FindSubmatch(text), nil, nil)
		if got, _ := strconv.ParseFloat(string(found[1]), 64); !within2Percent(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}

	events, err := r.Events(ctx, client.EventFilter{Kind: "policy.create,policy.expire"}, client.Page{})
	testrig.Check(t, err)
	if len(events.Items) != 2 || events.Items[0].Kind != wire.PolicyExpired || events.Items[0].Time.Before(*stored.ExpiresAt) {
		t.Errorf("the events are %+v", events.Items)
	}
}

func (r *replica) awaitEvent(filter client.EventFilter) (events []wire.Event) {
	r.t.Helper()
	await.Until(r.t, func() error {
		list, err := r.Events(r.t.Context(), filter, client.Page{})
		events = list.Items
		if err == nil && len(events) == 0 {
			err = fmt.Errorf("no event matches %+v", filter)
		}
		return err
	})
	return events
}

func TestTwoReplicasTellOfAHostsAbsenceOnce(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	r := serveHistory(t, db)
	other := serveHistory(t, db)
	h := simulate(t, "h", r.URL)
	r.awaitHosts(1)
	r.enforce(limit("a", rdma.Gbps))
	other.awaitEvent(client.EventFilter{Kind: "policy.state"})
	h.stop()
	other.awaitEvent(client.EventFilter{Kind: "finding.raised"})
	simulate(t, "h", other.URL)
	other.awaitEvent(client.EventFilter{Kind: "finding.cleared"})
	await.Until(t, func() error {
		var story []string
		for _, filter := range []client.EventFilter{{Host: "h"}, {Policy: "a"}} {
			for _, e := range slices.Backward(r.awaitEvent(filter)) {
				story = append(story, string(e.Kind)+" "+e.Code)
			}
		}
		want := []string{"finding.raised host_disconnected", "finding.cleared host_disconnected", "policy.create ", "policy.state enforced", "policy.state degraded", "policy.state enforced"}
		if !slices.Equal(story, want) {
			return fmt.Errorf("the events are %q", story)
		}
		return nil
	})
}

func TestAHostThatInventsUsageCostsOnlyItself(t *testing.T) {
	t.Parallel()
	r := serveHistory(t, newDatabase(t))
	lie := streamtest.Greeting("rogue")
	lie.Totals = &stream.Totals{ID: "x", Clock: 10 * time.Second, Interval: 50 * 365 * 24 * time.Hour}
	for i := range stream.MaxTotals {
		line := stream.Total{Subject: stream.Subject{Tenant: fmt.Sprintf("fake-%04d", i)}, TxBytes: 1000, LimitKbps: math.MaxUint64}
		line.Measured.Time = time.Hour
		line.Capped.Time = time.Hour
		line.Held.Time = time.Hour
		if i%2 == 1 {
			line.TxBytes = math.MaxUint64
		}
		lie.Totals.Lines = append(lie.Totals.Lines, line)
	}
	rogue, err := rig.DialAgent(t.Context(), r.URL, adminToken, "rogue", lie)
	testrig.Check(t, err)
	defer rogue.Close()
	r.awaitSeries(client.HistoryQuery{Tenant: new(wire.OtherTenants)}, func(s wire.Series) bool { return s.TxBytes == (stream.MaxTotals/2-250)*1000 && s.LimitedSeconds == 10 })
	simulate(t, "h", r.URL)
	r.awaitSeries(client.HistoryQuery{Tenant: new("a")}, func(s wire.Series) bool { return s.TxBytes > 0 && s.LimitedSeconds == 0 })
}
