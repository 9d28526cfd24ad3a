package e2e

import (
	"sync/atomic"
	"testing"

	"qpacer/internal/plumbing/postgres/postgrestest"
)

const (
	twoTenantsOnTwoHosts = `hosts: [{name: h, count: 2, devices: [{name: d, model: mlx5-cx7, qps: [{type: RAW_PACKET, labels: {tenant: a}}, {type: RAW_PACKET, labels: {tenant: b}}]}]}]`
	capAOnOneHost        = `{"device_selector": "host=h-1", "qp_selector": "tenant=a", "rate": "2Gbps"}`
	allAsTheyWere        = "items.*.rate_kbps: [1000000, 1000000, 1000000, 1000000]"
	onlyTheNewCap        = "items.*.rate_kbps: [2000000, 0, 0, 0]"
)

// onAWrongDatabase limits every QP, and restarts the server on an empty database. The hosts cannot reach it until reconnect is called.
func onAWrongDatabase(t *testing.T) (s *system, reconnect func()) {
	s = start(t, twoTenantsOnTwoHosts)
	s.put("old", capAll).has("status.state: enforced")
	s.stopServer()
	s.databaseURL = postgrestest.URL(t)
	hostsAddress := s.address
	s.address = new(atomic.Pointer[string])
	s.serve()
	return s, func() {
		hostsAddress.Store(s.address.Load())
		s.await("/v1/fleet", "hosts_connected: 2, qps: 4")
	}
}

func TestANewDatabasesFirstPolicyNeedsLeaveToReplaceWhatHostsHold(t *testing.T) {
	s, reconnect := onAWrongDatabase(t)
	reconnect()
	const lifting = "plan.changes: {lowered: 0, raised: 1, lifted: 3}"
	s.storesNothing(func() {
		for _, query := range []string{"", "?dry_run=true"} {
			s.send("PUT /v1/policies/new"+query, capAOnOneHost).fails(409, "2 hosts", `"old"`, "replace=true").has("plan.accepted: false, " + lifting)
		}
		s.send("POST /v1/apply", `{"policies": [{"name": "old", "match_all": true, "rate": "2Gbps"}]}`).fails(409, "replace")
		s.do("PUT /v1/policies/new?replace=true&dry_run=true", capAOnOneHost).has("plan.accepted: true, " + lifting)
	})
	s.get("/v1/findings").has("items: [{code: foreign_policies, severity: critical, host: h-1, detail: ~old}, {code: foreign_policies, host: h-2}]")
	s.get("/sim/v1/qps").has(allAsTheyWere)

	s.do("PUT /v1/policies/new"+wait+"&replace=true", capAOnOneHost).has("status.state: enforced, " + lifting).says("2 hosts")
	s.get("/sim/v1/qps").has(onlyTheNewCap)
	s.get("/v1/findings").has("items: []")
	s.get("/v1/audit").has("items.0: {action: fleet.replace, before.policies: [old]}")
}

// An operator can be quicker than the agents' next try.
func TestAHostThatWasAwayAtTheFirstWriteKeepsItsLimits(t *testing.T) {
	for name, release := range map[string]func(*system){
		"until it is replaced": func(s *system) {
			s.do("PUT /v1/policies/new"+wait+"&replace=true", capAOnOneHost).has("revision: 1, status.state: enforced, plan.changes.lifted: 3")
		},
		"until the database has its policies too": func(s *system) {
			s.put("old", `{"qp_selector": "tenant=b", "rate": "1Gbps"}`).has("status.state: enforced, plan.changes: {raised: 1, lifted: 1}")
			s.remove("old")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, reconnect := onAWrongDatabase(t)
			s.do("PUT /v1/policies/new", capAOnOneHost).is(201)
			reconnect()
			s.put("new", capAOnOneHost).has("status: {state: degraded, hosts.unverified: 1}").says("is sent nothing")
			s.awaitReports("/v1/hosts/h-1/devices/d", 2)
			s.get("/sim/v1/qps").has(allAsTheyWere)
			s.get("/v1/findings").has("items.*.code: [foreign_policies, foreign_policies]")

			release(s)
			s.get("/sim/v1/qps").has(onlyTheNewCap)
			s.get("/v1/findings").has("items: []")
		})
	}
}

func TestReplacingAtTheFirstWriteCoversHostsThatComeLater(t *testing.T) {
	s, reconnect := onAWrongDatabase(t)
	s.do("PUT /v1/policies/new?replace=true", capAOnOneHost)
	reconnect()
	s.await("/sim/v1/qps", onlyTheNewCap)
}

func TestADeletedHostThatReturnsWithADeletedPolicyIsNoStranger(t *testing.T) {
	s := start(t, twoTenantsOnTwoHosts)
	s.put("old", capAll)
	s.stopServer()
	hostsAddress := s.address
	s.address = new(atomic.Pointer[string])
	s.serve()
	s.do("DELETE /v1/hosts/h-2", "")
	s.do("DELETE /v1/policies/old", "")
	hostsAddress.Store(s.address.Load())
	s.await("/sim/v1/qps", "items.*.rate_kbps: [0, 0, 0, 0]")
}
