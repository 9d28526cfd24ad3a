package inventory_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qpacer/inventory"
	"qpacer/inventory/inventorytest"
	"qpacer/rdma"
)

type observed struct {
	*inventorytest.Host
	observer inventory.Host
	log      strings.Builder
}

func observe(t *testing.T, devices ...inventorytest.Device) *observed {
	t.Helper()
	o := &observed{Host: inventorytest.New(t, devices...)}
	t.Setenv("PATH", o.Bin)
	o.observer = inventory.Host{Sysfs: o.Sysfs, ToolTimeout: time.Minute, Log: slog.New(slog.NewTextHandler(&o.log, nil))}
	return o
}

func (o *observed) scanOne(t *testing.T) *inventory.Snapshot {
	t.Helper()
	snapshots := o.observer.Scan(t.Context())
	if len(snapshots) != 1 {
		t.Fatalf("got %d devices, want 1", len(snapshots))
	}
	return snapshots[0]
}

// loggedOnce checks that the log is one line, which holds the text.
func (o *observed) loggedOnce(t *testing.T, text string) {
	t.Helper()
	if log := o.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, text) {
		t.Errorf("want one line with %q, got:\n%s", text, log)
	}
}

func TestScan(t *testing.T) {
	bnxt, mlx5 := inventorytest.BnxtRe(), inventorytest.Mlx5()
	bnxt.Counters["hw_counters/cmds_err"], bnxt.Counters["hw_counters/lifespan"] = "3", "10"
	o := observe(t, bnxt, mlx5)
	snapshots := o.observer.Scan(t.Context())
	if len(snapshots) != 2 || o.log.Len() > 0 {
		t.Fatalf("got %d devices and the log %q", len(snapshots), o.log.String())
	}
	first, second := snapshots[0], snapshots[1]
	same(t, first.Describe(), wholeBnxtRe())
	same(t, first.QPs(), bnxt.QPs)
	same(t, first.Counters(), rdma.Counters{
		Device: map[string]uint64{"cmds_err": 3},
		Ports:  []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"tx_bytes": 4000, "port_xmit_data": 1000}}},
	})
	if state, ok := first.Shaper(26); !ok || state != bnxt.Shapers[26] {
		t.Errorf("got the shaper %v, %v", state, ok)
	}
	if err := first.SetLimit(26, rdma.Limit{RateKbps: 8000}); !errors.Is(err, rdma.EOPNOTSUPP) {
		t.Errorf("SetLimit: %v", err)
	}
	same(t, first.Bytes([]rdma.QPBytes{{QPN: 9}}), []rdma.QPBytes{{QPN: 9}})

	same(t, second.Describe().Model, "mlx5-cx6dx")
	same(t, second.Describe().Capabilities.RateLimit.QPTypes, mlx5.PacedTypes)
	same(t, second.QPs(), mlx5.QPs)
	if _, ok := second.Shaper(300); ok {
		t.Error("mlx5 has no read-back")
	}
}

func TestScanNamesTheDriver(t *testing.T) {
	for _, c := range []struct {
		name, module string
		vendor       uint32
		want         rdma.Driver
	}{
		{"rocep1s0", "ice", 0x8086, "irdma"},
		{"opap1s0", "hfi1", 0x8086, "hfi1"},
		{"rdmap0s6", "efa", 0x1d0f, rdma.EFA},
		{"rxe0", "mlx5_core", 0x15b3, "rxe"},
		{"rocep2s0", "newcomer", 0x1234, "newcomer"},
	} {
		o := observe(t, inventorytest.Device{Name: c.name, PCIAddress: "0000:01:00.0", Module: c.module, VendorID: c.vendor})
		o.RemoveTool("ibv_devinfo")
		same(t, o.scanOne(t).Describe().Driver, c.want)
	}
}

func TestScanNamesSRDFromSysfs(t *testing.T) {
	efa := inventorytest.Mlx5()
	efa.Name, efa.Module, efa.VendorID, efa.QPs[0].Type = "rdmap0s6", "efa", 0x1d0f, "DRIVER"
	same(t, observe(t, efa).scanOne(t).QPs()[0].Type, rdma.SRD)
}

func TestScanWithoutRDMA(t *testing.T) {
	o := observe(t)
	for range 3 {
		same(t, len(o.observer.Scan(t.Context())), 0)
	}
	o.Set(inventorytest.BnxtRe())
	same(t, o.scanOne(t).Describe(), wholeBnxtRe())
	o.Set()
	o.loggedOnce(t, "no RDMA devices")
	same(t, len(o.observer.Scan(t.Context())), 0)
}

func TestScanWithoutQPs(t *testing.T) {
	d := inventorytest.BnxtRe()
	o := observe(t, d)
	same(t, len(o.scanOne(t).QPs()), 2)
	d.QPs = nil
	o.Set(d)
	same(t, len(o.scanOne(t).QPs()), 0)
	same(t, o.log.String(), "")
}

func TestUnreadableCounterCostsOnlyItself(t *testing.T) {
	d := inventorytest.Mlx5()
	d.Counters = map[string]string{"ports/1/counters/symbol_error": "N/A (no PMA)", "ports/1/counters/port_rcv_data": "42"}
	o := observe(t, d)
	for range 3 {
		same(t, o.scanOne(t).Counters().Ports[0].Counters, map[string]uint64{"port_rcv_data": 42})
	}
	o.loggedOnce(t, "N/A (no PMA)")
}

