package rdma

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func portReading(counters map[string]uint64) Reading {
	return Counters{Ports: []PortCounters{{Port: 1, Role: Uplink, Counters: counters}}}.Pack("")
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
		{"so does a representor's", Mlx5, "vport_out_of_buffer", []uint64{top, 1, top, 4}, 2<<32 + 4},
		{"a lone zero is no reset", Mlx5, "np_cnp_sent", []uint64{5000, 0, 5010, 0, 5010}, 5010},
		{"nor a wrap", Mlx5, "out_of_buffer", []uint64{top - 90, 0, top - 80}, top - 80},
		{"a zero and then less is a reset", Mlx5, "np_cnp_sent", []uint64{5000, 0, 10}, 5010},
		{"so are two zeros", Mlx5, "link_downed", []uint64{1, 0, 0, 1}, 2},
		{"but no number of them for bytes", BnxtRe, "tx_bytes", []uint64{5000, 0, 0, 0, 5010}, 5010},
		{"which stand still meanwhile", Mlx5, "port_xmit_data", []uint64{5000, 0, 0, 0}, 5000},
		{"zeros and then fewer bytes are a reset", BnxtRe, "tx_bytes", []uint64{5000, 0, 0, 0, 10, 5010}, 10010},
		{"a gauge is not summed", BnxtRe, "watermark_mrs", []uint64{100, 90, 80}, 80},
		{"a gauge may be zero", BnxtRe, "db_fifo_register", []uint64{100, 0}, 0},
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

func TestAGaugeThatAStoredLedgerSummedReadsRight(t *testing.T) {
	ledger := LedgerOf(map[Counter]Account{{Port: 1}: {}, {Port: 1, Name: "active_qps"}: {Raw: 80, Carried: 190}}, 0)
	if got := ledger.Totals().Ports[0].Counters["active_qps"]; got != 80 {
		t.Errorf("got %d, want 80", got)
	}
}

func TestSaturationGoesByEachCountersWidth(t *testing.T) {
	var ledger Ledger
	ledger.Record("mlx4", portReading(map[string]uint64{
		"link_downed": 255, "symbol_error": 65535, PortXmitData: math.MaxUint32, "local_link_integrity_errors": 15,
		"port_rcv_errors": 255, PortRcvData: 65535, "link_error_recovery": 0, "db_fifo_register": math.MaxUint32,
	}), 0)
	want := []string{"link_downed", "local_link_integrity_errors", PortXmitData, "symbol_error"}
	if got := ledger.Totals().Ports[0].Saturated; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Counters and ports come and go at random, and none ever falls, so each total is its last reading.
func TestALedgerFollowsReadingsWhoseNamesChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var ledger Ledger
	var names CounterNames
	for round := range uint64(500) {
		pick := func() map[string]uint64 {
			values := map[string]uint64{}
			for i, name := range []string{"a", "b c", "tx_bytes", "z"} {
				if round%4 > 0 || random.IntN(2) == 0 {
					values[name] = round<<(10*i) + 1
				}
			}
			return values
		}
		counters := Counters{Device: pick()}
		for _, port := range []uint32{1, 2, 10} {
			if round%4 > 0 || random.IntN(2) == 0 {
				counters.Ports = append(counters.Ports, PortCounters{Port: port, Role: Uplink, Counters: pick()})
			}
		}
		reading := counters.Pack(names)
		names = reading.Names
		if names.Check() != nil || !reflect.DeepEqual(reading, counters.Pack("")) {
			t.Fatalf("round %d: %+v packs as %q: %v", round, counters, reading, names.Check())
		}
		ledger.Record(BnxtRe, reading, 0)
		got := ledger.Totals()
		empty := func(p PortCounters) bool { return len(p.Counters) == 0 }
		same := func(a, b PortCounters) bool {
			return a.Port == b.Port && a.Role == b.Role && maps.Equal(a.Counters, b.Counters)
		}
		if !maps.Equal(got.Device, counters.Device) || !slices.EqualFunc(slices.DeleteFunc(got.Ports, empty), slices.DeleteFunc(counters.Ports, empty), same) {
			t.Fatalf("round %d: got %+v, want %+v", round, got, counters)
		}
	}
}

func TestCounterNamesThatAreRefused(t *testing.T) {
	var many strings.Builder
	for i := range MaxCountersPerPort + 1 {
		fmt.Fprintf(&many, "c%04d\n", i)
	}
	for _, names := range []string{"b\na\n", "a\na\n", "a\x00\n", "\n", "\t0 uplink\n", "\t1 odd\n", "\t2 uplink\n\t1 uplink\n", "\t1025 uplink\n", many.String()} {
		if CounterNames(names).Check() == nil {
			t.Errorf("%.40q was accepted", names)
		}
	}
}
