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

// liveLedgers leaves out devices that are not connected, whose counters would read as idle.
func (s *server) liveLedgers(c *call) (deviceLedgers, error) {
	var hosts []string
	for _, h := range c.snapshot.Hosts {
		if h.Connected() {
			hosts = append(hosts, h.Name)
		}
	}
	ledgers, err := s.store.Ledgers(c.ctx, hosts)
	return slices.DeleteFunc(ledgers, func(b record.Ledger) bool {
		d, err := query.FindDevice(c.snapshot, b.DeviceKey)
		return err != nil || !d.Host.Live(d.Device)
	}), err
}

// addSeries takes a value with its labels, as names and values in turn.
type addSeries func(value uint64, labels ...string)

var counterFamilies = []struct {
	name, help string
	kind       dto.MetricType
	of         func(rdma.Counters, addSeries)
}{
	{"qpacer_device_hw_total", "A device's own hardware counters, under the driver's names.", dto.MetricType_COUNTER, func(counters rdma.Counters, add addSeries) {
		addByName(counters.Device, isCount, add)
	}},
	{"qpacer_port_hw_total", "A port's hardware counters, under the driver's names.", dto.MetricType_COUNTER, func(counters rdma.Counters, add addSeries) {
		for _, port := range counters.Ports {
			addByName(port.Counters, isCount, add, portLabels(port)...)
		}
	}},
	{"qpacer_port_hw_level", "The values among a port's hardware counters that may fall, under the driver's names.", dto.MetricType_GAUGE, func(counters rdma.Counters, add addSeries) {
		for _, port := range counters.Ports {
			addByName(port.Counters, rdma.IsGauge, add, portLabels(port)...)
		}
	}},
	{"qpacer_port_data_bytes_total", "A port's port_xmit_data and port_rcv_data, in bytes.", dto.MetricType_COUNTER, func(counters rdma.Counters, add addSeries) {
		for _, port := range counters.Ports {
			if port.XmitBytes != nil {
				add(*port.XmitBytes, append(portLabels(port), "direction", "transmit")...)
			}
			if port.RcvBytes != nil {
				add(*port.RcvBytes, append(portLabels(port), "direction", "receive")...)
			}
		}
	}},
}

func portLabels(port rdma.PortCounters) []string {
	return []string{"port", strconv.Itoa(int(port.Port)), "role", string(port.Role)}
}

// isCount leaves out the gauges, and the two counters that are not in base units.
func isCount(name string) bool {
	return !rdma.IsGauge(name) && name != rdma.PortXmitData && name != rdma.PortRcvData
}

func addByName(counters map[string]uint64, wanted func(name string) bool, add addSeries, labels ...string) {
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if wanted(name) {
			add(counters[name], append(slices.Clip(labels), "name", name)...)
		}
	}
}

func (ledgers deviceLedgers) writeTo(out io.Writer) {
	var text bytes.Buffer
	for _, f := range counterFamilies {
		family := &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind}
		headed := false
		for _, ledger := range ledgers {
			family.Metric = family.Metric[:0]
			counters := new(ledger.Decode()).Totals()
			f.of(counters, func(value uint64, labels ...string) {
				family.Metric = append(family.Metric, series(value, append([]string{"host", ledger.Host, "device", ledger.Name}, labels...)))
			})
			if len(family.Metric) == 0 {
				continue
			}
			text.Reset()
			_, _ = expfmt.MetricFamilyToText(&text, family)
			if headed { // HELP and TYPE stand once
				_, _ = text.ReadBytes('\n')
				_, _ = text.ReadBytes('\n')
			}
			if _, err := text.WriteTo(out); err != nil {
				return
			}
			headed = true
		}
	}
}

// series has its value in both kinds, of which the encoder reads the family's.
func series(value uint64, labels []string) *dto.Metric {
	number := new(float64(value))
	metric := &dto.Metric{Counter: &dto.Counter{Value: number}, Gauge: &dto.Gauge{Value: number}}
	for i := 0; i < len(labels); i += 2 {
		metric.Label = append(metric.Label, &dto.LabelPair{Name: &labels[i], Value: &labels[i+1]})
	}
	return metric
}
