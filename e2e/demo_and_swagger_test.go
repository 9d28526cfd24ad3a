package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool/browser"
)

// It is not parallel, so that Chromium meets its deadline on a busy machine.
func TestTheDemo(t *testing.T) {
	s := &system{t: t, token: adminToken, log: testrig.NewLog(t)}
	demo := testrig.Demo(t, daemon.DemoConfig{AdminToken: adminToken, Log: s.logger()})
	s.url = demo.URL
	s.simURL = demo.Simulator.URL
	s.get("/v1/policies").has(`items: [{status.qps.enforced: 1..}, {status.qps.rejected: 1..}, {status.state: enforced}, {status.state: enforced},
		{status.pools: 2}, {scope: device}, {status.qps.unsupported: 1..}]`)
	s.run("Swagger UI", driveSwaggerUI)
	s.await("/v1/history?points=false", "items.len: 1..")
	s.run("every example", sendEveryExample)
	s.run("64-bit numbers", showALargeNumber)
}

var emptyInTheDemo = []string{"GET /v1/findings", "GET /v1/tokens", "GET /v1/policies/{name}/holders"}

// sendEveryExample goes down each page, as a reader would.
func sendEveryExample(s *system) {
	tab := browser.New(s.t)
	for url, spec := range map[string]*specification{s.url: controlSpec(), s.simURL: simulatorSpec()} {
		s.must(chromedp.Do(tab, chromedp.Navigate(url+"/swagger/"), chromedp.WaitVisible(chromedp.CSS(".opblock-summary"))))
		routes, err := chromedp.Run(tab, chromedp.Evaluate[[]string](`[...document.querySelectorAll(".opblock-summary")].map(
			row => row.querySelector(".opblock-summary-method").textContent + " " + row.querySelector("[data-path]").dataset.path)`))
		s.must(err)
		if !slices.Equal(slices.Sorted(slices.Values(routes)), spec.routes()) {
			s.t.Fatalf("%s lists %q", url, routes)
		}
		for _, route := range routes {
			a := s.send(spec.example(route))
			if strings.HasSuffix(route, "/stream") {
				a.fails(400, "WebSocket")
			} else if a.status >= 300 || a.text("items.len") == "0" && !slices.Contains(emptyInTheDemo, route) {
				s.t.Errorf("%s\nwant success, and something to show", a)
			} else if strings.HasSuffix(route, "/import") {
				a.has("warnings: []")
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
		shown := execute(tab, s, c.url, c.operation)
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

func showALargeNumber(s *system) {
	s.do("PUT /v1/hosts/a/devices/d", `{"driver": "bnxt_re", "capabilities": {"max_mr_size": 18446744073709551615}}`)
	shown := execute(browser.New(s.t), s, s.url, `.opblock-get:has([data-path="/v1/devices"])`)
	if !strings.Contains(shown, `"max_mr_size": 18446744073709551615`) {
		s.t.Errorf("it shows %.1000s", shown)
	}
}

// execute signs in to Swagger UI, sends an operation's example, and returns the answer that the page shows.
func execute(tab context.Context, s *system, url, operation string) string {
	s.must(chromedp.Do(tab,
		chromedp.Navigate(url+"/swagger/"),
		chromedp.Click(chromedp.CSS(".auth-wrapper .authorize")),
		chromedp.SendKeys(chromedp.CSS(".auth-container input"), s.token),
		chromedp.Click(chromedp.CSS(".auth-btn-wrapper .authorize")),
		chromedp.Click(chromedp.CSS(".auth-btn-wrapper .btn-done")),
		chromedp.Click(chromedp.CSS(operation+" .opblock-summary-control")),
		chromedp.WaitVisible(chromedp.CSS(operation+" :is(textarea.body-param__text, [data-param-name=cursor])")),
		chromedp.Click(chromedp.CSS(operation+" button.execute")),
	))
	shown, err := chromedp.Run(tab, chromedp.Text(chromedp.CSS(".live-responses-table")))
	s.must(err)
	return shown
}
