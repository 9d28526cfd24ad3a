package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"qpacer/e2e/await"
)

func TestSpellingsOfARate(t *testing.T) {
	s := start(t, "")
	for _, rate := range []string{
		`"rate": "2.5Gbps"`, `"rate": "2500 Mbps"`, `"rate": "2.5gbps"`, `"rate": "2.5 Gbit/s"`, `"rate": "2.5Gb/s"`, `"rate": "0.0025Tbps"`,
		`"rate_kbps": 2500000`, `"rate": "2.5Gbps", "rate_kbps": 2500000`,
	} {
		s.put("p", "\uFEFF{\"match_all\": true,\r\n"+rate+"}\r\n").has("rate: 2.5Gbps, rate_kbps: 2500000, revision: 1")
	}
}

func TestAnAnswerCanBeSentBack(t *testing.T) {
	s := start(t, mixedFleet)
	for name, body := range map[string]string{
		"cap":    `{"qp_selector": "tenant=video", "rate": "1Gbps", "max_burst_bytes": 9000, "ttl": "2h", "description": "<b>\"é\"</b>\n"}`,
		"free":   `{"qp_selector": "tenant=b", "rate": "unlimited", "priority": 3}`,
		"budget": `{"device_selector": "rack in (r1)", "rate": "10Gbps", "scope": "fleet"}`,
	} {
		written := s.put(name, body)
		path := "/v1/policies/" + name
		s.storesNothing(func() {
			s.put(name, written.body).is(200)
			s.put(name, s.get(path).body).is(200)
			s.do("PATCH "+path, s.get(path).body)
			s.do("POST /v1/apply", `{"policies": `+s.get("/v1/policies").field("items").body+`}`)
		})
	}
	const declared = "/v1/hosts/lab/devices/d"
	s.do("PUT "+declared, `{"driver": "bnxt_re", "labels": {"k": "v"}, "capabilities": `+s.get(gpu1).field("capabilities").body+`}`)
	s.storesNothing(func() { s.do("PUT "+declared, s.get(declared).body).is(200) })
}

func TestPatch(t *testing.T) {
	s := start(t, "")
	s.put("p", `{"device_selector": "driver=bnxt_re", "qp_selector": "tenant=a", "rate": "5Gbps", "description": "why"}`)
	s.do("PATCH /v1/policies/p", `{"priority": 7}`)
	s.get("/v1/policies/p").has(`priority: 7, rate: 5Gbps, rate_kbps: 5000000, device_selector: driver=bnxt_re, qp_selector: tenant=a`)
	for _, step := range []struct{ patch, want string }{
		{`{"rate": "1Gbps"}`, "rate_kbps: 1000000, description: why, revision: 3"},
		{`{"rate_kbps": 2000}`, "rate: 2Mbps"},
		{`{"description": null, "priority": null}`, `description: "", priority: 0, rate: 2Mbps`},
		{`{"rate": "unlimited"}`, "rate: unlimited, rate_kbps: 0"},
		{`{"ttl": "1h"}`, "expires_at: ~Z, rate: unlimited"},
		{`{"ttl": "2h"}`, "expires_at: ~Z, revision: 8"},
		{`{"expires_at": null}`, "expires_at: null, revision: 9"},
		{`{}`, "qp_selector: tenant=a, revision: 9"},
	} {
		s.do("PATCH /v1/policies/p", step.patch, "Content-Type: application/merge-patch+json").is(200).has(step.want)
	}
	s.storesNothing(func() {
		s.send("PATCH /v1/policies/p", `{"device_selector": null, "qp_selector": null}`).fails(400, "match_all")
		s.send("PATCH /v1/policies/p", `{"rate": null}`).fails(400, "rate")
		s.send("PATCH /v1/policies/p", `{"name": "q"}`).fails(400, "name")
		s.send("PATCH /v1/policies/q", capAll).fails(404, `"q"`)
	})
}

func TestIfMatch(t *testing.T) {
	s := start(t, "")
	old := s.put("p", capAll).header.Get("ETag")
	s.do("PATCH /v1/policies/p", `{"priority": 1}`, "If-Match: "+old)
	tag := s.get("/v1/policies/p").header.Get("ETag")
	if old != `"1"` || tag != `"2"` {
		t.Fatalf("the ETags are %s and %s", old, tag)
	}
	s.storesNothing(func() {
		for line, body := range map[string]string{
			"PUT /v1/policies/p": capAll, "PUT /v1/policies/p?dry_run=true": capAll, "PATCH /v1/policies/p": `{"priority": 9}`,
			"DELETE /v1/policies/p": "", "POST /v1/policies/p/rollback": `{"revision": 1}`, "PUT /v1/policies/new": capAll,
		} {
			s.send(line, body, "If-Match: "+old).fails(412, "If-Match")
		}
		// A condition that was passed over would let a write through that its author meant to guard.
		s.send("POST /v1/apply", `{"policies": [{"name": "p", "match_all": true, "rate": "9Gbps"}]}`, "If-Match: "+tag).fails(400, "If-Match")
		s.send("PUT "+dev, `{"driver": "mlx5"}`, "If-Match: "+tag).fails(400, "If-Match")
	})
	s.do("GET /v1/policies/p", "", "If-None-Match: "+tag).is(200) // the status moves while the revision stays

	var writers sync.WaitGroup
	statuses := make([]int, 8)
	for i := range statuses {
		writers.Go(func() {
			statuses[i] = s.send("PATCH /v1/policies/p", fmt.Sprintf(`{"priority": %d}`, 10+i), "If-Match: "+tag).status
		})
	}
	writers.Wait()
	if text := fmt.Sprint(statuses); strings.Count(text, "200") != 1 || strings.Count(text, "412") != 7 {
		t.Errorf("writers with one ETag got %s", text)
	}
	s.do("DELETE /v1/policies/p", "", "If-Match: *").is(204)
}

