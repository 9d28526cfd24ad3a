package ingest

import (
	"testing"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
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

func TestAHostThatReconnectsStoresOnlyTheQPsThatHaveChanged(t *testing.T) {
	decoder := stream.NewDecoder()
	lease := store.Lease{Host: "h", Connection: "c"}
	greet := func(stored *fleet.Snapshot, roster stream.Roster, groups ...stream.QPGroup) *store.Observation {
		greeting := streamtest.Greeting("a", groups...)
		greeting.Devices[0].Roster = stream.Encode(roster)
		observation, err := NewReader(lease, rdma.Simulated, stored, nil, &Offers{}, decoder).Read(greeting, nil, time.Now())
		check(t, err)
		return observation
	}
	group := streamtest.Group(2, "a")
	first := greet(&fleet.Snapshot{}, stream.Roster{}, group)
	rows := &record.Delta{Hosts: []record.Host{{Name: "h", Connection: "c"}}, Devices: first.Devices, QPs: first.QPs, Rosters: first.Rosters}
	stored := new(fleet.Snapshot).Apply(rows, decoder)

	withPeer := stream.Roster{Peers: map[uint32]rdma.Peer{2: {QPN: 9}}}
	for name, c := range map[string]struct {
		got             *store.Observation
		tables, rosters int
	}{
		"the same QPs":   {greet(stored, stream.Roster{}, group), 0, 0},
		"other QPs":      {greet(stored, stream.Roster{}, streamtest.Group(3, "a")), 1, 0},
		"another roster": {greet(stored, withPeer, group), 1, 1},
	} {
		if len(c.got.QPs) != c.tables || len(c.got.Rosters) != c.rosters || c.got.Ack == nil {
			t.Errorf("%s: stores %d tables and %d rosters, and the acknowledgement %v", name, len(c.got.QPs), len(c.got.Rosters), c.got.Ack)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
