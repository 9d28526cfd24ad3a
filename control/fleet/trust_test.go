package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

func reportQPs(t *testing.T, s *Snapshot, host string, groups ...stream.QPGroup) *Snapshot {
	table := record.Blob{DeviceKey: s.Host(host).Devices[0].DeviceKey, Data: stream.Encode(stream.QPTable{Groups: groups})}
	return apply(t, s, record.Delta{Hosts: []record.Host{s.Host(host).Host}, QPs: []record.Blob{table}})
}

func editDevice(t *testing.T, s *Snapshot, host string, change func(*record.Device)) *Snapshot {
	row := *s.Host(host).Devices[0].Device
	change(&row)
	return apply(t, s, record.Delta{Hosts: []record.Host{s.Host(host).Host}, Devices: []record.Device{row}})
}

func cutOff(row *record.Host) { row.Connection = "" }

// enforcedOnBoth has policy p confirmed on one QP of each of the hosts a and b.
func enforcedOnBoth(t *testing.T) *Snapshot {
	s := put(t, twoHosts(t), "p", "", "1Gbps", 1)
	for _, host := range []string{"a", "b"} {
		s = acknowledge(t, reportQPs(t, s, host, streamtest.Limited(2, "t", "p", rdma.Gbps)), host, "p")
	}
	expectState(t, s, policy.StateEnforced)
	return s
}

func expectState(t *testing.T, s *Snapshot, want policy.State) {
	t.Helper()
	if status := s.Status(s.Policy("p").Policy); status.State != want {
		t.Errorf("want %s, got %+v", want, status)
	}
}

func expectDoubt(t *testing.T, s *Snapshot, code wire.FindingCode) {
	t.Helper()
	if doubts := s.Doubts(); len(doubts) != 1 || doubts[0].Code != code || doubts[0].Host != "b" {
		t.Errorf("want %s of b, got %+v", code, doubts)
	}
}

func expectHolders(t *testing.T, s *Snapshot, want ...string) {
	t.Helper()
	var got []string
	for _, h := range s.Holders("p") {
		got = append(got, fmt.Sprint(h.Host, " ", h.Reason, " ", h.Devices, " ", h.QPs))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the holders %q, want %q", got, want)
	}
}

func TestAConnectedHostThatCannotBeTrustedIsUnverified(t *testing.T) {
	s := enforcedOnBoth(t)
	for code, doubted := range map[wire.FindingCode]*Snapshot{
		wire.DuplicateHost:    edit(t, s, "b", func(row *record.Host) { row.ContestedSince = &time.Time{} }),
		wire.UnreadableRecord: reportQPs(t, s, "b", stream.QPGroup{}),
	} {
		expectHosts(t, doubted, policy.HostCounts{Acknowledged: 1, Unverified: 1})
		expectState(t, doubted, policy.StateDegraded)
		expectDoubt(t, doubted, code)
		if b := doubted.Host("b"); !b.Stale(b.Devices[0]) {
			t.Errorf("%s: its QPs are not stale", code)
		}
		expectState(t, put(t, doubted, "p", "host=nobody", "1Gbps", 2), policy.StateConverging)
	}
}

func TestAHostWhoseLabelsCannotBeReadCountsInEveryPolicy(t *testing.T) {
	s := acknowledge(t, put(t, twoHosts(t), "p", "host=a", "1Gbps", 1), "a", "p")
	s = edit(t, s, "b", func(row *record.Host) { row.Unreadable = "labels" })
	expectHosts(t, s, policy.HostCounts{Acknowledged: 1, Unverified: 1})
	if s.Survey().Awaits("p", func(time.Time) bool { return true }) {
		t.Error("a request waits for a host that is sent nothing")
	}
}

func TestADeviceWithNoAgentThatCannotBeReadDegradesNothing(t *testing.T) {
	s := enforcedOnBoth(t)
	declared := record.Device{DeviceKey: record.DeviceKey{Host: "b", Name: "spare"}, Source: rdma.Declared, Unreadable: "description"}
	s = apply(t, s, record.Delta{Hosts: []record.Host{s.Host("b").Host}, Devices: []record.Device{declared}})
	expectState(t, s, policy.StateEnforced)
	expectDoubt(t, s, wire.UnreadableRecord)
}

