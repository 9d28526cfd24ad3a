package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"qpacer/rdma"
)

// device gathers what every part of a text says of one device.
type device struct {
	rdma.Device
	// line is the first that names it.
	line        int
	listedAsSMI bool
	// said holds ibv_devinfo's values by key, to notice when two descriptions disagree.
	said map[string]string
	// The pacing capabilities, in kbps. Each is nil until the text gives it.
	minRate, maxRate *uint32
	pacedTypes       []rdma.QPType
	burst            *bool
	links            map[uint32]link

	qps []rdma.QP
	// listed is by QPN, and counters is by port and then by name.
	listed   map[uint32]listing
	counters map[uint32]map[string]uint64
}

// listing is where a QPN was first seen: its index in device.qps, and its port.
type listing struct {
	index int
	port  uint32
}

// link is the state of one port. A zero field is unknown.
type link struct {
	layer rdma.Text
	rate  rdma.Kbps
}

func newDevice(name string) *device {
	return &device{
		Device:   rdma.Device{Name: name},
		said:     map[string]string{},
		links:    map[uint32]link{},
		listed:   map[uint32]listing{},
		counters: map[uint32]map[string]uint64{},
	}
}

func (d *device) inventory() rdma.Inventory {
	described := d.Device
	described.Driver = cmp.Or(driverByID(described), driverByName(described), d.driverByTraces(), rdma.UnknownDriver)
	described.Model = model(described)
	described.Capabilities.RateLimit = d.rateLimit()
	described.Capabilities.LinkLayer, described.Capabilities.LinkKbps = fastest(d.links)
	NameQPTypes(described.Driver, d.qps)

	inventory := rdma.Inventory{Device: described, QPs: d.qps}
	if len(d.counters) > 0 {
		inventory.Counters = &rdma.Counters{Device: map[string]uint64{}, Ports: PortCounters(d.counters)}
	}
	return inventory
}

// rateLimit returns nil if the text does not tell. A highest rate of 0 says that the device paces nothing.
func (d *device) rateLimit() *rdma.RateLimit {
	switch {
	case d.maxRate != nil && *d.maxRate == 0:
		return &rdma.RateLimit{QPTypes: []rdma.QPType{}}
	case d.maxRate == nil || d.minRate == nil:
		return nil
	}
	limit := &rdma.RateLimit{Supported: true, MinKbps: rdma.Kbps(*d.minRate), MaxKbps: rdma.Kbps(*d.maxRate), Burst: d.burst}
	for _, t := range rdma.QPTypes {
		if slices.Contains(d.pacedTypes, t) {
			limit.QPTypes = append(limit.QPTypes, t)
		}
	}
	return limit
}

// fastest describes the fastest port, or the first where no speed is known.
func fastest(links map[uint32]link) (rdma.Text, *rdma.Kbps) {
	var best link
	for _, port := range slices.Sorted(maps.Keys(links)) {
		if l := links[port]; l.rate > best.rate || best == (link{}) {
			best = l
		}
	}
	if best.rate == 0 {
		return best.layer, nil
	}
	return best.layer, &best.rate
}

// PortCounters orders the counters of ports, and gives each port its role.
func PortCounters(byPort map[uint32]map[string]uint64) []rdma.PortCounters {
	ports := make([]rdma.PortCounters, 0, len(byPort))
	for _, port := range slices.Sorted(maps.Keys(byPort)) {
		ports = append(ports, rdma.PortCounters{Port: port, Role: role(port, byPort[port]), Counters: byPort[port]})
	}
	return ports
}

// role tells representors by their counters: in switchdev mode mlx5 gives every port vport_ names,
// and the uplink is the first.
func role(port uint32, counters map[string]uint64) rdma.PortRole {
	for name := range counters {
		if port > 1 && strings.HasPrefix(name, "vport_") {
			return rdma.Representor
		}
	}
	return rdma.Uplink
}
