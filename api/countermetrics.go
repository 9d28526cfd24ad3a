package api

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"qpacer/control/query"
	"qpacer/rdma"
	"qpacer/store/record"
)

// deviceLedgers are the stored counters of some devices. A thousand hosts have half a million series,
// so these are written a device at a time, and not gathered in a registry.
type deviceLedgers []record.Ledger

// liveLedgers reads the counters of the connected devices. Those of any other would read as idle.
func (s *server) liveLedgers(c *call) (deviceLedgers, error) {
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

// counterFamily is one metric that is made of devices' counters. It writes Prometheus' text format itself,
// because the library's encoder needs several objects for each series, and takes most of a scrape's time.
type counterFamily struct {
	name, help string
	// kind is counter or gauge.
	kind string
	// text has the series that have yet to be sent.
	text []byte
	// begun is set once the family has its heading, which one with no series must not have.
	begun bool
}

// add appends a series. Each of labels is one or more made by label.
func (f *counterFamily) add(value uint64, labels ...string) {
	if !f.begun {
		f.text = fmt.Appendf(f.text, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", f.name, f.help, f.kind)
		f.begun = true
	}
	f.text = append(f.text, f.name...)
	separator := byte('{')
	for _, part := range labels {
		f.text = append(f.text, separator)
		f.text = append(f.text, part...)
		separator = ','
	}
	f.text = append(f.text, "} "...)
	f.text = strconv.AppendFloat(f.text, float64(value), 'g', -1, 64)
	f.text = append(f.text, '\n')
}

// send writes the series that have been added since the last call.
func (f *counterFamily) send(out io.Writer) error {
	_, err := out.Write(f.text)
	f.text = f.text[:0]
	return err
}

// labelEscapes are all that the text format has for a label's value.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label(name, value string) string { return name + `="` + labelEscapes.Replace(value) + `"` }

// counterFamilies are the metrics of one scrape that come from devices' counters.
type counterFamilies struct {
	deviceCounts, portCounts, portLevels, portBytes counterFamily
}

func newCounterFamilies() *counterFamilies {
	return &counterFamilies{
		deviceCounts: counterFamily{
			name: "qpacer_device_hw_total",
			help: "A device's own hardware counters, under the driver's names.",
			kind: "counter",
		},
		portCounts: counterFamily{
			name: "qpacer_port_hw_total",
			help: "A port's hardware counters, under the driver's names.",
			kind: "counter",
		},
		portLevels: counterFamily{
			name: "qpacer_port_hw_level",
			help: "The values among a port's hardware counters that may fall, under the driver's names.",
			kind: "gauge",
		},
		portBytes: counterFamily{
			name: "qpacer_port_data_bytes_total",
			help: "A port's port_xmit_data and port_rcv_data, in bytes.",
			kind: "counter",
		},
	}
}

func (f *counterFamilies) addDevice(key record.DeviceKey, counters rdma.Counters) {
	device := label("host", key.Host) + "," + label("device", key.Name)
	for _, name := range slices.Sorted(maps.Keys(counters.Device)) {
		if isCount(name) {
			f.deviceCounts.add(counters.Device[name], device, label("name", name))
		}
	}
	for _, port := range counters.Ports {
		f.addPort(device, port)
	}
}

func (f *counterFamilies) addPort(device string, counters rdma.PortCounters) {
	port := label("port", strconv.Itoa(int(counters.Port))) + "," + label("role", string(counters.Role))
	for _, name := range slices.Sorted(maps.Keys(counters.Counters)) {
		switch {
		case isCount(name):
			f.portCounts.add(counters.Counters[name], device, port, label("name", name))
		case rdma.IsGauge(name):
			f.portLevels.add(counters.Counters[name], device, port, label("name", name))
		}
	}
	if counters.XmitBytes != nil {
		f.portBytes.add(*counters.XmitBytes, device, port, label("direction", "transmit"))
	}
	if counters.RcvBytes != nil {
		f.portBytes.add(*counters.RcvBytes, device, port, label("direction", "receive"))
	}
}

// isCount leaves out the gauges, and the two counters that are not in base units.
func isCount(name string) bool {
	return !rdma.IsGauge(name) && name != rdma.PortXmitData && name != rdma.PortRcvData
}

// writeTo writes the counters, and stops if the client has gone. The format wants each family's series together. So
// that each ledger is decoded only once, the largest family is sent as it is made, and the others are kept until its end.
func (ledgers deviceLedgers) writeTo(out io.Writer) {
	families := newCounterFamilies()
	for _, ledger := range ledgers {
		decoded := ledger.Decode()
		families.addDevice(ledger.DeviceKey, decoded.Totals())
		if err := families.portCounts.send(out); err != nil {
			return
		}
	}
	for _, kept := range []*counterFamily{&families.deviceCounts, &families.portLevels, &families.portBytes} {
		if err := kept.send(out); err != nil {
			return
		}
	}
}
