package e2e

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
)

// These tests read the process's own heap, so none of them is parallel.

const megabyte = 1_000_000

// heap returns the megabytes that are in use, and those that have ever been allocated.
func heap() (live, allocated int) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc / megabyte), int(stats.TotalAlloc / megabyte)
}

// allocatesAtMost bounds all that work allocates, and so its peak too.
func allocatesAtMost(t *testing.T, megabytes int, what string, work func()) {
	t.Helper()
	_, before := heap()
	work()
	if _, after := heap(); after-before > megabytes {
		t.Errorf("%s allocated %d MB, want at most %d", what, after-before, megabytes)
	}
}

func applyOf(policies int, fields func(i int) string) string {
	items := make([]string, policies)
	for i := range items {
		items[i] = fmt.Sprintf(`{"name": "p%062d", "rate": "1Gbps", "allow_partial": true, %s}`, i, fields(i))
	}
	return `{"policies": [` + strings.Join(items, ",") + `]}`
}

func TestAnApplyOfAMillionEmptyPoliciesIsRefusedCheaply(t *testing.T) {
	s := newSystem(t)
	s.send("POST /v1/apply", "{}").is(400) // loads the specification
	body := `{"policies": [` + strings.Repeat("{},", 1_000_000) + `{}]}`
	allocatesAtMost(t, 60, "the refusal", func() { s.send("POST /v1/apply", body).fails(400, "10000") })
}

func TestHostsThatAreSlowToReadShareOneCopyOfALargeSet(t *testing.T) {
	s := newSystem(t)
	padding := strings.Repeat(" ", 4000)
	s.do("POST /v1/apply", applyOf(1000, func(int) string {
		return `"device_selector": "!a,` + padding + `!b", "qp_selector": "a,` + padding + `b"`
	}))
	const hosts = 16
	before, _ := heap()
	for i := range hosts {
		agent, err := rig.DialAgent(t.Context(), s.url, s.token, fmt.Sprint("h", i), streamtest.Greeting("a"))
		s.must(err)
		t.Cleanup(agent.Close)
	}
	await.Until(s.t, func() error {
		if !strings.Contains(s.get("/metrics?counters=false").body, fmt.Sprint("qpacer_pushes_total ", hosts, "\n")) {
			return fmt.Errorf("fewer than %d pushes have begun", hosts)
		}
		return nil
	})
	if after, _ := heap(); after-before > hosts {
		t.Errorf("sending 8 MB to each of %d hosts holds %d MB, want at most 1 a host", hosts, after-before)
	}
}

// crowded is a report of devices whose QPs all differ.
func crowded(devices, groups, others int) *stream.Report {
	loser := policy.Standing{Policy: "p", Outcome: policy.Outcome{Status: policy.Overridden}}
	table := stream.QPTable{Groups: make([]stream.QPGroup, groups)}
	for i := range table.Groups {
		group := &table.Groups[i]
		group.QPNs = stream.QPNs{uint32(i), 1}
		group.Shaper.Status = policy.Unmanaged
		group.Others = slices.Repeat([]policy.Standing{loser}, others)
	}
	report := streamtest.Greeting("a")
	report.Devices = nil
	for i := range devices {
		name := fmt.Sprint("d", i)
		report.Devices = append(report.Devices, stream.DeviceReport{Name: name, Description: &rdma.Device{Name: name, Driver: rdma.Mlx5}, QPs: stream.Encode(table)})
	}
	return report
}

// emptyItems is a CBOR map whose only key has a list of so many empty maps.
func emptyItems(key byte, n int) []byte {
	return append([]byte{0xa1, key, 0x9a, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}, bytes.Repeat([]byte{0xa0}, n)...)
}

