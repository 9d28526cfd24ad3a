package e2e

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"qpacer/e2e/await"
)

// exampleFleet has the names that the specifications' examples use.
const exampleFleet = `hosts: [{name: gpu, count: 4, devices: [{name: bnxt_re0, model: bnxt-p7, qps: [{count: 20, type: RC}]}]},
	{name: old-1, devices: [{name: bnxt_re0, model: bnxt-p5, qps: [{count: 4, type: RC}]}]}, {name: cloud-1, devices: [{name: efa_0, model: efa}]}]`

// eachGuardedRoute visits the routes of both APIs that take a token, and checks that nothing gets stored.
func eachGuardedRoute(t *testing.T, visit func(s *system, route string, operation *openapi3.Operation, path, body string)) {
	t.Parallel()
	s := newSystem(t)
	s.interval = await.Patience // nothing here needs measurements
	s.simulate(exampleFleet)
	s.put("infer-cap", capAllPartially)
	before := s.get("/sim/v1/qps").body
	s.storesNothing(func() {
		for _, spec := range []*specification{controlSpec(), simulatorSpec()} {
			for _, route := range spec.routes() {
				if operation := spec.operations[route]; operation.Security != nil {
					line, body := spec.example(route)
					visit(s, route, operation, line, body)
				}
			}
		}
	})
	if s.get("/sim/v1/qps").body != before {
		t.Error("the simulator's QPs have changed")
	}
}

const capAllPartially = `{"match_all": true, "rate": "1Gbps", "allow_partial": true}`

func TestBadQueriesOnEveryRoute(t *testing.T) {
	cursor := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	wrong := map[string][]string{
		"limit":           {"0", "1001", "-1", "1.5", "99999999999999999999"},
		"cursor":          {"!", "abc", cursor("qps:\x00"), cursor("other:a"), cursor("audit:")},
		"wait":            {"30", "-1s", "301s", "99999999999h"},
		"dry_run":         {"maybe"},
		"status":          {"fine"},
		"code":            {"fine"},
		"device_selector": {"a in (", "type=RC", "a=b;c", strings.Repeat("a,", 2100) + "a"},
		"qp_selector":     {"=", "host=h", "type=TCP"},
		"by":              {"", "a b"},
		"initiator":       {"", "h", "a/b/c"},
		"requested":       {"15", "1025"},
	}
	eachGuardedRoute(t, func(s *system, _ string, operation *openapi3.Operation, line, body string) {
		s.send(line+"&dryrun=true", body).fails(400, "dryrun")
		s.send(line+"&x=%zz", body).fails(400, "query")
		line, example, _ := strings.Cut(line, "?")
		for _, parameter := range operation.Parameters {
			if name := parameter.Value.Name; parameter.Value.In == openapi3.ParameterInQuery {
				query, _ := url.ParseQuery(example)
				for _, value := range append([]string{"a\x00", "\xff"}, wrong[name]...) {
					query.Set(name, value)
					s.send(line+"?"+query.Encode(), body).fails(400, name)
				}
				query[name] = []string{"1", "1"}
				s.send(line+"?"+query.Encode(), body).fails(400, name)
			}
		}
	})
}

func TestCursorsWithTheRightListAndAWrongKey(t *testing.T) {
	s := start(t, mixedFleet)
	for path, list := range map[string]string{
		"/v1/audit?": "audit", "/v1/policies/p/revisions?": "revisions", "/v1/devices?": "devices", "/v1/qps?": "qps", "/v1/usage?by=a&": "usage",
	} {
		for _, key := range []string{"x", "-1", "99999999999999999999", "#4294967296"} {
			s.send("GET "+path+"cursor="+base64.RawURLEncoding.EncodeToString([]byte(list+":"+key)), "").fails(400, "cursor")
		}
	}
}

func TestBadNamesOnEveryRoute(t *testing.T) {
	eachGuardedRoute(t, func(s *system, route string, _ *openapi3.Operation, line, body string) {
		line, _, _ = strings.Cut(line, "?")
		for i, step := range strings.Split(route, "/") {
			if !strings.HasPrefix(step, "{") {
				continue
			}
			for _, name := range []string{"a%00", "%ff", "a%2Fb", "..", "%20", "-1", "%C3%A9", "'%3B--", strings.Repeat("9", 64)} {
				steps := strings.Split(line, "/")
				steps[i] = name
				if a := s.send(strings.Join(steps, "/"), body); strings.Contains(route, sim) && step != "{qpn}" {
					a.fails(404, strings.Trim(step, "{}"))
				} else {
					a.fails(400, strings.Trim(step, "{}"))
				}
			}
		}
	})
}

