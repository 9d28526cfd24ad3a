package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"qpacer/e2e/await"
)

func (s *system) newToken(name, role, hosts string) *system {
	s.t.Helper()
	return s.as(s.send("POST /v1/tokens", fmt.Sprintf(`{"name": %q, "role": %q, "hosts": %q}`, name, role, hosts)).is(201).text("token"))
}

// openToTenants lists the routes that a tenant may call. TestATenantIsShownNothingOfAnother reads each that is a GET.
var openToTenants = map[string]bool{
	"GET /v1/policies": true, "GET /v1/policies/{name}": true, "GET /v1/policies/{name}/groups": true, "GET /v1/policies/{name}/pools": true,
	"GET /v1/policies/{name}/grants": true, "GET /v1/policies/{name}/holders": true, "GET /v1/policies/{name}/revisions": true,
	"PUT /v1/policies/{name}": true, "PATCH /v1/policies/{name}": true, "DELETE /v1/policies/{name}": true,
	"POST /v1/policies/{name}/rollback": true, "POST /v1/apply": true,
	"GET /v1/qps": true, "GET /v1/usage": true, "GET /v1/hosts/{host}/devices/{device}/qps": true,
	"GET /v1/hosts/{host}/devices/{device}/qps/{qpn}": true, "GET /v1/hosts/{host}/devices/{device}/qps/{qpn}/explain": true,
	"GET /v1/fleet": true, "GET /v1/history": true, "GET /v1/events": true, "GET /v1/whoami": true,
}

// hasDryRun reports whether a route is a write that can be made as a dry run.
func hasDryRun(route string) bool {
	return !strings.HasPrefix(route, "GET ") && !strings.Contains(route, "/v1/tokens") && !strings.HasPrefix(route, "DELETE /v1/hosts")
}

// rolesFor is the rule of access, written apart from the router's table. It is nil for an open route.
func rolesFor(route string) []string {
	switch {
	case route == "GET /healthz" || route == "GET /readyz":
		return nil
	case strings.HasSuffix(route, "/stream"):
		return []string{"agent", "admin"}
	case strings.Contains(route, "/v1/tokens") || strings.Contains(route, "/v1/audit") || strings.Contains(route, "/debug/"):
		return []string{"admin"}
	case strings.HasPrefix(route, "GET "):
		return []string{"viewer", "operator", "admin"}
	}
	return []string{"operator", "admin"}
}

func TestEveryRouteAdmitsItsRolesOnly(t *testing.T) {
	s := start(t, "")
	callers := map[string]*system{
		"viewer": s.newToken("v", "viewer", ""), "operator": s.newToken("o", "operator", ""),
		"admin": s.newToken("a", "admin", ""), "agent": s.newToken("g", "agent", "*"), "tenant": s.newTenant("t"),
	}
	for _, route := range routerRoutes(t) {
		// The parameter fails the request after its guard, so that none has an effect.
		line := strings.NewReplacer("{", "", "}", "").Replace(route) + "?probe=1"
		roles := rolesFor(route)
		if roles == nil {
			s.as("").send(route, "").is(200)
			continue
		}
		if a := s.as("").send(line, "").fails(401, "Authorization"); a.header.Get("WWW-Authenticate") != "Bearer" {
			t.Errorf("%s names no scheme", a)
		}
		s.send(line, "", "Authorization: Basic "+adminToken).fails(401)
		if a := s.as(adminToken+"x").send(line, ""); a.status != 429 {
			a.fails(401, "unknown")
		}
		for role, caller := range callers {
			if a := caller.send(line, ""); slices.Contains(roles, role) || role == "tenant" && openToTenants[route] {
				a.fails(400, "probe")
			} else {
				a.fails(403, role)
			}
		}
		if dry := line + "&dry_run=true"; hasDryRun(route) {
			callers["viewer"].send(dry, "").fails(400, "probe")
			callers["agent"].send(dry, "").fails(403)
		} else if !slices.Contains(roles, "viewer") {
			callers["viewer"].send(dry, "").fails(403)
		}
	}
}

func TestATokenIsShownOnceAndCanBeRevoked(t *testing.T) {
	s := start(t, "")
	viewer := s.newToken("grafana", "viewer", "")
	viewer.get("/v1/whoami").has("name: grafana, role: viewer")
	s.get("/v1/tokens").has("items: [{name: grafana, role: viewer, token: absent}]")
	for _, name := range []string{"grafana", "admin", "qpacer"} {
		s.send("POST /v1/tokens", `{"name": "`+name+`", "role": "admin"}`).fails(409, name)
	}
	s.send("DELETE /v1/tokens/grafana", "").is(204)
	viewer.send("GET /v1/fleet", "").fails(401, "revoked")
	s.send("DELETE /v1/tokens/grafana", "").fails(404)
}

