package faults

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
)

// scripted is a host whose reports the test writes.
type scripted struct {
	*rig.Agent
	t *testing.T
}

// greet connects a host with one QP of tenant a.
func greet(t *testing.T, r *replica, name string) scripted {
	return connect(t, r, name, streamtest.Greeting(name, streamtest.Group(2, "a")))
}

func connect(t *testing.T, r *replica, name string, first *stream.Report) scripted {
	agent, err := rig.DialAgent(t.Context(), r.URL, adminToken, name, first)
	testrig.Check(t, err)
	t.Cleanup(agent.Close)
	await.Until(t, func() error { _, err := r.Device(t.Context(), name, streamtest.Device); return err })
	return scripted{agent, t}
}

func (s scripted) push() *stream.Push {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), await.Patience)
	defer cancel()
	push, err := s.Push(ctx)
	testrig.Check(s.t, err)
	return push
}

func (r *replica) expectState(name string, want policy.State) {
	r.t.Helper()
	p, err := r.Policy(r.t.Context(), name, 0)
	if err != nil || p.Status.State != want {
		r.t.Fatalf("want %s %s, got %+v (%v)", name, want, p.Status, err)
	}
}

func (r *replica) awaitConnected(name string, want bool) {
	r.t.Helper()
	await.Until(r.t, func() error {
		host, err := r.Host(r.t.Context(), name)
		if err == nil && host.Connected != want {
			err = fmt.Errorf("%s is connected: %t", name, host.Connected)
		}
		return err
	})
}

// exec changes the database behind the servers' backs.
func (db database) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	testrig.Check(t, db.try(t.Context(), statement, args...))
}

func (db database) try(ctx context.Context, statement string, args ...any) error {
	conn, err := pgx.Connect(ctx, db.String())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement, args...)
	return err
}

func (db database) awaitNoClients(t *testing.T) {
	await.Until(t, func() error {
		return db.try(t.Context(), `DO $$ BEGIN ASSERT NOT EXISTS (
			SELECT FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()); END $$`)
	})
}
