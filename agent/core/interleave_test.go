package core_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// interleaving makes calls, listings and verbs happen and be told of in a random order.
type interleaving struct {
	*testing.T
	*rand.Rand
	world
	// later are what has begun and has yet to happen, or to be told.
	later   []func()
	listing bool
	// busy holds the QPs whose owners are in a verb.
	busy   map[*fakeQP]bool
	faulty bool
	// paced is set where the first process runs under the pacer.
	paced bool
}

func TestInAnyOrderOfEventsTheStatusEndsTrue(t *testing.T) {
	for seed := range uint64(1200) {
		driver := []rdma.Driver{rdma.BnxtRe, rdma.Mlx5, "other"}[seed%3]
		slots := []*uint32{nil, new(uint32(64))}[seed%2]
		w := &interleaving{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), world: newWorld(newFake(driver, slots), rdma.Simulated), busy: map[*fakeQP]bool{}, faulty: true}
		w.paced = seed >= 600
		for range 60 {
			if len(w.later) > 0 && w.IntN(2) == 0 {
				w.advance()
			} else {
				[]func(){w.put, w.put, w.create, w.create, w.verb, w.verb, w.verb, w.list, w.reset, w.pass, w.crash}[w.IntN(11)]()
			}
			w.decide()
		}
		w.faulty = false
		w.check(fmt.Sprintf("seed %d", seed))
		clear(w.policies)
		w.push()
		w.check(fmt.Sprintf("seed %d, with no policy left", seed))
	}
}

func (w *interleaving) advance() {
	i := w.IntN(len(w.later))
	next := w.later[i]
	w.later = slices.Delete(w.later, i, i+1)
	next()
}

func (w *interleaving) then(next func()) { w.later = append(w.later, next) }

func (w *interleaving) fault() fault {
	if w.faulty && w.IntN(6) == 0 {
		return fault{[]error{rdma.EIO, rdma.ETIMEDOUT}[w.IntN(2)], w.IntN(2) == 0}
	}
	return fault{}
}

func (w *interleaving) decide() {
	work := w.host.Decide(w.now)
	for _, batch := range work.Batches {
		w.then(func() {
			if w.faulty && w.IntN(8) == 0 {
				w.host.Stalled(batch)
			}
			for i := range batch.Commands {
				// A driver takes no rate from a QP that has left the states for it.
				fault := w.fault()
				if q := w.device.qps[batch.Commands[i].QPN]; q != nil && q.State != rdma.RTR && q.State != rdma.RTS {
					fault.err = rdma.EIO
					fault.applies = false
				}
				batch.Commands[i].Answer = w.device.perform(&batch.Commands[i], fault)
			}
			w.then(func() { w.host.Answered(w.now, batch) })
		})
	}
	for _, turn := range work.Turns {
		w.then(w.verbs[turn])
	}
}

func (w *interleaving) put() {
	name := []string{"a", "b"}[w.IntN(2)]
	if w.device.description.Capabilities.RateLimit.Slots != nil && w.IntN(3) == 0 {
		name = "x:own" // a tenant's needs a device with slots to spare
	}
	w.policies[name] = stream.Policy{
		Name: name, Revision: w.revision, Level: 1, Kbps: rdma.Kbps(2+w.IntN(3)) * rdma.Gbps,
		Scope: []policy.Scope{policy.ScopeQP, policy.ScopeDevice}[w.IntN(2)], QPSelector: []string{"", "tenant=x"}[w.IntN(2)],
	}
	if w.IntN(4) == 0 {
		delete(w.policies, name)
	}
	w.push()
}

