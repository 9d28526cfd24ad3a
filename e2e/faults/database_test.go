package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func (r *replica) probe(path string) int {
	answer, err := http.Get(r.URL + path)
	testrig.Check(r.t, err)
	defer answer.Body.Close()
	return answer.StatusCode
}

func TestWithTheDatabaseAwayTheAPIAnswers503AndThenRecovers(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*rig.Proxy){"cut": (*rig.Proxy).Cut, "silent": (*rig.Proxy).Silence} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			link := testrig.Proxy(t, db.Host)
			server := serve(t, db.through(link.Address()))
			h := simulate(t, "one", server.URL)
			server.awaitHosts(1)
			server.enforce(limit("a", rdma.Gbps))
			defer h.untouched("a")()

			fail(link)
			failed := time.Now()
			_, writeErr := server.PutPolicy(t.Context(), limit("a", 2*rdma.Gbps), client.Options{Wait: await.Patience})
			_, readErr := server.Policy(t.Context(), "a", await.Patience)
			if !client.Is(writeErr, wire.Unavailable) || !client.Is(readErr, wire.Unavailable) {
				t.Errorf("want 503 twice, got %v and %v", writeErr, readErr)
			}
			ready := server.probe("/readyz")
			alive := server.probe("/healthz")
			if ready != http.StatusServiceUnavailable || alive != http.StatusOK {
				t.Errorf("/readyz answered %d and /healthz %d", ready, alive)
			}
			// It takes 3 s to notice silence. The rest is slack for a busy machine.
			if took := time.Since(failed); took > 9*time.Second {
				t.Errorf("four requests took %s", took)
			}
			h.open("a", rdma.Gbps)

			link.Pass()
			server.awaitState("a", policy.StateEnforced)
			server.enforce(limit("b", rdma.Gbps))
			testrig.Check(t, h.holds("b", rdma.Gbps))
		})
	}
}

// A replica that falls silent halfway through sending a batch leaves a session that PostgreSQL does not
// count as idle, and so never times out.
func TestAReplicaLostInMidBatchDoesNotKeepItsLock(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{"intent": `SELECT FROM intent FOR UPDATE`, "fleet": `UPDATE clock SET tick = tick`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			server := serve(t, db)
			simulate(t, "one", server.URL)
			server.awaitHosts(1)

			lost, err := pgconn.Connect(t.Context(), db.String())
			testrig.Check(t, err)
			defer lost.Conn().Close()
			batch := lost.StartPipeline(t.Context())
			statements := []string{`BEGIN`, `SET LOCAL idle_in_transaction_session_timeout = '1s'`, lock}
			for _, sql := range statements {
				batch.SendQueryParams(sql, nil, nil, nil, nil)
			}
			batch.SendFlushRequest()
			testrig.Check(t, batch.Flush())
			for range statements {
				result, err := batch.GetResults()
				testrig.Check(t, err)
				testrig.Check(t, result.(*pgconn.ResultReader).Read().Err)
			}

			server.enforce(limit("a", rdma.Gbps))
		})
	}
}

func TestAnEmptyDatabaseLiftsNothingUntilItIsToldTo(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"at a server's start": true, "under a running server": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, server, h := oneLimitedHost(t)
			server.enforce(limit("b", rdma.Gbps))
			keptA := h.untouched("a")
			keptB := h.untouched("b")

			if restart {
				server.Stop()
			}
			db.replaceWith(t, newDatabase(t))
			if restart {
				testrig.Check(t, server.start())
			}
			server.awaitHosts(1)
			// Neither a write that is no policy's, nor a round trip of the host's, changes that.
			_, err := server.LabelHost(t.Context(), "one", rdma.LabelPatch{"rack": new("r1")}, client.Options{})
			testrig.Check(t, err)
			h.open("a", rdma.Gbps)
			await.Until(t, func() error {
				qps, err := server.QPs(t.Context(), client.Filter{QPSelector: "tenant=a"}, client.Page{})
				for _, qp := range qps.Items {
					if qp.TxKbps == nil || len(qps.Items) != 4 {
						return errors.New("the new QPs have not been measured")
					}
				}
				return err
			})
			if _, err := server.PutPolicy(t.Context(), limit("a", rdma.Gbps), client.Options{}); !client.Is(err, wire.Conflict) {
				t.Errorf("the first write got %v, want 409", err)
			}
			keptA()
			keptB()

			_, err = server.PutPolicy(t.Context(), limit("a", rdma.Gbps), client.Options{Replace: true})
			testrig.Check(t, err)
			server.enforce(limit("a", rdma.Gbps))
			keptA()
			if qps := h.qps("b"); qps[1].RateKbps != 0 {
				t.Errorf("the first write should replace all that the host held, but it keeps %+v", qps[1])
			}
		})
	}
}

