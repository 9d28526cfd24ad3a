package e2e

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/e2e/await"
	"qpacer/wire"
)

// tenantsFleet has the tenant vision, on h/d as QPs 2 to 4. All that is named rival is another's.
const tenantsFleet = `
hosts:
  - name: h
    devices:
      - name: d
        model: bnxt-p7
        qps:
          - {count: 2, type: RC, labels: {tenant: vision}, traffic: {op: write, rate: 10Gbps, message_bytes: 65536}}
          - {type: RC, labels: {tenant: vision}, traffic: {op: read, rate: 10Gbps, message_bytes: 65536}, peer: {host: rival-host, device: rival-card, qpn: 2}}
          - {type: RC, labels: {tenant: rival}, traffic: {op: write, rate: 10Gbps, message_bytes: 65536}}
  - name: rival-host
    labels: {tenant: rival}
    devices:
      - {name: rival-card, model: bnxt-p7, qps: [{type: RC, labels: {tenant: rival}}]}
      - {name: rival-efa, model: efa, qps: [{type: SRD, labels: {tenant: rival}}]}
`

func (s *system) newTenant(tenant string) *system {
	s.t.Helper()
	return s.as(s.send("POST /v1/tokens", fmt.Sprintf(`{"name": "%s-ci", "role": "tenant", "tenant": %[1]q}`, tenant)).is(201).text("token"))
}

func TestATenantsTokenNeedsItsTenant(t *testing.T) {
	s := start(t, "")
	for _, body := range []string{`"role": "tenant"`, `"role": "tenant", "tenant": "a:b"`, `"role": "viewer", "tenant": "a"`} {
		s.send("POST /v1/tokens", `{"name": "t", `+body+`}`).fails(400).has("field: tenant")
	}
	s.newTenant("vision").get("/v1/whoami").has("role: tenant, tenant: vision")
}

func TestATenantIsShownNothingOfAnother(t *testing.T) {
	s := start(t, tenantsFleet)
	vision := s.newTenant("vision")
	rival := s.newTenant("rival")
	s.do("PUT /v1/hosts/rival-lab/devices/d", `{"driver": "mlx5"}`)
	s.put("all", `{"qp_selector": "type=RC", "rate": "20Gbps", "scope": "fleet", "share_by": "tenant", "shares": {"rival": {"weight": 2}}}`)
	s.put("rival-cap", `{"qp_selector": "tenant=rival,type=RC", "rate": "1Gbps"}`)
	for _, name := range []string{"own", "gone"} {
		rival.put(name, `{"qp_selector": "type=RC", "rate": "900Mbps"}`)
	}
	rival.remove("gone")
	const own = `{"match_all": true, "rate": "3Gbps", "scope": "fleet", "per": "tenant"}`
	answers := []*answer{vision.put("own", own).has("name: 'vision:own', status: {state: enforced, qps.enforced: 3}")}
	s.await("/v1/history?points=false", "items.len: 2")
	s.await("/v1/events?kind=policy.state&policy=rival:own", "items.len: 1..")
	vision.await("/v1/events?kind=policy.state&policy=own", "items.0.policy: 'vision:own'")

	answers = append(answers, vision.plan("own", `{"match_all": true, "rate": "1Mbps"}`), vision.send("PUT /v1/policies/low", `{"match_all": true, "rate": "1Mbps"}`).fails(422, "3 QPs"))
	for _, route := range routerRoutes(t) {
		if path, isRead := strings.CutPrefix(route, "GET "); isRead && openToTenants[route] {
			path = strings.NewReplacer("{name}", "own", "{host}", "h", "{device}", "d", "{qpn}", "4", "/v1/usage", "/v1/usage?by=tenant").Replace(path)
			answers = append(answers, vision.get(path))
		}
	}
	for _, path := range []string{"usage?by=host", "history?by=policy", "policies?deleted=true", "qps?policy=rival-cap", "qps?qp_selector=tenant=rival", "policies/vision%3Aown"} {
		answers = append(answers, vision.get("/v1/"+path))
	}
	s.powerOff()
	vision.do("DELETE /v1/policies/own", "")
	answers = append(answers, vision.get("/v1/policies/own/holders").has("items.*.host: [h]"), vision.get("/v1/policies?deleted=true").has("items.len: 1"))
	for _, a := range answers {
		if strings.Contains(a.body, "rival") {
			t.Errorf("%s\ntells of another tenant", a)
		}
	}

	vision.get("/v1/fleet").has("hosts: 1, devices: 1, qps: 3")
	vision.get("/v1/history").has("items.*.value: [vision]")
	vision.send("GET /v1/history?tenant=rival", "").fails(403)
	for _, qp := range []string{dev + "/qps/5", dev + "/qps/99", "/v1/hosts/rival-host/devices/rival-card/qps/2", "/v1/hosts/none/devices/d/qps/2"} {
		vision.send("GET "+qp, "").fails(404, "has no QP")
		vision.send("GET "+qp+"/explain", "").fails(404, "has no QP")
	}
	for _, device := range []string{"/v1/hosts/rival-host/devices/rival-card", "/v1/hosts/none/devices/d"} {
		vision.get(device + "/qps").has("items: []")
	}
	vision.get(dev + "/qps/4/explain").has("peer: absent, qp.peer: {qpn: 2, host: absent}, policies.0: {policy: all, budget: absent}")
	s.get(dev + "/qps/4/explain").has("peer.labels.tenant: rival, policies.0.budget.pools: 1")
}

