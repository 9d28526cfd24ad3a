package daemon

import (
	"log/slog"
	"net/http"
	"time"

	"qpacer/devicesim/simapi"
)

// Uplink is how hosts reach their servers.
type Uplink struct {
	Servers []string
	Token   string
	// HTTPClient may be nil.
	HTTPClient     *http.Client
	ReportInterval time.Duration
	// CallTimeout and StateDir are as agent.Config has them. A simulator has a folder there for each host.
	CallTimeout time.Duration
	StateDir    string
	Log         *slog.Logger
}

// Simulator is a running simulated fleet.
type Simulator struct {
	URL     string
	hosts   *simapi.Simulator
	started stack
}

// StartSimulator starts a fleet's hosts, and serves the simulator's routes.
func StartSimulator(fleet simapi.Fleet, at Endpoint, uplink Uplink) (*Simulator, error) {
	socket, err := at.listen()
	if err != nil {
		return nil, err
	}
	if socket.moved {
		uplink.Log.Warn("the usual port is taken, so the simulator's API gets another", "taken", at.Listen)
	}
	hosts, err := simapi.New(fleet, simapi.Config{
		Servers: uplink.Servers, Token: uplink.Token, HTTPClient: uplink.HTTPClient, ReportInterval: uplink.ReportInterval, Log: uplink.Log,
		CallTimeout: uplink.CallTimeout, StateDir: uplink.StateDir,
	})
	if err != nil {
		socket.shutdown()
		return nil, err
	}
	s := &Simulator{URL: socket.url(), hosts: hosts}
	s.started.run(hosts.Run)
	socket.serve(hosts.Handler(), uplink.Log)
	s.started.push(socket.shutdown)
	uplink.Log.Info("simulating", "url", s.URL)
	return s, nil
}

// Stop powers the hosts off.
func (s *Simulator) Stop() { s.started.unwind() }