func TestBadBodiesOnEveryRoute(t *testing.T) {
	firstField := regexp.MustCompile(`^\{"(\w+)"`)
	eachGuardedRoute(t, func(s *system, route string, operation *openapi3.Operation, line, example string) {
		if operation.RequestBody == nil || strings.HasSuffix(route, "/import") {
			return
		}
		field := firstField.FindStringSubmatch(example)[1]
		for body, words := range map[string]string{
			"": "JSON object", "null": "JSON object", "[]": "JSON object", "rate=1Gbps": "JSON object", "{\n'a': 1}": "line 2", "{\"a\x00\": 1}": "line 1",
			"{\"\xff\": 1}": "UTF-8", example + example: "line 1", example[:len(example)-1]: "line 1",
			`{"surplus": 1,` + example[1:]:                     "surplus",
			`{"` + field + `": null,` + example[1:]:            "twice",
			`{"` + field + `": [1e999]}`:                       field,
			`{"` + strings.ToUpper(field) + `": null}`:         strings.ToUpper(field),
			`{"` + field + `": ` + strings.Repeat("[", 20_000): "line 1",
		} {
			s.send(line, body).fails(400, words)
		}
	})
}

func TestBadFields(t *testing.T) {
	s := start(t, oneDevice("model: bnxt-p7, qps: [{type: RC}]"))
	s.put("p", capAll)
	long := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	var labels []string
	for i := range 65 {
		labels = append(labels, fmt.Sprintf(`"k%d": "v"`, i))
	}
	policyFields := map[string][]string{
		"rate":                 {`"0Gbps"`, `"-1Gbps"`, `"1.5kbps"`, `"1e3Mbps"`, `"5GBps"`, `"5Tbps"`, `"` + strings.Repeat("9", 400) + `Gbps"`, `5`, `"5Gbps\u0000"`, `""`},
		"rate_kbps":            {`0`, `-1`, `1.5`, `"5"`, `18446744073709551615`, `18446744073709551616`, `1e400`},
		"priority":             {`2147483648`, `"1"`, `0.5`},
		"max_burst_bytes":      {`-1`, `4294967296`},
		"typical_packet_bytes": {`65536`},
		"description":          {`"a\u0000"`, long(2049), `{}`},
		"owner":                {`"\u0000"`, long(129)},
		"device_selector":      {`"rack in r1"`, `"type=RC"`, `"a=b\u0000,c=d"`, `{"rack": "r1"}`, long(4097)},
		"qp_selector":          {`"driver=mlx5"`, `"type=TCP"`, `"a==="`, `","`},
		"scope":                {`"host"`},
		"clamp":                {`"true"`, `1`},
		"ttl":                  {`"2"`, `"-1h"`, `"0s"`, `"1y"`, `"9999999h"`, `7200`},
		"expires_at":           {`"tomorrow"`, `"1901-01-01T00:00:00Z"`, `"2999-01-01"`, `"9999-12-31T23:59:59-12:00"`, `1`},
	}
	badLabels := []string{`{"a b": "c"}`, `{"a": "b c"}`, `{"a": "\u0000"}`, `{"": "a"}`, `{"host": "h"}`, `{"a": 1}`, `["a"]`, `{"a": ` + long(64) + `}`, "{" + strings.Join(labels, ",") + "}"}
	s.storesNothing(func() {
		for field, values := range policyFields {
			for _, value := range values {
				pair := fmt.Sprintf(`"%s": %s`, field, value)
				s.send("PATCH /v1/policies/p", "{"+pair+"}").fails(400, field)
				if !strings.HasPrefix(field, "rate") {
					pair += `, "rate": "1Gbps"`
				}
				s.send("PUT /v1/policies/q", `{"match_all": true, `+pair+"}").fails(400, field)
				s.send("POST /v1/apply", `{"policies": [{"name": "ok", "qp_selector": "a=b", "rate": "1Gbps"}, {"name": "q", "match_all": true, `+pair+"}]}").fails(400, "policies[1]", field)
			}
		}
		for _, value := range badLabels {
			s.send("PATCH /v1/hosts/h", `{"labels": `+value+`}`).fails(400, "labels")
			s.send("PATCH "+dev, `{"labels": `+value+`}`).fails(400, "labels")
			s.send("PUT /v1/hosts/lab/devices/d", `{"driver": "mlx5", "labels": `+value+`}`).fails(400, "labels")
			s.send("POST "+sim+dev+"/qps", `{"type": "RC", "labels": `+value+`}`).fails(400, "labels")
		}
		s.send("PUT /v1/policies/q", `{"rate": "1Gbps", "qp_selecter": "tenant=a"}`).fails(400, "qp_selecter", "qp_selector")
		for _, bytesOrNoUnit := range []string{"1M", "1MB/s", "1000"} {
			s.send("PUT /v1/policies/q", `{"match_all": true, "rate": "`+bytesOrNoUnit+`"}`).fails(400, "rate", `"500Mbps"`)
		}
		const declare = "PUT /v1/hosts/lab/devices/d"
		for _, c := range []struct{ line, body, field string }{
			{"PUT /v1/policies/q", `{"rate": "1Gbps"}`, "match_all"},
			{"PUT /v1/policies/q", `{"rate": "1Gbps", "qp_selector": " "}`, "match_all"},
			{"PUT /v1/policies/q", `{"match_all": true}`, "rate"},
			{"PUT /v1/policies/q", `{"match_all": true, "rate": "1Gbps", "rate_kbps": 1024}`, "rate_kbps"},
			{"PUT /v1/policies/q", `{"match_all": true, "rate": "unlimited", "scope": "fleet"}`, "scope"},
			{"PUT /v1/policies/q", `{"match_all": true, "rate": "1Gbps", "name": "r"}`, "name"},
			{"PUT /v1/policies/q", `{"match_all": true, "rate": "1Gbps", "ttl": "1h", "expires_at": "2999-01-01T00:00:00Z"}`, "ttl"},
			{"POST /v1/apply", `{"policies": [null]}`, "name"},
			{"POST /v1/apply", `{"owner": "\u0000", "policies": [{"name": "q", "match_all": true, "rate": "1Gbps"}]}`, "owner"},
			{"POST /v1/policies/p/rollback", `{"revision": 9223372036854775808}`, "revision"},
			{"PATCH /v1/hosts/h", `{}`, "labels"},
			{declare, `{}`, "driver"},
			{declare, `{"driver": "mlx5", "host": "other"}`, "host"},
			{declare, `{"driver": "mlx5", "firmware": "\u0000"}`, "firmware"},
			{declare, `{"driver": "mlx5", "node_guid": "1"}`, "node_guid"},
			{declare, `{"driver": "mlx5", "capabilities": {"max_qp_wr": -1}}`, "capabilities.max_qp_wr"},
			{declare, `{"driver": "mlx5", "capabilities": {"rate_limit": {"supported": true, "min_kbps": 9, "max_kbps": 1}}}`, "min_kbps"},
			{declare, `{"driver": "mlx5", "capabilities": {"rate_limit": {"supported": true, "max_kbps": 4294967296}}}`, "max_kbps"},
			{declare, `{"driver": "mlx5", "capabilities": {"rate_limit": {"supported": true, "max_kbps": 1, "qp_types": ["TCP"]}}}`, "qp_types"},
			{"POST /v1/tokens", `{"name": "a\u0000", "role": "viewer"}`, "name"},
			{"POST /v1/tokens", `{"name": "a", "role": "root"}`, "role"},
			{"POST /v1/tokens", `{"name": "a", "role": "agent", "hosts": ` + long(129) + `}`, "hosts"},
			{"POST /v1/tokens", `{"name": "a", "role": "agent", "hosts": "` + strings.Repeat("a,", 2048) + `a"}`, "4096"},
			{"PUT /v1/policies/q", `{"match_all": true, "rate": "1000001Tbps", "scope": "fleet"}`, "rate"},
			{"POST /v1/hosts/lab/import", "hca_id: d\n" + long(1<<20), "line"},
			{"POST /v1/tokens", `{"name": "a", "role": "agent"}`, "hosts"},
			{"POST /v1/tokens", `{"name": "a", "role": "agent", "hosts": "gpu-["}`, "hosts"},
			{"POST /v1/tokens", `{"name": "a", "role": "viewer", "hosts": "*"}`, "hosts"},
			{"POST " + sim + dev + "/qps", `{"type": "RC", "count": 2}`, "count"},
			{"POST " + sim + dev + "/qps", `{"type": "SRD"}`, "type"},
			{"PATCH " + sim + dev + "/qps/2", `{"traffic": {"rate": "1G"}}`, "rate"},
			{"POST " + sim + dev + "/qps/2/modify", `{"state": "UP"}`, "state"},
			{"POST " + sim + dev + "/faults", `{"kind": "fire"}`, "kind"},
		} {
			s.send(c.line, c.body).fails(400, c.field)
		}
	})
}

