package e2e

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/agent"
	"qpacer/internal/budget"
	"qpacer/wire"
)

// Each job is a kind of QP of its own, and each kind names all the policies that match it.
// It is not parallel, as it would starve the other tests under the race detector.
func TestATenantsLargestPoliciesFitInAReport(t *testing.T) {
	const jobs = 6400
	var qps []string
	for i := range jobs {
		qps = append(qps, fmt.Sprintf("{type: RC, labels: {tenant: a, job: j%d}}", i))
	}
	s := newSystem(t)
	s.interval = agent.DefaultReportInterval
	s.simulate(oneDevice("model: bnxt-p7, rate_limit: {slots: 65536}, qps: [" + strings.Join(qps, ",") + "]"))

	var policies []string
	for i := range wire.MaxPoliciesPerTenant {
		scope := "qp"
		if i < budget.MaxDraws {
			scope = "device"
		}
		policies = append(policies, fmt.Sprintf(`{"name": "%061d", "qp_selector": "job", "rate": "90Gbps", "scope": %q}`, i, scope))
	}
	s.newTenant("a").do("POST /v1/apply"+wait, `{"policies": [`+strings.Join(policies, ",")+`]}`).has("policies.0.status.state: enforced")

	s.put("emergency", `{"match_all": true, "rate": "10Mbps"}`).has(fmt.Sprintf("status: {state: enforced, qps.enforced: %d}", jobs))
	s.get(sim + dev + "/qps/2").has("rate_kbps: 10000")
	s.get(dev + "/qps/6401").has(fmt.Sprintf("shaper.budgets.len: %d", budget.MaxDraws))
}

// Here every kind of QP loses to so many caps that no encoding would help.
func TestAHostWhoseReportIsTooLargeStillGetsItsPolicies(t *testing.T) {
	var qps, policies []string
	for i := range 5300 {
		qps = append(qps, fmt.Sprintf("{type: RC, labels: {job: j%d}}", i))
	}
	for i := range 100 {
		policies = append(policies, fmt.Sprintf(`{"name": "p%d", "qp_selector": "job", "rate": "5Gbps"}`, i))
	}
	s := newSystem(t)
	s.interval = agent.DefaultReportInterval
	s.simulate(oneDevice("model: bnxt-p7, rate_limit: {slots: 65536}, qps: [" + strings.Join(qps, ",") + "]"))
	s.do("POST /v1/apply", `{"owner": "git", "policies": [`+strings.Join(policies, ",")+`]}`)
	s.await("/v1/findings", "items: [{code: report_too_large, host: h, severity: critical}]")

	s.put("emergency", `{"match_all": true, "rate": "10Mbps"}`).has("status: {state: degraded, qps.enforced: 0}")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 10000")
	s.get(dev + "/qps/2").has("stale: true")

	s.do("POST /v1/apply", `{"owner": "git", "prune": true, "policies": [`+policies[0]+`]}`)
	s.await("/v1/policies/emergency", "status: {state: enforced, qps.enforced: 5300}")
	s.get("/v1/findings").has("items: []")
}
