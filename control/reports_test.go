package control

import (
	"testing"
	"time"

	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store"
)

func TestCountersNamesAreStoredOnlyWhenTheDatabaseMayLackThem(t *testing.T) {
	reader := &reportReader{source: rdma.Simulated, offers: &offers{}, tables: &tableCache{}, devices: map[string]*watchedDevice{}}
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

func TestADeviceThatWasMissingAtTheStartHasItsCountersNamesStoredAgain(t *testing.T) {
	s := replica(t)
	lease := store.Lease{Host: "h", Connection: "c"}
	names := new(rdma.CounterNames("a\n"))
	greeting := streamtest.Greeting("a")
	greeting.Devices[0].Sample = &stream.Sample{Names: names, Counters: []byte{1}}
	check(t, s.Hosts.reports.record(t.Context(), &store.Observation{Lease: lease, Hello: greeting.Hello}, false))
	var last *store.Observation
	for _, report := range []*stream.Report{greeting, {}, greeting} { // each is the first of a stream
		reader, err := s.Hosts.newReportReader(t.Context(), lease, rdma.Simulated, &offers{})
		check(t, err)
		last, err = reader.readWhole(report, time.Now())
		check(t, err)
		check(t, s.Hosts.reports.record(t.Context(), last, false))
	}
	if string(last.Counters[0].Names) != string(*names) {
		t.Errorf("stored the names %q, though the device may have been deleted meanwhile", last.Counters[0].Names)
	}
}
