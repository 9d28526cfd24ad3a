package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"sync"
	"time"

	"qpacer/control"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/e2e/chaos/history"
	"qpacer/e2e/rig"
)

const scrapeInterval = 500 * time.Millisecond

// meter keeps a history.Usage as the run goes on.
type meter struct {
	mu sync.Mutex
	history.Usage
	// scraped is what the servers were last seen to have counted.
	scraped history.Bytes
}

// with runs do under the meter's lock.
func (m *meter) with(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

// meterQPs takes in what the QPs have sent so far. It leaves out the crowd, whose jobs end with no last reading.
func (r *run) meterQPs(qps []devicesim.QP) {
	var counts []history.Count
	for _, qp := range qps {
		name, _ := qp.Labels.Lookup(tenantLabel)
		if !inCrowd(name) {
			counts = append(counts, history.Count{QPKey: keyOf(qp), Tenant: name, TxBytes: qp.TxBytes})
		}
	}
	r.meter.with(func() { r.meter.Read(r.now(), counts) })
}

var tenantBytes = regexp.MustCompile(`(?m)^qpacer_tenant_tx_bytes_total\{tenant="(.*)"\} (.*)$`)

// scrape notes what the servers have counted. It reads the metrics and not a history report, because
// a step of the database's clock moves usage out of any range.
func (r *run) scrape(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var text []byte
	var err error
	for _, server := range r.servers {
		text, err = rig.Scrape(ctx, server.URL, r.simulator.Token)
		if err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	counted := history.Bytes{}
	for _, found := range tenantBytes.FindAllSubmatch(text, -1) {
		counted[string(found[1])], err = strconv.ParseFloat(string(found[2]), 64)
		if err != nil {
			return err
		}
	}
	r.meter.with(func() { r.meter.scraped = counted })
	return nil
}

// backedUp is called before a backup, and returns what to call once that is restored.
func (m *meter) backedUp() (restored func()) {
	var kept history.Bytes
	m.with(func() { kept = maps.Clone(m.scraped) })
	return func() {
		m.with(func() {
			m.Restored(kept)
			m.scraped = kept
		})
	}
}

// settleUsage stops all traffic, and gives the history time to catch up with it.
func (r *run) settleUsage(ctx context.Context) error {
	qps, err := r.simulator.QPs(ctx, "")
	if err != nil {
		return err
	}
	for _, qp := range qps {
		if err := r.simulator.SetTraffic(ctx, qp, nil); err != nil {
			return err
		}
	}
	qps, err = r.simulator.QPs(ctx, "")
	if err != nil {
		return err
	}
	r.meterQPs(qps)

	limited, cancel := context.WithTimeout(ctx, convergeTimeout)
	defer cancel()
	// Counters only rise, so one that is too high shows only once all has come in.
	settled := time.Now().Add(2 * control.UsageDefault)
	// If the history never catches up, r.usage says so. Only a scrape that fails is an error here.
	_ = await.Poll(limited, scrapeInterval, func() error {
		err = r.scrape(ctx)
		if err != nil {
			return err
		}
		r.usage = r.meter.Check(r.meter.scraped)
		if !r.usage.Passed() || time.Now().Before(settled) {
			return fmt.Errorf("not caught up: %v", r.usage.Violations)
		}
		return nil
	})
	return err
}
