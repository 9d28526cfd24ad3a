package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"qpacer/cmd/daemon"
	"qpacer/internal/testtool/browser"
)

// It is not parallel, so that Chromium meets its deadline on a busy machine.
func TestTheDemo(t *testing.T) {
	s := &system{t: t, token: adminToken, log: &logBuffer{}}
	demo, err := daemon.StartDemo(t.Context(), daemon.DemoConfig{Listen: "127.0.0.1:0", SimListen: "127.0.0.1:0", AdminToken: adminToken, Log: s.log.logger()})
	s.must(err)
	t.Cleanup(demo.Stop)
	s.url, s.simURL = demo.URL, demo.Simulator.URL
	s.get("/v1/policies").has(`items: [{status.qps.enforced: 1..}, {status.qps.rejected: 1..}, {status.state: enforced}, {status.qps.unsupported: 1..}]`)
	s.run("Swagger UI", driveSwaggerUI)
	s.run("every example", sendEveryExample)
}

func sendEveryExample(s *system) {
	for _, spec := range []*specification{controlSpec(), simulatorSpec()} {
		// A delete's example removes what another's creates, as its description says. Rollback undoes one.
		rank := func(route string) int {
			return strings.Count(route, "DELETE") + 2*strings.Count(route, "/rollback")
		}
		routes := spec.routes()
		slices.SortStableFunc(routes, func(a, b string) int { return rank(a) - rank(b) })
		for _, route := range routes {
			a := s.send(spec.example(route))
			if strings.HasSuffix(route, "/stream") {
				a.fails(400, "WebSocket")
			} else if a.status >= 300 || a.text("items.len") == "0" && route != "GET /v1/findings" && route != "GET /v1/tokens" {
				s.t.Errorf("%s\nwant success, and something to show", a)
			}
		}
	}
	s.get("/v1/policies/train" + wait).has("status: {state: enforced, qps.enforced: 32..}")
}

func driveSwaggerUI(s *system) {
	tab := browser.New(s.t)
	for _, c := range []struct{ url, operation, want string }{
		{s.url, `.opblock-put:has([data-path="/v1/policies/{name}"])`, `"state": "enforced"`},
		{s.simURL, `.opblock-post:has([data-path$="/qps"])`, `"rate_kbps": 5000000`},
	} {
		s.must(chromedp.Do(tab,
			chromedp.Navigate(c.url+"/swagger/"),
			chromedp.Click(chromedp.CSS(".auth-wrapper .authorize")),
			chromedp.SendKeys(chromedp.CSS(".auth-container input"), s.token),
			chromedp.Click(chromedp.CSS(".auth-btn-wrapper .authorize")),
			chromedp.Click(chromedp.CSS(".auth-btn-wrapper .btn-done")),
			chromedp.Click(chromedp.CSS(c.operation+" .opblock-summary-control")),
			chromedp.WaitVisible(chromedp.CSS(c.operation+" textarea.body-param__text")),
			chromedp.Click(chromedp.CSS(c.operation+" button.execute")),
		))
		shown, err := chromedp.Run(tab, chromedp.Text(chromedp.CSS(".live-responses-table")))
		s.must(err)
		if !strings.Contains(shown, "201") || !strings.Contains(shown, c.want) {
			s.t.Errorf("%s shows %.1000s", c.url, shown)
		}
		fetched, err := chromedp.Run(tab, chromedp.Evaluate[[]string](`performance.getEntriesByType("resource").map(entry => entry.name)`))
		s.must(err)
		if !slices.Contains(fetched, c.url+"/swagger/doc.json") || slices.ContainsFunc(fetched, func(url string) bool { return !strings.HasPrefix(url, c.url+"/") }) {
			s.t.Errorf("%s fetched %q", c.url, fetched)
		}
	}
}