func TestADryRunStoresNothing(t *testing.T) {
	s := start(t, mixedFleet)
	s.put("a", capTenantA)
	s.do("PATCH /v1/policies/a"+wait, `{"rate": "4Gbps"}`)
	s.storesNothing(func() {
		for _, c := range []struct{ line, body, plan string }{
			{"PUT /v1/policies/b", `{"qp_selector": "tenant=b", "rate": "1Gbps"}`, "accepted: true, qps.enforced: 2, changes: {lowered: 2, raised: 0, lifted: 0}"},
			{"PUT /v1/policies/all", capAll, "accepted: false, qps: {enforced: 8, unsupported: 2}"},
			{"PATCH /v1/policies/a", `{"rate": "1Gbps"}`, "changes: {lowered: 4, raised: 0, lifted: 0}"},
			{"POST /v1/policies/a/rollback", `{"revision": 1}`, "changes: {lowered: 0, raised: 4, lifted: 0}"},
			{"DELETE /v1/policies/a", "", "changes: {lowered: 0, raised: 0, lifted: 4}"},
			{"POST /v1/apply", `{"policies": [{"name": "v", "qp_selector": "tenant=video", "rate": "1Gbps"}]}`, "changes.lowered: 2"},
		} {
			for _, query := range []string{"?dry_run=true", "?dry_run", "?dry_run=1&wait=1m"} {
				s.send(c.line+query, c.body).is(200).field("plan").has(c.plan)
			}
		}
	})
	s.get(sim + gpu1 + "/qps").has("items.*.modifies: [2, 2, 0]")
}

func TestAPlansWarnings(t *testing.T) {
	s := start(t, `hosts: [{name: h, devices: [
		{name: d, model: bnxt-p7, link_kbps: 100000000, qps: [{type: RC, labels: {n: writer}}, {type: RC, labels: {n: reader}, traffic: {op: read, rate: 5Gbps}}]},
		{name: fast, model: bnxt-p7, qps: [{type: RC, labels: {n: fast}}]}]}]`)
	s.put("w", `{"qp_selector": "n=writer", "rate": "1Gbps"}`).has("plan.warnings: []")
	s.plan("over", `{"qp_selector": "n=writer", "rate": "2Gbps", "priority": 1}`).has("changes.raised: 1, warnings: [~raises the limit of 1 QP]")
	s.plan("under", `{"qp_selector": "n=writer", "rate": "2Gbps"}`).has("qps.overridden: 1, warnings: [~wins no QP]")
	s.plan("typo", `{"qp_selector": "n=writre", "rate": "2Gbps"}`).has("accepted: true, warnings: [~matches no QP, ~its values are fast]")

	s.await(dev+"/qps/3", "rx_kbps: 1..")
	await.Until(s.t, func() error { // a rate shows before the rest of its report is stored
		return s.plan("r", `{"qp_selector": "n=reader", "rate": "1Gbps"}`).match("warnings: [~limit the responder]")
	})

	s.put("f", `{"qp_selector": "n=fast", "rate": "1Gbps"}`).has("warnings: [~cannot be fully lifted]")
	s.do("DELETE /v1/policies/f?dry_run=true", "").has("deleted: [f], plan.warnings: [~cannot be fully lifted]")
}

