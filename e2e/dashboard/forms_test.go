package dashboard

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"qpacer/client"
	"qpacer/policy"
)

// sharedKey has QPs with a team of their own on hosts that have one too. The row red counts 2 + 3 QPs, blue 4, and green 5.
const sharedKey = `
hosts:
  - {name: gpu-1, labels: {team: red}, devices: [{name: d, model: bnxt-p7, qps: [
      {count: 3, type: RC, traffic: {op: write, rate: 2Gbps}},
      {count: 4, type: RC, labels: {team: blue}, traffic: {op: write, rate: 2Gbps}}]}]}
  - {name: gpu-2, labels: {team: green}, devices: [{name: d, model: bnxt-p7, qps: [
      {count: 5, type: RC, traffic: {op: write, rate: 2Gbps}},
      {count: 2, type: RC, labels: {team: red}, traffic: {op: write, rate: 2Gbps}}]}]}
`

func TestARowsLinkAndCapPickWhatItCounts(t *testing.T) {
	s := startSite(t, sharedKey)
	b := s.visit(s.url)
	for team, qps := range map[string]int{"red": 5, "blue": 4, "green": 5} {
		b.open("/?by=team")
		b.follow("[data-key=" + team + "] a.name")
		b.wantRows(qps)
		b.follow("main form button")
		b.wantRows(qps)
	}
	pressCap := func(team, lowered string) {
		t.Helper()
		b.open("/?by=team")
		b.follow("[data-key=" + team + "] .action a")
		b.wantText("#lowered", lowered)
	}
	pressCap("green", "5")
	pressCap("red", "2")
	b.wantText("#partial", "cannot also select the 3")
	b.photographIfAsked("partial-cap")
	b.follow("#partial a")
	b.wantText("#lowered", "3")
	b.follow(confirm)
	pressCap("red", "2")
	b.follow(confirm)

	b.open("/?by=team")
	b.untilText("[data-key=red]", "5 Gbps")
	b.wantText("[data-key=blue]", "none")
	b.wantText("[data-key=green]", "none")
	b.wantNoComplaints()
}

func TestAPolicysGroupLeadsToTheQPsOfItsModel(t *testing.T) {
	s := startSite(t, `hosts: [{name: h, devices: [
		{name: a, model: bnxt-p7, qps: [{count: 2, type: RC, traffic: {op: write, rate: 2Gbps}}]},
		{name: b, model: mlx5-cx6dx, qps: [{count: 3, type: RAW_PACKET, traffic: {rate: 2Gbps}}]}]}]`)
	s.put(policy.Spec{Name: "all", MatchAll: true, Rate: "1Gbps"})
	b := s.visit(s.url)
	for model, qps := range map[string]int{"bnxt-p7": 2, "mlx5-cx6dx": 3} {
		b.open("/ui/policies/all")
		b.follow(`#groups [data-key*="` + model + `"] a`)
		b.wantRows(qps)
	}
}

func (b *tab) photographIfAsked(name string) {
	if *screenshots != "" {
		b.photograph(name)
	}
}

func TestBackAfterAWriteSaysThatItWasApplied(t *testing.T) {
	s := startSite(t, twoRacks)
	b := s.visit(s.url)
	confirmAndGoBack := func(rate string) {
		t.Helper()
		b.follow(confirm)
		b.wantText("#spec", rate)
		b.back()
		b.untilText("#plan", "This is applied")
		b.untilText("#present", rate)
	}
	b.follow(`a[href="/ui/policy-form"]`)
	b.fill("#name", "typed")
	b.fill("#rate", "7Gbps")
	b.fill("#qp_selector", "tenant=batch")
	b.fill("#ttl", "7 d")
	b.follow("#show-plan")
	b.wantText("#plan", "in 7 days")
	b.fill("#ttl", "2 h")
	b.follow("#show-plan")
	confirmAndGoBack("7 Gbps")

	b.open("/ui/policies/typed/edit")
	for _, rate := range []string{"6 Gbps", "5 Gbps"} { // the second edit goes on from the page that Back led to
		b.fill("#rate", rate)
		b.follow("#show-plan")
		confirmAndGoBack(rate)
	}
	b.photographIfAsked("applied")

	b.open("/ui/policies/typed")
	b.follow("#revisions tr:last-child .button")
	confirmAndGoBack("7 Gbps")
	b.wantNoComplaints()
}

func TestAFormThatIsNotPlannedYetOutlastsThePage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put(policy.Spec{Name: "stored", QPSelector: "tenant=a", Rate: "1Gbps", ExpiresAt: new(time.Now().Add(time.Hour))})
	b := s.visit(s.url)
	for _, path := range []string{"/ui/policy-form", "/ui/policies/stored/edit"} {
		b.open(path)
		b.fill("#rate", "7Gb")
		b.fill("#description", "two\rlines")
		b.do(chromedp.Click(chromedp.CSS("#clamp")))
		b.fill("#ttl", "3")
		// As a browser does on Back, once it has dropped the page.
		b.do(chromedp.Reload())
		const typed = `["rate", "description", "ttl", "expires_at"].map((id) => document.getElementById(id).value) + document.getElementById("clamp").checked`
		if got := eval[string](b, typed); got != "7Gb,two\nlines,3,true" {
			t.Errorf("%s has %q", path, got)
		}
	}
	b.wantText("h1", "Edit stored")
	b.wantNoComplaints()
}

func TestAConflictShowsThePolicyAndKeepsBothChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	spec := policy.Spec{Name: "shared", QPSelector: "tenant=a", Rate: "1Gbps", Clamp: true}
	s.put(spec)
	b := s.visit(s.url)
	b.open("/ui/policies/shared/edit")
	b.fill("#rate", "2Gbps")
	b.do(chromedp.Click(chromedp.CSS("#clamp")))
	b.follow("#show-plan")
	spec.QPSelector = "tenant=b"
	s.put(spec)
	b.follow(confirm)
	b.wantText("#problem", "Nothing was applied")
	b.wantText("#present", "1 Gbps per QP on tenant=b")
	b.wantText("#plan .facts", "tenant=a → tenant=b")
	b.photographIfAsked("conflict")
	b.follow("#redo")
	b.follow(confirm)
	if got := s.policy("shared"); got.Rate != "2Gbps" || got.QPSelector != "tenant=b" || got.Clamp {
		t.Errorf("stored %+v", got.Spec)
	}

	b.follow(`a[href$="/delete"]`)
	b.wantText("#present", "2 Gbps per QP on tenant=b")
	spec.Rate = "3Gbps"
	s.put(spec)
	b.follow(confirm)
	b.wantText("#present", "3 Gbps")
	b.photographIfAsked("delete-outdated")

	b.open("/ui/policy-form?name=shared&rate=4Gbps&qp_selector=tenant%3Dc")
	b.wantText("#present", "3 Gbps")

	b.open("/ui/policies/shared/edit")
	b.fill("#rate", "5Gbps")
	_, err := s.api.DeletePolicy(t.Context(), "shared", client.Options{})
	s.must(err)
	b.follow("#show-plan")
	if said := eval[string](b, `document.getElementById("problem").textContent`); !strings.Contains(said, "was deleted or expired") {
		t.Errorf("the page says %q", said)
	}
	b.follow("#redo")
	b.follow(confirm)
	b.wantText("#spec", "5 Gbps")
}
