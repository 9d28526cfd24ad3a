package web_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func TestABudgetCanBeDeletedWhileItsLoadMoves(t *testing.T) {
	// The first is what binds the QPs once all are busy. The second binds one that is busy alone, and then nothing.
	for _, name := range []string{"tenant", "links"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			server := startServer(t, postgrestest.URL(t))
			c := client.New([]string{server.URL}, adminToken, nil)
			fleet := `hosts: [{name: h, count: 2, devices: [{name: d, model: bnxt-p7, qps: [{count: 2, type: RC}]}]}]`
			simulator := testrig.SimulatorClient(simulate(t, server.URL, http.DefaultClient, fleet))
			awaitFleet(t, c, wire.Fleet{Hosts: 2, HostsConnected: 2, Devices: 2, QPs: 4})
			qps, err := simulator.QPs(ctx, "")
			must(err)
			load := func(busy int, each rdma.Kbps) {
				for _, qp := range qps[:busy] {
					must(simulator.SetTraffic(ctx, qp, &devicesim.Traffic{Rate: "90Gbps"}))
				}
				await.Until(t, func() error {
					page, err := c.QPs(ctx, client.Filter{}, client.Page{})
					for _, qp := range page.Items[:min(busy, len(page.Items))] {
						if qp.TxKbps == nil || !qp.TxKbps.Fills(each) || !each.Fills(qp.Shaper.AppliedKbps) {
							err = fmt.Errorf("a busy QP is %+v", qp)
						}
					}
					return err
				})
			}
			_, err = c.Apply(ctx, wire.Apply{Policies: []wire.Policy{
				{Spec: policy.Spec{Name: "tenant", MatchAll: true, Rate: "60Gbps", Scope: policy.ScopeFleet}},
				{Spec: policy.Spec{Name: "links", MatchAll: true, Rate: "50Gbps", Scope: policy.ScopeDevice}},
			}}, client.Options{Wait: time.Minute})
			must(err)

			u := signedIn(t, server.URL, adminToken)
			remove := "/ui/policies/" + name + "/delete"
			load(1, 50*rdma.Gbps)
			reviewed := u.get(remove).form()
			load(4, 15*rdma.Gbps)
			u.want(u.post(remove, reviewed), http.StatusSeeOther)
			if _, err := c.Policy(ctx, name, 0); !client.Is(err, wire.NotFound) {
				t.Errorf("the budget is still there: %v", err)
			}
		})
	}
}