func TestWhatAReportCanCostIsBounded(t *testing.T) {
	s := newSystem(t)
	emptyGroups := crowded(1, 0, 0)
	manyCounters := crowded(1, 0, 0)
	emptyGroups.Devices[0].QPs = emptyItems(1, 1_000_000)
	var manyNames strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&manyNames, "%06d\n", i)
	}
	manyCounters.Devices[0].Sample = &stream.Sample{Names: new(rdma.CounterNames("\t1 uplink\n" + manyNames.String()))}
	// Each QP is a kind of its own once a policy looks at the label.
	var writer stream.RosterWriter
	for qpn := range uint32(stream.MaxGroupsPerHost + 1) {
		writer.QP(qpn, writer.Member(rdma.Owner{}, rdma.LabelSet(fmt.Sprint("id=", qpn))), nil)
	}
	manyKinds := streamtest.Greeting("a", stream.QPGroup{QPNs: stream.QPNs{0, stream.MaxGroupsPerHost + 1}, Shaper: streamtest.Group(0, "").Shaper})
	manyKinds.Devices[0].Roster = stream.Encode(writer.Roster())
	// These are within that limit, and each of their kinds would have its own copy of much else.
	writer = stream.RosterWriter{}
	for qpn := range uint32(20_000) {
		writer.QP(qpn, writer.Member(rdma.Owner{}, rdma.LabelSet(fmt.Sprint("tenant=", qpn))), nil)
	}
	unfolding := func(change func(*stream.QPGroup)) []byte {
		group := stream.QPGroup{QPNs: stream.QPNs{0, 20_000}, Shaper: streamtest.Group(0, "").Shaper}
		change(&group)
		report := streamtest.Greeting("a", group)
		report.Devices[0].Roster = stream.Encode(writer.Roster())
		return stream.Encode(report)
	}
	sharedStandings := unfolding(func(g *stream.QPGroup) {
		g.Others = slices.Repeat([]policy.Standing{{Policy: "p", Outcome: policy.Outcome{Status: policy.Overridden}}}, 100)
	})
	sharedLabels := unfolding(func(g *stream.QPGroup) {
		labels := rdma.Labels{}
		for i := range 20 {
			labels[fmt.Sprint("key", i)] = strings.Repeat("v", 60)
		}
		g.Labels = labels.Set()
	})
	manyRates := crowded(3, 0, 0)
	rates := stream.NewTraffic(stream.MaxQPsPerDevice)
	for qpn := range uint32(stream.MaxQPsPerDevice) {
		rates = rates.Append(qpn, 0, 0)
	}
	for i := range manyRates.Devices {
		manyRates.Devices[i].Sample = &stream.Sample{Traffic: rates}
	}
	manyUses := crowded(1, 1, 0)
	longBid := crowded(1, 1, 0)
	for i := range 400_000 {
		manyUses.Bid.Uses = append(manyUses.Bid.Uses, budget.Use{Pool: budget.Pool{Budget: "b", Device: fmt.Sprintf("%06d", i)}})
	}
	manyQPs := streamtest.Greeting("a", stream.QPGroup{QPNs: stream.QPNs{0, stream.MaxQPsPerDevice + 1}, Shaper: streamtest.Group(0, "").Shaper})
	huge := streamtest.Greeting("a")
	huge.Devices[0].QPs = make([]byte, 40<<20)
	long := strings.Repeat("x", 64)
	longBid.Bid.Granted = slices.Repeat([]budget.Grant{{Pool: budget.Pool{Budget: long, Value: long}}}, 125_000)
	for host, c := range map[string]struct {
		message   []byte
		megabytes int
	}{
		"15-mib":           {stream.Encode(crowded(1, 500_000, 0)), 100},
		"across-devices":   {stream.Encode(crowded(3, 30_000, 0)), 100},
		"many-standings":   {stream.Encode(crowded(2, 30, 10_000)), 150},
		"many-uses":        {stream.Encode(manyUses), 100},
		"long-bid":         {stream.Encode(longBid), 320},
		"empty-groups":     {stream.Encode(emptyGroups), 20},
		"shared-standings": {sharedStandings, 20},
		"shared-labels":    {sharedLabels, 20},
		"many-rates":       {stream.Encode(manyRates), 200},
		"many-kinds":       {stream.Encode(manyKinds), 30},
		"many-qps":         {stream.Encode(manyQPs), 20},
		"40-mib":           {stream.Encode(huge), 250},
	} {
		allocatesAtMost(t, c.megabytes, host, func() {
			s.connect(host, c.message)
			s.await("/v1/findings?host="+host, "items: [{code: report_too_large, detail: ~at most}]")
		})
	}
	// These have no outline that could be stored.
	for host, message := range map[string][]byte{"many-counters": stream.Encode(manyCounters), "empty-devices": emptyItems(5, 1_000_000)} {
		allocatesAtMost(t, 20, host, func() {
			if err := await.Receive(s.t, "the stream to end", s.connect(host, message)); !strings.Contains(err.Error(), "at most") {
				t.Errorf("%s: the stream ended with %v", host, err)
			}
		})
	}
	s.get("/v1/fleet").has("qps: 0")

	full := stream.Encode(crowded(2, 1<<15, 0))
	before, _ := heap()
	s.connect("full", full)
	s.await("/v1/fleet", "qps: 65536")
	if after, _ := heap(); after-before > 40 {
		t.Errorf("a host at the limit holds %d MB", after-before)
	}
}
