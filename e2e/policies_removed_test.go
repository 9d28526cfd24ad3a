package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestARestoredPolicyGetsItsWholeLifetime(t *testing.T) {
	s := start(t, "")
	s.put("cap", `{"qp_selector": "tenant=a", "rate": "1Gbps", "ttl": "2h"}`)
	s.do("PATCH /v1/policies/cap", `{"rate": "2Gbps"}`)
	s.remove("cap")
	// It was made three days ago, and edited five minutes before it would have ended.
	s.alterDatabase(`UPDATE policy_revisions SET spec = spec || jsonb_build_object('expires_at', now() - interval '70 h'),
		created_at = now() - CASE revision WHEN (SELECT min(revision) FROM policy_revisions) THEN interval '72 h' ELSE interval '70 h 5 min' END`)
	expiry, err := time.Parse(time.RFC3339, s.do("POST /v1/policies/cap/rollback", "{}").has("rate: 2Gbps").text("expires_at"))
	s.must(err)
	if life := time.Until(expiry); life < 110*time.Minute || life > 2*time.Hour {
		t.Errorf("it has %v to live, want 2h", life)
	}
}

func TestATenantLearnsWhatHeldItBackAfterThatIsGone(t *testing.T) {
	s := start(t, tenantsFleet)
	vision := s.newTenant("vision")
	s.put("noisy", `{"qp_selector": "tenant=vision", "rate": "1Gbps", "priority": 7}`)
	vision.await("/v1/history?by=policy", "items: [{value: noisy, terms: {rate: 1Gbps, scope: qp, priority: 7, ended: absent}}]")
	s.do("PATCH /v1/policies/noisy", `{"ttl": "1ms"}`)
	vision.await("/v1/history?by=policy", "items.0.terms: {rate: 1Gbps, expired: true, ended: ~Z}")

	// The name is used again an hour later, for others.
	s.put("noisy", `{"qp_selector": "tenant=rival,type=RC", "rate": "3Gbps"}`)
	s.alterDatabase(`UPDATE policy_revisions SET created_at = now() + interval '1 h' WHERE revision = (SELECT max(revision) FROM policy_revisions)`)
	vision.get("/v1/history?by=policy").has("items.0.terms: {rate: 1Gbps, expired: true}")
}

func TestARemovedPolicyIsListedWhileItIsHeld(t *testing.T) {
	s := start(t, tenantsFleet)
	vision := s.newTenant("vision")
	s.put("lifted", `{"qp_selector": "tenant=vision", "rate": "2Gbps"}`)
	s.remove("lifted")
	s.put("cap", `{"qp_selector": "type=RC", "rate": "1Gbps", "owner": "git"}`)
	vision.put("own", `{"match_all": true, "rate": "500Mbps"}`)
	s.powerOff()
	s.do("DELETE /v1/policies/cap", "")
	vision.do("DELETE /v1/policies/own", "")

	first := s.get("/v1/policies?held=true&limit=1").has("items: [{name: cap, rate: 1Gbps, deleted: {held_by: 2, actor: admin}}]")
	s.get("/v1/policies?held=true&cursor=" + first.text("next")).has("items.*.name: ['vision:own']")
	s.get("/v1/policies?held=true&owner=git").has("items.*.name: [cap]")
	s.get("/v1/policies?deleted=true").has("items.1: {name: cap, deleted.held_by: 2}, items.2: {name: lifted, deleted.held_by: 0}")
	vision.get("/v1/policies?held=true").has("items.*.name: ['vision:own']")
}

func TestAFilterThatNamesNothingSaysSo(t *testing.T) {
	s := start(t, tenantsFleet)
	s.put("cap", `{"qp_selector": "tenant=vision", "rate": "1Gbps"}`)
	s.do("PATCH /v1/hosts/h", `{"labels": {"rack": "r1"}}`)
	s.await("/v1/history?tenant=vision", "items.len: 1")
	for query, note := range map[string]string{
		"qps?qp_selector=rack=r1":                    "move it to the device selector",
		"qps?device_selector=tenant=vision":          "move it to the QP selector",
		"devices?device_selector=tenant=vision":      "move it to the QP selector",
		"qps?qp_selector=h/d":                        "names a host or a device",
		"qps?qp_selector=!spare,tennant=vision":      `no QP has a label "tennant"`,
		"usage?by=host&qp_selector=tenant=visoin":    "its values are rival, vision",
		"devices?device_selector=rack=r2":            "its values are r1",
		"devices?device_selector=h/rival-card":       `host "h" has no device "rival-card"`,
		"qps?policy=kap":                             `no policy "kap"`,
		"usage?by=rak":                               `has a label "rak"`,
		"findings?host=g":                            `no host "g"`,
		"events?host=h/e":                            `no device "e"`,
		"events?policy=kap":                          `never been a policy "kap"`,
		"history?tenant=visoin":                      `tenant "visoin"`,
		"history?policy=kap":                         "policy of that name",
		"qps?qp_selector=tenant=vision,type=SRD":     "absent",
		"history?tenant=vision&to=2020-01-01T00:00Z": "absent",
		"findings?host=h/d":                          "absent",
	} {
		if got := s.get("/v1/" + query).text("note"); !strings.Contains(got, note) {
			t.Errorf("%s has the note %q, want %q", query, got, note)
		}
	}
	s.get("/v1/qps?device_selector=h/d").has("items.len: 4")

	// A tenant cannot tell what exists elsewhere from what does not exist.
	vision := s.newTenant("vision")
	for real, invented := range map[string]string{"qp_selector=tenant=rival": "qp_selector=tenant=nobody", "device_selector=host=rival-host": "device_selector=host=nobody", "device_selector=rival-host": "device_selector=nobody"} {
		told := strings.ReplaceAll(vision.get("/v1/qps?"+real).text("note"), "rival-host", "nobody")
		if other := vision.get("/v1/qps?" + invented).text("note"); told != other || strings.Contains(told, "rival") {
			t.Errorf("%s: a tenant is told %q, and of nobody %q", real, told, other)
		}
	}
}

func TestFindingsAndEventsTakeADevicesName(t *testing.T) {
	s := start(t, tenantsFleet)
	// A reset is a finding only on a card that had limits.
	s.put("p", `{"device_selector": "device=rival-card", "rate": "1Gbps"}`).has("status.state: enforced")
	s.fault("/v1/hosts/rival-host/devices/rival-card", "firmware_reset")
	s.await("/v1/findings?host=rival-host/rival-card", "items.0.device: rival-card")
	s.await("/v1/events?host=rival-host/rival-card", "items.0.device: rival-card")
	s.get("/v1/findings?host=rival-host/rival-efa").has("items: []")
	s.get("/v1/events?host=rival-host/rival-efa").has("items: []")
	s.powerOff()
	s.await("/v1/findings?host=rival-host/rival-efa", "items: [{code: host_disconnected}]")
}
