package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"qpacer/e2e/await"
)

// transport is not the default one, whose connections every httptest server closes when it stops.
// It heeds "Expect: 100-continue", or a refusal could reset the connection while a large body is being sent.
var transport = &http.Transport{ExpectContinueTimeout: time.Minute}

// send makes a request such as "GET /v1/fleet", with headers such as "If-Match: 7". It checks the answer against the specification.
func (s *system) send(line, body string, headers ...string) *answer {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	base := s.url
	spec := controlSpec()
	if strings.HasPrefix(path, sim+"/") {
		base = s.simURL
		spec = simulatorSpec()
	}

	request, err := http.NewRequestWithContext(s.t.Context(), method, base+path, strings.NewReader(body))
	s.must(err)
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d sends
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}

	response, err := transport.RoundTrip(request)
	s.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.must(err)

	a := newAnswer(s.t, fmt.Sprintf("%.200s %.200s", line, body), response, text)
	if err := spec.check(response, text); err != nil {
		s.t.Errorf("%s\ndeparts from the specification: %.500v", a, err)
	}
	return a
}

// do makes a request that must succeed.
func (s *system) do(line, body string, headers ...string) *answer {
	s.t.Helper()
	a := s.send(line, body, headers...)
	if a.status >= http.StatusMultipleChoices {
		s.t.Fatalf("%s\nwant success", a)
	}
	return a
}

func (s *system) get(path string) *answer {
	s.t.Helper()
	return s.do("GET "+path, "")
}

// put stores a policy, and waits for the hosts.
func (s *system) put(name, body string) *answer {
	s.t.Helper()
	return s.do("PUT /v1/policies/"+name+wait, body)
}

// remove deletes a policy, and waits for the hosts.
func (s *system) remove(name string) {
	s.t.Helper()
	s.do("DELETE /v1/policies/"+name+wait, "").is(204)
}

// plan returns a policy's dry run.
func (s *system) plan(name, body string) *answer {
	s.t.Helper()
	return s.send("PUT /v1/policies/"+name+"?dry_run=true", body).is(200).field("plan")
}

func (s *system) fault(device, kind string) {
	s.t.Helper()
	s.send("POST "+sim+device+"/faults", `{"kind": "`+kind+`"}`).is(204)
}

// modify calls the verb as a QP's application, which must succeed.
func (s *system) modify(qp, body string) {
	s.t.Helper()
	s.do("POST "+sim+qp+"/modify", body).has(`errno: ""`)
}

// await polls until a path matches a pattern. It is for what no wait parameter covers.
func (s *system) await(path, pattern string) (a *answer) {
	s.t.Helper()
	await.Until(s.t, func() error {
		a = s.send("GET "+path, "")
		return a.match(pattern)
	})
	return a
}

// awaitReports returns once a bnxt_re or mlx5 device has sent so many more samples. It is how a test
// shows that something does not happen: each round plants a value that only a new sample can bring.
func (s *system) awaitReports(device string, samples int) {
	s.t.Helper()
	const counter = "ports.0.counters.out_of_buffer"
	for range samples {
		next := uint64(s.get(sim+device+"/counters").number(counter)) + 1
		s.setCounter(device, 1, "out_of_buffer", next)
		s.await(device+"/counters", fmt.Sprintf("%s: %d", counter, next))
	}
}

func (s *system) setCounter(device string, port int, name string, value uint64) {
	s.t.Helper()
	s.do("POST "+sim+device+"/faults", fmt.Sprintf(`{"kind": "set_counter", "port": %d, "name": %q, "value": %d}`, port, name, value))
}

// storesNothing fails if what the requests do changes what is stored.
func (s *system) storesNothing(requests func()) {
	s.t.Helper()
	stored := func() string {
		devices := s.get("/v1/devices")
		return fmt.Sprint(s.get("/v1/audit?limit=1").value, s.get("/v1/policies").at("items.*.revision"), s.get("/v1/hosts").at("items.*.labels"),
			devices.at("items.*.labels"), devices.at("items.*.capabilities"), s.get("/v1/tokens").value)
	}
	before := stored()
	requests()
	if after := stored(); after != before {
		s.t.Errorf("something was stored:\nbefore %s\n after %s", before, after)
	}
}
