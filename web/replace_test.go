package web_test

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/wire"
)

func TestReplacingWhatHostsHoldNeedsATickAndAPlan(t *testing.T) {
	right := startServer(t, postgrestest.URL(t))
	wrong := startServer(t, postgrestest.URL(t))
	onRight := client.New([]string{right.URL}, adminToken, nil)
	onWrong := client.New([]string{wrong.URL}, adminToken, nil)
	// The host always dials one address, behind which the server changes.
	var address atomic.Pointer[string]
	address.Store(&right.URL)
	uplink := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(*address.Load(), "http://"))
	}}
	simulate(t, right.URL, &http.Client{Transport: uplink}, `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, qps: [{type: RC}]}]}]`)
	connected := wire.Fleet{Hosts: 1, HostsConnected: 1, Devices: 1, QPs: 1}
	awaitFleet(t, onRight, connected)
	old := wire.Policy{Spec: policy.Spec{Name: "old", MatchAll: true, Rate: "1Gbps"}}
	if _, err := onRight.PutPolicy(t.Context(), old, client.Options{Wait: time.Minute}); err != nil {
		t.Fatal(err)
	}
	address.Store(&wrong.URL)
	right.Stop()
	awaitFleet(t, onWrong, connected)

	u := signedIn(t, wrong.URL, adminToken)
	refused := u.want(u.showPlan(url.Values{"name": {"new"}, "qp_selector": {"tenant=a"}, "rate": {"2Gbps"}}), http.StatusConflict, `id="replace"`, "tick Replace")
	refused.wantNoAPIWording(t)
	form := refused.form()
	if form.Has("confirm") || form.Has("replace") {
		t.Fatalf("the refusal has the form %v", form)
	}
	form.Set("replace", "true")
	u.want(u.post(formPath, u.plan(form, `id="lifted">1<`)), http.StatusSeeOther)
}