func TestAHostThatCouldEnforceNothingIsJudgedByItsQPsWhileAway(t *testing.T) {
	for what, change := range map[string]func(*record.Device){
		"read-only": func(row *record.Device) { row.Source = rdma.Observed },
		"incapable": func(row *record.Device) { row.Description.Capabilities.RateLimit = &rdma.RateLimit{} },
	} {
		t.Run(what, func(t *testing.T) {
			s := edit(t, editDevice(t, reportQPs(t, enforcedOnBoth(t), "b"), "b", change), "b", cutOff)
			expectHosts(t, s, policy.HostCounts{Acknowledged: 1})
			expectState(t, s, policy.StateEnforced)
			expectHolders(t, s.WithPolicies(nil, []string{"p"}), "a waiting [d] 1")
			// A QP that nothing limits is still no reason to say enforced.
			s = reportQPs(t, s, "b", streamtest.Group(2, "t"))
			expectState(t, s, policy.StateDegraded)
			expectState(t, acknowledge(t, put(t, s, "p", "host=a", "1Gbps", 2), "a", "p"), policy.StateEnforced)
			expectHosts(t, put(t, s, "p", "", policy.Unlimited, 2), policy.HostCounts{Waiting: 1})
		})
	}
}

func TestHoldersAreNamedUntilTheyHaveLetGo(t *testing.T) {
	s := edit(t, enforcedOnBoth(t), "b", cutOff)
	expectHolders(t, s)
	s = s.WithPolicies(nil, []string{"p"})
	expectHolders(t, s, "a waiting [d] 1", "b disconnected [d] 1")

	stuck := streamtest.Group(2, "t")
	stuck.Shaper.Reason = policy.DeviceError
	stuck.Shaper.AppliedPolicy = "p"
	stuck.Shaper.AppliedKbps = rdma.Gbps
	paused := stuck
	paused.QPNs = stream.QPNs{3, 1}
	paused.Shaper.Reason = policy.QPState
	s = acknowledge(t, reportQPs(t, s, "a", stuck, paused), "a", "")
	s = acknowledge(t, reportQPs(t, s, "b"), "b", "")
	expectHolders(t, s, "a device_error [d] 1")
	if removed := s.Removed(); !slices.Equal(removed, []string{"p"}) {
		t.Errorf("removed: %q", removed)
	}
	expectState(t, put(t, s, "p", "host=nobody", "1Gbps", 3), policy.StateDegraded)
	expectHolders(t, reportQPs(t, s, "a", paused))
}

func TestAPolicyAboveAHostsLevelIsUnsupportedThere(t *testing.T) {
	s := edit(t, enforcedOnBoth(t), "b", func(row *record.Host) { row.Level = rules.CurrentLevel })
	s = edit(t, s, "a", func(row *record.Host) { row.Level = rules.CurrentLevel + 1 })
	later := s.Policy("p").At(2)
	later.Level = rules.CurrentLevel + 1
	s = s.WithPolicies([]*rules.Policy{later}, nil)
	expectDoubt(t, s, wire.AgentOutdated)
	for host, want := range map[string]policy.Reason{"a": policy.NoReason, "b": policy.AgentOutdated} {
		if got := s.Resolver().For(&s.Host(host).Devices[0].Target).Resolve(rdma.Class{Type: rdma.RC}).Caps[0].Reason; got != want {
			t.Errorf("on %s the plan has the reason %q", host, got)
		}
	}
}

func TestAWaitCoversAHostThatMayBeComingBack(t *testing.T) {
	s := enforcedOnBoth(t)
	now := time.Now()
	for what, change := range map[string]func(*record.Host){
		"lost": func(row *record.Host) {
			row.Connection = ""
			row.LastSeen = &now
		},
		"contested": func(row *record.Host) { row.ContestedSince = &now },
	} {
		for _, recent := range []bool{true, false} {
			if edit(t, s, "b", change).Survey().Awaits("p", func(time.Time) bool { return recent }) != recent {
				t.Errorf("%s recently: %t, and the wait is the opposite", what, recent)
			}
		}
	}
}