// create may take the number of a QP whose owner has died unseen.
func (w *interleaving) create() {
	qpn := 1 + w.Uint32N(4)
	if w.busy[w.device.qps[qpn]] {
		return
	}
	qp := rdma.QP{
		QPN: qpn, State: []rdma.QPState{rdma.Init, rdma.RTS}[w.IntN(2)], Owner: rdma.Owner{PID: 1 + w.Uint32N(2)},
		Class: rdma.Class{Type: rdma.RC, Labels: []rdma.LabelSet{"", "tenant=x"}[w.IntN(2)]},
	}
	if w.paced && qp.PID == 1 {
		qp.Pacer = true
		qp.Type = []rdma.QPType{rdma.RC, rdma.UD}[w.IntN(2)]
	}
	q := w.device.create(qp)
	if w.IntN(2) == 0 {
		w.host.Seen("d", w.device.found(q))
	}
}

func (w *interleaving) verb() {
	q := w.device.qps[1+w.Uint32N(4)]
	if q == nil || w.busy[q] {
		return
	}
	verb := rdma.Modify{State: map[rdma.QPState]rdma.QPState{rdma.Reset: rdma.Init, rdma.Init: rdma.RTR, rdma.RTR: rdma.RTS, rdma.RTS: rdma.Reset}[q.State]}
	if q.State == rdma.RTS && q.Type == rdma.RC && w.IntN(2) == 0 {
		verb = rdma.Modify{Limit: &rdma.Limit{RateKbps: ownKbps}}
	}
	w.host.Seen("d", w.device.found(q))
	turn := w.host.Ask(w.now, "d", q.key(), verb, time.Second)
	w.busy[q] = true
	w.verbs[turn] = func() {
		fault := fault{}
		if verb.Limit == nil {
			fault = w.fault()
		}
		result := w.device.verb(q, verb, turn.Order, fault)
		w.then(func() {
			delete(w.busy, q)
			w.host.Done(w.now, turn, result)
		})
	}
}

// ownKbps is an application's limit, above every policy's.
const ownKbps = 50_000_000

func (w *interleaving) list() {
	if w.listing {
		return
	}
	w.listing = true
	w.host.BeginListing("d")
	w.then(func() {
		listed := w.device.list()
		w.then(func() {
			w.listing = false
			w.host.Listed("d", listed)
		})
	})
}

func (w *interleaving) reset() {
	w.device.resetFirmware()
	w.host.Reset(w.now, "d")
}

func (w *interleaving) pass() { w.now.Elapsed += 700 * time.Millisecond }

// crash loses the answers to all calls under way, each of which may or may not have been made.
func (w *interleaving) crash() {
	if len(w.busy) > 0 {
		return
	}
	intent := w.host.SaveIntent(w.now)
	holdings := w.host.SaveHoldings(w.now)
	for range w.IntN(len(w.later) + 1) {
		w.advance()
	}
	w.later = nil
	w.listing = false
	if err := w.restart(intent, holdings); err != nil {
		w.Fatal(err)
	}
}

// check lets all end, and compares the report with the device.
func (w *interleaving) check(when string) {
	for range 8 {
		for w.decide(); len(w.later) > 0; w.decide() {
			w.advance()
		}
		w.world.list()
		w.now.Elapsed += 4 * time.Second
	}
	report, table, err := w.report()
	if err != nil || w.revision > 0 && report.Digest == "" {
		w.Fatalf("%s: the host acknowledges %q: %v", when, report.Digest, err)
	}
	for _, q := range w.device.sorted() {
		shaper := table.Find(q.QPN).Shaper
		has := w.device.heldTo(q)
		if q.State != rdma.RTS {
			continue
		}
		lifted := has == 0 || has == ownKbps || has == 100*rdma.Gbps
		if shaper.Policy == "" && (!lifted || shaper.AppliedPolicy != "") || shaper.Policy != "" && (shaper.Status != policy.Enforced || has != shaper.AppliedKbps || lifted) {
			w.Fatalf("%s: QP %d has %s, and is reported as %+v", when, q.QPN, has, shaper)
		}
	}
	for name, p := range w.policies {
		sum := w.device.sum(func(q *fakeQP) bool {
			return q.State == rdma.RTS && slices.Contains(table.Find(q.QPN).Shaper.Budgets, name)
		})
		if sum > p.Kbps {
			w.Fatalf("%s: budget %s has %s in force", when, name, sum)
		}
	}
}
