package stream

import (
	"encoding/hex"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

func sampleTable() *QPTable {
	return &QPTable{
		Groups: []QPGroup{{
			Class: rdma.Class{Type: rdma.RC, Labels: "tenant=a", Kernel: true}, Owner: rdma.Owner{PID: 7, Comm: "job"}, State: rdma.RTS,
			Shaper: policy.Shaper{
				Standing: policy.Standing{Policy: "p", Outcome: policy.Outcome{Status: policy.Enforced, Reason: policy.Clamped}}, RequestedKbps: 1,
				AppliedPolicy: "p", AppliedKbps: 8000, Allocated: new(true), Budget: "b", ApplicationKbps: 9000,
			},
			Others: []policy.Standing{{Policy: "q", Outcome: policy.Outcome{Status: policy.Overridden}}},
			QPNs:   QPNs{2, 3, 10, 1}, Receivers: true,
		}},
		Peers: map[uint32]rdma.Peer{2: {Host: "h", Device: "d", QPN: 4}},
	}
}

// These bytes are in users' databases. They must go on meaning the same.
func TestStoredFormsStillOpen(t *testing.T) {
	stored(t, "a20181aa01625243026874656e616e743d6103f5040705636a6f62066352545307a90168656e666f726365640267636c616d706564036170040105617006191f4007f5086162091923280881a2016a6f76657272696464656e036171098402030a010af502a102a364686f737461686664657669636561646371706e04", sampleTable())
	if tx, rx, _ := Traffic("\x02\x00\x00\x00\x05\x01\x00\x00\x06\x00\x00\x00").Of(2); tx != 261 || rx != 6 {
		t.Errorf("stored traffic reads as %d and %d kbps", tx, rx)
	}
	stored(t, "a3018183020300028182070803686a6f620a69643d31", &Roster{Runs: []RosterRun{{First: 2, Count: 3}}, Members: []RosterMember{{PID: 7, End: 8}}, Text: "job\nid=1"})
	uses, _ := hex.DecodeString("81a801616202a2646b627073016673657269616c0203818403040506040705080609070a080b")
	pool := budget.Pool{Budget: "b"}
	want := &budget.Bid{
		Serial: 2, Granted: []budget.Grant{{Pool: pool, Kbps: 1}}, Uses: []budget.Use{{Pool: pool, QPs: 7, Held: 9, Sent: 11}},
		Flows: []budget.Flow{{Claim: budget.Claim{Floor: 3, Want: 4, Ceiling: 5}, QPs: 6, Uses: []int{0}}},
	}
	if got, err := DecodeBid(uses); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("stored uses of budgets read as %+v (%v)", got, err)
	}
}

func stored[T any](t *testing.T, text string, want *T) {
	t.Helper()
	data, _ := hex.DecodeString(text)
	if got, err := Decode[T](data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s reads as %+v, %v; want %+v, which is written as %x", text, got, err, want, Encode(want))
	}
}

func TestQPNs(t *testing.T) {
	var qpns QPNs
	want := []uint32{2, 3, 4, 10}
	for _, qpn := range want {
		qpns = qpns.Append(qpn)
	}

	if got := slices.Collect(qpns.All); !slices.Equal(got, want) || qpns.Len() != 4 || len(qpns) != 4 {
		t.Errorf("%v holds %v", qpns, got)
	}
	table := sampleTable()
	if table.Find(4) == nil || table.Find(1) != nil || table.Find(5) != nil {
		t.Error("Find does not keep to the runs")
	}

	var traffic Traffic
	for i, qpn := range []uint32{1, 2, 4, 5, 10} {
		traffic = traffic.Append(qpn, 1<<i, 0)
	}

	if tx, _, _ := traffic.Sum(qpns); tx != 22 {
		t.Errorf("the sum is %d, want 22", tx)
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*QPGroup){
		"not pairs":     func(g *QPGroup) { g.QPNs = QPNs{1} },
		"twice":         func(g *QPGroup) { g.QPNs = QPNs{2, 3, 4, 1} },
		"out of range":  func(g *QPGroup) { g.QPNs = QPNs{1<<32 - 1, 2} },
		"at most":       func(g *QPGroup) { g.QPNs = QPNs{0, MaxQPsPerDevice + 1} },
		"labels":        func(g *QPGroup) { g.Labels = "a=<b>" },
		"printable":     func(g *QPGroup) { g.Comm = "\x1b[2J" },
		"not a QP's":    func(g *QPGroup) { g.Shaper.Status = "fine" },
		"has no limit":  func(g *QPGroup) { g.Shaper.Allocated = new(false) },
		"names a polic": func(g *QPGroup) { g.Others[0].Policy = "\x00" },
	} {
		table := sampleTable()
		spoil(&table.Groups[0])
		if _, err := DecodeQPTable(Encode(table)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzReport(f *testing.F) {
	f.Add(Encode(Report{Hello: &Hello{Agent: "a", Source: rdma.Simulated, Level: 1}, Devices: []DeviceReport{{
		Name: "d", Description: &rdma.Device{Name: "d", Driver: rdma.EFA}, QPs: Encode(sampleTable()),
		Sample: &Sample{Traffic: Traffic{}.Append(2, 1, 1)},
	}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		report, err := Decode[Report](data)
		if err != nil || report.Check() != nil {
			return
		}
		for _, device := range report.Devices {
			table, err := DecodeQPTable(device.QPs)
			if err != nil {
				continue
			}
			var traffic Traffic
			if device.Sample != nil {
				traffic = device.Sample.Traffic
			}
			for _, run := range table.Runs(func(*QPGroup) bool { return true }) {
				if table.Find(run.First) != run.Group {
					t.Fatalf("QP %d is in two groups", run.First)
				}
				traffic.Of(run.First)
				traffic.Sum(run.Group.QPNs)
			}
		}
	})
}

func TestMergeKeepsTheLatestOfEachPart(t *testing.T) {
	described := &rdma.Device{Name: "a"}
	sampled := &Sample{ResetAt: 1}
	held := Holding{Policies: ListOf("p")}
	names := new(rdma.CounterNames("a\n"))
	got := Report{Digest: "1", Bid: budget.Bid{Serial: 1}, Gone: []string{"back"}, Devices: []DeviceReport{
		{Name: "a", Description: described, QPs: []byte("old"), Roster: []byte("who"), Sample: &Sample{Names: names}}, {Name: "leaves", QPs: []byte("x")},
	}}
	err := got.Merge(&Report{Digest: "2", Holding: held, Gone: []string{"leaves"}, Devices: []DeviceReport{
		{Name: "a", QPs: []byte("new"), Sample: sampled}, {Name: "back", QPs: []byte("y")},
	}})
	want := Report{Digest: "2", Holding: held, Gone: []string{"leaves"}, Devices: []DeviceReport{
		{Name: "a", Description: described, QPs: []byte("new"), Roster: []byte("who"), Sample: &Sample{ResetAt: 1, Names: names}},
		{Name: "back", QPs: []byte("y")},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
