package dashboard

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"qpacer/client"
	"qpacer/e2e/rig"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/wire"
)

// addIdlePolicies makes an event for each.
func (s *site) addIdlePolicies(n int) {
	s.t.Helper()
	var set wire.Apply
	for i := range n {
		set.Policies = append(set.Policies, wire.Policy{Spec: policy.Spec{Name: fmt.Sprintf("idle-%03d", i), QPSelector: "tenant=nobody", Rate: "1Gbps"}})
	}
	_, err := s.api.Apply(s.t.Context(), set, client.Options{})
	s.must(err)
}

// addPastTenants has a host report that tenant-000 and others sent over the last minute, the first of them most.
func (s *site) addPastTenants(n int) {
	s.t.Helper()
	report := streamtest.Greeting("past")
	report.Totals = &stream.Totals{ID: "past", Clock: time.Minute, Interval: time.Minute}
	for i := range n {
		subject := stream.Subject{Tenant: fmt.Sprintf("tenant-%03d", i)}
		report.Totals.Lines = append(report.Totals.Lines, stream.Total{Subject: subject, TxBytes: uint64(n-i) * 1e9, Measured: stream.Stint{Time: time.Minute}})
	}
	agent, err := rig.DialAgent(s.t.Context(), s.url, adminToken, "past", report)
	s.must(err)
	s.t.Cleanup(func() { agent.Close() })
}

func TestANewRangeStartsAtItsFirstPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addIdlePolicies(120)
	s.addPastTenants(120)
	b := s.visit(s.url)
	for path, newest := range map[string]string{"/ui/events?kind=policy.create": "idle-119", "/ui/tenants": "tenant-000"} {
		b.open(path)
		b.untilText("main", newest)
		b.follow("[rel=next]")
		b.follow("[rel=next]")
		b.follow(".ranges a:last-child")
		b.wantText("main", newest)

		b.follow("[rel=next]")
		b.fill("#range [name=from]", "2 h")
		b.follow("#range button")
		b.wantText("main", newest)
		_, filter, _ := strings.Cut(path, "?")
		b.until(fmt.Sprintf("location.search.includes(%q)", filter))
	}
	b.wantNoComplaints()
}

func TestASelectionStaysWithItsEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put(policy.Spec{Name: "first", QPSelector: "tenant=a", Rate: "1Gbps"})
	b := s.visit(s.url)
	b.open("/ui/events?kind=policy.create")
	eval[bool](b, `getSelection().selectAllChildren(document.querySelector("#events li .text")), true`)
	s.put(policy.Spec{Name: "second", QPSelector: "tenant=b", Rate: "2Gbps"})
	b.until(`document.querySelectorAll("#events li").length === 2`)
	b.wantText("#events li:first-child .text", "2Gbps")
	if got := eval[string](b, `getSelection().anchorNode.closest("li").querySelector(".name").textContent + ": " + getSelection()`); !regexp.MustCompile(`^first: .*1Gbps`).MatchString(got) {
		t.Errorf("the selection is now %q", got)
	}
}

func TestARangeCanBeTypedOrLinked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put(policy.Spec{Name: "cap", QPSelector: "tenant=a", Rate: "1Gbps"})
	b := s.visit(s.url)
	from := time.Now().Add(-50 * time.Hour).Truncate(time.Hour).UTC()
	to := from.Add(3 * time.Hour)
	inIndia := func(t time.Time) string { return t.In(time.FixedZone("", 5*3600+1800)).Format(time.RFC3339) }
	wantPlotFrom := func(want time.Time) {
		t.Helper()
		if got := eval[time.Time](b, plotData+".from"); !got.Equal(want) {
			t.Errorf("%s is plotted from %v, want %v", eval[string](b, "location.href"), got, want)
		}
	}
	for query, want := range map[string]time.Time{
		"from=" + from.Format(time.RFC3339):                from,
		"from=" + inIndia(from) + "&to=" + inIndia(to):     from,
		"from=" + url.QueryEscape(inIndia(from)):           from,
		"to=" + to.Format(time.RFC3339):                    to.Add(-time.Hour),
		"range=2h&to=" + to.Format(time.RFC3339):           to.Add(-2 * time.Hour),
		"to=" + from.Format(time.DateOnly):                 from.Truncate(24 * time.Hour),
		"from=" + url.QueryEscape(from.Format(pagesClock)): from,
	} {
		b.open("/ui/tenants/a?" + query)
		wantPlotFrom(want)
	}

	b.open("/ui/policies/cap")
	b.fill("#range [name=from]", from.Format("2006-01-02 15:04"))
	b.fill("#range [name=to]", to.Format("15:04"))
	b.follow("#range button")
	wantPlotFrom(from)
	b.follow("#events header a")
	b.wantText("#events", to.Format(pagesClock))
	b.open("/ui/events?to=2020-01")
	b.wantText("#events", "Jan 1 2020 00:00:00 UTC")
	b.wantNoComplaints()

	for _, path := range []string{"/ui/events", "/ui/tenants", "/ui/tenants/a", "/ui/policies/cap"} {
		for query, want := range map[string]string{"?from=soon": `not "soon"`, "?from=1h&to=2h": "after the end", "?range=long": "not a duration"} {
			b.open(path + query)
			b.wantText("#bad-range", want)
		}
	}
}

const pagesClock = "Jan 2 15:04:05 UTC"

// drawnText gathers what is drawn on any canvas from now on.
const drawnText = `(() => {
	const { prototype } = CanvasRenderingContext2D, { fillText } = prototype;
	window.drawn = [];
	prototype.fillText = function (text, ...rest) { drawn.push(text); fillText.call(this, text, ...rest); };
	return true;
})()`

func TestTimesAreInUTCAndSaySo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b := s.visit(s.url)
	if _, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"}); err != nil {
		t.Fatal(err)
	}
	midnight := time.Now().UTC().Truncate(24 * time.Hour).Add(-24 * time.Hour)
	b.open("/ui/tenants/a?from=" + midnight.Add(-2*time.Hour).Format(time.RFC3339) + "&to=" + midnight.Add(2*time.Hour).Format(time.RFC3339))
	b.waitFor("#plot canvas")
	eval[bool](b, drawnText)
	b.do(chromedp.EmulateViewport(1100, 800))
	for _, label := range []string{midnight.Add(-time.Hour).Format("Jan 2 UTC"), midnight.Format("Jan 2"), "23:00", "00:00"} {
		b.until(fmt.Sprintf("drawn.includes(%q)", label))
	}

	eval[bool](b, `document.getElementById("main").dispatchEvent(new CustomEvent("htmx:afterRequest", { detail: { successful: false, xhr: { status: 0 } } }))`)
	banner := eval[string](b, `document.querySelector("#outage span").textContent`)
	_, clock, _ := strings.Cut(banner, "is from ")
	shown, err := time.Parse(pagesClock+".", clock)
	if err != nil || time.Since(shown.AddDate(time.Now().UTC().Year(), 0, 0)).Abs() > time.Hour {
		t.Errorf("the banner says %q", banner)
	}
}
