package api

import "qpacer/store"

var (
	tenantBytesCounter   = counter("tenant_tx_bytes_total", "What a tenant's QPs have sent.", "tenant")
	tenantLimitedCounter = counter("tenant_limited_seconds_total", "For how long any of a tenant's QPs has sent at its limit.", "tenant")
	policyBytesCounter   = counter("policy_tx_bytes_total", "What QPs have sent while a policy governed them.", "policy")
	policyLimitedCounter = counter("policy_limited_seconds_total", "For how long any QP has sent at a policy's limit.", "policy")
)

// addUsage adds the lifetime totals. Each row is a policy's if it names one, and else a tenant's.
func (e *exposition) addUsage(usage []store.LifetimeUsage) {
	for _, u := range usage {
		bytes := tenantBytesCounter
		limited := tenantLimitedCounter
		label := u.Tenant
		if u.Policy != "" {
			bytes = policyBytesCounter
			limited = policyLimitedCounter
			label = u.Policy
		}
		e.add(bytes, u.TxBytes, label)
		e.add(limited, u.Held.Seconds(), label)
	}
}
