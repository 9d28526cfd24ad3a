package linux_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// observed is a made-up machine with a host on it. It sets PATH, so its test cannot be parallel.
type observed struct {
	*linuxtest.Machine
	config linux.Config
	host   *linux.Host
	log    strings.Builder
}

func observe(t *testing.T, devices ...inventorytest.Device) *observed {
	t.Helper()
	o := &observed{Machine: linuxtest.New(t, devices...)}
	t.Setenv("PATH", o.Bin)
	o.config = o.Config(slog.New(slog.NewTextHandler(&o.log, nil)))
	return o
}

// scan makes the host at its first call, so that a test can change the config until then.
func (o *observed) scan(t *testing.T) []*linux.Device {
	if o.host == nil {
		o.host = linux.New(o.config)
	}
	return o.host.Scan(t.Context())
}

func (o *observed) scanOne(t *testing.T) *linux.Device {
	t.Helper()
	devices := o.scan(t)
	if len(devices) != 1 {
		t.Fatalf("got %d devices, want 1", len(devices))
	}
	return devices[0]
}

// list returns a device's QPs in order of number.
func list(t *testing.T, d *linux.Device) []core.QP {
	t.Helper()
	qps, err := d.QPs(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(qps, func(a, b core.QP) int { return int(a.QPN) - int(b.QPN) })
	return qps
}

func counters(t *testing.T, d *linux.Device) rdma.Counters {
	var ledger rdma.Ledger
	ledger.Record(d.Describe().Driver, reading(t, d), 0)
	return ledger.Totals()
}

func reading(t *testing.T, d *linux.Device) rdma.Reading {
	read, _ := d.Counters(t.Context(), "")
	return read
}

// loggedOnce checks that the log is one line, which holds the text.
func (o *observed) loggedOnce(t *testing.T, text string) {
	t.Helper()
	if log := o.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, text) {
		t.Errorf("want one line with %q, got:\n%s", text, log)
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
	efa.Name = "rdmap0s6"
	efa.Module = "efa"
	efa.VendorID = 0x1d0f
	efa.QPs[0].Type = "DRIVER"
	same(t, list(t, observe(t, efa).scanOne(t))[0].Type, rdma.SRD)
}

func TestScanWithoutRDMA(t *testing.T) {
	o := observe(t)
	for range 3 {
		same(t, len(o.scan(t)), 0)
	}
	o.Set(inventorytest.BnxtRe())
	described(t, o.scanOne(t))
	o.Set()
	o.loggedOnce(t, "no RDMA devices")
	same(t, len(o.scan(t)), 0)
}

func TestUnreadableCounterCostsOnlyItself(t *testing.T) {
	d := inventorytest.Mlx5()
	d.Counters = map[string]string{"ports/1/counters/symbol_error": "N/A (no PMA)", "ports/1/counters/port_rcv_data": "42"}
	o := observe(t, d)
	for range 3 {
		same(t, counters(t, o.scanOne(t)).Ports[0].Counters, map[string]uint64{"port_rcv_data": 42})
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

func TestCapabilitiesLastAsLongAsTheCard(t *testing.T) {
	for name, change := range map[string]func(*inventorytest.Device){
		"new firmware": func(d *inventorytest.Device) { d.Firmware = "231.0.0" },
		"new card":     func(d *inventorytest.Device) { d.GUID = "0200:00ff:fe00:0099" },
	} {
		t.Run(name, func(t *testing.T) {
			d := inventorytest.BnxtRe()
			o := observe(t, d)
			o.scanOne(t)
			d.MinKbps = 0
			d.MaxKbps = 0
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
	devices := o.scan(t)
	described(t, devices[0])
	same(t, devices[1].Describe().Capabilities.MaxQP, nil)
	o.loggedOnce(t, "Failed to open device")
}

// described checks that a device has all that sysfs and ibv_devinfo say of inventorytest.BnxtRe.
func described(t *testing.T, d *linux.Device) {
	t.Helper()
	same(t, d.Describe(), rdma.Device{
		Name: "bnxt_re0", Driver: rdma.BnxtRe, Model: "bnxt-p7", Firmware: "230.1.0", NodeGUID: "0200:00ff:fe00:0001",
		VendorID: new(uint32(0x14e4)), VendorPartID: new(uint32(0x1760)),
		Capabilities: rdma.Capabilities{
			MaxQP: new(uint32(131072)), MaxQPWR: new(uint32(4351)), MaxPD: new(uint32(32768)), MaxCQ: new(uint32(65536)),
			MaxAH: new(uint32(16384)), MaxMR: new(uint32(262144)), MaxMRSize: new(uint64(1<<64 - 1)),
			Ports: new(uint32(1)), LinkKbps: new(rdma.Kbps(100_000_000)), LinkLayer: "Ethernet",
			RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 8000, MaxKbps: 100_000_000, QPTypes: []rdma.QPType{rdma.RC}},
		},
	})
}

func TestScan(t *testing.T) {
	bnxt := inventorytest.BnxtRe()
	mlx5 := inventorytest.Mlx5()
	bnxt.Counters["hw_counters/cmds_err"] = "3"
	bnxt.Counters["hw_counters/lifespan"] = "10"
	o := observe(t, bnxt, mlx5)
	devices := o.scan(t)
	described(t, devices[0])
	same(t, counters(t, devices[0]), rdma.Counters{
		Device: map[string]uint64{"cmds_err": 3},
		Ports:  []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"tx_bytes": 4000, "port_xmit_data": 1000}, XmitBytes: new(uint64(4000))}},
	})
	qps := list(t, devices[0])
	bnxt.QPs[1].Labels = "comm=trainer,tenant=root,user=root"
	same(t, []rdma.QP{qps[0].QP, qps[1].QP}, bnxt.QPs)
	same(t, qps[1].ReadBack, core.ReadBack{ShaperState: bnxt.Shapers[26], Readable: true})

	same(t, devices[1].Describe().Model, "mlx5-cx6dx")
	same(t, devices[1].Describe().Capabilities.RateLimit.QPTypes, mlx5.PacedTypes)
	same(t, list(t, devices[1])[0].ReadBack, core.ReadBack{})
	same(t, o.log.String(), "")

	// It only reads.
	same(t, devices[0].SetLimit(t.Context(), qps[1].Key(), rdma.Limit{RateKbps: 8000}), error(rdma.EOPNOTSUPP))
	same(t, o.Count(linuxtest.Borrow), 0)
}

func TestWithoutTheToolOnlyCapabilitiesAreUnknown(t *testing.T) {
	d := inventorytest.BnxtRe()
	o := observe(t, d)
	o.RemoveTool("ibv_devinfo")
	for range 3 {
		device := o.scanOne(t)
		same(t, device.Describe().Model, "bnxt-p7")
		same(t, device.Describe().Capabilities.RateLimit, nil)
		same(t, len(list(t, device)), 2)
	}
	o.Set(d)
	described(t, o.scanOne(t))
	o.loggedOnce(t, "install ibverbs-utils")
}

func TestAMisbehavingToolChangesNothing(t *testing.T) {
	for script, want := range map[string]string{
		"echo 'Failed to open device' >&2; exit 1": "Failed to open device",
		"exec /bin/cat /dev/zero":                  "more than 32 MiB",
		"echo Usage":                               "no RDMA device",
		`echo "token=$QPACER_TOKEN." >&2; exit 1`:  "token=.",
	} {
		o := observe(t, inventorytest.BnxtRe())
		t.Setenv("QPACER_TOKEN", "secret")
		o.config.CapabilityTTL = time.Nanosecond
		o.scanOne(t)
		o.Tool("ibv_devinfo", script)
		for range 2 {
			described(t, o.scanOne(t))
		}
		o.loggedOnce(t, want)
	}
}

func TestAToolThatHangsIsGivenUpOn(t *testing.T) {
	o := observe(t, inventorytest.BnxtRe())
	o.config.ToolTimeout = 50 * time.Millisecond
	o.Tool("ibv_devinfo", "exec /bin/sleep 60")
	o.scanOne(t)
	o.loggedOnce(t, "did not finish")
}

func TestShapers(t *testing.T) {
	d := inventorytest.BnxtRe()
	d.Shapers[26] = rdma.ShaperState{Allocated: true, RateKbps: 3_000_000_000} // printed as negative
	o := observe(t, d)
	device := o.scanOne(t)
	qps := list(t, device)
	same(t, qps[0].ReadBack, core.ReadBack{Readable: true})
	same(t, device.ReadBack(qps[1].Key()), core.ReadBack{ShaperState: d.Shapers[26], Readable: true})

	debugfs := filepath.Join(o.Sysfs, "kernel/debug")
	unknown := func(logged string) {
		t.Helper()
		o.log.Reset()
		for range 2 {
			same(t, list(t, device)[1].ReadBack, core.ReadBack{})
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

func TestAFailedLookAtSysfsLosesNoDevice(t *testing.T) {
	o := observe(t, inventorytest.BnxtRe())
	before := o.scanOne(t)
	same(t, os.RemoveAll(o.DevicePath("")), nil)
	o.Write(o.DevicePath(""), "not a directory")
	if o.scanOne(t) != before {
		t.Error("it is another device")
	}
	o.loggedOnce(t, "not a directory")
}
