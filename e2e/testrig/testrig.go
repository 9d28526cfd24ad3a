// Package testrig starts qpacer's parts for a test, inside the test's process and on loopback: a server,
// a simulator, an agent, the demo, a proxy, and clients of them. Each part stops when its test ends.
//
// A configuration's zero fields get values that suit a test. Call these functions from the test's own
// goroutine, as they fail the test on an error. Package rig starts the same parts as child processes,
// and package await waits for what they do.
package testrig

import (
	"cmp"
	"context"
	"log/slog"
	"testing"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/rig"
	"qpacer/internal/plumbing/postgres/postgrestest"
)

// AdminToken is the token of every server and simulator whose configuration names no other.
const AdminToken = "qp_the-admin-secret"

// anyPort lets the kernel pick a free port.
const anyPort = "127.0.0.1:0"

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Server starts a replica. With neither DatabaseURL nor DataDir it gets a new database, for which the
// package's TestMain must call postgrestest.Main.
func Server(t testing.TB, config daemon.ServerConfig) *daemon.Server {
	t.Helper()
	server, err := TryServer(t, config)
	Check(t, err)
	return server
}

// TryServer is Server for a start that may be refused. Given a database, it may run in any goroutine.
func TryServer(t testing.TB, config daemon.ServerConfig) (*daemon.Server, error) {
	t.Helper()
	config.Listen = cmp.Or(config.Listen, anyPort)
	config.Log = orWarnings(t, config.Log)
	// A data directory holds a database and a token of its own.
	if config.DataDir == "" {
		config.AdminToken = cmp.Or(config.AdminToken, AdminToken)
		if config.DatabaseURL == "" {
			config.DatabaseURL = postgrestest.URL(t)
		}
	}

	server, err := daemon.StartServer(t.Context(), config)
	if err != nil {
		return nil, err
	}
	t.Cleanup(server.Stop)
	return server, nil
}

// Client returns an admin's client of a server.
func Client(server *daemon.Server) *client.Client {
	return client.New([]string{server.URL}, server.AdminToken, nil)
}

// Fleet parses the text of a fleet file.
func Fleet(t testing.TB, text string) simapi.Fleet {
	t.Helper()
	fleet, err := simapi.ParseFleet([]byte(text))
	Check(t, err)
	return fleet
}

// Simulator starts a fleet's hosts. They may not have connected yet when it returns.
func Simulator(t testing.TB, fleet simapi.Fleet, uplink daemon.Uplink) *daemon.Simulator {
	t.Helper()
	return SimulatorAt(t, fleet, daemon.Endpoint{}, uplink)
}

// SimulatorAt is Simulator with settings, such as TLS, for the simulator's own API.
func SimulatorAt(t testing.TB, fleet simapi.Fleet, at daemon.Endpoint, uplink daemon.Uplink) *daemon.Simulator {
	t.Helper()
	at.Listen = cmp.Or(at.Listen, anyPort)
	uplink.Token = cmp.Or(uplink.Token, AdminToken)
	uplink.Log = orWarnings(t, uplink.Log)

	simulator, err := daemon.StartSimulator(fleet, at, uplink)
	Check(t, err)
	t.Cleanup(simulator.Stop)
	return simulator
}

// SimulatorClient returns a client of a simulator that was started with AdminToken.
func SimulatorClient(simulator *daemon.Simulator) rig.Simulator {
	return rig.Simulator{URL: simulator.URL, Token: AdminToken}
}

// Agent runs a real host's agent. The test fails if the agent ends with an error.
func Agent(t testing.TB, config daemon.AgentConfig, uplink daemon.Uplink) {
	uplink.Token = cmp.Or(uplink.Token, AdminToken)
	uplink.Log = orWarnings(t, uplink.Log)

	ended := make(chan error, 1)
	go func() { ended <- daemon.RunAgent(t.Context(), config, uplink) }()
	// The test's context ends just before its clean-up, and that stops the agent.
	t.Cleanup(func() { Check(t, <-ended) })
}

// Demo starts the demo, and returns once its fleet has reported. With no AdminToken it makes one up, as it does for a user.
func Demo(t testing.TB, config daemon.DemoConfig) *daemon.Demo {
	t.Helper()
	config.Log = orWarnings(t, config.Log)
	demo, err := StartDemo(config)
	Check(t, err)
	t.Cleanup(demo.Stop)
	return demo
}

// StartDemo is Demo for code that has no test at hand, such as TestMain. The caller must stop the demo.
func StartDemo(config daemon.DemoConfig) (*daemon.Demo, error) {
	config.Listen = anyPort
	config.SimListen = anyPort
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	return daemon.StartDemo(context.Background(), config)
}

// Proxy starts a proxy to HOST:PORT, by which a test can break the connections.
func Proxy(t testing.TB, target string) *rig.Proxy {
	t.Helper()
	proxy, err := rig.NewProxy(target)
	Check(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// FreeAddress returns a loopback address for a part that must keep its address through a restart.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := rig.FreeAddress()
	Check(t, err)
	return address
}
