package ingest

import (
	"testing"
	"time"

	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
)

func TestCountersNamesAreStoredOnlyWhenTheDatabaseMayLackThem(t *testing.T) {
	reader := &Reader{source: rdma.Simulated, offers: &Offers{}, decoder: stream.NewDecoder(), devices: map[string]*watchedDevice{}}
	device := streamtest.Greeting("a").Devices[0]
	sampled := func(names string) stream.DeviceReport {
		news := device
		news.Sample = (&stream.Sample{Counters: []byte{1, 2}})
		if names != "" {
			news.Sample.Names = new(rdma.CounterNames(names))
		}
		return news
	}
	for _, step := range []struct {
		what   string
		report stream.Report
		want   string
	}{
		{"the first sample", stream.Report{Devices: []stream.DeviceReport{sampled("a\n")}}, "a\n"},
		{"the next", stream.Report{Devices: []stream.DeviceReport{sampled("")}}, ""},
		{"another counter", stream.Report{Devices: []stream.DeviceReport{sampled("b\n")}}, "a\nb\n"},
		{"the device goes, and may be deleted", stream.Report{Gone: []string{device.Name}}, ""},
		{"it is back", stream.Report{Devices: []stream.DeviceReport{sampled("a\nb\n")}}, "a\nb\n"},
	} {
		observation, err := reader.readWhole(&step.report, time.Now())
		check(t, err)
		var stored string
		for _, ledger := range observation.Counters {
			stored = string(ledger.Names)
		}
		if stored != step.want {
			t.Errorf("%s: stored the names %q, want %q", step.what, stored, step.want)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
