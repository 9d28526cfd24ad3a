package history

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchTimeout bounds the search for one policy's linearization, which takes well under a second.
const searchTimeout = 2 * time.Minute

// writeKey is what a request and its audit record have in common: the tag of a write, or the revision that a delete removed.
type writeKey struct {
	policy, tag string
	removed     int64
}

func (op Op) key() writeKey {
	if op.Method == http.MethodDelete {
		return writeKey{policy: op.Policy, removed: op.IfRevision}
	}
	return writeKey{policy: op.Policy, tag: op.Sent.Tag}
}

func (c Commit) key() writeKey {
	if c.Deleted {
		return writeKey{policy: c.Policy, removed: c.Revision}
	}
	return writeKey{policy: c.Policy, tag: c.Tag}
}

func (op Op) mayHaveWritten() bool {
	return op.Method != http.MethodGet && op.Outcome != NotFound && op.Outcome != Stale
}

func (h *History) commits() map[writeKey]Commit {
	commits := make(map[writeKey]Commit, len(h.Log))
	for _, commit := range h.Log {
		commits[commit.key()] = commit
	}
	return commits
}

// firstSent returns, for each write that may have happened, the earliest time at which it could.
func (h *History) firstSent() map[writeKey]time.Duration {
	sent := map[writeKey]time.Duration{}
	for _, op := range h.Ops {
		if at, seen := sent[op.key()]; op.mayHaveWritten() && (!seen || op.From < at) {
			sent[op.key()] = op.From
		}
	}
	return sent
}

// durable checks that the log has every acknowledged write, once, and none that was refused or never sent.
func (h *History) durable() Result {
	result := Result{Check: Durable}
	commits := h.commits()
	for _, op := range h.Ops {
		if op.Method == http.MethodGet || op.Outcome != OK {
			continue
		}
		result.Examined++
		commit, stored := commits[op.key()]
		differs := !commit.Deleted && commit.Version != op.Got
		if !stored || differs {
			result.violated("an acknowledged write is not in the audit log: %s", op)
		}
	}
	unexplained := h.firstSent()
	for _, commit := range h.Log {
		if _, sent := unexplained[commit.key()]; !sent {
			result.violated("the audit log has a write that was refused, stored twice or never sent: %+v", commit)
		}
		delete(unexplained, commit.key())
	}
	result.Summary = fmt.Sprintf("%d acknowledged writes, against %d audit records", result.Examined, len(h.Log))
	return result
}

// register is one policy. It keeps its last revision through a delete, as revisions only rise.
type register struct {
	Version
	exists bool
}

// step reports whether a request could have had its outcome in this state, and what it leaves.
func (r register) step(op Op) (bool, register) {
	matches := op.IfRevision == 0 || r.exists && r.Revision == op.IfRevision
	possible := matches && (r.exists || op.Method == http.MethodPut)
	switch {
	case op.Outcome == NotFound:
		return !r.exists && op.Method != http.MethodPut, r
	case op.Outcome == Stale:
		return !matches, r
	case op.Method == http.MethodGet:
		return r.exists && op.Got == r.Version, r
	case op.Method == http.MethodDelete:
		return possible, register{Version: r.Version}
	}
	want := op.Sent
	if want.Kbps == 0 {
		want.Kbps = r.Kbps
	}
	return possible && op.Got.Content == want && op.Got.Revision > r.Revision, register{op.Got, true}
}

var model = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, op, _ any) (bool, any) { return state.(register).step(op.(Op)) },
}

// linearizable checks that each policy behaved as one register. The log settles which unanswered writes
// happened, which keeps the search small: if it is wrong about one, no order fits the answers.
func (h *History) linearizable() Result {
	result := Result{Check: Linearizable}
	unanswered := h.commits()
	sent := h.firstSent()
	for _, op := range h.Ops {
		if op.mayHaveWritten() && op.Outcome == OK {
			delete(unanswered, op.key())
		}
	}

	byPolicy := map[string][]porcupine.Operation{}
	var refused, failed, stored int
	for _, op := range h.Ops {
		returned := int64(op.To)
		switch op.Outcome {
		case Unexpected:
			result.violated("an answer that no fault explains: %s", op)
			continue
		case Unknown:
			if op.Method == http.MethodGet {
				continue
			}
			failed++
			// Of several deletes of one version, the first sent can stand for whichever it was.
			commit, happened := unanswered[op.key()]
			if !happened || op.From != sent[op.key()] {
				continue
			}
			op.Got = commit.Version
			returned = math.MaxInt64 // with no answer, the write may have happened at any later time
			stored++
		case Stale:
			refused++
		case OK, NotFound:
		}
		result.Examined++
		byPolicy[op.Policy] = append(byPolicy[op.Policy], porcupine.Operation{Input: op, Call: int64(op.From), Return: returned})
	}

	for _, name := range slices.Sorted(maps.Keys(byPolicy)) {
		verdict, info := porcupine.CheckOperationsVerbose(model, byPolicy[name], searchTimeout)
		switch verdict {
		case porcupine.Illegal:
			result.violated("no order of the requests about %s explains their answers; the longest stops before %s", name, firstUnplaced(byPolicy[name], info))
		case porcupine.Unknown:
			result.violated("the search for an order of the requests about %s ran out of time", name)
		case porcupine.Ok:
		}
	}
	result.Summary = fmt.Sprintf("%d requests, %d of them answered 412; of %d failed writes, %d had been stored", result.Examined, refused, failed, stored)
	return result
}

// firstUnplaced returns the first request to end among those that the longest order leaves out.
func firstUnplaced(ops []porcupine.Operation, info porcupine.LinearizationInfo) (first Op) {
	placed := map[int]bool{}
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(placed) {
			clear(placed)
			for _, i := range order {
				placed[i] = true
			}
		}
	}
	earliest := int64(math.MaxInt64)
	for i, op := range ops {
		if !placed[i] && op.Return <= earliest {
			first = op.Input.(Op)
			earliest = op.Return
		}
	}
	return first
}
