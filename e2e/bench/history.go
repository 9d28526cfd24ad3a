package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/store"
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

// measureHistory compares the steady state with and without history, where each tenant is held by a cap of its own.
func measureHistory(ctx context.Context, s settings, results *table) error {
	tenants := s.hosts / hostsPerTenant
	var caps wire.Apply
	for tenant := range tenants {
		caps.Policies = append(caps.Policies, wire.Policy{Spec: policy.Spec{Name: fmt.Sprint("cap-", tenant), QPSelector: fmt.Sprint("tenant=t", tenant), Rate: "1Gbps"}})
	}
	steady := func(retention string, more func(*system) error) (used float64, err error) {
		s.serveFlags = []string{"--history-retention", retention}
		err = withSystem(ctx, s, s.hosts, defaultInterval, tenantFleet(s.hosts), func(sys *system) error {
			if _, err := sys.api.Apply(ctx, caps, wait); err != nil {
				return err
			}
			if err := idle(ctx, 2*defaultInterval); err != nil {
				return err
			}
			cores := sys.cores()
			err := idle(ctx, s.steady)
			server, database := cores()
			results.note("steady state, with --history-retention "+retention, fmt.Sprintf("%.3f cores: server %.3f, PostgreSQL %.3f", server+database, server, database))
			used = server + database
			if err != nil || more == nil {
				return err
			}
			return more(sys)
		})
		return used, err
	}
	without, err := steady("off", nil)
	if err != nil {
		return err
	}
	with, err := steady("90d", func(sys *system) error { return measureReports(ctx, s, sys, tenants, results) })
	if err == nil {
		results.judge(fmt.Sprintf("history's part of that, with %d tenants", tenants), fmt.Sprintf("%+.1f%%", 100*(with/without-1)), "15%", with <= 1.15*without)
	}
	return err
}

func measureReports(ctx context.Context, s settings, sys *system, tenants int, results *table) error {
	live, err := sys.api.History(ctx, client.HistoryQuery{}, client.Page{Limit: wire.MaxPageSize})
	if err == nil && (len(live.Items) == 0 || live.Items[0].LimitedSeconds == 0) {
		err = fmt.Errorf("the history of the steady state has nothing held: %+v", live)
	}
	if err != nil {
		return err
	}
	sys.sims[0].Kill()
	if err := sys.fillHistory(ctx, results); err != nil {
		return err
	}
	for name, totalsOnly := range map[string]bool{"a month's report": true, "the same with its points": false} {
		var took [2]time.Duration
		for i, length := range []time.Duration{day, month} {
			query := client.HistoryQuery{Period: client.Period{From: time.Now().Add(-length)}, TotalsOnly: totalsOnly}
			took[i], err = median(s.rounds, func(int) (time.Duration, error) {
				return mean(3, func() error {
					report, err := sys.api.History(ctx, query, client.Page{Limit: wire.MaxPageSize})
					if err == nil && (len(report.Items) < min(tenants, 500) || report.Items[0].LimitedSeconds < 0.99*length.Seconds()) {
						err = fmt.Errorf("the report of %s is short: it has %d tenants", length, len(report.Items))
					}
					return err
				})
			})
			if err != nil {
				return err
			}
		}
		results.ratio(name, took[1], "a day's", took[0], 5)
	}
	return nil
}

// fillHistory gives every series a month of steps, and notes their size.
func (sys *system) fillHistory(ctx context.Context, results *table) error {
	log.Print("writing a month of history")
	db, err := store.Open(ctx, sys.database.URL())
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := pgx.Connect(ctx, sys.database.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// Hosts that tell of long gaps have the server's own code make the partitions. It believes them after a long outage.
	if _, err := conn.Exec(ctx, `INSERT INTO history_hours VALUES (0)`); err != nil {
		return err
	}
	for _, gap := range []time.Duration{day + 30*time.Second, month + 2*day} {
		totals := &stream.Totals{ID: "filler", Clock: gap, Lines: []stream.Total{{Subject: stream.Subject{Tenant: "t0"}, TxBytes: 1}}}
		if _, err := db.RecordUsage(ctx, []store.HostTotals{{Host: gap.String(), Totals: totals, Read: time.Now()}}, history.For(history.RetentionDefault), 0); err != nil {
			return err
		}
	}
	var series, full float64
	if err := conn.QueryRow(ctx, `SELECT count(*) FROM usage_series`).Scan(&series); err != nil {
		return err
	}
	now := history.At(time.Now())
	for tier, name := range [history.Tiers]string{"usage_10s", "usage_5m", "usage_1h", "usage_1d"} {
		width := history.Tier(tier).Width()
		filled := history.For(month)
		kept := history.For(history.RetentionDefault)
		extents := "NULL::bytea"
		if history.Tier(tier) == history.TenSeconds {
			filled = history.For(day)
			kept = history.For(day)
			extents = `'\x000010270000102700001027'`
		}
		from := (now - filled).Floor(width)
		var size float64
		_, err := conn.Exec(ctx, fmt.Sprintf(`TRUNCATE %[1]s;
			INSERT INTO %[1]s SELECT t, %[4]d * 1e6, 0, 1e10, %[4]d * 8e6, id, %[4]d, %[4]d, %[4]d, false, %[5]s
			FROM generate_series(%[2]d, %[3]d, %[4]d) t, LATERAL (SELECT id FROM usage_series WHERE t > 0 ORDER BY id) s ON CONFLICT DO NOTHING`, name, from, now, width, extents))
		if err == nil {
			_, err = conn.Exec(ctx, `VACUUM ANALYZE `+name)
		}
		if err == nil {
			err = conn.QueryRow(ctx, `SELECT sum(pg_total_relation_size(inhrelid)) FROM pg_inherits WHERE inhparent = $1::text::regclass`, name).Scan(&size)
		}
		if err != nil {
			return err
		}
		full += size * float64(kept) / float64(now-from)
	}
	results.note("size of 90 days, from that of 30", fmt.Sprintf("%.0f MB for %.0f series, %.1f MB each", full/1e6, series, full/series/1e6))
	return nil
}
