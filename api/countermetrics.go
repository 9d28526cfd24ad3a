package api

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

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

// addSeries adds one series to a scrape. labels is a name, its value, the next name, and so on.
type addSeries func(value uint64, labels ...string)

// counterFamily is one metric that is made of devices' counters.
type counterFamily struct {
	name string
	help string
	kind dto.MetricType
	// collect adds one device's series.
	collect func(rdma.Counters, addSeries)
}

var counterFamilies = []counterFamily{
	{
		name:    "qpacer_device_hw_total",
		help:    "A device's own hardware counters, under the driver's names.",
		kind:    dto.MetricType_COUNTER,
		collect: collectDeviceCounts,
	},
	{
		name:    "qpacer_port_hw_total",
		help:    "A port's hardware counters, under the driver's names.",
		kind:    dto.MetricType_COUNTER,
		collect: collectPortCounts,
	},
	{
		name:    "qpacer_port_hw_level",
		help:    "The values among a port's hardware counters that may fall, under the driver's names.",
		kind:    dto.MetricType_GAUGE,
		collect: collectPortLevels,
	},
	{
		name:    "qpacer_port_data_bytes_total",
		help:    "A port's port_xmit_data and port_rcv_data, in bytes.",
		kind:    dto.MetricType_COUNTER,
		collect: collectPortBytes,
	},
}

func collectDeviceCounts(counters rdma.Counters, add addSeries) {
	addByName(counters.Device, isCount, add)
}

func collectPortCounts(counters rdma.Counters, add addSeries) {
	for _, port := range counters.Ports {
		addByName(port.Counters, isCount, add, portLabels(port)...)
	}
}

func collectPortLevels(counters rdma.Counters, add addSeries) {
	for _, port := range counters.Ports {
		addByName(port.Counters, rdma.IsGauge, add, portLabels(port)...)
	}
}

func collectPortBytes(counters rdma.Counters, add addSeries) {
	for _, port := range counters.Ports {
		if port.XmitBytes != nil {
			add(*port.XmitBytes, append(portLabels(port), "direction", "transmit")...)
		}
		if port.RcvBytes != nil {
			add(*port.RcvBytes, append(portLabels(port), "direction", "receive")...)
		}
	}
}

func portLabels(port rdma.PortCounters) []string {
	return []string{"port", strconv.Itoa(int(port.Port)), "role", string(port.Role)}
}

// isCount leaves out the gauges, and the two counters that are not in base units.
func isCount(name string) bool {
	return !rdma.IsGauge(name) && name != rdma.PortXmitData && name != rdma.PortRcvData
}

// addByName adds a series for each wanted counter, with its name as one more label.
func addByName(counters map[string]uint64, wanted func(name string) bool, add addSeries, labels ...string) {
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if wanted(name) {
			add(counters[name], append(slices.Clip(labels), "name", name)...)
		}
	}
}

// writeTo writes the counters in Prometheus' text format, which wants each family's series together.
// It stops if the client has gone.
func (ledgers deviceLedgers) writeTo(out io.Writer) {
	for _, family := range counterFamilies {
		if err := ledgers.writeFamily(out, family); err != nil {
			return
		}
	}
}

// writeFamily encodes and writes one family's series, a device at a time.
func (ledgers deviceLedgers) writeFamily(out io.Writer, f counterFamily) error {
	family := &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind}
	var text bytes.Buffer
	wroteHeading := false
	for _, ledger := range ledgers {
		family.Metric = family.Metric[:0]
		decoded := ledger.Decode()
		f.collect(decoded.Totals(), func(value uint64, labels ...string) {
			labels = append([]string{"host", ledger.Host, "device", ledger.Name}, labels...)
			family.Metric = append(family.Metric, series(value, labels))
		})
		if len(family.Metric) == 0 {
			continue
		}

		// The encoder always begins with the lines HELP and TYPE, which a family may have only once.
		text.Reset()
		_, _ = expfmt.MetricFamilyToText(&text, family)
		if wroteHeading {
			_, _ = text.ReadBytes('\n')
			_, _ = text.ReadBytes('\n')
		}
		if _, err := text.WriteTo(out); err != nil {
			return err
		}
		wroteHeading = true
	}
	return nil
}

// series makes a metric that is both a counter and a gauge. The encoder reads the kind that its family has.
func series(value uint64, labels []string) *dto.Metric {
	number := new(float64(value))
	metric := &dto.Metric{Counter: &dto.Counter{Value: number}, Gauge: &dto.Gauge{Value: number}}
	for i := 0; i < len(labels); i += 2 {
		metric.Label = append(metric.Label, &dto.LabelPair{Name: &labels[i], Value: &labels[i+1]})
	}
	return metric
}
