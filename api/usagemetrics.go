package api

import (
	"github.com/prometheus/client_golang/prometheus"

	"qpacer/store"
)

var (
	tenantBytesCounter   = describe("tenant_tx_bytes_total", "What a tenant's QPs have sent.", "tenant")
	tenantLimitedCounter = describe("tenant_limited_seconds_total", "For how long any of a tenant's QPs has sent at its limit.", "tenant")
	policyBytesCounter   = describe("policy_tx_bytes_total", "What QPs have sent while a policy governed them.", "policy")
	policyLimitedCounter = describe("policy_limited_seconds_total", "For how long any QP has sent at a policy's limit.", "policy")
)

// collectUsage sends a scrape the lifetime totals. Each row is a policy's if it names one, and else a tenant's.
func collectUsage(out chan<- prometheus.Metric, usage []store.LifetimeUsage) {
	for _, u := range usage {
		bytes := tenantBytesCounter
		limited := tenantLimitedCounter
		label := u.Tenant
		if u.Policy != "" {
			bytes = policyBytesCounter
			limited = policyLimitedCounter
			label = u.Policy
		}
		out <- prometheus.MustNewConstMetric(bytes, prometheus.CounterValue, u.TxBytes, label)
		out <- prometheus.MustNewConstMetric(limited, prometheus.CounterValue, u.Held.Seconds(), label)
	}
}
