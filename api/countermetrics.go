package api

import (
	"io"
	"maps"
	"slices"
	"strconv"

	"qpacer/control/query"
	"qpacer/rdma"
	"qpacer/store/record"
)

// liveLedgers reads the counters of the connected devices. Those of any other would read as idle.
func (s *server) liveLedgers(c *call) ([]record.Ledger, error) {
	var hosts []string
	for _, h := range c.snapshot.Hosts {
		if h.Connected() {
			hosts = append(hosts, h.Name)
		}
	}
	ledgers, err := s.store.Ledgers(c.ctx, hosts)
	if err != nil {
		return nil, err
	}

	isAway := func(ledger record.Ledger) bool {
		d, err := query.FindDevice(c.snapshot, ledger.DeviceKey)
		return err != nil || !d.Host.Live(d.Device)
	}
	return slices.DeleteFunc(ledgers, isAway), nil
}

var (
	deviceCounter    = counter("device_hw_total", "A device's own hardware counters, under the driver's names.", "host", "device", "name")
	portCounter      = counter("port_hw_total", "A port's hardware counters, under the driver's names.", "host", "device", "port", "role", "name")
	portGauge        = gauge("port_hw_level", "The values among a port's hardware counters that may fall, under the driver's names.", "host", "device", "port", "role", "name")
	portBytesCounter = counter("port_data_bytes_total", "A port's port_xmit_data and port_rcv_data, in bytes.", "host", "device", "port", "role", "direction")
)

// sendCounters adds the devices' counters. Most are of one metric, which it sends a device at a time, to save memory.
func (e *exposition) sendCounters(out io.Writer, ledgers []record.Ledger) error {
	for _, ledger := range ledgers {
		decoded := ledger.Decode()
		e.addDevice(ledger.DeviceKey, decoded.Totals())
		if err := e.send(out, portCounter); err != nil {
			return err
		}
	}
	return nil
}

func (e *exposition) addDevice(device record.DeviceKey, counters rdma.Counters) {
	for _, name := range slices.Sorted(maps.Keys(counters.Device)) {
		if isCount(name) {
			e.add(deviceCounter, float64(counters.Device[name]), device.Host, device.Name, name)
		}
	}
	for _, port := range counters.Ports {
		e.addPort(device, port)
	}
}

func (e *exposition) addPort(device record.DeviceKey, port rdma.PortCounters) {
	number := strconv.Itoa(int(port.Port))
	add := func(m *metric, value uint64, lastLabel string) {
		e.add(m, float64(value), device.Host, device.Name, number, string(port.Role), lastLabel)
	}
	for _, name := range slices.Sorted(maps.Keys(port.Counters)) {
		switch {
		case isCount(name):
			add(portCounter, port.Counters[name], name)
		case rdma.IsGauge(name):
			add(portGauge, port.Counters[name], name)
		}
	}
	if port.XmitBytes != nil {
		add(portBytesCounter, *port.XmitBytes, "transmit")
	}
	if port.RcvBytes != nil {
		add(portBytesCounter, *port.RcvBytes, "receive")
	}
}

// isCount leaves out the gauges, and the two counters that are not in base units.
func isCount(name string) bool {
	return !rdma.IsGauge(name) && name != rdma.PortXmitData && name != rdma.PortRcvData
}
