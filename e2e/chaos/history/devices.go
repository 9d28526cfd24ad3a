package history

import (
	"fmt"
	"slices"

	"qpacer/policy"
	"qpacer/rdma"
)

// enforced checks each limit that a cap's QP had: it is that of the last version that was called
// enforced, or of a later one. QPs with no limit are left to shaped, and budgets to budgets.
func (h *History) enforced(lines map[string]*timeline) Result {
	result := Result{Check: Enforced}
	var readings, exact int
	for _, snapshot := range h.Snapshots {
		for _, qp := range snapshot.QPs {
			window := lines[qp.Policy].window(snapshot.Span)
			if h.Scopes[qp.Policy] != policy.ScopeQP || len(window) == 0 || qp.Kbps == 0 || h.unpromised(qp, lines[qp.Policy], snapshot.Span) {
				continue
			}
			readings++
			if len(window) == 1 {
				exact++
			}
			if !slices.ContainsFunc(window, func(c Commit) bool {
				return c.Deleted && h.Devices[qp.Device].lifted(qp.Kbps) || !c.Deleted && c.Kbps == qp.Kbps
			}) {
				result.violated("%s had %s at %s, after %s had been called enforced at revision %d (%s), and no later write explains it",
					qp.QPKey, qp.Kbps, snapshot.Span, qp.Policy, window[0].Revision, window[0].Kbps)
			}
		}
	}
	for name, line := range lines {
		if h.Scopes[name] == policy.ScopeQP && readings > 0 {
			result.Examined += line.answeredBy(h.Snapshots[len(h.Snapshots)-1].From)
		}
	}
	result.Summary = fmt.Sprintf("%d `enforced` answers on caps, against %d readings of a QP's limit; %d of those allowed one rate only", result.Examined, readings, exact)
	return result
}

// sighting is a QP as the last snapshot showed it.
type sighting struct {
	QP
	// exposed is set while the QP lacks a limit that its device was not taking when it was due.
	exposed bool
}

// shaped checks that from one snapshot to the next, no QP under a policy that had been called enforced
// lacked a limit or sent a byte without one. A device's own faults are the only excuse: a firmware
// reset while it lasts, and a command timeout for a QP that was born or reset during it. A rebooted
// host's QPs start before its agent, and must have their limits when they are first seen.
func (h *History) shaped(lines map[string]*timeline) Result {
	result := Result{Check: Shaped}
	var births, excused int
	var before Snapshot
	last := map[QPKey]sighting{}
	for _, snapshot := range h.Snapshots {
		between := Span{before.From, snapshot.To}
		now := make(map[QPKey]sighting, len(snapshot.QPs))
		rebooted := slices.ContainsFunc(h.Reboots, func(r Reboot) bool { return between.overlaps(Span{r.At, r.At}) })
		if rebooted {
			clear(last)
		}
		for _, qp := range snapshot.QPs {
			was, known := last[qp.QPKey]
			reset := affects(h.Resets, qp.Device, between)
			exposed := was.exposed || (!known || reset) && affects(h.Timeouts, qp.Device, between)
			now[qp.QPKey] = sighting{qp, exposed && qp.Kbps == 0}

			if window := lines[qp.Policy].window(between); len(window) == 0 || hasDelete(window) || h.unpromised(qp, lines[qp.Policy], between) {
				continue
			}
			result.Examined++
			if !known {
				births++
			}
			switch {
			case qp.Kbps != 0 && (qp.UnshapedBytes == was.UnshapedBytes || rebooted):
			case exposed || reset && (qp.Kbps != 0 || affects(h.Resets, qp.Device, snapshot.Span)):
				excused++
			default:
				result.violated("%s, under %s, sent %d bytes unshaped within %s, and then had a limit of %d kbps",
					qp.QPKey, qp.Policy, qp.UnshapedBytes-was.UnshapedBytes, between, qp.Kbps)
			}
		}
		before = snapshot
		last = now
	}
	result.Summary = fmt.Sprintf("%d intervals of a QP's life, %d of them births; %d excused by a device's own fault", result.Examined, births, excused)
	return result
}

func affects(faults []DeviceFault, device string, during Span) bool {
	return slices.ContainsFunc(faults, func(f DeviceFault) bool { return f.overlaps(during) && f.Device == device })
}

// pool names the QPs that share an amount. The device is "" for a fleet budget.
type pool struct{ policy, device string }

func (p pool) String() string {
	if p.device == "" {
		return p.policy
	}
	return p.policy + " on " + p.device
}

// sum is a pool's limits: all of them, and those that are at their device's minimum.
type sum struct {
	all, minimums rdma.Kbps
	// counted is how much of each shared shaper is in all.
	counted map[string]rdma.Kbps
}

// add counts the QPs of a shared shaper only until they reach its rate.
func (s *sum) add(qp QP, devices map[string]Range) {
	limit := qp.Kbps
	if id := qp.Shared.ID; id != "" {
		if s.counted == nil {
			s.counted = map[string]rdma.Kbps{}
		}
		limit = min(limit, qp.Shared.Kbps-s.counted[id])
		s.counted[id] += limit
	}
	s.all += limit
	if qp.Kbps == devices[qp.Device].Min {
		s.minimums += limit
	}
}

func addUp(qps []QP, scopeOf func(string) policy.Scope, devices map[string]Range) map[pool]sum {
	sums := map[pool]sum{}
	for _, qp := range qps {
		key := pool{policy: qp.Policy}
		if scope := scopeOf(qp.Policy); scope == policy.ScopeDevice {
			key.device = qp.Device
		} else if scope != policy.ScopeFleet {
			continue
		}
		s := sums[key]
		s.add(qp, devices)
		sums[key] = s
	}
	return sums
}

// budgets checks that in each snapshot a budget's limits add up to no more than its rate. A lowered
// rate binds once it has been called enforced. Only QPs at their device's minimum may go over.
func (h *History) budgets(lines map[string]*timeline) Result {
	result := Result{Check: Budget}
	var shared, tight, overcommitted int
	for _, snapshot := range h.Snapshots {
		promised := slices.DeleteFunc(slices.Clone(snapshot.QPs), func(qp QP) bool { return h.unpromised(qp, lines[qp.Policy], snapshot.Span) })
		for key, limits := range addUp(promised, func(name string) policy.Scope { return h.Scopes[name] }, h.Devices) {
			window := lines[key.policy].window(snapshot.Span)
			if len(window) == 0 || hasDelete(window) {
				continue
			}
			var budget rdma.Kbps
			for _, commit := range window {
				budget = max(budget, commit.Kbps)
			}
			result.Examined++
			if len(limits.counted) > 0 {
				shared++
			}
			switch {
			case limits.all-limits.minimums > budget:
				result.violated("the limits of %s added up to %s at %s, above its %s", key, limits.all, snapshot.Span, budget)
			case limits.all > budget:
				overcommitted++
			case limits.all >= budget*99/100:
				tight++
			}
		}
	}
	result.Summary = fmt.Sprintf("%d sums in %d snapshots, %d of them with a shared shaper; %d within 1%% of the budget, %d over it by minimums only",
		result.Examined, len(h.Snapshots), shared, tight, overcommitted)
	return result
}
