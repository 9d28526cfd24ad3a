package record

import (
	"encoding/hex"
	"reflect"
	"testing"

	"qpacer/rdma"
)

func reading(value uint64) rdma.Reading {
	return rdma.Counters{Ports: []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"tx_bytes": value}}}}.Pack("")
}

// These bytes are in users' databases. They must go on meaning the same.
func TestStoredLedgersStillOpen(t *testing.T) {
	want := rdma.LedgerOf(map[rdma.Counter]rdma.Account{
		{Port: 1, Role: rdma.Uplink}: {}, {Port: 1, Name: "tx_bytes"}: {Raw: 1, Carried: 2, State: rdma.Absent},
	}, 9)
	for names, text := range map[string]string{
		"":                       "a201a101a2016675706c696e6b02a16874785f6279746573830102f50209",
		"\t1 uplink\ntx_bytes\n": "a302090343010201041a67d92055",
	} {
		data, _ := hex.DecodeString(text)
		got := Ledger{Names: []byte(names), Data: data}.Decode()
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%s reads as %+v, want %+v", text, got, want)
		}
		got.Record(rdma.BnxtRe, reading(5), 9)
		if got.Totals().Ports[0].Counters["tx_bytes"] != 7 {
			t.Errorf("%s goes on as %+v", text, got.Totals())
		}
	}
}

func TestAccountsAreNotReadUnderOtherNames(t *testing.T) {
	var ledger rdma.Ledger
	ledger.Record(rdma.BnxtRe, reading(5), 0)
	row := EncodeLedger(DeviceKey{}, ledger)
	if got := row.Decode(); !reflect.DeepEqual(got, ledger) {
		t.Errorf("got %+v, want %+v", got, ledger)
	}
	row.Names = []byte("\t1 uplink\nrx_bytes\n")
	if len(new(row.Decode()).Totals().Ports) > 0 {
		t.Errorf("got %+v", row.Decode())
	}
}
