package history

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// timeline is one policy's versions in the order of their commits, and what was said of them.
type timeline struct {
	commits []Commit
	// earliest[i] is a time before which commits[i] had not happened. It never falls.
	earliest []time.Duration
	// promises are in the order of their answers.
	promises []promise
	reboots  []Reboot
}

// promise is an answer that said enforced.
type promise struct {
	Op
	// floor is the latest commit that this answer, or an earlier one, called enforced.
	floor int
	// asked is the latest time at which the request for this answer, or an earlier one, was sent.
	asked time.Duration
}

// timelines returns each policy's timeline, by its name.
func (h *History) timelines() map[string]*timeline {
	lines := map[string]*timeline{}
	for name := range h.Scopes {
		lines[name] = &timeline{reboots: h.Reboots}
	}
	sent := h.firstSent()
	index := map[writeKey]int{}
	var latest time.Duration
	for _, commit := range h.Log {
		line := lines[commit.Policy]
		latest = max(latest, sent[commit.key()])
		index[commit.key()] = len(line.commits)
		line.commits = append(line.commits, commit)
		line.earliest = append(line.earliest, latest)
	}

	byAnswer := slices.SortedFunc(slices.Values(h.Ops), func(a, b Op) int { return cmp.Compare(a.To, b.To) })
	for _, op := range byAnswer {
		// An answer about a version that is not in the log is the other checks' to report.
		floor, stored := index[Commit{Policy: op.Policy, Version: op.Got}.key()]
		if !op.Enforced || !stored {
			continue
		}
		line := lines[op.Policy]
		asked := op.From
		if n := len(line.promises); n > 0 {
			floor = max(floor, line.promises[n-1].floor)
			asked = max(asked, line.promises[n-1].asked)
		}
		line.promises = append(line.promises, promise{op, floor, asked})
	}
	return lines
}

// answeredBy counts the promises that had been made by some time.
func (l *timeline) answeredBy(at time.Duration) int {
	return sort.Search(len(l.promises), func(i int) bool { return l.promises[i].To > at })
}

// window returns the versions that a device may have held during a span: the last that had been called
// enforced, and the later ones that had been sent. It is empty while nothing had been called enforced
// since the agents last forgot their policies.
func (l *timeline) window(during Span) []Commit {
	promised := l.answeredBy(during.From)
	if promised == 0 {
		return nil
	}
	last := l.promises[promised-1]
	forgotten := slices.ContainsFunc(l.reboots, func(r Reboot) bool { return r.Forgot && last.asked <= r.At && r.At <= during.To })
	if forgotten {
		return nil
	}
	floor := last.floor
	sent := sort.Search(len(l.earliest), func(i int) bool { return l.earliest[i] > during.To })
	return l.commits[floor:max(sent, floor+1)]
}

func hasDelete(window []Commit) bool {
	return slices.ContainsFunc(window, func(c Commit) bool { return c.Deleted })
}
