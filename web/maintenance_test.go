package web_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/wire"
)

func TestAHostInMaintenanceIsNotShownAsCutOff(t *testing.T) {
	server := startServer(t, postgrestest.URL(t))
	c := client.New([]string{server.URL}, adminToken, nil)
	simulator := simulate(t, server.URL, http.DefaultClient, `hosts: [{name: h, devices: [{name: d, model: bnxt-p7, qps: [{type: RC}]}]}]`)
	awaitFleet(t, c, wire.Fleet{Hosts: 1, HostsConnected: 1, Devices: 1, QPs: 1})
	budget := wire.Policy{Spec: policy.Spec{Name: "b", MatchAll: true, Rate: "1Gbps", Scope: policy.ScopeFleet}}
	if _, err := c.PutPolicy(t.Context(), budget, client.Options{Wait: time.Minute}); err != nil {
		t.Fatal(err)
	}
	simulator.Stop()
	awaitFleet(t, c, wire.Fleet{Hosts: 1, Devices: 1, QPs: 1})

	u := signedIn(t, server.URL, adminToken)
	for _, maintenance := range []bool{true, false} {
		if _, err := c.PatchHost(t.Context(), "h", wire.HostChange{Maintenance: &maintenance}, client.Options{}); err != nil {
			t.Fatal(err)
		}
		for _, path := range []string{"/ui/devices", "/ui/policies/b"} {
			page := u.want(u.get(path), http.StatusOK).body
			if strings.Contains(page, ">maintenance<") != maintenance || strings.Contains(page, ">cut off<") == maintenance {
				t.Errorf("with maintenance %t, %s is:\n%s", maintenance, path, page)
			}
		}
	}
}
