package linux

import (
	"os"
	"path/filepath"
	"testing"
)

func TestEachDriversByteCountersAreFound(t *testing.T) {
	for driver, files := range map[string]map[string]string{
		"bnxt_re": {"hw_counters/tx_bytes": "7000", "hw_counters/rx_bytes": "3000", "counters/port_xmit_data": "1"},
		"mlx5":    {"counters/port_xmit_data": "1750", "counters/port_rcv_data": "750"},
		"ionic": {
			"hw_counters/tx_rdma_ucast_bytes": "6990", "hw_counters/tx_rdma_mcast_bytes": "10",
			"hw_counters/rx_rdma_ucast_bytes": "3000", "hw_counters/rx_rdma_mcast_bytes": "0",
		},
		"irdma": {"hw_counters/ip4OutOctets": "5000", "hw_counters/ip6OutOctets": "2000", "hw_counters/ip4InOctets": "0", "hw_counters/ip6InOctets": "3000"},
	} {
		dir := deviceDir(t.TempDir())
		for name, value := range files {
			path := dir.path("ports", "1", name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(value+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		sent := dir.total(sentBytes)
		received := dir.total(receivedBytes)
		if sent != 7000 || received != 3000 {
			t.Errorf("%s: %v bytes sent and %v received, want 7000 and 3000", driver, sent, received)
		}
	}
}
