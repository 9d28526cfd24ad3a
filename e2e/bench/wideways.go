package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"qpacer/e2e/await"
	"qpacer/internal/plumbing/testtool/browser"
)

var (
	byAPI       = way{"API", (*wideRun).request}
	byCLI       = way{"CLI", (*wideRun).command}
	inDashboard = way{"page", (*wideRun).openPage}
)

func mustShow(output []byte, text string) error {
	if !bytes.Contains(output, []byte(text)) {
		return fmt.Errorf("there is no %q in: %.1000s", text, output)
	}
	return nil
}

// request takes a method, a path and perhaps a body, and reads the whole answer.
func (r *wideRun) request(ctx context.Context, f feature) error {
	method, rest, _ := strings.Cut(f.do, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, err := http.NewRequestWithContext(ctx, method, r.sys.server.URL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+r.tokenFor(f))
	request.Header.Set("Content-Type", "application/json")
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil {
		return err
	}
	if answer.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", answer.Status, text)
	}
	return mustShow(text, f.shows)
}

// exitChanges is the status with which diff tells of a difference.
const exitChanges = 3

// command runs qpacer in the folder of the policy files.
func (r *wideRun) command(ctx context.Context, f feature) error {
	args := strings.Fields(f.do)
	binary, err := filepath.Abs(r.binary)
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, binary, args...)
	command.Dir = r.sys.rig.Dir
	command.Env = []string{"QPACER_SERVER=" + r.sys.server.URL, "QPACER_TOKEN=" + r.tokenFor(f), "QPACER_WAIT=2m"}
	output, err := command.CombinedOutput()
	foundChanges := args[0] == "diff" && command.ProcessState.ExitCode() == exitChanges
	if err != nil && !foundChanges {
		return fmt.Errorf("%w: %s", err, output[max(0, len(output)-1000):])
	}
	return mustShow(output, f.shows)
}

// pageTimeout turns a wait for something that never appears into a failure.
const pageTimeout = time.Minute

// tab is a Chromium that is signed in.
type tab struct {
	ctx   context.Context
	close context.CancelFunc
	token string
}

func (t *tab) do(steps ...chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(t.ctx, pageTimeout)
	defer cancel()
	return chromedp.Do(ctx, steps...)
}

// await returns once the page has an element. It outlasts a navigation.
func (t *tab) await(selector string) error {
	ctx, cancel := context.WithTimeout(t.ctx, pageTimeout)
	defer cancel()
	return await.Poll(ctx, 5*time.Millisecond, func() error {
		shown, err := chromedp.Run(ctx, chromedp.Evaluate[bool](fmt.Sprintf("!!document.querySelector(%q)?.checkVisibility()", selector)))
		if err == nil && !shown {
			err = errors.New("the page shows no " + selector)
		}
		return err
	})
}

// signIn leaves a browser that is signed in with a token.
func (r *wideRun) signIn(ctx context.Context, token string) error {
	if r.tab != nil && r.tab.token == token {
		return nil
	}
	r.closeBrowser()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return fmt.Errorf("install Chromium, or leave out the pages with -features '^(API|CLI)': %w", err)
	}
	ctx, closeTab, err := browser.Start(ctx, chromium)
	if err != nil {
		return err
	}
	r.tab = &tab{ctx: ctx, close: closeTab, token: token}
	followLink := chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = %q", "token="+token))
	if err := r.tab.do(chromedp.Navigate(r.sys.server.URL+"/"), followLink); err != nil {
		return err
	}
	return r.tab.await("#usage")
}

func (r *wideRun) closeBrowser() {
	if r.tab != nil {
		r.tab.close()
		r.tab = nil
	}
}

// openPage loads a page, until it shows the element that holds its data.
func (r *wideRun) openPage(_ context.Context, f feature) error {
	if err := r.tab.do(chromedp.Navigate(r.sys.server.URL + f.do)); err != nil {
		return err
	}
	return r.tab.await(f.shows)
}