func TestATenantCanOnlyLowerItsOwnQPs(t *testing.T) {
	s := start(t, tenantsFleet)
	vision := s.newTenant("vision")
	holds := func(own, other int) {
		t.Helper()
		s.get(sim + dev + "/qps").has(fmt.Sprintf("items.*.rate_kbps: [%d, %[1]d, %[1]d, %d]", own, other))
		s.get("/v1/policies/cap").has("rate: 2Gbps, status: {state: enforced, qps.enforced: 5}")
	}
	s.put("cap", `{"qp_selector": "type=RC", "rate": "2Gbps", "owner": "git"}`)

	vision.put("cap", `{"match_all": true, "rate": "50Gbps", "priority": 2147483647}`).has("name: 'vision:cap', status.state: idle, plan.groups.0.winners: [cap]")
	holds(2_000_000, 2_000_000)
	vision.get(dev + "/qps/2/explain").has("qp.shaper.applied_policy: cap, policies.1.why: ~can only lower")
	vision.do("PATCH /v1/policies/cap"+wait, `{"rate": "1Gbps", "priority": -5}`).has("status.state: enforced, plan.changes.lowered: 3")
	holds(1_000_000, 2_000_000)
	vision.get("/v1/qps?policy=cap").has("items.len: 3, items.0.shaper.policy: 'vision:cap'")
	vision.do("POST /v1/policies/cap/rollback"+wait, `{}`).has("rate: 50Gbps")
	holds(2_000_000, 2_000_000)

	s.storesNothing(func() {
		for field, body := range map[string]string{
			"rate": `"rate": "unlimited"`, "overwrite": `"rate": "1Gbps", "overwrite": true`, "max_burst_bytes": `"rate": "1Gbps", "max_burst_bytes": 9999999`,
			"device_selector": `"rate": "1Gbps", "device_selector": "tenant=rival"`,
		} {
			vision.send("PUT /v1/policies/p", `{"match_all": true, `+body+`}`).fails(400, field, "tenant's policy")
		}
		for _, line := range []string{"GET /v1/policies/rival:p", "PUT /v1/policies/rival:p", "DELETE /v1/policies/rival%3Ap", "GET /v1/policies/rival:p/revisions", "PUT /v1/policies/p?replace=true", "POST /v1/apply?replace"} {
			vision.send(line, capAll).fails(403)
		}
		vision.send("POST /v1/apply", `{"policies": [{"name": "rival:p", "match_all": true, "rate": "1Gbps"}]}`).fails(403, "rival:p")
		vision.send("POST /v1/policies/cap/rollback", `{"revision": 1}`).fails(404) // that is the operator's
	})

	const set = `{"owner": "git", "prune": true, "policies": [{"name": "%s", "qp_selector": "type=RC", "rate": "2Gbps"}]}`
	vision.do("POST /v1/apply"+wait, fmt.Sprintf(set, "p")).has("deleted: []")
	s.do("POST /v1/apply"+wait, fmt.Sprintf(set, "cap")).has("deleted: []")
	vision.do("POST /v1/apply"+wait, fmt.Sprintf(set, "q")).has("deleted: ['vision:p']")
	s.remove("vision:q")
	vision.remove("cap")
	holds(2_000_000, 2_000_000)
}

func TestATenantLeavesTheOperatorItsShapers(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, rate_limit: {slots: 2}, qps: [{count: 2, type: RC, labels: {tenant: a}}, {count: 2, type: RC, labels: {tenant: b}}]"))
	a := s.newTenant("a")
	a.send("PUT /v1/policies/p", capAll).fails(422, "for operators")
	a.put("p", `{"match_all": true, "rate": "1Gbps", "scope": "fleet", "allow_partial": true}`).has("plan.qps.rejected: 2, status.qps.rejected: 2")
	s.put("b", `{"qp_selector": "tenant=b", "rate": "1Gbps"}`).has("status: {state: enforced, qps.enforced: 2}")
}

func TestATenantHasQuotasOfItsOwn(t *testing.T) {
	s := start(t, "")
	a := s.newTenant("a")
	b := s.newTenant("b")
	for i := range wire.MaxPoliciesPerTenant {
		a.do(fmt.Sprint("PUT /v1/policies/p", i), capAll)
	}
	a.send("PUT /v1/policies/more", capAll).fails(400, "20 policies")
	await.Until(s.t, func() error { return a.send("PUT /v1/policies/p0", capAll).match("code: rate_limited") })
	b.do("PUT /v1/policies/more", capAll)
	s.do("PUT /v1/policies/more", capAll)
}

func TestAViewerMakesDryRunsOnly(t *testing.T) {
	s := start(t, mixedFleet)
	viewer := s.newToken("v", "viewer", "")
	const body = `{"qp_selector": "tenant=b", "rate": "1Gbps"}`
	s.storesNothing(func() {
		viewer.plan("p", body).has("accepted: true, changes.lowered: 2")
		viewer.do("PATCH /v1/hosts/store?dry_run", `{"labels": {"k": "v"}}`)
		viewer.send("PUT /v1/policies/p?dry_run=true&dry_run=false", body).fails(400, "once")
		for _, query := range []string{"", "?dry_run=false", "?dry_run=false&dry_run=true", "?dry_run=yes"} {
			viewer.send("PUT /v1/policies/p"+query, body).fails(403, "operator")
		}
	})
}
