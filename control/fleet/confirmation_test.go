package fleet

import (
	"testing"
	"time"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

func write(t *testing.T, s *Snapshot, spec policy.Spec) *Snapshot {
	t.Helper()
	p, err := rules.Compile(spec, s.Position.Revision+1)
	if err != nil {
		t.Fatal(err)
	}
	s = s.WithPolicies([]*rules.Policy{p}, nil)
	s.Position.Revision++
	return s
}

func TestAHostThatIsBehindStillVouchesForWhatNoChangeTouches(t *testing.T) {
	expiry := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	limit := policy.Spec{Name: "p", DeviceSelector: "host=a", QPSelector: "tenant=x", Rate: "2Gbps", ExpiresAt: &expiry}
	s := write(t, twoHosts(t), limit)
	key := record.DeviceKey{Host: "a", Name: "d"}
	table := stream.QPTable{Groups: []stream.QPGroup{streamtest.Limited(2, "x", "p", 2*rdma.Gbps), streamtest.Group(3, "y")}}
	row := s.Host("a").Host
	row.Digest = &s.Host("a").DesiredDigest
	row.Confirmation = s.ConfirmationOf(s.Host("a"))
	s = apply(t, s, record.Delta{Position: s.Position, Hosts: []record.Host{row}, QPs: []record.Blob{{DeviceKey: key, Data: table.Encode()}}})

	lapsed := func(at time.Time) *Snapshot {
		return edit(t, s, "a", func(row *record.Host) {
			row.Digest = new("")
			row.Confirmation.Lapse = at
		})
	}
	lowered := limit
	lowered.Rate = "1Gbps"
	secondCard := *s.Host("a").Devices[0].Device
	secondCard.Name = "e"
	secondCard.Description.Name = "e"
	unrelated := write(t, s, policy.Spec{Name: "q", QPSelector: "tenant=y", Rate: "1Gbps"})

	for what, c := range map[string]struct {
		next *Snapshot
		want policy.State
	}{
		"a cap on other QPs":              {unrelated, policy.StateEnforced},
		"a cap that loses to it":          {write(t, s, policy.Spec{Name: "q", MatchAll: true, Rate: "3Gbps"}), policy.StateEnforced},
		"the tenant's own lower cap":      {write(t, s, policy.Spec{Name: "x:q", MatchAll: true, Rate: "1Gbps"}), policy.StateEnforced},
		"another policy's expiry":         {lapsed(expiry.Add(-time.Second)), policy.StateEnforced},
		"its own expiry":                  {lapsed(expiry), policy.StateConverging},
		"its own change":                  {write(t, s, lowered), policy.StateConverging},
		"an exemption that takes its QPs": {write(t, s, policy.Spec{Name: "q", MatchAll: true, Rate: "unlimited", Priority: 1}), policy.StateConverging},
		"a new card":                      {apply(t, unrelated, record.Delta{Hosts: []record.Host{row}, Devices: []record.Device{secondCard}}), policy.StateConverging},
		"a new stream":                    {edit(t, s, "a", func(row *record.Host) { row.Digest = nil }), policy.StateConverging},
		"a label that came and went": {edit(t, s, "a", func(row *record.Host) {
			row.Generation++
			row.Relabelled = row.Generation
		}), policy.StateConverging},
	} {
		if got := c.next.Status(c.next.Policy("p").Policy).State; got != c.want {
			t.Errorf("after %s, the policy is %s, want %s", what, got, c.want)
		}
	}
}
