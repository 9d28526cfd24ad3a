package fleet

import (
	"slices"
	"testing"
	"time"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/store/record"
	"qpacer/wire"
)

func TestAHostWithForeignPoliciesIsWithheldUntilItIsAdopted(t *testing.T) {
	s := acknowledge(t, put(t, twoHosts(t), "p", "", "1Gbps", 1), "a", "p")
	s = edit(t, s, "b", func(row *record.Host) {
		row.Foreign = "x,y"
		row.MayHold = stream.ParseList("x,y")
	})
	expectHosts(t, s, policy.HostCounts{Acknowledged: 1, Unverified: 1})
	expectDoubt(t, s, wire.ForeignPolicies)
	if s.Survey().Awaits("p", func(time.Time) bool { return true }) {
		t.Error("a request waits for a host that is sent nothing")
	}

	withX := put(t, s, "x", "", "1Gbps", 2)
	if _, adopted := withX.Adopting(false); adopted != nil {
		t.Errorf("with one of its two policies, adopted %v", adopted)
	}

	replaced, byReplacing := s.Adopting(true)
	_, byHavingBoth := put(t, withX, "y", "", "1Gbps", 3).Adopting(false)
	if b := []string{"b"}; !slices.Equal(byReplacing, b) || !slices.Equal(byHavingBoth, b) || !replaced.News(s)["b"] || !s.Host("b").Withheld() {
		t.Errorf("adopted %v and %v, with the news %v", byReplacing, byHavingBoth, replaced.News(s))
	}
	expectHosts(t, replaced, policy.HostCounts{Acknowledged: 1, Waiting: 1})
}