// backUp and restore run the commands in docs/guides/back-up-and-upgrade.md.
func (db database) backUp(t *testing.T) (file string) {
	file = filepath.Join(t.TempDir(), "qpacer.dump")
	runTool(t, "pg_dump", "--format=custom", "--file", file, "--dbname", db.String())
	return file
}

func (db database) restore(t *testing.T, file string) {
	runTool(t, "pg_restore", "--clean", "--if-exists", "--no-owner", "--single-transaction", "--dbname", db.String(), file)
}

func runTool(t *testing.T, name string, args ...string) {
	if output, err := exec.CommandContext(t.Context(), cluster.Bin(name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func TestAnOlderBackupConverges(t *testing.T) {
	t.Parallel()
	for name, restore := range map[string]func(*testing.T, *replica, database, string){
		"with the server stopped": func(t *testing.T, server *replica, db database, file string) {
			server.Stop()
			db.restore(t, file)
			testrig.Check(t, server.start())
		},
		"under a running server": func(t *testing.T, _ *replica, db database, file string) {
			restored := newDatabase(t)
			restored.restore(t, file)
			db.replaceWith(t, restored)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			server := serve(t, db)
			link := server.proxy()
			h := simulate(t, "one", link.URL())
			server.awaitHosts(1)
			server.enforce(limit("a", rdma.Gbps))
			backup := db.backUp(t)
			server.enforce(limit("a", 2*rdma.Gbps))
			server.enforce(limit("b", 2*rdma.Gbps))

			link.Cut()
			restore(t, server, db, backup)
			// The backup has the host connected and confirming this revision, which it no longer holds.
			var old wire.Policy
			await.Until(t, func() (err error) { old, err = server.Policy(t.Context(), "a", 0); return err })
			if old.Revision != 1 || old.Status.State != policy.StateDegraded {
				t.Errorf("want revision 1, degraded, got revision %d, %+v", old.Revision, old.Status)
			}

			// The revisions that the host holds are handed out again, with other content.
			server.put(limit("a", 3*rdma.Gbps), 0)
			link.Pass()
			server.awaitState("a", policy.StateEnforced)
			testrig.Check(t, h.holds("a", 3*rdma.Gbps))
			if qps := h.qps("b"); qps[1].RateKbps != 0 {
				t.Errorf("a policy that is not in the backup is still in force: %+v", qps[1])
			}
		})
	}
}

// intent is all that people have asked of a server, as JSON.
func (r *replica) intent() string {
	ctx := r.t.Context()
	all := client.Page{}
	policies, err1 := r.Policies(ctx, "", all)
	revisions, err2 := r.Revisions(ctx, "a", all)
	host, err3 := r.Host(ctx, "one")
	device, err4 := r.Device(ctx, "one", bnxt)
	tokens, err5 := r.Tokens(ctx, all)
	audit, err6 := r.Audit(ctx, all)
	testrig.Check(r.t, errors.Join(err1, err2, err3, err4, err5, err6))
	for i := range policies.Items {
		policies.Items[i].Status = nil
	}
	text, err := json.Marshal([]any{policies, revisions, host.Labels, device.Labels, tokens, audit})
	testrig.Check(r.t, err)
	return string(text)
}

func TestABackupRestoresWhole(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db := newDatabase(t)
	server := serve(t, db)
	simulate(t, "one", server.URL)
	server.awaitHosts(1)
	server.enforce(limit("a", rdma.Gbps))
	server.enforce(limit("a", 2*rdma.Gbps))
	_, hostErr := server.LabelHost(ctx, "one", rdma.LabelPatch{"rack": new("r1")}, client.Options{})
	_, deviceErr := server.LabelDevice(ctx, "one", bnxt, rdma.LabelPatch{"rail": new("0")}, client.Options{})
	token, tokenErr := server.CreateToken(ctx, wire.Identity{Name: "ops", Role: wire.Operator})
	testrig.Check(t, errors.Join(hostErr, deviceErr, tokenErr))

	elsewhere := newDatabase(t)
	elsewhere.restore(t, db.backUp(t))
	restored := serve(t, elsewhere)
	got := restored.intent()
	want := server.intent()
	if got != want {
		t.Errorf("restored:\n%s\nwant:\n%s", got, want)
	}

	// The token still works, and the revisions and the audit log go on from where they were.
	back, err := client.New([]string{restored.URL}, token.Token, nil).Rollback(ctx, "a", wire.Rollback{}, client.Options{})
	if err != nil || back.Revision != 3 || *back.RateKbps != rdma.Gbps {
		t.Errorf("rolled back to %+v (%v)", back, err)
	}
	audit, err := restored.Audit(ctx, client.Page{})
	testrig.Check(t, err)
	if last := audit.Items[0]; fmt.Sprint(last.ID, " ", last.Actor, " ", last.Action) != "6 ops policy.rollback" {
		t.Errorf("the last audit record is %+v", last)
	}
}
