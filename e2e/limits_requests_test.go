package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"qpacer/agent"
	"qpacer/e2e/await"
)

func TestALargeBodyIsRefusedBeforeItIsSent(t *testing.T) {
	eachGuardedRoute(t, func(s *system, route string, operation *openapi3.Operation, line, _ string) {
		if operation.RequestBody == nil {
			return
		}
		mib := max(1, map[string]int{"POST /v1/apply": 16, "POST /v1/hosts/{host}/import": 32}[route])
		base := s.url
		if strings.Contains(route, sim) {
			base = s.simURL
		}
		conn, err := net.Dial("tcp", strings.TrimPrefix(base, "http://"))
		s.must(err)
		defer conn.Close()
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: qpacer\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", line, s.token, mib<<20+1)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		s.must(err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusRequestEntityTooLarge {
			t.Errorf("%s with over %d MiB: %s", route, mib, response.Status)
		}
	})
}

func TestWhatIsAtALimitWorks(t *testing.T) {
	s := start(t, "")
	body := fmt.Sprintf(`{"rate": "4294967295kbps", "description": %q, "qp_selector": %q}`, strings.Repeat("x", 2048), strings.Repeat("a,", 2047)+"bb")
	body += strings.Repeat(" ", 1<<20-len(body))
	s.send("PUT /v1/policies/"+strings.Repeat("n", 63)+"?wait=5m", body).is(201)
	s.send("PUT /v1/policies/p", body+" ", "Expect: 100-continue").fails(413, "1 MiB")
}

func TestTooManyPoliciesOrDevices(t *testing.T) {
	s := start(t, "")
	s.send("POST /v1/apply", `{"policies": [`+strings.Repeat("{},", 10_000)+`{}]}`).fails(400, "policies", "10000")
	var devices strings.Builder
	for i := range 256 {
		fmt.Fprintf(&devices, "hca_id: d%d\n\tfw_ver: 1\n", i)
	}
	s.do("POST /v1/hosts/h/import", devices.String())
	s.send("PUT "+dev, `{"driver": "mlx5"}`).fails(400, "256")
	s.get("/v1/devices").has("items.len: 100")
}

func TestFailedSignInsAreLimited(t *testing.T) {
	s := start(t, "")
	for range 30 {
		s.as("wrong").send("GET /v1/fleet", "").is(401)
	}
	// The window slides, so one that begins during the test admits a few more.
	var a *answer
	await.Until(s.t, func() error { a = s.as("wrong").send("GET /v1/fleet", ""); return a.match("code: rate_limited") })
	if a.header.Get("Retry-After") == "" {
		t.Errorf("%s has no Retry-After", a)
	}
	s.get("/v1/fleet")
}

func TestWaitersAreLimited(t *testing.T) {
	s := start(t, "")
	s.connectSilentHost("mute")
	s.do("PUT /v1/policies/p", capAll)
	ctx, hangUp := context.WithCancel(t.Context())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer hangUp()
	for range 1000 {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/v1/policies/p?wait=5m", nil)
		s.must(err)
		request.Header.Set("Authorization", "Bearer "+s.token)
		waiters.Go(func() {
			for ctx.Err() == nil { // the test's own request may take this one's place for a moment
				if response, err := transport.RoundTrip(request); err == nil {
					response.Body.Close()
				}
			}
		})
	}
	s.await("/v1/policies/p?wait=1ns", "code: rate_limited, detail: ~1000")
	s.storesNothing(func() { s.send("PUT /v1/policies/q?wait=1s", capAll).fails(429, "wait") })
	hangUp()
	s.await("/v1/policies/p?wait=1ns", "name: p")
}

// It is not parallel, as it would starve the other tests under the race detector.
func TestADeviceWith131072QPs(t *testing.T) {
	s := newSystem(t)
	s.interval = agent.DefaultReportInterval
	s.simulate(oneDevice("model: bnxt-p7, rate_limit: {slots: 131072}, qps: [{count: 131071, type: RC}, {type: RC, labels: {last: yes}}]"))
	s.put("p", capAll).has("plan.qps.enforced: 131072")
	s.await("/v1/policies/p", "status: {state: enforced, qps.enforced: 131072}")
	s.get("/v1/qps?limit=1000").has("items.len: 1000, items.999.qpn: 1001")
	s.get("/v1/qps?qp_selector=last").has("items: [{qpn: 131073, shaper.applied_kbps: 1000000}]")
	s.get(sim + dev + "/qps/131073").has("rate_kbps: 1000000")
}
