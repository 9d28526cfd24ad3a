package fleet

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// oddFleet makes hosts that are all in order but for one or two oddities each, so that many differ in just one thing.
type oddFleet struct {
	*rand.Rand
	t *testing.T
}

func (f oddFleet) policies() (policies []*rules.Policy) {
	for i := range 12 {
		spec := policy.Spec{Name: fmt.Sprint("p", i), QPSelector: fmt.Sprint("tenant=t", i), Rate: "1Gbps"}
		spec.Scope = []policy.Scope{policy.ScopeQP, policy.ScopeDevice, policy.ScopeFleet, policy.ScopeFleet}[i%4]
		if i >= 8 {
			spec.DeviceSelector = "rack=1"
		}
		if i == 7 {
			spec.Per = "rack"
		}
		p, err := rules.Compile(spec, int64(i+1))
		if err != nil {
			f.t.Fatal(err)
		}
		policies = append(policies, p)
	}
	return policies
}

func (f oddFleet) snapshot() *Snapshot {
	var rows record.Delta
	for i := range 150 {
		key := record.DeviceKey{Host: fmt.Sprint("h", i), Name: "d"}
		own := f.IntN(24)
		group := streamtest.Limited(2, fmt.Sprint("t", own), fmt.Sprint("p", own), rdma.Gbps)
		source := []rdma.Source{rdma.Observed, rdma.Imported, rdma.Simulated}[min(f.IntN(20), 2)]
		rows.Hosts = append(rows.Hosts, record.Host{Name: key.Host, Connection: "c", OwnLabels: rdma.Labels{"rack": fmt.Sprint(f.IntN(2))}})
		rows.Devices = append(rows.Devices, record.Device{DeviceKey: key, Source: source, Description: *streamtest.Greeting("").Devices[0].Description})
		rows.QPs = append(rows.QPs, record.Blob{DeviceKey: key, Data: stream.Encode(stream.QPTable{Groups: []stream.QPGroup{group}})})
	}
	s := apply(f.t, &Snapshot{}, rows).WithPolicies(f.policies(), nil)

	reports := record.Delta{}
	for _, h := range s.Hosts {
		report := &oddHost{Host: h.Host, record: budget.GrantRecord{Serial: 1, ReserveSplit: 256}, bid: budget.Bid{Serial: 1}}
		report.Digest = &h.DesiredDigest
		report.Shapes = h.shapes
		report.Confirmation = record.Confirmation{Placement: h.placement, Revision: 12}
		for range f.IntN(4) {
			oddities[f.IntN(len(oddities))](report)
		}
		report.Bid = stream.Encode(report.bid)
		reports.Hosts = append(reports.Hosts, report.Host)
		reports.GrantRecords = append(reports.GrantRecords, record.GrantRecord{Host: h.Name, GrantRecord: &report.record})
	}
	return apply(f.t, s, reports)
}

type oddHost struct {
	record.Host
	record budget.GrantRecord
	bid    budget.Bid
}

func behind(h *oddHost) { h.Digest = new("earlier") }

var oddities = []func(*oddHost){
	behind,
	func(h *oddHost) { h.Connection = "" },
	func(h *oddHost) { h.Connection = ""; behind(h); h.Confirmation.Revision = 3 },
	func(h *oddHost) { h.Connection = ""; h.Maintenance = true },
	func(h *oddHost) { h.Connection = ""; h.record.Doubted = true },
	func(h *oddHost) { h.Digest = nil },
	func(h *oddHost) { behind(h); h.Confirmation.Revision = 6 },
	func(h *oddHost) { behind(h); h.Confirmation.Placement = "earlier" },
	func(h *oddHost) { behind(h); h.MayHold = stream.ListOf("p10", "p8") },
	func(h *oddHost) { h.Shapes = nil },
	func(h *oddHost) { h.Restored = true },
	func(h *oddHost) { h.Foreign = "other" },
	func(h *oddHost) { h.Oversized = "too large" },
	func(h *oddHost) { h.Unreadable = "labels" },
	func(h *oddHost) { h.ContestedSince = new(time.Unix(0, 0)) },
	func(h *oddHost) { h.record.Doubted = true },
	func(h *oddHost) { h.record.ReserveSplit = 0 },
	func(h *oddHost) { h.record.ReserveSplit = 1 },
	func(h *oddHost) { h.bid.Serial = 9 },
	func(h *oddHost) {
		h.bid.Uses = []budget.Use{{Pool: budget.Pool{Budget: "p2"}, QPs: 1, Held: rdma.Gbps}}
	},
	func(h *oddHost) {
		h.record.Accounts = []budget.Account{{Grant: budget.Grant{Pool: budget.Pool{Budget: "p3"}}, Serial: 2, Charged: rdma.Gbps, ChargeRate: rdma.Gbps}}
	},
}

func TestASurveyGivesWhatEveryHostWould(t *testing.T) {
	never := func(time.Time) bool { return false }
	for seed := range uint64(40) {
		f := oddFleet{rand.New(rand.NewPCG(seed, 0)), t}
		s := f.snapshot()
		// In a large fleet some host leaves nearly every status unknown, which would hide a difference.
		s.Hosts = s.Hosts[:1+f.IntN(len(s.Hosts))>>(seed%4*2)]
		survey := s.Survey()
		survey.asked = fewQuestions
		for _, p := range s.Policies {
			got := survey.Status(p.Policy)
			want := s.Status(p.Policy)
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, %s: got %+v %+v, want %+v %+v", seed, p.Name, got, got.BudgetStatus, want, want.BudgetStatus)
			}
			if !reflect.DeepEqual(survey.Pools(p.Policy), s.Pools(p.Policy)) {
				t.Fatalf("seed %d, %s: they differ in the pools", seed, p.Name)
			}
			// A new survey asks every host.
			if survey.Awaits(p.Name, never) != s.Survey().Awaits(p.Name, never) {
				t.Fatalf("seed %d, %s: they differ in whether a report is awaited", seed, p.Name)
			}
		}
		if len(s.Hosts) > 100 && len(survey.kinds) > len(s.Hosts)*3/4 {
			t.Errorf("seed %d: %d hosts are of %d kinds", seed, len(s.Hosts), len(survey.kinds))
		}
	}
}
