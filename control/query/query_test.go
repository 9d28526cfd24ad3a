package query_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/control/query"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// connect adds a host with three QPs. 2 and 3 are the tenant vision's, and have the limit of the policy "cap", which 2 fills.
// 4 is the tenant speech's, and has no limit.
func connect(r *controltest.Replica, name string) *controltest.Host {
	groups := []stream.QPGroup{streamtest.Limited(2, "vision", "cap", rdma.Gbps), streamtest.Group(4, "speech")}
	groups[0].QPNs = stream.QPNs{2, 2}
	greeting := streamtest.Greeting("agent", groups...)
	traffic := stream.NewTraffic(3).Append(2, rdma.Gbps, 0).Append(3, 100*rdma.Mbps, 0).Append(4, 5*rdma.Gbps, 0)
	greeting.Devices[0].Sample = &stream.Sample{Traffic: traffic}

	host := r.Connect(name, greeting)
	host.Confirm(groups...)
	return host
}

// startFleet returns a replica with the policy "cap", and the host "a" as connect makes it.
func startFleet(t *testing.T) (*controltest.Replica, *controltest.Host) {
	r := controltest.Start(t, control.Timing{})
	r.Put(controltest.Cap("cap", "1Gbps"))
	return r, connect(r, "a")
}

func key(host string, qpn uint32) query.QPKey {
	return query.QPKey{DeviceKey: record.DeviceKey{Host: host, Name: streamtest.Device}, QPN: qpn}
}

func TestPagesListEachQPThatAFilterPicksOnce(t *testing.T) {
	r, _ := startFleet(t)
	connect(r, "b")
	snapshot := r.Snapshot()

	for _, c := range []struct {
		filter query.Filter
		want   string
	}{
		{query.Filter{}, "a2 a3 a4 b2 b3 b4"},
		{query.Filter{Tenant: "speech"}, "a4 b4"},
		{query.Filter{Policy: "cap"}, "a2 a3 b2 b3"},
		{query.Filter{Status: policy.Unmanaged}, "a4 b4"},
		{query.Filter{Only: new(key("b", 0).DeviceKey)}, "b2 b3 b4"},
		{query.Filter{Tenant: "speech", Policy: "cap"}, ""},
	} {
		for _, pageSize := range []int{1, 2, 100} {
			var listed []string
			var after query.QPKey
			for more := true; more; {
				page, err := r.Queries.QPs(t.Context(), snapshot, c.filter, after, pageSize)
				controltest.Check(t, err)
				for _, qp := range page {
					listed = append(listed, fmt.Sprint(qp.Host, qp.QPN))
					after = key(qp.Host, qp.QPN)
				}
				more = len(page) == pageSize
			}
			if got := strings.Join(listed, " "); got != c.want {
				t.Errorf("%+v in pages of %d lists %q, want %q", c.filter, pageSize, got, c.want)
			}
		}
	}
}

func TestEveryReplicaSumsUsageAlikeAndLeavesOutTheRatesOfALostHost(t *testing.T) {
	r, _ := startFleet(t)
	connect(r, "lost").Disconnect()

	for _, replica := range []*controltest.Replica{r, r.Another()} {
		usages, err := replica.Queries.Usage(t.Context(), replica.Snapshot(), query.Filter{}, "tenant")
		controltest.Check(t, err)
		var got []string
		for _, u := range usages {
			got = append(got, fmt.Sprintf("%s sends %d from %d QPs, %d stale, %d limited", u.Value, *u.TxKbps, u.QPs, u.StaleQPs, u.LimitedQPs))
		}
		want := []string{"speech sends 5000000 from 2 QPs, 1 stale, 0 limited", "vision sends 1100000 from 4 QPs, 2 stale, 4 limited"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnExplanationBlamesAShaperOnlyWhileItIsKnownToBeFull(t *testing.T) {
	r, host := startFleet(t)
	expect := func(qpn uint32, want wire.Bottleneck) {
		t.Helper()
		explanation, err := r.Queries.Explain(t.Context(), r.Snapshot(), "", key("a", qpn))
		controltest.Check(t, err)
		if explanation.HeldBackBy != want {
			t.Errorf("QP %d is held back by %s, want %s: %s", qpn, explanation.HeldBackBy, want, explanation.Message)
		}
	}
	expect(2, wire.OwnShaper)
	expect(3, wire.Nothing)
	expect(4, wire.Nothing)

	host.Disconnect()
	expect(2, wire.Unknown)
}

func TestATenantLearnsNothingOfOtherTenantsQPs(t *testing.T) {
	r, _ := startFleet(t)
	snapshot := r.Snapshot()

	_, err := r.Queries.QP(t.Context(), snapshot, "vision", key("a", 4))
	theirs := controltest.ProblemIn(t, err, wire.NotFound)
	_, err = r.Queries.QP(t.Context(), snapshot, "vision", key("a", 5))
	absent := controltest.ProblemIn(t, err, wire.NotFound)
	if strings.Replace(theirs.Detail, "QP 4", "QP 5", 1) != absent.Detail {
		t.Errorf("another's QP gets %q, and one that is not there %q", theirs, absent)
	}

	note := query.Misses{Snapshot: snapshot, Tenant: "vision"}.OfQPSelector("tenant=typo")
	if !strings.HasSuffix(note, "its values are vision") {
		t.Errorf("the note is %q", note)
	}
}

func TestANoteNamesTheSlipInASelector(t *testing.T) {
	r, _ := startFleet(t)
	misses := query.Misses{Snapshot: r.Snapshot()}
	for selector, want := range map[string]string{
		"tenant=typo": "its values are speech, vision",
		"team=vision": `no QP has a label "team"`,
		"host=a":      "move it to the device selector",
		"a":           "write host=a in the device selector",
	} {
		if note := misses.OfQPSelector(selector); !strings.Contains(note, want) {
			t.Errorf("%s gets the note %q, want %q", selector, note, want)
		}
	}
	if note := misses.OfQPSelector("tenant=vision"); note != "" {
		t.Errorf("a sound selector gets the note %q", note)
	}
}

func TestALostHostIsAFindingUntilItIsDrained(t *testing.T) {
	r, host := startFleet(t)
	expect := func(want ...wire.FindingCode) {
		t.Helper()
		findings, err := r.Queries.Findings(t.Context(), r.Snapshot())
		controltest.Check(t, err)
		var codes []wire.FindingCode
		for _, finding := range findings {
			codes = append(codes, finding.Code)
		}
		if !slices.Equal(codes, want) {
			t.Errorf("the findings are %q, want %q", codes, want)
		}
	}
	expect()

	host.Disconnect()
	expect(wire.HostDisconnected)

	_, err := r.Intent.PatchHost(t.Context(), controltest.Operator, "a", wire.HostChange{Maintenance: new(true)})
	controltest.Check(t, err)
	expect()
}
