package e2e

import (
	"fmt"
	"testing"

	"qpacer/e2e/await"
)

func TestOtherPoliciesComingAndGoingLeaveACapEnforced(t *testing.T) {
	s := start(t, tenantsFleet)
	s.put("cap", `{"qp_selector": "tenant=vision", "rate": "2Gbps"}`).has("status.state: enforced")
	s.put("budget", `{"qp_selector": "tenant=rival,type=RC", "rate": "2Gbps", "scope": "device"}`).has("status.state: enforced")
	const steady = "items: [{name: budget, status: {state: enforced, qps.enforced: 2}}, {name: cap, status: {state: enforced, qps.enforced: 3}}]"

	for writer, selector := range map[*system]string{s.newTenant("idle"): "type=RC", s.newTenant("vision"): "type=RC", s: "tenant=nobody"} {
		for i := range 10 {
			writer.do(fmt.Sprint("PUT /v1/policies/short-", i), fmt.Sprintf(`{"qp_selector": %q, "rate": "1Gbps", "ttl": "%dms"}`, selector, 100+30*i))
			s.get("/v1/policies?limit=2").has(steady)
		}
	}
	await.Until(s.t, func() error {
		s.get("/v1/policies?limit=2").has(steady)
		return s.get("/v1/policies").match("items.len: 2")
	})
}

func TestATenantLearnsNothingOfHostsWithoutItsQPs(t *testing.T) {
	s := start(t, tenantsFleet)
	s.do("PATCH /v1/hosts/rival-host", `{"labels": {"project": "secret"}}`)
	vision := s.newTenant("vision")
	probe := func(selector string) string {
		body := fmt.Sprintf(`{"device_selector": %q, "rate": "100Gbps", "scope": "fleet"}`, selector)
		written := vision.do("PUT /v1/policies/probe?wait=200ms", body)
		seen := []any{written.at("status"), written.at("plan"), vision.get("/v1/policies/probe").at("status"), vision.get("/v1/policies").at("items.0.status")}
		for _, part := range []string{"groups", "pools", "grants"} {
			seen = append(seen, vision.get("/v1/policies/probe/"+part).value)
		}
		for _, list := range []string{"/v1/qps?", "/v1/usage?by=host&"} {
			seen = append(seen, vision.get(list+"device_selector="+selector).value)
		}
		vision.do("DELETE /v1/policies/probe", "")
		return fmt.Sprint(seen, vision.get("/v1/policies/probe/holders").value)
	}
	compare := func() {
		t.Helper()
		vision.get("/v1/qps?device_selector=project=secret").says("no device has a label")
		for selector, unmatched := range map[string]string{"host=rival-host": "host=no-such-host", "project=secret": "project=unknown"} {
			nothing := probe(unmatched)
			if got := probe(selector); got != nothing {
				t.Errorf("%s gives\n%s\nand a selector that matches nothing\n%s", selector, got, nothing)
			}
		}
	}
	compare()
	s.cutOff("/v1/hosts/rival-host/devices/rival-card")
	compare()

	vision.do("PUT /v1/policies/watched", `{"device_selector": "project=secret", "rate": "1Gbps"}`)
	vision.await("/v1/events?kind=policy.state&policy=watched", "items.len: 1..").has("items: [{code: idle, detail: ~matches no QP}]")
	s.get("/v1/policies/vision:watched").has("status: {state: degraded, hosts.disconnected: 1}")
}
