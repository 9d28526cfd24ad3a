package client_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// TestMain points the environment at a demo, as its export line would.
func TestMain(m *testing.M) {
	demo, err := testrig.StartDemo(daemon.DemoConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer demo.Stop()
	_ = os.Setenv("QPACER_SERVER", demo.URL)
	_ = os.Setenv("QPACER_TOKEN", demo.AdminToken)
	m.Run()
}

func fromEnvironment() *client.Client {
	return client.New(strings.Split(os.Getenv("QPACER_SERVER"), ","), os.Getenv("QPACER_TOKEN"), nil)
}

// storeAndGet stores a policy for the length of a test, and returns it as a GET does.
func storeAndGet(t *testing.T, name string) wire.Policy {
	t.Helper()
	api := fromEnvironment()
	spec := policy.Spec{Name: name, DeviceSelector: "host=gpu-1", QPSelector: "tenant=train", Rate: "5Gbps"}
	if _, err := api.PutPolicy(t.Context(), wire.Policy{Spec: spec, TTL: "1h"}, client.Options{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = api.DeletePolicy(context.Background(), name, client.Options{Wait: time.Minute}) })
	p, err := api.Policy(t.Context(), name, 0)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func goOutside(t *testing.T, arguments ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", arguments...)
	cmd.Dir = "testdata/outside"
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(output)
}

func TestFromAnotherModule(t *testing.T) {
	storeAndGet(t, "outside")
	if got := goOutside(t, "run", ".", "outside", "2Gbps"); got != "2Gbps 2Gbps enforced\n" {
		t.Errorf("it printed %q", got)
	}
}

// The server needs Kubernetes' selectors, CBOR and a database driver. A client's program must not.
func TestAClientLinksOnlyTheStandardLibrary(t *testing.T) {
	modules := strings.Fields(goOutside(t, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "."))
	if got := slices.Compact(slices.Sorted(slices.Values(modules))); !slices.Equal(got, []string{"outside", "qpacer"}) {
		t.Errorf("it links the modules %q", got)
	}
}

func TestGetChangePut(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*wire.Policy)
		want   string
	}{
		"rate":      {func(p *wire.Policy) { p.Rate = "2Gbps" }, "2Gbps"},
		"rate-kbps": {func(p *wire.Policy) { p.RateKbps = new(3 * rdma.Gbps) }, "3Gbps"},
		"exemption": {func(p *wire.Policy) { p.Rate = policy.Unlimited }, policy.Unlimited},
		"ttl":       {func(p *wire.Policy) { p.TTL = "2h" }, "5Gbps"},
		"both": {func(p *wire.Policy) {
			p.Rate = "2Gbps"
			p.RateKbps = new(3 * rdma.Gbps)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := storeAndGet(t, name)
			c.change(&p)
			for range 2 { // a retry must not turn the rate back
				got, err := fromEnvironment().PutPolicy(t.Context(), p, client.Options{})
				if got.Rate != c.want || client.Is(err, wire.InvalidRequest) != (c.want == "") {
					t.Fatalf("got the rate %q, %v", got.Rate, err)
				}
				if p.TTL != "" && got.ExpiresAt.Sub(*p.ExpiresAt) < time.Hour {
					t.Errorf("it expires at %v", got.ExpiresAt)
				}
			}
		})
	}
}
