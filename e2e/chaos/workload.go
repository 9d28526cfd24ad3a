package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"qpacer/client"
	"qpacer/e2e/chaos/history"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	writers          = 6
	writeInterval    = 60 * time.Millisecond
	churnInterval    = 40 * time.Millisecond
	snapshotInterval = 40 * time.Millisecond

	shortWait, longWait = 100 * time.Millisecond, time.Second
	// answerTimeout is how long a writer gives a server on top of the wait that it asked for.
	answerTimeout = 2 * time.Second
	// One request in budgetOdds is about a budget. Its rate is then mostly still, which lets the check bound its sum tightly.
	budgetOdds = 16
	// maxChurned keeps the fleet within one page of the simulator's list, which is one atomic snapshot.
	maxChurned = 24
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// writer is a client that reads and writes policies, on either replica.
type writer struct {
	*run
	id, steps int
	random    *rand.Rand
	// seen is the last revision that it saw of each policy, for If-Match.
	seen map[string]int64
}

func (w *writer) step(ctx context.Context) error {
	t := pick(w.random, caps...)
	if w.random.IntN(budgetOdds) == 0 {
		t = pick(w.random, budgets...)
	}
	return w.requestAbout(ctx, t)
}

func (w *writer) requestAbout(ctx context.Context, t tenant) error {
	w.writing.RLock()
	defer w.writing.RUnlock()
	replica := pick(w.random, w.clients[:]...)
	chosen := w.choose(t)
	wait := pick(w.random, 0, 0, shortWait, longWait)

	op := w.request(ctx, replica, t, chosen, wait)
	if op.Got.Revision != 0 {
		w.seen[t.name] = op.Got.Revision
	}
	if op.Enforced {
		return w.watch(ctx) // at once, before a late push can make a false answer true
	}
	return nil
}

// choose draws a request. A delete that the policy does not allow, or that has no revision to name, becomes a read.
func (w *writer) choose(t tenant) history.Op {
	w.steps++
	op := history.Op{Method: pick(w.random, http.MethodGet, http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete)}
	if op.Method == http.MethodDelete && t.deletable && w.seen[t.name] != 0 {
		op.IfRevision = w.seen[t.name]
		return op
	}
	if op.Method == http.MethodGet || op.Method == http.MethodDelete {
		return history.Op{Method: http.MethodGet}
	}
	op.Sent = history.Content{Tag: fmt.Sprintf("writer-%d-%d", w.id+1, w.steps), Kbps: t.drawRate(w.random)}
	if op.Method == http.MethodPatch {
		op.Sent.Kbps = pick(w.random, op.Sent.Kbps, 0)
	}
	op.IfRevision = pick(w.random, 0, w.seen[t.name])
	return op
}

// request makes and records one request.
func (r *run) request(ctx context.Context, c *client.Client, t tenant, op history.Op, wait time.Duration) history.Op {
	r.era.RLock()
	defer r.era.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, wait+answerTimeout)
	defer cancel()

	var answer wire.Policy
	var err error
	from := r.now()
	options := client.Options{Wait: wait, IfRevision: op.IfRevision % revisionsPerEra}
	switch op.Method {
	case http.MethodGet:
		answer, err = c.Policy(ctx, t.name, wait)
	case http.MethodPut:
		answer, err = c.PutPolicy(ctx, t.policy(op.Sent), options)
	case http.MethodPatch:
		patch, _ := json.Marshal(struct {
			Tag  string    `json:"description"`
			Kbps rdma.Kbps `json:"rate_kbps,omitempty"`
		}(op.Sent))
		answer, err = c.PatchPolicy(ctx, t.name, patch, options)
	case http.MethodDelete:
		_, err = c.DeletePolicy(ctx, t.name, options)
	}

	op.Span = r.since(from)
	op.Policy = t.name
	op.Outcome = outcomeOf(err)
	op.Sent = r.era.content(op.Sent)
	op.IfRevision = r.era.revision(op.IfRevision)
	if err != nil {
		op.Error = err.Error()
	} else if op.Method != http.MethodDelete {
		op.Got = r.era.version(answer)
		op.Enforced = promises(answer)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.Ops = append(r.Ops, op)
	return op
}

// promises reports whether an answer says that the policy holds. One of the crowd's budgets often has no QP. It is then
// idle once every host has confirmed it, which promises as much for its first QP.
func promises(p wire.Policy) bool {
	return p.Status.State == policy.StateEnforced || p.Status.State == policy.StateIdle && inCrowd(p.Name)
}

func outcomeOf(err error) history.Outcome {
	problem, answered := errors.AsType[*wire.Problem](err)
	switch {
	case err == nil:
		return history.OK
	case !answered || problem.Code == wire.Unavailable:
		return history.Unknown
	case problem.Code == wire.NotFound:
		return history.NotFound
	case problem.Code == wire.PreconditionFailed:
		return history.Stale
	}
	return history.Unexpected
}
