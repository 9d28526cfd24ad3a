package fleet

import (
	"slices"
	"testing"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func apply(t testing.TB, s *Snapshot, changes record.Delta) *Snapshot {
	t.Helper()
	return s.Apply(&changes, nil)
}

// twoHosts has the connected hosts a and b, each with one device.
func twoHosts(t testing.TB) *Snapshot {
	var changes record.Delta
	for _, name := range []string{"b", "a"} {
		changes.Hosts = append(changes.Hosts, record.Host{Name: name, Connection: "c"})
		changes.Devices = append(changes.Devices, record.Device{DeviceKey: record.DeviceKey{Host: name, Name: "d"}, Source: rdma.Simulated, Description: *streamtest.Greeting(name).Devices[0].Description})
	}
	return apply(t, &Snapshot{}, changes)
}

func put(t *testing.T, s *Snapshot, name, selector, rate string, revision int64) *Snapshot {
	t.Helper()
	p, err := rules.Compile(policy.Spec{Name: name, DeviceSelector: selector, MatchAll: true, Rate: rate}, revision)
	if err != nil {
		t.Fatal(err)
	}
	return s.WithPolicies([]*rules.Policy{p}, nil)
}

func edit(t *testing.T, s *Snapshot, name string, change func(*record.Host)) *Snapshot {
	row := s.Host(name).Host
	change(&row)
	return apply(t, s, record.Delta{Hosts: []record.Host{row}})
}

func acknowledge(t *testing.T, s *Snapshot, name, held string) *Snapshot {
	return edit(t, s, name, func(row *record.Host) {
		row.Digest = &s.Host(name).DesiredDigest
		row.MayHold = stream.ParseList(held)
	})
}

func expectHosts(t *testing.T, s *Snapshot, want policy.HostCounts) {
	t.Helper()
	if got := s.Status(s.Policy("p").Policy).Hosts; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAHostThatAPolicyNoLongerSelectsCountsUntilItConfirms(t *testing.T) {
	s := put(t, twoHosts(t), "p", "", "1Gbps", 1)
	expectHosts(t, s, policy.HostCounts{Waiting: 2})
	s = acknowledge(t, acknowledge(t, s, "a", "p"), "b", "p")
	expectHosts(t, s, policy.HostCounts{Acknowledged: 2})

	narrowed := put(t, s, "p", "host=a", "1Gbps", 2)
	if got := narrowed.Deselected(s, []string{"p"}); !slices.Equal(got, []string{"b"}) {
		t.Errorf("deselected %v", got)
	}
	s = acknowledge(t, narrowed, "a", "p")
	expectHosts(t, s, policy.HostCounts{Acknowledged: 1, Waiting: 1})
	expectHosts(t, edit(t, s, "b", func(row *record.Host) { row.Connection = "" }), policy.HostCounts{Acknowledged: 1, Disconnected: 1})
	expectHosts(t, acknowledge(t, s, "b", ""), policy.HostCounts{Acknowledged: 1})
}

func TestAnAcknowledgementVouchesForOneSetOnly(t *testing.T) {
	s := acknowledge(t, put(t, twoHosts(t), "p", "host=a", "1Gbps", 1), "a", "p")
	for what, next := range map[string]*Snapshot{
		"the same content at a later revision":         put(t, s, "p", "host=a", "1Gbps", 3),
		"other content at a revision handed out again": put(t, s, "p", "host=a", "2Gbps", 1),
		"another policy, which may take its QPs":       put(t, s, "q", "", "1Gbps", 2),
		"a change and its undoing":                     edit(t, s, "a", func(row *record.Host) { row.Generation++ }),
		"a new stream that has not reported":           edit(t, s, "a", func(row *record.Host) { row.Digest = nil }),
	} {
		if state := next.Status(next.Policy("p").Policy).State; state != policy.StateConverging {
			t.Errorf("after %s, the policy is %s", what, state)
		}
	}
}

func TestAChangeToOneHostIsNewsToNoOther(t *testing.T) {
	s := put(t, twoHosts(t), "all", "", "1Gbps", 1)
	if news := put(t, s, "p", "host=b", "1Gbps", 2).News(s); len(news) != 1 || !news["b"] {
		t.Errorf("got %v", news)
	}
}
