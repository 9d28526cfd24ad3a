// Package browser gives a test a headless Chromium that reaches only 127.0.0.1.
package browser

import (
	"context"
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
	// chromedp itself adds no-sandbox, for root only.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testtool.Require(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	// Not t.Context, which would end the browser before a clean-up could take a screenshot.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	return ctx
}
