package ingest

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/plan"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
)

// targets are a policy of each kind, each for the tenant of its own name.
var targets = []policy.Spec{
	{Name: "cap", Rate: "1Gbps"},
	{Name: "device", Rate: "1Gbps", Scope: policy.ScopeDevice},
	{Name: "fleet", Rate: "10Gbps", Scope: policy.ScopeFleet},
	{Name: "free", Rate: policy.Unlimited},
}

func damaged(seed uint64) []byte {
	return stream.Encode(streamtest.Damaged(rand.New(rand.NewPCG(seed, 0)), "cap", "device", "fleet", "free"))
}

// FuzzReport mutates both the values in a report and its bytes.
func FuzzReport(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(seed, damaged(seed))
	}
	f.Fuzz(func(t *testing.T, seed uint64, message []byte) {
		digestWhole(t, damaged(seed))
		digestWhole(t, message)
	})
}

func TestNoReportStopsAServer(t *testing.T) {
	t.Parallel()
	const reports = 1000
	accepted := 0
	for seed := range uint64(reports) {
		if digestWhole(t, damaged(seed)) {
			accepted++
		}
	}
	if accepted < reports/10 || accepted > reports*9/10 {
		t.Errorf("%d of %d were accepted, which tests too little of one side", accepted, reports)
	}
}

// digestWhole takes a message as far as a server would, with no database, and reports whether it was
// accepted. Its QPs and budgets are then stored whether it was or not, as an earlier release might have.
func digestWhole(t *testing.T, message []byte) (accepted bool) {
	report, err := stream.Decode[stream.Report](message)
	if err != nil || report.Hello == nil || report.Held == nil {
		return false
	}
	rows := soundRows(t)
	for _, p := range new(fleet.Snapshot).Apply(rows, nil).Policies {
		if p.Terms != nil && report.Bid.Shapes[p.Name] == streamtest.AnyShape {
			report.Bid.Shapes[p.Name] = p.Terms.Shape
		}
	}
	host := record.Host{Name: "bad", Connection: "c"}
	var observation *store.Observation
	err = report.Check()
	if err == nil {
		err = new(stream.Follower).Complete(report)
	}
	if err == nil {
		reader := &Reader{lease: store.Lease{Host: host.Name}, source: report.Hello.Source, offers: &Offers{}, decoder: stream.NewDecoder(), devices: map[string]*watchedDevice{}}
		observation, err = reader.Read(report, nil, time.Now())
	}
	accepted = err == nil
	if accepted {
		host.OwnLabels = report.Hello.Labels
		host.Level = report.Hello.Level
		host.MayHold = report.Holding.Policies
		host.Shapes = report.Holding.Shapes
		host.Bid = observation.Ack.Bid
		rows.Devices = append(rows.Devices, observation.Devices...)
		rows.QPs = append(rows.QPs, observation.QPs...)
		rows.Rosters = observation.Rosters
		for _, ledger := range observation.Counters {
			new(ledger.Decode()).Totals()
		}
	} else if len(report.Devices) > 0 {
		device := rows.Devices[0]
		device.Host = host.Name
		host.Bid = stream.Encode(report.Bid)
		rows.Devices = append(rows.Devices, device)
		rows.QPs = append(rows.QPs, record.Blob{DeviceKey: device.DeviceKey, Data: report.Devices[0].QPs})
		rows.Rosters = []record.Blob{{DeviceKey: device.DeviceKey, Data: report.Devices[0].Roster}}
	}
	rows.Hosts = append(rows.Hosts, host)
	snapshot := new(fleet.Snapshot).Apply(rows, nil)
	if accepted && !snapshot.Host(host.Name).Vouches() {
		t.Errorf("a report was accepted, and cannot be read back: %+v", snapshot.Doubts())
	}
	host.Digest = &snapshot.Host(host.Name).DesiredDigest
	for _, host.Connection = range []string{"c", ""} {
		snapshot = snapshot.Apply(&record.Delta{Position: rows.Position, Hosts: []record.Host{host}}, nil)
		askEverything(t, snapshot)
	}
	return accepted
}

// soundRows are the targets, and a host with a QP for each.
func soundRows(t *testing.T) *record.Delta {
	rows := &record.Delta{Position: record.Position{Revision: 1, Version: 1}, Hosts: []record.Host{{Name: "good", Connection: "c"}}}
	var groups []stream.QPGroup
	for i, spec := range targets {
		spec.QPSelector = "tenant=" + spec.Name
		p, err := rules.Compile(spec, 1)
		check(t, err)
		rows.Policies = append(rows.Policies, record.Policy{Name: p.Name, Revision: 1, Form: record.EncodePolicy(p.Spec)})
		groups = append(groups, streamtest.Group(uint32(i+2), p.Name))
	}
	device := streamtest.Greeting("good", groups...).Devices[0]
	key := record.DeviceKey{Host: "good", Name: streamtest.Device}
	rows.Devices = []record.Device{{DeviceKey: key, Source: rdma.Simulated, Description: *device.Description}}
	rows.QPs = []record.Blob{{DeviceKey: key, Data: device.QPs}}
	return rows
}

// askEverything works out all that follows from a snapshot. Each answer must also fit into JSON.
func askEverything(t *testing.T, snapshot *fleet.Snapshot) {
	answers := []any{snapshot.Doubts(), snapshot.Removed(), snapshot.Size()}
	snapshot = snapshot.WithGrantRecords(snapshot.Rebalance(nil))
	for _, p := range snapshot.Policies {
		spec := p.Spec
		spec.QPSelector = "tenant,job!=x"
		spec.Priority = 1
		wider, err := rules.Compile(spec, 2)
		check(t, err)
		written, _ := plan.ForPolicies(snapshot, snapshot.WithPolicies([]*rules.Policy{wider}, nil), []string{p.Name}, nil)
		deleted, _ := plan.ForPolicies(snapshot, snapshot.WithPolicies(nil, []string{p.Name}), nil, []string{p.Name})
		answers = append(answers, written, deleted, snapshot.Status(p.Policy), snapshot.Holders(p.Name),
			snapshot.Pools(p.Policy), snapshot.HostGrants(p.Policy), plan.Present(snapshot, p.Policy))
	}
	_, err := json.Marshal(answers)
	check(t, err)
}
