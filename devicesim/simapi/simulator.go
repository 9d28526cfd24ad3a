package simapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"qpacer/agent"
	"qpacer/devicesim"
	"qpacer/rdma"
	"qpacer/wire"
)

// Config is what a Simulator needs besides its fleet.
type Config struct {
	// Servers, Token, HTTPClient and ReportInterval go to each host's agent.
	Servers []string
	// Token is also the one that the simulator's own routes ask for.
	Token          string
	HTTPClient     *http.Client
	ReportInterval time.Duration
	Log            *slog.Logger
	// CallTimeout goes to each agent too.
	CallTimeout time.Duration
	// StateDir, unless "", has a folder for each agent's state.
	StateDir string
	// Clock drives the traffic. It is real time if nil.
	Clock devicesim.Clock
}

// Simulator is a fleet of simulated hosts.
type Simulator struct {
	token  string
	fabric *devicesim.Fabric
	hosts  map[string]*host
	// devices are in the order of their hosts' names, then their own.
	devices []*devicesim.Device
	// patched holds each devicesim.Endpoint whose traffic was set through the API.
	patched sync.Map
}

// New builds the fleet's devices and QPs, whose traffic starts at once. The agents wait for Run.
func New(fleet Fleet, config Config) (*Simulator, error) {
	if config.Token == "" {
		return nil, errors.New("the simulator needs a token: give one that the server accepts from agents")
	}
	plan, err := layOut(fleet)
	if err != nil {
		return nil, err
	}

	s := &Simulator{token: config.Token, fabric: devicesim.NewFabric(config.Clock), hosts: map[string]*host{}}
	for _, planned := range plan.hosts {
		if err := s.addHost(planned); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s.devices, func(a, b *devicesim.Device) int { return compareDevice(a, b.Host(), b.Card().Name) })

	for _, ends := range plan.connections {
		from, _ := s.endpoint(ends[0]) // the layout has found both
		to, _ := s.endpoint(ends[1])
		if err := s.fabric.Connect(from, to); err != nil {
			return nil, err
		}
	}

	neighbours := newNeighbours()
	for _, planned := range plan.hosts {
		h := s.hosts[planned.name]
		h.agentConfig = config.forAgent(planned, h, neighbours)
		h.agent, err = agent.New(h.agentConfig)
		if err != nil {
			return nil, fmt.Errorf("host %s: %w", planned.name, err)
		}
	}
	return s, nil
}

// addHost makes a host's devices and their QPs.
func (s *Simulator) addHost(planned *hostLayout) error {
	h := &host{devices: map[string]*devicesim.Device{}}
	for _, layout := range planned.devices {
		device := s.fabric.AddDevice(planned.name, layout.card)
		for _, group := range layout.groups {
			if err := device.Populate(group.template, group.state, int(group.count)); err != nil {
				return fmt.Errorf("creating the QPs of %s: %w", device, err)
			}
		}
		h.devices[layout.card.Name] = device
		s.devices = append(s.devices, device)
	}
	s.hosts[planned.name] = h
	return nil
}

// forAgent returns the configuration of one host's agent.
func (c Config) forAgent(planned *hostLayout, h *host, neighbours *neighbours) agent.Config {
	var devices []agent.Device
	for _, device := range h.devices {
		devices = append(devices, backEnd{device})
	}
	config := agent.Config{
		Host:           planned.name,
		Labels:         planned.labels,
		Source:         rdma.Simulated,
		Devices:        func(context.Context) []agent.Device { return devices },
		Servers:        c.Servers,
		Token:          c.Token,
		HTTPClient:     h.uplink.client(c.HTTPClient),
		ReportInterval: c.ReportInterval,
		CallTimeout:    c.CallTimeout,
		Log:            c.Log,
		Process:        neighbours,
	}
	if c.StateDir != "" {
		config.StateDir = filepath.Join(c.StateDir, planned.name)
	}
	return config
}

// compareDevice orders devices by their host's name, and then by their own.
func compareDevice(d *devicesim.Device, host, name string) int {
	return cmp.Or(strings.Compare(d.Host(), host), strings.Compare(d.Card().Name, name))
}

// Run runs every host's agent until ctx ends, and returns when all have stopped.
func (s *Simulator) Run(ctx context.Context) {
	for _, h := range s.hosts {
		h.start(ctx)
	}
	<-ctx.Done()
	for _, h := range s.hosts {
		h.stop()
	}
}

// SetTraffic changes what a QP's application offers, unless a user has set that through the PATCH route.
func (s *Simulator) SetTraffic(qp rdma.Peer, traffic *devicesim.Traffic) error {
	at, err := s.endpoint(qp)
	if err != nil {
		return err
	}
	if _, patched := s.patched.Load(at); patched {
		return nil
	}
	return at.Device.SetTraffic(at.QPN, traffic)
}

// device finds a device by name, or fails with a problem that says what is missing.
func (s *Simulator) device(hostName, name string) (*devicesim.Device, error) {
	h := s.hosts[hostName]
	if h == nil {
		return nil, wire.NotFound.Errorf("this simulator has no host %.80q: /sim/v1/devices lists its hosts and devices", hostName)
	}
	if h.devices[name] == nil {
		return nil, wire.NotFound.Errorf("%s has no device %.80q: /sim/v1/devices lists them", hostName, name)
	}
	return h.devices[name], nil
}

// endpoint finds a QP's device. It does not check that the QP exists.
func (s *Simulator) endpoint(peer rdma.Peer) (devicesim.Endpoint, error) {
	device, err := s.device(peer.Host, peer.Device)
	return devicesim.Endpoint{Device: device, QPN: peer.QPN}, err
}

func (s *Simulator) hostOf(device *devicesim.Device) *host { return s.hosts[device.Host()] }
