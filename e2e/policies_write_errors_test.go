package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

func TestOfTwoCreatesOfOneNameOneFails(t *testing.T) {
	s := start(t, "")
	const createOnly = "If-None-Match: *"
	var writers sync.WaitGroup
	statuses := make([]int, 8)
	for i := range statuses {
		writers.Go(func() {
			statuses[i] = s.send("PUT /v1/policies/p", fmt.Sprintf(`{"match_all": true, "rate": "%dGbps"}`, 1+i), createOnly).status
		})
	}
	writers.Wait()
	if text := fmt.Sprint(statuses); strings.Count(text, "201") != 1 || strings.Count(text, "412") != 7 {
		t.Fatalf("eight creates got %s", text)
	}
	s.storesNothing(func() {
		s.send("PUT /v1/policies/p?dry_run=true", capAll, createOnly).fails(412, "exists")
		s.send("POST /v1/policies/p/rollback", `{"revision": 1}`, createOnly).fails(412, "exists")
		p := wire.Policy{Spec: policy.Spec{Name: "p", MatchAll: true, Rate: "9Gbps"}}
		if _, err := client.New([]string{s.url}, s.token, nil).PutPolicy(t.Context(), p, client.Options{IfAbsent: true}); !client.Is(err, wire.PreconditionFailed) {
			t.Errorf("the client's create got %v, want 412", err)
		}
		s.send("PUT /v1/policies/q", capAll, `If-None-Match: "1"`).fails(400, "If-None-Match")
		s.send("PATCH /v1/policies/p", capAll, createOnly).fails(400, "If-None-Match")
		s.send("PUT "+dev, `{"driver": "mlx5"}`, createOnly).fails(400, "If-None-Match")
		s.send("POST /v1/apply", `{"policies": [{"name": "q", "match_all": true, "rate": "9Gbps"}]}`, createOnly).fails(400, "If-None-Match")
	})
	s.remove("p")
	s.send("POST /v1/policies/p/rollback", `{}`, createOnly).is(200)
}

func TestAProblemNamesItsField(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	s.put("p", capAll)
	const good = `{"name": "good", "qp_selector": "a=b", "rate": "1Gbps"}`
	for _, c := range []struct{ line, body, field string }{
		{"PUT /v1/policies/q", `{"match_all": true, "rate": "5GB"}`, "rate"},
		{"PUT /v1/policies/q", `{"rate": "1Gbps"}`, "device_selector"},
		{"PUT /v1/policies/q", `{"name": "r"}`, "name"},
		{"PUT /v1/policies/q?wait=5", capAll, "wait"},
		{"PUT /v1/policies/q?dryrun", capAll, "dryrun"},
		{"PATCH /v1/policies/p", `{"ttl": "soon"}`, "ttl"},
		{"POST /v1/apply", `{"policies": [` + good + `, {"name": "q", "qp_selector": "=", "rate": "1Gbps"}]}`, "policies[1].qp_selector"},
		{"POST /v1/apply", `{"policies": [` + good + `, ` + good + `]}`, "policies[1].name"},
		{"POST /v1/policies/p/rollback", `{"revision": 99}`, "revision"},
		{"GET /v1/qps?qp_selector=host%3Dh", "", "qp_selector"},
		{"PATCH /v1/hosts/h", `{"labels": {"a b": "c"}}`, "labels"},
		{"PUT /v1/hosts/lab/devices/d", `{"driver": "mlx5", "capabilities": {"rate_limit": {"supported": true}}}`, "capabilities.rate_limit.max_kbps"},
		{"POST /v1/tokens", `{"name": "a", "role": "root"}`, "role"},
		{"POST /v1/tokens", `{"name": "admin", "role": "viewer"}`, "name"},
		{"POST " + sim + dev + "/qps", `{"type": "RC", "traffic": {"rate": "1G"}}`, "traffic.rate"},
		{"GET /v1/policies/none", "", absent},
	} {
		s.send(c.line, c.body).has(fmt.Sprintf("status: 400..499, field: %q", c.field))
	}
}

func TestAnApplySkipsWhatHasLapsed(t *testing.T) {
	s := start(t, "")
	apply := func(fields, expiry string) *answer {
		return s.send("POST /v1/apply", `{"owner": "git", `+fields+`"policies": [{"name": "steady", "qp_selector": "a=b", "rate": "1Gbps"},
{"name": "window", "qp_selector": "a=c", "rate": "1Gbps", "expires_at": "`+expiry+`-01-01T00:00:00Z"}]}`)
	}
	apply("", "2020").is(200).has(`policies.*.name: [steady], plan.warnings.0: '~"window" is skipped'`)
	apply("", "2999").is(200).has("policies.*.name: [steady, window]")
	s.storesNothing(func() {
		apply("", "2020").is(200).has("deleted: [], plan.warnings.0: ~stays in force")
		s.send("PUT /v1/policies/window", `{"match_all": true, "rate": "1Gbps", "expires_at": "2020-01-01T00:00:00Z"}`).fails(400, "has passed")
	})
	apply(`"prune": true, `, "2020").is(200).has("deleted: [window]")
}
