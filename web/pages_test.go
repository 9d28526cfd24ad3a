package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestEveryAnswerForbidsInlineCodeAndFraming(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	for _, path := range slices.Concat(readPages, writePages, []string{"/ui/sign-in", "/ui/nothing", "/ui/static/icon.svg"}) {
		got := u.get(path)
		rules := got.header.Get("Content-Security-Policy")
		if !strings.Contains(rules, "default-src 'none'") || !strings.Contains(rules, "frame-ancestors 'none'") || strings.Contains(rules, "unsafe") {
			t.Errorf("%s has the policy %q", path, rules)
		}
		if inline := got.all(`(<style| style=| on[a-z]+=|<script>|ZgotmplZ)`); len(inline) > 0 {
			t.Errorf("%s has %v", path, inline)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = `"'></textarea><marquee hx-get=/x>`
	spec := policy.Spec{Name: "hostile", Description: hostile, Owner: hostile, QPSelector: "tenant=nobody", Rate: "1Gbps"}
	first := put(t, spec, "")
	spec.Owner = ""
	put(t, spec, "")
	u := signedIn(t, demo.URL, adminToken)
	query := url.QueryEscape(hostile)
	for i, got := range []answer{
		u.get("/ui/policies"), u.get("/ui/policies/hostile"), u.get("/ui/policies/hostile/edit"),
		u.get(fmt.Sprint("/ui/policies/hostile/rollback?to=", first.Revision)), u.get("/ui/policies/" + url.PathEscape(hostile)),
		u.get("/?by=" + query), u.get("/ui/devices?device_selector=" + query), u.get("/ui/qps?qp_selector=" + query),
		u.post("/ui/policy-form", url.Values{"name": {hostile}, "revision": {"1"}}),
	} {
		if strings.Contains(got.body, "<marquee") || !strings.Contains(got.body, "marquee") || got.status >= http.StatusInternalServerError {
			t.Errorf("page %d answers %d:\n%s", i, got.status, got.body)
		}
	}
}

func TestListsArePaged(t *testing.T) {
	server := startServer(t, postgrestest.URL(t))
	own := client.New([]string{server.URL}, adminToken, nil)
	var set wire.Apply
	for i := range 60 {
		name := fmt.Sprintf("n%02d", i)
		set.Policies = append(set.Policies, wire.Policy{Spec: policy.Spec{Name: name, QPSelector: "tenant=" + name, Rate: "1Gbps"}})
		if _, err := own.Declare(t.Context(), "host", rdma.Device{Name: name, Driver: rdma.Mlx5}, client.Options{}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := own.Apply(t.Context(), set, client.Options{}); err != nil {
		t.Fatal(err)
	}
	onOwn := signedIn(t, server.URL, adminToken)
	onDemo := signedIn(t, demo.URL, adminToken)
	onOwn.want(onOwn.get("/ui/hosts/host/devices/n00"), http.StatusOK, "no agent", "ibv_devinfo -v", "No counters")
	for _, c := range []struct {
		u     user
		path  string
		sizes []int
	}{
		{onOwn, "/ui/policies", []int{50, 10}},
		{onOwn, "/ui/devices?device_selector=device!%3Dn59", []int{50, 9}},
		{onDemo, "/ui/qps?device_selector=model%3Dbnxt-p7", []int{50, 24}},
		{onDemo, "/ui/hosts/gpu-1/devices/bnxt_re0", []int{10, 9}},
	} {
		var sizes []int
		seen := map[string]bool{}
		for next := c.path; next != "" && len(sizes) <= len(c.sizes); {
			got := c.u.want(c.u.get(next), http.StatusOK)
			before := len(seen)
			for _, row := range got.all(`<tr data-key="([^"]*)"`) {
				seen[row] = true
			}
			sizes = append(sizes, len(seen)-before)
			next = got.link("next")
		}
		if !slices.Equal(sizes, c.sizes) {
			t.Errorf("%s has pages of %v new rows, want %v", c.path, sizes, c.sizes)
		}
	}
}

func TestOnlyTroubledPoliciesNeedAttention(t *testing.T) {
	if _, err := api.Policy(t.Context(), "infer-cap", stream.LeaseDefault); err != nil {
		t.Fatal(err)
	}
	u := signedIn(t, demo.URL, adminToken)
	listed := u.get("/ui/policies?show=attention").all(`<tr data-key="([^"]*)"`)
	if !slices.Contains(listed, "backup-trickle") || !slices.Contains(listed, "storage-cap") || slices.Contains(listed, "infer-cap") {
		t.Errorf("listed %v", listed)
	}
	// No limit holds on these QPs, so the plot must not draw one.
	if lines := u.get("/ui/policies/storage-cap").all(`data-key="(\w+)" data-kbps`); !slices.Equal(lines, []string{"loose"}) {
		t.Errorf("an unsupported policy plots %v", lines)
	}
}

func TestPagesSpeakTheirOwnWords(t *testing.T) {
	u := signedIn(t, demo.URL, adminToken)
	for _, path := range []string{
		"/ui/policies/none", "/ui/policies/none/edit", "/ui/policies/infer-cap/rollback?to=999999", "/ui/policies/storage-cap", "/ui/policies/backup-trickle",
		"/ui/hosts/none/devices/none", "/ui/hosts/gpu-1/devices/none", "/ui/hosts/gpu-1/devices/bnxt_re0/qps/999", "/ui/hosts/store-1/devices/mlx5_0/qps/6",
		"/ui/cap?by=tenant&value=train", "/ui/devices?device_selector=a/b/c", "/ui/qps?qp_selector=host%3Da", "/ui/qps?qps=nonsense", "/?by=a+b",
	} {
		u.get(path).wantNoAPIWording(t)
	}
}

func TestFindingsAreCountedFilteredAndNeverHiddenByAnEmptiedPage(t *testing.T) {
	server := startServer(t, postgrestest.URL(t))
	own := client.New([]string{server.URL}, adminToken, nil)
	u := signedIn(t, server.URL, adminToken)
	simulator := simulate(t, server.URL, nil, `hosts: [{name: h, count: 11, devices: [{name: d, model: efa}]}]`)
	awaitFleet(t, own, wire.Fleet{Hosts: 11, HostsConnected: 11, Devices: 11})
	simulator.Stop()
	awaitFleet(t, own, wire.Fleet{Hosts: 11, Devices: 11})

	second := u.want(u.get("/"), http.StatusOK, "11 critical", "All 11").link("next")
	u.want(u.get(second), http.StatusOK, "h-9")
	u.want(u.get("/ui/findings"), http.StatusOK, "11 open")
	u.want(u.get("/ui/findings?host=h-3&code=host_disconnected&severity=critical"), http.StatusOK, "1 found")
	u.want(u.get("/ui/findings?severity=warning"), http.StatusOK, "No finding matches")

	if err := own.DeleteHost(t.Context(), "h-9"); err != nil {
		t.Fatal(err)
	}
	if got := u.get(second); len(got.all(`data-key="(host_disconnected)/`)) != 10 || strings.Contains(got.body, "No findings") {
		t.Errorf("the emptied page shows:\n%s", got.body)
	}
}

func simulate(t *testing.T, server string, httpClient *http.Client, fleetFile string) *daemon.Simulator {
	t.Helper()
	uplink := daemon.Uplink{Servers: []string{server}, HTTPClient: httpClient, ReportInterval: time.Second}
	return testrig.Simulator(t, testrig.Fleet(t, fleetFile), uplink)
}

func awaitFleet(t *testing.T, c *client.Client, want wire.Fleet) {
	t.Helper()
	await.Until(t, func() error {
		got, err := c.Fleet(t.Context())
		if err == nil && got != want {
			return fmt.Errorf("the fleet is %+v, want %+v", got, want)
		}
		return err
	})
}
