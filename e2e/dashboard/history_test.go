package dashboard

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"qpacer/client"
	"qpacer/e2e/rig"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
)

// drag selects the right half of the plot.
const drag = `(() => {
	const over = document.querySelector("#plot .u-over"), box = over.getBoundingClientRect();
	const at = (part) => ({ bubbles: true, clientX: box.left + box.width * part, clientY: box.top + 20, movementX: 1 });
	for (const [type, part] of [["mouseenter", 0.5], ["mousedown", 0.5], ["mousemove", 0.99], ["mouseup", 0.99]]) over.dispatchEvent(new MouseEvent(type, at(part)));
})()`

func TestTheMorningAfter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.put(policy.Spec{Name: "night-cap", QPSelector: "tenant=night", Rate: "8Gbps"})
	_, err := s.api.DeletePolicy(t.Context(), "night-cap", client.Options{})
	s.must(err)
	// One host has been away for eight minutes, and another estimates its rates over long intervals.
	for host, totals := range map[string]*stream.Totals{"away": {Clock: 8 * time.Minute}, "estimating": {Clock: 5 * time.Minute, Interval: 5 * time.Minute}} {
		stint := stream.Stint{Time: totals.Clock}
		line := stream.Total{Subject: stream.Subject{Tenant: "night"}, TxBytes: uint64(totals.Clock.Seconds()) * 1e9, LimitKbps: 10 * rdma.Gbps, Measured: stint, Capped: stint, Held: stint}
		line.EstimatedBytes = line.TxBytes
		governed := line
		governed.Policy = "night-cap"
		report := streamtest.Greeting(host)
		totals.ID = host
		totals.Lines = []stream.Total{line, governed}
		report.Totals = totals
		agent, err := rig.DialAgent(t.Context(), s.url, adminToken, host, report)
		s.must(err)
		defer agent.Close()
	}

	b := s.visit(s.url)
	b.open("/ui/tenants?range=15m")
	b.untilText("#tenants", "780")
	b.follow("#tenants tbody a")
	b.wantText("#sent", "~780")
	b.wantText("#traffic", "was sent while a host was not heard from")
	b.wantText("#events", "deleted by admin")
	b.until(plotData + `.points.some((p) => p.gap && p.tx_kbps === null) && ` + plotData + `.points.some((p) => p.estimated && p.tx_kbps === 8e6)`)
	if *screenshots != "" {
		b.photograph("gap")
	}
	b.do(chromedp.Evaluate[chromedp.Void](drag))
	b.until(`location.search.startsWith("?from=") && !document.querySelector(".ranges [aria-current]") && !!document.querySelector("#plot canvas")`)

	b.open("/ui/policies?show=removed")
	b.wantText("[data-key=night-cap]", "by admin")
	b.follow("[data-key=night-cap] .button")
	b.follow("[name=confirm]")
	b.untilText("#events", "restored by admin")
	b.wantText("#parts", "night")
	b.wantNoComplaints()
}
