package linux_test

import (
	"fmt"
	"testing"

	"qpacer/internal/inventory/inventorytest"
)

func TestEvidenceHasThePortsCountsOnlyWhereTheyAreWhole(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	j.file.Create(rc(7))
	list(t, j.device)
	// carried sets the port's four counters, and returns what the evidence then says of each.
	carried := func(counts ...uint64) []uint64 {
		for i, name := range []string{"tx_bytes", "tx_pkts", "rx_bytes", "rx_pkts"} {
			j.Write(j.DevicePath(j.card, "ports/1/hw_counters/"+name), fmt.Sprint(counts[i]))
		}
		e := j.device.Evidence()
		if e == nil {
			return nil
		}
		return []uint64{e.PortBytes, e.PortPackets, e.ReceivedBytes, e.ReceivedPackets}
	}

	same(t, carried(1000, 10, 2000, 20), nil)
	same(t, carried(5000, 11, 2900, 23), []uint64{4000, 1, 900, 3})
	// A counter of what came in has been reset, which would hide a QP's READs.
	same(t, carried(9000, 12, 3000, 0), []uint64{0, 0, 0, 0})
	// Bytes with no count of their packets may all be those of QPs that were never listed.
	same(t, carried(20_000, 12, 3000, 0), []uint64{0, 0, 0, 0})
}
