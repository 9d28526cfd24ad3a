// Package dashboard drives the dashboard in Chromium, against servers in this process. Start with
// site_test.go, which starts them, and tab_test.go, which is the browser.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/testtool/browser"
)

// adminToken has characters that a URL must escape.
const adminToken = "dashboard+test/token"

func startDemo(t *testing.T) (*daemon.Demo, *client.Client) {
	t.Helper()
	demo := testrig.Demo(t, daemon.DemoConfig{AdminToken: adminToken})
	return demo, testrig.Client(demo.Server)
}

// tab is a browser on one server. Whatever its console says, and every request to elsewhere, is a complaint.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string

	mu         sync.Mutex
	complaints []string
}

func newTab(t *testing.T, base string) *tab {
	t.Helper()
	b := &tab{t: t, ctx: browser.New(t), base: base}
	messages := chromedp.Console(b.ctx)
	requests := chromedp.Events(b.ctx, network.RequestWillBeSent)
	go func() {
		for message, err := range messages {
			if err == nil && message.Type != "debug" {
				b.complain("console: " + message.Text + " " + message.URL)
			}
		}
	}()
	go func() {
		for event, err := range requests {
			if err == nil && !strings.HasPrefix(event.Request.URL, base+"/") {
				b.complain("outside request: " + event.Request.URL)
			}
		}
	}()
	return b
}

func (b *tab) complain(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.complaints = append(b.complaints, text)
}

func (b *tab) wantNoComplaints() {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, complaint := range b.complaints {
		b.t.Error(complaint)
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, await.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v, on the page:\n%s", err, eval[string](b, "document.body.innerText"))
	}
}

func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, await.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return result
}

// signIn follows the link that the demo prints.
func (b *tab) signIn(token string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + "/"))
	eval[string](b, fmt.Sprintf("location.hash = %q", "token="+token))
	b.waitFor("#usage")
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
}

// follow clicks a link or button, and waits for the page that it leads to.
func (b *tab) follow(selector string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, await.Patience)
	defer cancel()
	// By position, as chromedp loses track of the elements of a page that Back brought from the browser's cache.
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	at := eval[[]float64](b, fmt.Sprintf(`((target) => {
		target.scrollIntoView({ block: "nearest" });
		const { x, y, width, height } = target.getClientRects()[0];
		return [x + width / 2, y + height / 2];
	})(document.querySelector(%q))`, selector))
	if _, err := chromedp.RunResponse(ctx, chromedp.MouseClickXY(at[0], at[1])); err != nil {
		b.t.Fatalf("follow %s: %v", selector, err)
	}
}

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	eval[bool](b, fmt.Sprintf("document.querySelector(%q).select(), true", selector))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *tab) waitFor(selector string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.CSS(selector)))
}

// until asks from outside the page, so it outlasts a navigation, also to a page from the browser's cache.
func (b *tab) until(condition string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, await.Patience)
	defer cancel()
	err := await.Poll(ctx, 100*time.Millisecond, func() error {
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("!!("+condition+")"))
		if err == nil && !holds {
			err = errors.New("it does not hold")
		}
		return err
	})
	if err != nil {
		b.t.Fatalf("%s: %v, on the page:\n%s", condition, err, eval[string](b, "document.body.innerText"))
	}
}

// untilText waits for an element to contain some text.
func (b *tab) untilText(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector(%q)?.textContent.replaceAll("\u00a0", " ").includes(%q)`, selector, text))
}

// wantText ends the test unless an element contains some text now.
func (b *tab) wantText(selector, text string) {
	b.t.Helper()
	got := eval[string](b, fmt.Sprintf(`document.querySelector(%q)?.textContent.replaceAll("\u00a0", " ") ?? ""`, selector))
	if !strings.Contains(got, text) {
		b.t.Fatalf("%s has no %q, on the page:\n%s", selector, text, eval[string](b, "document.body.innerText"))
	}
}

func (b *tab) wantRows(want int) {
	b.t.Helper()
	if got := eval[int](b, `document.querySelectorAll("tbody tr").length`); got != want {
		b.t.Errorf("%s lists %d rows, want %d", eval[string](b, "location.href"), got, want)
	}
}

func (b *tab) wantFit(page string, width int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 800))
	if got := eval[int64](b, "document.documentElement.scrollWidth"); got > width {
		b.t.Errorf("%s is %d px wide on a screen of %d", page, got, width)
	}
}

func (b *tab) untilOnScreen(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(({ top, bottom }) => top >= 0 && bottom <= innerHeight)(document.querySelector(%q).getBoundingClientRect())`, selector))
}

// back presses Back, and waits for the page that stays. A page from the browser's cache fires no load event, so
// back marks the present page and waits for the mark to go. A form whose plan was confirmed comes out of the
// cache inert and loads itself afresh, so back also waits for that second page.
func (b *tab) back() {
	b.t.Helper()
	eval[bool](b, `window.left = true, addEventListener("pageshow", () => window.left = false), setTimeout(() => history.back()), true`)
	b.until(`!window.left && document.readyState === "complete" && !document.body.inert`)
}
