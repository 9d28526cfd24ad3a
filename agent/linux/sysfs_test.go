package linux_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qpacer/rdma"
)

// replay scans a .sysfs file, which lists PATH=VALUE under class/infiniband with "---" between
// readings, and returns the totals of port 1.
func replay(t *testing.T, file string) rdma.PortCounters {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		t.Fatal(err)
	}
	o := observe(t)
	var ledger rdma.Ledger
	for files := range strings.SplitSeq(string(text), "---\n") {
		for line := range strings.Lines(files) {
			path, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			o.Write(o.DevicePath(path), value)
		}
		device := o.scanOne(t)
		ledger.Record(device.Describe().Driver, reading(t, device), 0)
	}
	return ledger.Totals().Ports[0]
}

func TestSysfsReadings(t *testing.T) {
	for file, want := range map[string]map[string]uint64{
		"gauge.sysfs":      {"active_qps": 80},
		"mana-gauge.sysfs": {"current_rate": 200},
		"stray-zero.sysfs": {"port_xmit_data": 5010},
		"comma-name.sysfs": {"SwLinkUp,32": 7, "RxPkt": 9},
		"saturated.sysfs":  {"port_xmit_data": 90_000_001_000},
	} {
		t.Run(file, func(t *testing.T) { same(t, replay(t, file).Counters, want) })
	}
	same(t, replay(t, "saturated.sysfs").XmitBytes, new(uint64(360_000_004_000)))
}

// The narrow counter in its place would read as a reset, and the wide one would then be counted twice.
func TestAnUnreadableWideCounterIsAbsent(t *testing.T) {
	o := observe(t)
	o.Write(o.DevicePath("mlx4_0/ports/1/counters/port_xmit_data"), "4294967295")
	o.Write(o.DevicePath("mlx4_0/ports/1/counters_ext/port_xmit_data_64"), "N/A (no PMA)")
	same(t, counters(t, o.scanOne(t)).Ports[0].Counters, map[string]uint64{})
}

func TestASubnetManagementDeviceIsNotObserved(t *testing.T) {
	o := observe(t)
	for _, name := range []string{"mlx5_0", "smi0"} {
		o.Write(o.DevicePath(name+"/device/vendor"), "0x15b3")
		o.Write(o.DevicePath(name+"/ports/1/link_layer"), "InfiniBand")
	}
	same(t, o.scanOne(t).Describe().Name, "mlx5_0")
}