func TestAnAgentConnectsOnlyAsItsHosts(t *testing.T) {
	s := start(t, "")
	agent := s.newToken("gpus", "agent", "gpu-?, spare")
	for _, host := range []string{"gpu-10", "gpu", "xgpu-1", "spare2"} {
		agent.send("GET /v1/hosts/"+host+"/stream", "").fails(403, host, "gpu-?")
	}
	streams := []<-chan error{agent.connectSilentHost("gpu-1"), agent.connectSilentHost("spare")}
	s.await("/v1/fleet", "hosts_connected: 2")
	s.do("DELETE /v1/tokens/gpus", "")
	for _, ended := range streams {
		_ = await.Receive(s.t, "the stream to end", ended)
	}
	s.await("/v1/fleet", "hosts_connected: 0")
	agent.send("GET /v1/hosts/spare/stream", "").fails(401, "revoked")
}

func TestEveryChangeIsAudited(t *testing.T) {
	s := start(t, "")
	alice := s.newToken("alice", "admin", "")
	audited := map[string]bool{}
	for i, c := range []struct{ route, path, body, record string }{
		{"PUT /v1/policies/{name}", "policies/p", capAll, "action: policy.create, before: null, after: {rate: 1Gbps, revision: 1}"},
		{"PATCH /v1/policies/{name}", "policies/p", `{"rate": "2Gbps"}`, "action: policy.update, before.rate: 1Gbps, after.rate: 2Gbps"},
		{"POST /v1/policies/{name}/rollback", "policies/p/rollback", `{"revision": 1}`, "action: policy.rollback, resource: policies/p, before.rate: 2Gbps, after.rate: 1Gbps"},
		{"POST /v1/apply", "apply", `{"policies": [{"name": "p", "match_all": true, "rate": "3Gbps"}]}`, "action: policy.update, resource: policies/p, after.rate: 3Gbps"},
		{"DELETE /v1/policies/{name}", "policies/p", "", "action: policy.delete, before.rate: 3Gbps, after: null"},
		{"PUT /v1/hosts/{host}/devices/{device}", "hosts/h/devices/d", `{"driver": "mlx5"}`, "action: device.declare, before: null, after.driver: mlx5"},
		{"PATCH /v1/hosts/{host}/devices/{device}", "hosts/h/devices/d", `{"labels": {"k": "v"}}`, "action: device.label, before.labels.len: 0, after.labels.k: v"},
		{"POST /v1/hosts/{host}/import", "hosts/h/import", "hca_id: d\n\tfw_ver: 1.2\n", "action: device.import, resource: hosts/h/devices/d, before.firmware: null, after.firmware: '1.2'"},
		{"DELETE /v1/hosts/{host}/devices/{device}", "hosts/h/devices/d", "", "action: device.delete, before.name: d, after: null"},
		{"PATCH /v1/hosts/{host}", "hosts/h", `{"labels": {"k": "v"}}`, "action: host.label, before.labels.len: 0, after: {labels.k: v, plan: absent}"},
		{"DELETE /v1/hosts/{host}", "hosts/h", "", "action: host.delete, before.labels.k: v, after: null"},
		{"POST /v1/tokens", "tokens", `{"name": "t", "role": "viewer"}`, "action: token.create, resource: tokens/t, before: null, after: {role: viewer, token: absent}"},
		{"DELETE /v1/tokens/{name}", "tokens/t", "", "action: token.delete, before.name: t, after: null"},
	} {
		method, _, _ := strings.Cut(c.route, " ")
		alice.do(method+" /v1/"+c.path, c.body)
		audited[c.route] = true
		if !strings.Contains(c.record, "resource") {
			c.record += ", resource: " + c.path
		}
		s.get("/v1/audit").has(fmt.Sprintf("items.len: %d, items.0: {actor: alice, time: ~Z, %s}", i+2, c.record))
	}
	for _, route := range routerRoutes(t) {
		if !strings.HasPrefix(route, "GET ") && !audited[route] {
			t.Errorf("add %s to this test", route)
		}
	}
}

func TestNoSecretIsRepeated(t *testing.T) {
	s := start(t, mixedFleet)
	viewer := s.newToken("v", "viewer", "")
	mistyped := s.as("qp_one-letter-is-wrong")
	var shown strings.Builder
	for _, caller := range []*system{s, viewer, mistyped} {
		for _, line := range []string{"GET /v1/fleet", "GET /v1/tokens", "GET /v1/audit", "PUT /v1/policies/p", "GET /v1/hosts/h/stream", "GET /sim/v1/qps", "GET /v1/fleet?token=" + caller.token} {
			shown.WriteString(caller.send(line, "").body)
		}
		shown.WriteString(s.send("GET /v1/fleet", "", "Authorization: "+caller.token).fails(401, "Bearer").body)
	}
	s.powerOff()
	log := s.log.String()
	if !strings.Contains(log, "/v1/tokens") {
		t.Fatal("the log has no requests in it")
	}
	for where, text := range map[string]string{"answers": shown.String(), "metrics": s.get("/metrics").body, "log": log} {
		for _, secret := range []string{s.token, viewer.token, mistyped.token} {
			if strings.Contains(text, secret) {
				t.Errorf("%s is in the %s", secret, where)
			}
		}
	}
}