func TestDownPortHasNoSpeed(t *testing.T) {
	o := observe(t, inventorytest.BnxtRe())
	o.Write(o.DevicePath("bnxt_re0", "ports/1/rate"), "2.5 Gb/sec (1X SDR)")
	same(t, o.scanOne(t).Describe().Capabilities.LinkKbps, new(rdma.Kbps(2_500_000)))
	o.Write(o.DevicePath("bnxt_re0", "ports/1/state"), "1: DOWN")
	same(t, o.scanOne(t).Describe().Capabilities.LinkKbps, nil)
}

func TestMissingToolCostsOnlyItsPart(t *testing.T) {
	d := inventorytest.BnxtRe()
	t.Run("ibv_devinfo", func(t *testing.T) {
		o := observe(t, d)
		o.RemoveTool("ibv_devinfo")
		for range 3 {
			s := o.scanOne(t)
			same(t, s.Describe().Model, "bnxt-p7")
			same(t, s.Describe().Capabilities.RateLimit, nil)
			same(t, s.QPs(), d.QPs)
		}
		o.Set(d)
		same(t, o.scanOne(t).Describe(), wholeBnxtRe())
		o.loggedOnce(t, "install ibverbs-utils")
	})
	t.Run("rdma", func(t *testing.T) {
		o := observe(t, d)
		o.RemoveTool("rdma")
		for range 3 {
			s := o.scanOne(t)
			same(t, s.Describe(), wholeBnxtRe())
			same(t, s.QPs(), nil)
		}
		o.loggedOnce(t, "install iproute2")
	})
}

func TestFailingToolDoesNotFlap(t *testing.T) {
	d := inventorytest.BnxtRe()
	o := observe(t, d)
	o.observer.CapabilityTTL = time.Nanosecond
	o.scanOne(t)
	o.Tool("ibv_devinfo", "echo 'Failed to open device' >&2; exit 1")
	for range 3 {
		same(t, o.scanOne(t).Describe(), wholeBnxtRe())
	}
	o.loggedOnce(t, "Failed to open device")

	o.Tool("rdma", "echo '[]'; exit 1")
	same(t, o.scanOne(t).QPs(), d.QPs)
	same(t, o.scanOne(t).QPs(), d.QPs)
	same(t, o.scanOne(t).QPs(), nil)
}

func TestCapabilitiesLastAsLongAsTheCard(t *testing.T) {
	for name, change := range map[string]func(*inventorytest.Device){
		"new firmware": func(d *inventorytest.Device) { d.Firmware = "231.0.0" },
		"new card":     func(d *inventorytest.Device) { d.GUID = "0200:00ff:fe00:0099" },
	} {
		t.Run(name, func(t *testing.T) {
			d := inventorytest.BnxtRe()
			o := observe(t, d)
			o.scanOne(t)
			d.MinKbps, d.MaxKbps = 0, 0
			o.Set(d)
			same(t, o.scanOne(t).Describe().Capabilities.RateLimit.Supported, true)
			change(&d)
			o.Set(d)
			same(t, o.scanOne(t).Describe().Capabilities.RateLimit.Supported, false)
		})
	}
}

func TestOneUnopenedDeviceCostsOnlyItself(t *testing.T) {
	o := observe(t, inventorytest.BnxtRe(), inventorytest.Mlx5())
	o.Tool("ibv_devinfo", "echo '"+inventorytest.BnxtRe().Devinfo()+"'; echo 'Failed to open device' >&2; exit 1")
	snapshots := o.observer.Scan(t.Context())
	same(t, snapshots[0].Describe(), wholeBnxtRe())
	same(t, snapshots[1].Describe().Capabilities.MaxQP, nil)
	o.loggedOnce(t, "Failed to open device")
}

func TestMisbehavingTool(t *testing.T) {
	for _, c := range []struct {
		script, want string
		timeout      time.Duration
	}{
		{"exec /bin/sleep 60", "did not finish", 50 * time.Millisecond},
		{"exec /bin/cat /dev/zero", "more than 32 MiB", time.Minute},
		{`echo '[{["ifindex":0]}]'`, "JSON is broken", time.Minute},
		{"echo Usage", "no RDMA device", time.Minute},
		{`echo "token=$QPACER_TOKEN." >&2; exit 1`, "token=.", time.Minute},
	} {
		o := observe(t, inventorytest.BnxtRe())
		t.Setenv("QPACER_TOKEN", "secret")
		o.scanOne(t)
		o.observer.ToolTimeout = c.timeout
		o.Tool("rdma", c.script)
		same(t, o.scanOne(t).Describe(), wholeBnxtRe())
		o.loggedOnce(t, c.want)
	}
}

func TestShapers(t *testing.T) {
	d := inventorytest.BnxtRe()
	d.Shapers[26] = rdma.ShaperState{Allocated: true, RateKbps: 3_000_000_000} // printed as negative
	o := observe(t, d)
	s := o.scanOne(t)
	for qpn, want := range map[uint32]rdma.ShaperState{1: {}, 26: d.Shapers[26]} {
		if got, ok := s.Shaper(qpn); !ok || got != want {
			t.Errorf("QP %d: got %v, %v", qpn, got, ok)
		}
	}

	debugfs := filepath.Join(o.Sysfs, "kernel/debug")
	unknown := func(logged string) {
		t.Helper()
		o.log.Reset()
		for range 2 {
			if state, ok := o.scanOne(t).Shaper(26); ok {
				t.Errorf("got %v, want none", state)
			}
		}
		o.loggedOnce(t, logged)
	}
	o.Write(filepath.Join(debugfs, "bnxt_re", d.PCIAddress, "QPs/0x1a"), "QPN\t\t: 26\ntransport\t: RC")
	unknown("show no rate limit")
	if err := os.RemoveAll(debugfs); err != nil {
		t.Fatal(err)
	}
	unknown("mounted debugfs")
}
