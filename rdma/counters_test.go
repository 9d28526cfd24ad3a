package rdma

import (
	"math"
	"testing"
)

func portReading(counters map[string]uint64) Counters {
	return Counters{Ports: []PortCounters{{Port: 1, Role: Uplink, Counters: counters}}}
}

func TestLedgerTotals(t *testing.T) {
	const top = math.MaxUint32
	for _, c := range []struct {
		what     string
		driver   Driver
		name     string
		readings []uint64
		want     uint64
	}{
		{"a 32-bit wrap keeps counting", Mlx5, "rx_write_requests", []uint64{top - 9, 10}, top + 11},
		{"so does a representor's", Mlx5, "vport_out_of_buffer", []uint64{top, 0, top, 4}, 2<<32 + 4},
		{"a 32-bit reset is no spike", Mlx5, "rx_write_requests", []uint64{9000, 100}, 9100},
		{"a 64-bit reset is no spike", Mlx5, "np_cnp_sent", []uint64{9000, 100}, 9100},
		{"a 64-bit counter never wraps at 32", Mlx5, "np_cnp_sent", []uint64{top - 9, 10}, top + 1},
		{"bnxt_re's counter of the same name has 64 bits", BnxtRe, "rx_write_requests", []uint64{top - 9, 10}, top + 1},
		{"a total stops at its own top", EFA, "tx_bytes", []uint64{math.MaxUint64, 5}, math.MaxUint64},
	} {
		var ledger Ledger
		for _, raw := range c.readings {
			ledger.Record(c.driver, portReading(map[string]uint64{c.name: raw}), 0)
		}
		if got := ledger.Totals().Ports[0].Counters[c.name]; got != c.want {
			t.Errorf("%s: got %d, want %d", c.what, got, c.want)
		}
	}
}

func TestAKnownResetIsNeitherAWrapNorMissed(t *testing.T) {
	var ledger Ledger
	ledger.Record(Mlx5, portReading(map[string]uint64{"out_of_buffer": math.MaxUint32 - 9, "np_cnp_sent": 50}), 1)
	ledger.Record(Mlx5, portReading(map[string]uint64{"out_of_buffer": 3, "np_cnp_sent": 70}), 2)
	got := ledger.Totals().Ports[0].Counters
	if got["out_of_buffer"] != math.MaxUint32-6 || got["np_cnp_sent"] != 120 {
		t.Errorf("got %v", got)
	}
}

func TestAMissingCounterIsAbsentAndThenGoesOn(t *testing.T) {
	var ledger Ledger
	ledger.Record(BnxtRe, portReading(map[string]uint64{"tx_bytes": 500, "rx_bytes": 42}), 0)
	ledger.Record(BnxtRe, portReading(map[string]uint64{"rx_bytes": 42}), 0)
	if got := ledger.Totals().Ports[0].Counters; len(got) != 1 || got["rx_bytes"] != 42 {
		t.Errorf("in the gap: got %v", got)
	}
	ledger.Record(BnxtRe, portReading(map[string]uint64{"tx_bytes": 600}), 0)
	if got := ledger.Totals().Ports[0].Counters["tx_bytes"]; got != 600 {
		t.Errorf("after the gap: got %d, want 600", got)
	}
}

func TestPortDataCountsFourBytes(t *testing.T) {
	var ledger Ledger
	ledger.Record(Mlx5, portReading(map[string]uint64{PortXmitData: 1000}), 0)
	if port := ledger.Totals().Ports[0]; *port.XmitBytes != 4000 || port.Counters[PortXmitData] != 1000 || port.RcvBytes != nil {
		t.Errorf("got %+v", port)
	}
}
