package api

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"qpacer/rdma"
	"qpacer/store/record"
)

// Prometheus' own parser must read back every counter, whatever its name has in it.
func TestCountersAreReadBackAsTheyWereStored(t *testing.T) {
	families := map[string]string{
		"tx_bytes": "qpacer_port_hw_total", `a"b\n\`: "qpacer_port_hw_total", "SwLinkUp,32} 1": "qpacer_port_hw_total",
		"active_qps": "qpacer_port_hw_level",
	}
	random := rand.New(rand.NewPCG(1, 0))
	var ledgers []record.Ledger
	want := map[string]float64{}
	for host := range 20 {
		key := record.DeviceKey{Host: fmt.Sprint("h", host), Name: "d"}
		port := rdma.PortCounters{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{rdma.PortXmitData: 10}}
		for name, family := range families {
			value := random.Uint64() >> random.IntN(64)
			port.Counters[name] = value
			want[fmt.Sprint(family, []string{key.Host, "d", "1", "uplink", name})] = float64(value)
		}
		want[fmt.Sprint("qpacer_port_data_bytes_total", []string{key.Host, "d", "1", "uplink", "transmit"})] = 40
		want[fmt.Sprint("qpacer_device_hw_total", []string{key.Host, "d", "submitted_cmds"})] = 7

		counters := rdma.Counters{Device: map[string]uint64{"submitted_cmds": 7}, Ports: []rdma.PortCounters{port}}
		var ledger rdma.Ledger
		ledger.Record(rdma.Mlx5, counters.Pack(""), 0)
		ledgers = append(ledgers, record.EncodeLedger(key, ledger))
	}

	var text bytes.Buffer
	scrape := newExposition()
	if err := errors.Join(scrape.sendCounters(&text, ledgers), scrape.sendRest(&text)); err != nil {
		t.Fatal(err)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	parsed, err := parser.TextToMetricFamilies(&text)
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for name, family := range parsed {
		for _, series := range family.GetMetric() {
			var values []string
			for _, pair := range series.GetLabel() {
				values = append(values, pair.GetValue())
			}
			got[fmt.Sprint(name, values)] = series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}
