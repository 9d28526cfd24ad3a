package dashboard

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/policy"
	"qpacer/wire"
)

var (
	screenshots = flag.String("screenshots", "", "save every page in light, dark and narrow to this `folder`")
	extraHosts  = flag.Int("hosts", 20, "add so many hosts to the demo's for the walk through every page")
)

// pages are in the order of a visit: the first is seen before signing in.
var pages = []struct{ name, path, shows string }{
	{"sign-in", "/ui/sign-in", "#token"},
	{"fleet", "/", "#usage .bar"},
	{"policies", "/ui/policies", "tbody .badge"},
	{"cap", "/ui/policies/infer-cap", "#plot canvas"},
	{"rejected", "/ui/policies/backup-trickle", "#groups .rejected"},
	{"pools", "/ui/policies/rack-uplinks", "#pools .bar"},
	{"pools-form", "/ui/policies/rack-uplinks/edit", "#shares"},
	{"budget", "/ui/policies/analytics-budget", "#grants .bar"},
	{"wide-budget", "/ui/policies/wide-budget", "#grants .pager"},
	{"overridden", "/ui/policies/wide-cap", "#groups .overridden"},
	{"held", "/ui/policies/remote-cap", "#holders"},
	{"removed", "/ui/policies?show=removed", "[data-key=remote-cap] .button"},
	{"tenants", "/ui/tenants", "#tenants .bar"},
	{"tenant", "/ui/tenants/infer?range=15m", "#parts tbody a"},
	{"events", "/ui/events", "#events .name"},
	{"findings", "/ui/findings", "#findings .critical"},
	{"devices", "/ui/devices", "tbody .connected"},
	{"device", "/ui/hosts/media-1/devices/mlx5_0", ".counters dd"},
	{"qps", "/ui/qps?device_selector=host%3Dgpu-1", "tbody .enforced"},
	{"qp", "/ui/hosts/gpu-1/devices/bnxt_re0/qps/14", "#verdict"},
	{"shared-budget", "/ui/policies/solver-budget", "#grants .bar"},
	{"shared-qp", "/ui/hosts/store-1/devices/mlx5_0/qps/16", "#verdict"},
	{"form", "/ui/policies/infer-cap/edit", "#rate"},
	{"plan", "/ui/cap?by=tenant&value=batch", "[name=confirm]"},
	{"typo", "/ui/policy-form?name=typo&qp_selector=tenant%3Dbatch&rate=900Mbps&scope=fleet", "#plan-traffic"},
	{"refusal", "/ui/cap?by=tenant&value=train", "#plan .unsupported"},
	{"delete", "/ui/policies/infer-cap/delete", "[name=confirm]"},
	{"longest", "/ui/policies/" + longestName, "#description"},
}

var longestName = strings.Repeat("w", 63)

const unlabelled = `[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter((e) => !e.labels.length).map((e) => e.name)`

func TestEveryPageIsCleanAndFits(t *testing.T) {
	t.Parallel()
	demo, api := startDemo(t)
	longest := policy.Spec{Name: longestName, Description: strings.Repeat("W", 300), Owner: longestName, QPSelector: "tenant=" + longestName, Rate: "1.234567Gbps"}
	if _, err := api.PutPolicy(t.Context(), wire.Policy{Spec: longest}, client.Options{Wait: await.Patience}); err != nil {
		t.Fatal(err)
	}
	addTrouble(&site{t: t, url: demo.URL, api: api})
	b := newTab(t, demo.URL)
	for i, page := range pages {
		if i == 1 {
			b.signIn(adminToken)
		}
		b.open(page.path)
		for _, width := range []int64{375, 900, 1280} {
			b.wantFit(page.name, width)
		}
		b.waitFor(page.shows)
		if names := eval[[]string](b, unlabelled); len(names) > 0 {
			t.Errorf("%s has fields with no label: %v", page.name, names)
		}
		if *screenshots != "" {
			b.photograph(page.name)
		}
	}
	b.wantNoComplaints()
}

// addTrouble adds a wide budget, an overridden cap, and hosts that are cut off and hold a deleted one.
func addTrouble(s *site) {
	const hosts = `hosts: [{name: %s, count: %d, labels: {rack: %[1]s}, devices: [{name: bnxt_re0, model: bnxt-p7, qps: [
		{count: 2, type: RC, labels: {tenant: %[1]s}, traffic: {op: write, rate: 3Gbps}}]}]}]`
	s.simulate(fmt.Sprintf(hosts, "node", *extraHosts), time.Duration(max(1, *extraHosts/100))*time.Second)
	remote := s.simulate(fmt.Sprintf(hosts, "remote", 12), 300*time.Millisecond)
	s.put(policy.Spec{Name: "wide-budget", DeviceSelector: "rack=node", Rate: fmt.Sprint(*extraHosts*4, "Gbps"), Scope: policy.ScopeFleet})
	s.put(policy.Spec{Name: "wide-cap", DeviceSelector: "rack in (node,remote)", Rate: "5Gbps"})
	s.put(policy.Spec{Name: "wide-cap", DeviceSelector: "rack in (node,remote)", Rate: "4Gbps", Clamp: true, ExpiresAt: new(time.Now().Add(time.Hour))})
	s.put(policy.Spec{Name: "first-node", DeviceSelector: "host=node-1", Rate: "1Gbps"})
	s.put(policy.Spec{Name: "remote-cap", DeviceSelector: "rack=remote", Rate: "2Gbps"})
	remote.Stop()
	_, err := s.api.DeletePolicy(s.t.Context(), "remote-cap", client.Options{})
	s.must(err)
}

func (b *tab) photograph(name string) {
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"dark", "dark", 1280}, {"narrow", "light", 375}, {"light", "light", 1280}} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
			b.t.Fatal(err)
		}
		b.do(chromedp.EmulateViewport(look.width, 800),
			chromedp.Evaluate[chromedp.Void]("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))", chromedp.EvalAwaitPromise))
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), image, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}
