package e2e

import (
	"net/url"
	"testing"
	"time"
)

func TestHistoryHasTheNamesThatScriptsUse(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{count: 2, type: RC, labels: {tenant: a}, traffic: {rate: 10Gbps}}, {type: RC}]"))
	s.put("cap", `{"qp_selector": "tenant=a", "rate": "1Gbps"}`)
	s.await("/v1/history?by=policy", "items: [{value: cap, limit_kbps: 2000000, estimated: false}]")
	s.get("/v1/history?policy=cap").has("step_seconds: 10, items: [{value: a}]")
	s.get("/v1/history?tenant=(none)&points=false").has(`items: [{value: "", tx_bytes: 0, limit_kbps: null, limited_seconds: 0}]`)
	first := s.get("/v1/history?limit=1&step=1s&from=" + time.Now().Add(-48*time.Hour).In(time.FixedZone("", 3600)).Format(time.RFC3339)).has("step_seconds: 300, items: [{value: a}]")
	if item := first.field("items.0"); item.number("tx_bytes") == 0 || item.number("peak_kbps") == 0 || item.at("points.0.tx_kbps") != nil {
		t.Errorf("%s", first)
	}
	s.get("/v1/history?cursor=" + first.text("next")).has(`items: [{value: ""}]`)
	s.get("/v1/history?from=1969-01-01T00:00:00Z&to=2001-01-01T00:00:00Z").has("items: []")
	for query, field := range map[string]string{
		"history?by=host": "by", "history?from=yesterday": "from", "history?from=2030-01-02T00:00:00Z&to=2030-01-01T00:00:00Z": "to", "history?tenant=*": "tenant",
		"history?from=2001-01-01T00:00:00Z&step=5m": "step", "events?kind=policy.cre": "kind", "events?host=a/b/c": "host", "audit?to=3": "to",
	} {
		s.send("GET /v1/"+query, "").is(400).has("field: " + field)
	}
}

func TestRemovedPoliciesAreListedUntilTheyAreRestored(t *testing.T) {
	s := start(t, "")
	operator := s.as(s.do("POST /v1/tokens", `{"name": "night-shift", "role": "operator"}`).text("token"))
	viewer := s.as(s.do("POST /v1/tokens", `{"name": "day-shift", "role": "viewer"}`).text("token"))
	s.put("kept", `{"qp_selector": "tenant=a", "rate": "1Gbps"}`)
	s.put("kept-not", `{"qp_selector": "tenant=b", "rate": "2Gbps", "owner": "git"}`)
	operator.remove("kept-not")
	s.put("brief", `{"qp_selector": "tenant=c", "rate": "3Gbps", "ttl": "1ms"}`)
	viewer.await("/v1/policies?deleted=true", "items: [{name: brief, deleted: {expired: true}}, {name: kept-not, rate: 2Gbps, deleted: {actor: night-shift, expired: false}}]")
	viewer.get("/v1/policies?deleted=true&owner=git").has("items: [{name: kept-not}]")

	operator.do("POST /v1/policies/kept-not/rollback", "{}")
	viewer.get("/v1/policies?deleted=true").has("items: [{name: brief}]")
	viewer.get("/v1/events?policy=kept-not&kind=policy.rollback,policy.delete").has(`items: [
		{kind: policy.rollback, detail: "restored by night-shift: 2Gbps for tenant=b"}, {kind: policy.delete, actor: night-shift, host: "", device: ""}]`)

	s.get("/v1/audit?resource=policies/kept").has("items: [{action: policy.create}]")
	s.get("/v1/audit?resource=tokens").has("items: [{resource: tokens/day-shift}, {resource: tokens/night-shift}]")
	deleted := url.QueryEscape(s.get("/v1/audit?resource=policies/kept-not").text("items.1.time"))
	s.get("/v1/audit?resource=policies/kept-not&from=" + deleted + "&to=" + deleted).has("items: [{action: policy.delete}]")
}
