package e2e

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"qpacer/cmd/daemon"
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

// system is a server and a simulator, as one caller sees them.
type system struct {
	t           *testing.T
	url, simURL string
	token       string
	databaseURL string
	// interval is the report interval of the next simulator, and timeouts are those of the next server.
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

// newSystem starts a server with no hosts, and does not make the test parallel.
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
