// Package controltest runs a replica on a real PostgreSQL, for the tests of its parts. There is no HTTP and no agent:
// a test calls the parts itself, and writes its hosts' reports by hand.
//
// The package's TestMain must call postgrestest.Main.
package controltest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"qpacer/control"
	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/internal/plumbing/postgres/postgrestest"
	"qpacer/policy"
	"qpacer/store"
	"qpacer/wire"
)

// patience bounds each wait. Only a test that fails waits so long.
const patience = time.Minute

// Operator is a write by a caller who sees the whole fleet.
var Operator = intent.Write{Actor: "alice"}

// Replica is a replica that runs until its test ends. Its own methods fail the test on any error.
type Replica struct {
	*control.Replica
	Store       *store.Store
	DatabaseURL string

	t      *testing.T
	timing control.Timing
}

// Start makes the test a parallel one, and returns a replica on a new database.
func Start(t *testing.T, timing control.Timing) *Replica {
	t.Helper()
	t.Parallel()
	return start(t, postgrestest.URL(t), timing)
}

// Another starts one more replica on the same database.
func (r *Replica) Another() *Replica { return start(r.t, r.DatabaseURL, r.timing) }

func start(t *testing.T, databaseURL string, timing control.Timing) *Replica {
	t.Helper()
	db, err := store.Open(t.Context(), databaseURL)
	Check(t, err)
	t.Cleanup(db.Close)
	Check(t, db.Migrate(t.Context()))

	replica := control.New(db, timing, slog.New(slog.NewTextHandler(t.Output(), nil)))
	// The loops outlast the test's context, as draining needs them.
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { replica.Run(ctx) })
	t.Cleanup(func() {
		replica.Hosts.Drain()
		stop()
		running.Wait()
	})

	r := &Replica{Replica: replica, Store: db, DatabaseURL: databaseURL, t: t, timing: timing}
	r.Snapshot()
	return r
}

// Snapshot returns one that has all that is stored by now.
func (r *Replica) Snapshot() *fleet.Snapshot {
	r.t.Helper()
	snapshot, err := r.Mirror.Fresh(r.t.Context())
	Check(r.t, err)
	return snapshot
}

// Await returns the first snapshot, from the latest on, of which something is true.
func (r *Replica) Await(what string, isTrue func(*fleet.Snapshot) bool) *fleet.Snapshot {
	r.t.Helper()
	timeout := time.After(patience)
	for {
		view := r.Mirror.Latest()
		if isTrue(view.Snapshot) {
			return view.Snapshot
		}
		select {
		case <-view.Superseded:
		case <-timeout:
			r.t.Fatalf("waited in vain until %s", what)
		}
	}
}

// Put stores policies as an operator.
func (r *Replica) Put(policies ...wire.Policy) *intent.Written {
	r.t.Helper()
	written, err := r.Intent.Apply(r.t.Context(), Operator, wire.Apply{Policies: policies})
	Check(r.t, err)
	return written
}

// Cap is a policy that limits each QP of the tenant "vision".
func Cap(name, rate string) wire.Policy {
	return wire.Policy{Spec: policy.Spec{Name: name, QPSelector: "tenant=vision", Rate: rate}}
}

// Check fails the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ExpectProblem fails the test unless an error is a problem with this code.
func ExpectProblem(t *testing.T, err error, code wire.Code) {
	t.Helper()
	_ = ProblemIn(t, err, code)
}

// ProblemIn is ExpectProblem for a test that looks further into the problem.
func ProblemIn(t *testing.T, err error, code wire.Code) *wire.Problem {
	t.Helper()
	problem, isProblem := errors.AsType[*wire.Problem](err)
	if !isProblem || problem.Code != code {
		t.Fatalf("got %v, want the problem %s", err, code)
	}
	return problem
}
