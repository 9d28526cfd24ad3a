package e2e

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/policy"
)

func TestQPsPastTheLimitOnPoolsAreRejected(t *testing.T) {
	var qps []string
	for i := range budget.MaxPoolsPerHost + 2 {
		qps = append(qps, fmt.Sprintf("{type: RC, labels: {job: j%d}}", i))
	}
	s := start(t, oneDevice("model: bnxt-p7, qps: ["+strings.Join(qps, ",")+"]"))
	const body = `{"match_all": true, "rate": "1Gbps", "scope": "fleet", "per": "job"`
	s.send("PUT /v1/policies/b", body+"}").is(422).says("too_many_pools")
	s.put("b", body+`, "allow_partial": true}`)
	s.await("/v1/policies/b", "status: {state: degraded, pools: 257, qps: {enforced: 256, rejected: 2}}")
	s.get("/v1/qps?status=rejected").has("items.*.shaper.reason: [too_many_pools, too_many_pools]")
	s.get("/v1/policies/b/pools?limit=1").has(`items: [{pool: "*", qps: 2}]`)
}

func TestAPoolThatIsReportedTwiceBreaksNoScrape(t *testing.T) {
	s := start(t, "")
	s.put("b", `{"match_all": true, "rate": "1Gbps", "scope": "fleet", "per": "job"}`)
	p, err := rules.Compile(policy.Spec{Name: "b", MatchAll: true, Rate: "1Gbps", Scope: policy.ScopeFleet, Per: "job"}, 1)
	s.must(err)
	report := greeting()
	report.Bid = budget.Bid{Shapes: map[string]uint64{"b": p.Terms.Shape}, Uses: []budget.Use{
		{Pool: budget.Pool{Budget: "b", Value: "x"}, QPs: 1}, {Pool: budget.Pool{Budget: "b", Value: "x", Device: "d"}, QPs: 1},
	}}
	s.connect("h", stream.Encode(report))
	s.await("/v1/hosts/h/devices/d", "connected: true")
	s.get("/metrics").says(`qpacer_pool_granted_bytes_per_second{policy="b",pool="x",share=""}`)
}
