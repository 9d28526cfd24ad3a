// Package browser gives a test a headless Chromium that reaches only 127.0.0.1.
package browser

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"qpacer/internal/plumbing/testtool"
)

// timeout turns a wait for something that never appears into a failure.
const timeout = 5 * time.Minute

// New starts a browser with an empty profile and returns the context of its tab, for chromedp.Do and
// chromedp.Run. The browser ends with the test, or after five minutes.
func New(t testing.TB) context.Context {
	t.Helper()
	chromium := testtool.Require(t, "chromium")
	// Not t.Context, which would end the browser before a clean-up could take a screenshot.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	tab, end, err := Start(ctx, chromium)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(end)
	return tab
}

// Start is New for a program that is not a test. It takes Chromium's path. The browser runs until end is called, or ctx ends.
func Start(ctx context.Context, chromium string) (tab context.Context, end func(), err error) {
	// chromedp itself adds no-sandbox, for root only.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium),
		chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	allocator, endBrowser := chromedp.NewExecAllocator(ctx, options...)
	tab, endTab := chromedp.NewContext(allocator)
	end = func() {
		endTab()
		endBrowser()
	}
	if err := chromedp.Do(tab); err != nil {
		end()
		return nil, nil, fmt.Errorf("start Chromium: %w", err)
	}
	return tab, end, nil
}
