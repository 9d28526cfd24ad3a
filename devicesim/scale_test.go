package devicesim_test

import (
	"runtime"
	"testing"

	"qpacer/devicesim"
	"qpacer/rdma"
)

// busyDevices makes devices whose QPs each offer a rate, in real time.
func busyDevices(t testing.TB, count, qps int, rate string) []*devicesim.Device {
	r := &rig{t: t, fabric: devicesim.NewFabric(nil)}
	card := r.device(devicesim.BnxtP7, slots(uint32(qps))).Card()
	template, err := card.Template(ofType(rdma.RC), offer("write", rate, 1<<20))
	r.must(err)
	devices := make([]*devicesim.Device, count)
	for i := range devices {
		devices[i] = r.fabric.AddDevice("host", card)
		r.must(devices[i].Populate(template, rdma.RTS, qps))
	}
	return devices
}

func liveHeap() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestAQPIsSmallAndAModifyAllocatesNothing(t *testing.T) {
	before := liveHeap()
	devices := busyDevices(t, 200, 125, "1Gbps")
	if perQP := (liveHeap() - before) / (200 * 125); perQP > 200 {
		t.Errorf("a QP takes %d bytes", perQP)
	}
	limit := rdma.Limit{RateKbps: 8000}
	if allocations := testing.AllocsPerRun(100, func() {
		limit.RateKbps++
		if err := devices[0].SetLimit(2, limit); err != nil {
			t.Fatal(err)
		}
		devices[0].Shaper(2)
	}); allocations > 0 {
		t.Errorf("a modify makes %.0f allocations", allocations)
	}
}

// BenchmarkMillionQPs times one pass over a fleet of about a million QPs.
func BenchmarkMillionQPs(b *testing.B) {
	for _, fleet := range []struct {
		name         string
		devices, qps int
		offered      string
	}{{"8000x125", 8000, 125, "1Gbps"}, {"8000x125 links full", 8000, 125, "10Gbps"}, {"8x131072 links full", 8, 131072, "1Gbps"}} {
		before := liveHeap()
		devices := busyDevices(b, fleet.devices, fleet.qps, fleet.offered)
		perQP := float64(liveHeap()-before) / float64(fleet.devices*fleet.qps)
		var bytes []rdma.QPBytes
		limit := rdma.Limit{RateKbps: 5_000_000}
		change := func(d *devicesim.Device) {
			for qpn := range uint32(fleet.qps) {
				if err := d.SetLimit(devicesim.FirstQPN+qpn, limit); err != nil {
					b.Fatal(err)
				}
				d.Shaper(devicesim.FirstQPN + qpn)
			}
		}
		read := func(d *devicesim.Device) {
			bytes = d.Bytes(bytes[:0])
			_ = d.Counters()
		}
		for _, job := range []struct {
			name string
			run  func(*devicesim.Device)
		}{{"change", change}, {"read", read}} {
			b.Run(fleet.name+"/"+job.name, func(b *testing.B) {
				for b.Loop() {
					limit.RateKbps++
					for _, d := range devices {
						job.run(d)
					}
				}
				b.ReportMetric(perQP, "B/QP")
			})
		}
	}
}

// BenchmarkReading reads the counters of a bnxt_re device, as its agent does in each report interval.
func BenchmarkReading(b *testing.B) {
	d := busyDevices(b, 1, 1, "1Gbps")[0]
	first, _ := d.Reading("")
	for b.Loop() {
		d.Reading(first.Names)
	}
}