func TestOddPathsAndMethods(t *testing.T) {
	s := start(t, mixedFleet)
	s.storesNothing(func() {
		for _, path := range []string{"/v1", "/v2/policies", "/v1//policies", "/V1/policies", "/v1/%00", "/v1/hosts/gpu-1/devices", "/sim/v1/nothing"} {
			s.send("GET "+path, "").fails(404, "no route")
		}
		for _, path := range []string{"/v1/policies/", "/v1/hosts/gpu-1/", "/sim/v1/qps/"} {
			s.send("GET "+path, "").fails(404, "slash")
		}
		s.send("PUT /v1/policies/", capAll).fails(404)
		for line, allowed := range map[string]string{
			"POST /v1/policies": "GET, HEAD", "OPTIONS /v1/policies/p": "GET, HEAD, PUT, PATCH, DELETE", "GET /v1/apply": "POST",
			"BREW /v1/fleet": "GET, HEAD", "PUT " + sim + gpu1 + "/faults": "POST, DELETE",
		} {
			if got := s.send(line, "").fails(405, allowed).header.Get("Allow"); got != allowed {
				t.Errorf("%s allows %q, want %q", line, got, allowed)
			}
		}
	})
	for _, path := range []string{"/healthz", "/readyz", "/v1/fleet", "/metrics", "/sim/v1/devices"} {
		s.send("HEAD "+path, "").is(200)
	}
	s.as("").send("HEAD /v1/fleet", "").is(401)
	for path, missing := range map[string]string{"/v1/hosts/none/devices/d/qps": "host", "/v1/hosts/gpu-1/devices/none/counters": "device", gpu1 + "/qps/4294967295/explain": "QP"} {
		s.send("GET "+path, "").fails(404, "no "+missing)
	}
}