func TestApplyAndPrune(t *testing.T) {
	s := start(t, mixedFleet)
	const (
		b     = `{"name": "b", "qp_selector": "tenant=b", "rate": "1Gbps"}`
		video = `{"name": "video", "qp_selector": "tenant=video", "rate": "2Gbps"}`
	)
	apply := func(fields string, policies ...string) *answer {
		return s.send("POST /v1/apply"+wait, `{`+fields+`"policies": [`+strings.Join(policies, ",")+`]}`)
	}
	s.put("emergency", `{"qp_selector": "tenant=x", "rate": "1Gbps", "owner": "oncall"}`)
	s.put("unowned", capTenantA)
	apply(`"owner": "git",`, b, video).is(200).has("policies: [{name: b, owner: git, status.state: enforced}, {name: video, status.state: enforced}], deleted: [], plan.qps.enforced: 4")
	s.get("/v1/policies?owner=git").has("items.*.name: [b, video]")

	s.storesNothing(func() {
		const fresh, prune = `{"name": "fresh", "qp_selector": "tenant=y", "rate": "1Gbps"}`, `"owner": "git", "prune": true,`
		apply(prune, b, video).is(200)
		apply(prune, fresh, `{"name": "bad", "match_all": true, "rate": "1G"}`).fails(400, "policies[1]", "rate")
		apply(prune, fresh, `{"name": "all", "match_all": true, "rate": "1Gbps"}`).fails(422, `"all"`).has("plan.accepted: false")
		apply(prune, fresh, `{"name": "emergency", "match_all": true, "rate": "unlimited"}`).fails(409, "oncall")
		apply(prune, fresh, fresh).fails(400, "twice")
		apply(prune).fails(400, "policies")
		apply(`"prune": true,`, fresh).fails(400, "owner")
	})

	apply(`"owner": "git", "prune": true,`, b).is(200).has("deleted: [video], plan.changes.lifted: 2")
	s.get("/v1/policies").has("items.*.name: [b, emergency, unowned]")
	s.get(sim + mlx5 + "/qps/3").has("rate_kbps: 0")
}

func TestRevisionsAndRollback(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	const rollback = "POST /v1/policies/p/rollback" + wait
	s.put("p", capAll)
	s.send(rollback, `{}`).fails(404, "no earlier revision")
	s.put("p", `{"match_all": true, "rate": "2Gbps"}`)
	s.put("other", `{"qp_selector": "a=b", "rate": "3Gbps"}`).has("revision: 3")
	s.do(rollback, `{"revision": 1}`).has("revision: 4, rate: 1Gbps, status.state: enforced")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")
	for _, revision := range []string{"3", "0", "-1", "9223372036854775807"} {
		s.send(rollback, `{"revision": `+revision+`}`).fails(404, "revision")
	}

	s.remove("p")
	s.send("GET /v1/policies/p", "").fails(404)
	s.send("DELETE /v1/policies/p", "").fails(404)
	s.get("/v1/policies/p/revisions").has("items: [{revision: 4, rate: 1Gbps, actor: admin}, {revision: 2, rate: 2Gbps}, {revision: 1}]")
	s.do(rollback, `{"revision": 2}`).has("revision: 6, rate: 2Gbps, status.state: enforced")
	s.get(sim + dev + "/qps/2").has("rate_kbps: 2000000")
	s.do(rollback, `{}`).has("rate: 1Gbps")
	s.send("GET /v1/policies/never/revisions", "").fails(404)
}

func TestAPolicyExpires(t *testing.T) {
	s := start(t, oneDevice("model: mlx5-cx7, qps: [{type: RAW_PACKET}]"))
	asked := time.Now()
	expiry, err := time.Parse(time.RFC3339, s.put("p", `{"match_all": true, "rate": "1Gbps", "ttl": "2h"}`).text("expires_at"))
	if life := expiry.Sub(asked); err != nil || (life-2*time.Hour).Abs() > await.Patience {
		t.Errorf("ttl gave a life of %s: %v", life, err)
	}
	s.get(sim + dev + "/qps/2").has("rate_kbps: 1000000")
	s.do("PATCH /v1/policies/p", `{"ttl": "200ms"}`)
	s.await("/v1/policies/p", "code: not_found")
	s.await(sim+dev+"/qps/2", "rate_kbps: 0")
	s.get("/v1/audit").has("items.0: {action: policy.expire, actor: qpacer, resource: policies/p, before.rate: 1Gbps, after: null}")
}

func TestExplain(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC, "+flooding+"}]"))
	const explain = dev + "/qps/2/explain"
	s.await(explain, "qp.tx_kbps: 1..").has("policies: [], held_back_by: nothing, message: ~no limit")
	s.put("urgent", `{"match_all": true, "rate": "2Gbps", "priority": 5}`)
	s.put("wide", `{"match_all": true, "rate": "3Gbps", "priority": 5}`)
	s.put("base", capAll)
	s.put("elsewhere", `{"qp_selector": "a=b", "rate": "1Gbps"}`)
	s.await(explain, "qp.tx_kbps: 1980000..2020000").has(`held_back_by: own_shaper, message: ~urgent, policies: [
		{policy: urgent, won: true, status: enforced, why: ~lowest rate},
		{policy: wide, won: false, status: overridden, why: ~lower rate},
		{policy: base, won: false, why: ~higher priority}]`)
}

func TestWaitEndsWhenItsTimeIsUp(t *testing.T) {
	s := start(t, "")
	s.connectSilentHost("mute")
	s.send("PUT /v1/policies/p?wait=50ms", capAll).is(201).has("status: {state: converging, hosts: {waiting: 1, acknowledged: 0}}")
	s.get("/v1/policies/p?wait=50ms").has("status.state: converging")
	s.send("DELETE /v1/policies/p?wait=50ms", "").is(204)
}
