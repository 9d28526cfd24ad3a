package dashboard

import (
	"fmt"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/wire"
)

func TestARemovedPolicyThatIsStillHeldIsHardToMiss(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	hosts := s.simulate(twoRacks, 300*time.Millisecond)
	s.put(policy.Spec{Name: "gone", QPSelector: "tenant=batch", Rate: "1Gbps"})
	hosts.Stop()
	_, err := s.api.DeletePolicy(t.Context(), "gone", client.Options{})
	s.must(err)
	b := s.visit(s.url)
	b.wantText("#attention", "2 hosts may still hold its limit of 1 Gbps")
	b.photographIfAsked("held-fleet")
	b.follow(".totals .badge[href$=held]")
	b.wantText("#held", "gone")
	b.photographIfAsked("held-policies")
	b.follow(`.tabs [href$=attention]`)
	b.wantText("#held", "gone")
	b.follow(`.tabs [href$=removed]`)
	b.wantText("[data-key=gone]", "still held")

	// The count agrees with the policy's own page, also once a host is drained.
	_, err = s.api.PatchHost(t.Context(), "gpu-1", wire.HostChange{Maintenance: new(true)}, client.Options{})
	s.must(err)
	b.follow("[data-key=gone] a")
	holders := eval[int](b, `document.querySelectorAll("#holders li").length`)
	b.follow(".brand")
	b.wantText("#attention", fmt.Sprintf("but %d host", holders))
	b.wantNoComplaints()
}

func TestATenantFindsTheExpiredPolicyThatHeldIt(t *testing.T) {
	s := startSite(t, twoRacks)
	spec := policy.Spec{Name: "noisy", QPSelector: "tenant=batch", Rate: "1Gbps"}
	s.put(spec)
	s.await("its usage", func() bool {
		past, err := s.api.History(t.Context(), client.HistoryQuery{Policy: "noisy"}, client.Page{})
		return err == nil && len(past.Items) > 0 && past.Items[0].LimitedSeconds > 0
	})
	_, err := s.api.PutPolicy(t.Context(), wire.Policy{Spec: spec, TTL: "1ms"}, client.Options{})
	s.must(err)
	token, err := s.api.CreateToken(t.Context(), wire.Identity{Name: "batch-ci", Role: wire.Tenant, Tenant: "batch"})
	s.must(err)
	b := newTab(t, s.url)
	b.signIn(token.Token)
	b.open("/ui/tenants/batch")
	b.untilText("#parts", "1 Gbps per QP, expired")
	b.photographIfAsked("tenant-terms")
	b.follow("#parts a")
	b.wantText("#terms", "An operator's policy: 1 Gbps per QP, expired")
	b.untilText("#terms", "none of your QPs now")
	b.wantText("#limited", " s")
	b.photographIfAsked("imposed")
	b.wantNoComplaints()
}

func TestFiltersTakeTheRowsNamesAndTellOfSlips(t *testing.T) {
	s := startSite(t, twoRacks)
	b := s.visit(s.url)
	for _, c := range []struct{ path, box, typed, shows string }{
		{"/ui/events", "host", "gpu-1/d", "No events in this range"},
		{"/ui/findings", "host", "gpu-1/d", "No finding matches"},
		{"/ui/findings", "host", "gpu-3", `There is no host "gpu-3"`},
		{"/ui/events", "policy", "kap", `never been a policy "kap"`},
		{"/ui/qps", "device_selector", "gpu-1/d #2", "What holds it back"},
		{"/ui/devices", "device_selector", "tenant=batch", "move it to the QP selector"},
		{"/ui/qps", "qp_selector", "rack=r1", "move it to the device selector"},
		{"/", "by", "rak", `has a label "rak"`},
		{"/ui/qps", "qp_selector", "tenant=trian", "its values are batch, train"},
	} {
		b.open(c.path)
		b.fill("[name="+c.box+"]", c.typed)
		b.follow("main form:has([name=" + c.box + "]) button")
		b.wantText("main", c.shows)
	}
	b.photographIfAsked("slip")
	b.open("/ui/tenants/trian")
	b.wantText("#note", `tenant "trian"`)
	b.wantNoComplaints()
}
