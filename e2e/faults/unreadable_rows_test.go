package faults

import (
	"fmt"
	"strings"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func fleetBudget(name string, rate rdma.Kbps) wire.Policy {
	p := limit(name, rate)
	p.Scope = policy.ScopeFleet
	return p
}

func on(host string, p wire.Policy) wire.Policy {
	p.DeviceSelector = "host=" + host
	return p
}

func TestAStoredPolicyThatCannotBeReadCostsOnlyItself(t *testing.T) {
	t.Parallel()
	for what, spec := range map[string]string{
		"an unknown scope": `spec || '{"scope": "rack"}'`,
		"an unknown field": `spec || '{"only_at_night": true}'`,
		"a later form":     `spec || '{"form": 99}'`,
		"a wrong type":     `spec || '{"priority": "high"}'`,
		"no object":        `'null'`,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			db, server, h := oneLimitedHost(t)
			server.enforce(limit("a", 2*rdma.Gbps))
			server.Stop()
			db.exec(t, `UPDATE policies SET spec = `+spec+`; UPDATE policy_revisions SET spec = `+spec+` WHERE revision = 2`)

			testrig.Check(t, server.start())
			server.enforce(limit("b", rdma.Gbps))
			server.expectState("a", policy.StateDegraded)
			server.awaitFinding("", wire.UnreadableRecord, true)
			if _, err := server.PatchPolicy(t.Context(), "a", []byte(`{"priority": 1}`), client.Options{}); err == nil {
				t.Error("a patch took what is left of the policy for all of it")
			}
			if _, err := server.Rollback(t.Context(), "a", wire.Rollback{Revision: new(int64(2))}, client.Options{}); !client.Is(err, wire.Conflict) {
				t.Errorf("a rollback to the revision that cannot be read: %v", err)
			}
			if revisions, err := server.Revisions(t.Context(), "a", client.Page{}); err != nil || len(revisions.Items) != 2 {
				t.Errorf("got the revisions %+v (%v)", revisions, err)
			}
			_, err := server.Rollback(t.Context(), "a", wire.Rollback{}, client.Options{})
			testrig.Check(t, err)
			server.awaitState("a", policy.StateEnforced)
			testrig.Check(t, h.holds("a", rdma.Gbps))
			server.awaitFinding("", wire.UnreadableRecord, false)
		})
	}
}

func TestAStoredHostThatCannotBeReadCostsOnlyItself(t *testing.T) {
	t.Parallel()
	qps := func(change func(*stream.QPGroup)) string {
		group := streamtest.Group(2, "a")
		change(&group)
		return fmt.Sprintf(`UPDATE device_qps SET qps = '\x%x' WHERE host = 'two'`, stream.Encode(stream.QPTable{Groups: []stream.QPGroup{group}}))
	}
	for what, damage := range map[string]string{
		"a label with no value": qps(func(g *stream.QPGroup) { g.Labels = "tenant" }),
		"an unknown status":     qps(func(g *stream.QPGroup) { g.Shaper.Status = "throttled" }),
		"an unknown standing": qps(func(g *stream.QPGroup) {
			g.Others = []policy.Standing{{Policy: "a", Outcome: policy.Outcome{Status: "throttled"}}}
		}),
		"QPs that are no CBOR": `UPDATE device_qps SET qps = '\xff' WHERE host = 'two'`,
		"budgets":              `UPDATE hosts SET budgets = '\xff' WHERE name = 'two'`,
		"own labels":           `UPDATE hosts SET own_labels = '[1]' WHERE name = 'two'`,
		"a description":        `UPDATE devices SET description = '{"capabilities": 7}' WHERE host = 'two'`,
		"a source":             `UPDATE devices SET source = 'telepathy' WHERE host = 'two'`,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			server := serve(t, db)
			link := server.proxy()
			simulate(t, "two", link.URL())
			server.awaitHosts(1)
			server.enforce(fleetBudget("a", 10*rdma.Gbps))
			link.Cut()
			server.Stop()
			db.exec(t, damage)

			testrig.Check(t, server.start())
			server.awaitFinding("two", wire.UnreadableRecord, true)
			server.expectState("a", policy.StateDegraded)
			h := simulate(t, "one", server.URL)
			server.awaitHosts(1)
			server.put(on("one", limit("b", rdma.Gbps)), 0)
			await.Until(t, func() error { return h.holds("b", rdma.Gbps) })
			_, err := server.PutPolicy(t.Context(), fleetBudget("a", 20*rdma.Gbps), client.Options{DryRun: true})
			testrig.Check(t, err)

			link.Pass()
			server.awaitFinding("two", wire.UnreadableRecord, false)
			server.awaitState("a", policy.StateEnforced)
		})
	}
}

func TestStoredCountersRatesAndTokensThatCannotBeReadCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	server := serve(t, db)
	link := server.proxy()
	simulate(t, "one", link.URL())
	server.awaitHosts(1)
	link.Cut()
	server.Stop()
	db.exec(t, `UPDATE device_counters SET ledger = '\xff'; UPDATE device_traffic SET traffic = '\x02000000ffffffffffffffff03';
		INSERT INTO tokens (name, sha256, role, hosts, created_at) VALUES ('short', '\x01', 'admin', '', now()); UPDATE intent SET version = version + 1, tokens = version + 1`)

	testrig.Check(t, server.start())
	_, err := server.QPs(t.Context(), client.Filter{}, client.Page{})
	testrig.Check(t, err)
	_, err = server.Counters(t.Context(), "one", bnxt)
	testrig.Check(t, err)
	link.Pass()
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
}

func TestAReplicaThatMeetsALaterSchemaStopsServing(t *testing.T) {
	t.Parallel()
	for _, migration := range []string{`SELECT`, `ALTER TABLE clock RENAME tick TO tock`} {
		db := newDatabase(t)
		server := serve(t, db)
		db.exec(t, `UPDATE schema_migrations SET version = version + 1; `+migration)
		for range 2 {
			if _, err := server.Fleet(t.Context()); !client.Is(err, wire.Unavailable) || !strings.Contains(err.Error(), "later release") {
				t.Errorf("after %q: got %v", migration, err)
			}
		}
	}
}
