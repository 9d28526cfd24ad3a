package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/httpx"
	"qpacer/internal/plumbing/postgres/postgrestest"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for reports, so more can run than there are cores. -parallel overrides this.
	_ = flag.Set("test.parallel", "6")
	os.Exit(postgrestest.Main(m))
}

const (
	adminToken     = testrig.AdminToken
	reportInterval = 200 * time.Millisecond
	// wait makes a request wait until the hosts have confirmed its write.
	wait = "?wait=1m"
)

// mixedFleet is idle. A device's QPs are numbered from 2.
const mixedFleet = `
hosts:
  - name: gpu
    count: 2
    labels: {rack: r1}
    devices:
      - {name: bnxt_re0, model: bnxt-p7, qps: [{count: 2, type: RC, labels: {tenant: a}}, {type: RC, labels: {tenant: b}}]}
  - name: store
    labels: {rack: r2}
    devices:
      - {name: mlx5_0, model: mlx5-cx6dx, qps: [{type: RC, labels: {tenant: a}}, {count: 2, type: RAW_PACKET, labels: {tenant: video}}]}
  - name: cloud
    devices:
      - {name: efa_0, model: efa, qps: [{type: SRD, labels: {tenant: a}}]}
`

// Devices of mixedFleet, and that of oneDevice. With sim in front, a path is the simulator's.
const (
	sim   = "/sim"
	gpu1  = "/v1/hosts/gpu-1/devices/bnxt_re0"
	mlx5  = "/v1/hosts/store/devices/mlx5_0"
	cloud = "/v1/hosts/cloud/devices/efa_0"
	dev   = "/v1/hosts/h/devices/d"
)

func oneDevice(keys string) string { return "hosts: [{name: h, devices: [{name: d, " + keys + "}]}]" }

// pacers are the drivers that limit QPs, each as a model and a QP type that it limits.
var pacers = map[string]string{"bnxt-p7": "RC", "mlx5-cx6dx": "RAW_PACKET"}

// onEachPacer runs a test on one device of each of pacers, with one QP that has the given keys.
func onEachPacer(t *testing.T, qpKeys string, test func(*system)) {
	t.Parallel()
	for model, qpType := range pacers {
		t.Run(model, func(t *testing.T) {
			test(start(t, oneDevice(fmt.Sprintf("model: %s, qps: [{type: %s, %s}]", model, qpType, qpKeys))))
		})
	}
}

// system is a server and a simulator, as one caller sees them.
type system struct {
	t             *testing.T
	url, simURL   string
	token         string
	databaseURL   string
	interval      time.Duration
	timeouts      httpx.Timeouts
	log           *testrig.Log
	stopServer    func()
	stopSimulator func()
	// address is where the hosts find the server, which has a new port after a restart.
	address *atomic.Pointer[string]
}

// start makes the test parallel, and returns once the fleet, if there is one, has reported.
func start(t *testing.T, fleet string) *system {
	t.Helper()
	t.Parallel()
	s := newSystem(t)
	if fleet != "" {
		s.simulate(fleet)
	}
	return s
}

func newSystem(t *testing.T) *system {
	t.Helper()
	s := &system{
		t: t, token: adminToken, interval: reportInterval,
		databaseURL: postgrestest.URL(t), log: testrig.NewLog(t), address: new(atomic.Pointer[string]),
	}
	s.serve()
	return s
}

// serve starts a server on the system's database.
func (s *system) serve() {
	s.t.Helper()
	server := testrig.Server(s.t, daemon.ServerConfig{
		Endpoint: daemon.Endpoint{Timeouts: s.timeouts}, DatabaseURL: s.databaseURL, Log: s.logger(),
	})
	s.url = server.URL
	s.stopServer = func() {
		s.address.Store(nil)
		server.Stop()
	}
	s.address.Store(new(strings.TrimPrefix(server.URL, "http://")))
	s.t.Cleanup(s.stopServer)
}

// logger takes all that the server and the hosts log.
func (s *system) logger() *slog.Logger { return s.log.Logger(slog.LevelDebug) }

// uplink connects hosts to whichever server the system has at the time.
func (s *system) uplink() daemon.Uplink {
	current := s.address
	toServer := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		if address := current.Load(); address != nil {
			return new(net.Dialer).DialContext(ctx, network, *address)
		}
		return nil, errors.New("the server is down")
	}}
	return daemon.Uplink{Servers: []string{s.url}, HTTPClient: &http.Client{Transport: toServer}, Token: s.token, ReportInterval: s.interval, Log: s.logger()}
}

// startHosts starts a simulator, and does not wait for its hosts.
func (s *system) startHosts(fleetFile string, uplink daemon.Uplink) {
	s.t.Helper()
	simulator := testrig.Simulator(s.t, testrig.Fleet(s.t, fleetFile), uplink)
	s.simURL = simulator.URL
	s.stopSimulator = simulator.Stop
}

// simulate starts a fleet, and returns once the server has each of its devices.
func (s *system) simulate(fleetFile string) {
	s.t.Helper()
	s.startHosts(fleetFile, s.uplink())
	for _, device := range s.get("/sim/v1/devices").items() {
		s.await("/v1/hosts/"+device.text("host")+"/devices/"+device.text("name"), "connected: true")
	}
}

// powerOff stops the simulated hosts, and waits until the server knows.
func (s *system) powerOff() {
	s.t.Helper()
	s.stopSimulator()
	s.await("/v1/fleet", "hosts_connected: 0")
}

func (s *system) must(err error) {
	s.t.Helper()
	testrig.Check(s.t, err)
}

// as returns the system as another token sees it.
func (s *system) as(token string) *system {
	other := *s
	other.token = token
	return &other
}

// run runs a subtest on the same system.
func (s *system) run(name string, test func(*system)) {
	s.t.Run(name, func(t *testing.T) {
		sub := *s
		sub.t = t
		test(&sub)
	})
}

// transport is not the default one, whose connections every httptest server closes when it stops.
var transport = new(http.Transport)

// send makes a request such as "GET /v1/fleet", with headers such as "If-Match: 7".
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

func (s *system) get(path string) *answer { s.t.Helper(); return s.do("GET "+path, "") }

// put stores a policy, and remove deletes one. Both wait for the hosts.
func (s *system) put(name, body string) *answer {
	s.t.Helper()
	return s.do("PUT /v1/policies/"+name+wait, body)
}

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
