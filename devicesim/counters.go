package devicesim

import (
	"math"

	"qpacer/devicesim/bnxt"
	"qpacer/devicesim/mlx5"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// counterID names a counter. Port 0 is the device itself.
type counterID struct {
	port uint32
	name string
}

// Counters reads the raw counters as of this moment.
func (d *Device) Counters() rdma.Counters {
	s := d.lock()
	defer s.mu.Unlock()
	d.catchUp(s)
	return d.counters()
}

// Reading is Counters, packed. It also says when they last started from 0, in nanoseconds of the wall clock.
func (d *Device) Reading(like rdma.CounterNames) (rdma.Reading, int64) {
	s := d.lock()
	defer s.mu.Unlock()
	d.catchUp(s)
	if driver, ok := d.driver.(*bnxt.Driver); ok && len(d.offsets) == 0 {
		return driver.Reading(like), d.startedAt
	}
	return d.counters().Pack(like), d.startedAt
}

func (d *Device) counters() rdma.Counters {
	reading := d.driver.Counters()
	d.applyOffsets(0, reading.Device)
	for _, port := range reading.Ports {
		d.applyOffsets(port.Port, port.Counters)
	}
	return reading
}

// applyOffsets shifts those of a port's counters that SetCounter has set.
func (d *Device) applyOffsets(port uint32, counters map[string]uint64) {
	for id, offset := range d.offsets {
		if value, present := counters[id.name]; present && id.port == port {
			counters[id.name] = (value + offset) & d.largestCount(id.name)
		}
	}
}

// largestCount is the value after which a counter wraps.
func (d *Device) largestCount(name string) uint64 {
	if d.info.Driver == rdma.Mlx5 && mlx5.IsQCounter(name) {
		return math.MaxUint32
	}
	return math.MaxUint64
}

// SetCounter gives a counter a value, from which it counts on and wraps at its width. Port 0 is the
// device itself. Its error starts with the argument at fault.
func (d *Device) SetCounter(port uint32, name string, value uint64) error {
	s := d.lock()
	defer s.mu.Unlock()
	d.catchUp(s)
	reading := d.driver.Counters()
	if int(port) > len(reading.Ports) {
		return field.Errorf("port", "%s has no port %d: use 1 to %d, or 0 for the device's own counters", d, port, len(reading.Ports))
	}
	counters := reading.Device
	if port > 0 {
		counters = reading.Ports[port-1].Counters
	}

	current, present := counters[name]
	if !present {
		return d.missingCounter(reading, port, name)
	}
	if largest := d.largestCount(name); value > largest {
		return field.Errorf("value", "%s has 32 bits: use at most %d", name, largest)
	}

	if d.offsets == nil {
		d.offsets = map[counterID]uint64{}
	}
	d.offsets[counterID{port, name}] = value - current
	return nil
}

// missingCounter says where else the counter is, since drivers and modes differ in that.
func (d *Device) missingCounter(reading rdma.Counters, port uint32, name string) error {
	if _, present := reading.Device[name]; present {
		return field.Errorf("port", "%s is a counter of %s itself, and not of port %d: leave port out", name, d, port)
	}
	for _, other := range reading.Ports {
		if _, present := other.Counters[name]; present {
			return field.Errorf("port", "%s has %s on port %d: give that port", d, name, other.Port)
		}
	}
	return field.Errorf("name", "%s has no counter %.80q: choose one that its counters route lists", d, name)
}
