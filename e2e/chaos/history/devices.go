package history

import (
	"fmt"
	"slices"

	"qpacer/policy"
)

// enforced checks each limit that a cap's QP had: it is that of the last version that was called
// enforced, or of a later one. QPs with no limit are left to shaped, and budgets to budgets.
func (h *History) enforced(lines map[string]*timeline) Result {
	result := Result{Check: Enforced}
	var readings, exact int
	for _, snapshot := range h.Snapshots {
		for _, qp := range snapshot.QPs {
			line := lines[qp.Policy]
			window := line.window(snapshot.Span)
			isCapped := h.Scopes[qp.Policy] == policy.ScopeQP && qp.Kbps != 0
			if !isCapped || len(window) == 0 || h.unpromised(qp, line, snapshot.Span) {
				continue
			}
			readings++
			if len(window) == 1 {
				exact++
			}
			explains := func(c Commit) bool {
				if c.Deleted {
					return h.Devices[qp.Device].lifted(qp.Kbps)
				}
				return c.Kbps == qp.Kbps
			}
			if !slices.ContainsFunc(window, explains) {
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
func (h *History) shaped(of population, lines map[string]*timeline) Result {
	result := Result{Check: of.shapedCheck}
	var births, bornAtMinimum, excused int
	var before Snapshot
	last := map[QPKey]sighting{}
	for _, snapshot := range h.Snapshots {
		between := Span{before.From, snapshot.To}
		now := make(map[QPKey]sighting, len(of.qps(snapshot)))
		rebooted := slices.ContainsFunc(h.Reboots, func(r Reboot) bool { return between.overlaps(Span{r.At, r.At}) })
		if rebooted {
			clear(last)
		}
		for _, qp := range of.qps(snapshot) {
			was, known := last[qp.QPKey]
			reset := affects(h.Resets, qp.Device, between)
			neededLimit := !known || reset
			exposed := was.exposed || (neededLimit && affects(h.Timeouts, qp.Device, between))
			now[qp.QPKey] = sighting{qp, exposed && qp.Kbps == 0}

			window := lines[qp.Policy].window(between)
			if len(window) == 0 || hasDelete(window) || h.unpromised(qp, lines[qp.Policy], between) {
				continue
			}
			result.Examined++
			if !known {
				births++
				if qp.Kbps == h.Devices[qp.Device].Min {
					bornAtMinimum++
				}
			}
			stayedShaped := qp.Kbps != 0 && (qp.UnshapedBytes == was.UnshapedBytes || rebooted)
			// A reset excuses bytes, but a missing limit only while the reset lasts.
			resetExplains := reset && (qp.Kbps != 0 || affects(h.Resets, qp.Device, snapshot.Span))
			switch {
			case stayedShaped:
			case exposed || resetExplains:
				excused++
			default:
				result.violated("%s, under %s, sent %d bytes unshaped within %s, and then had a limit of %d kbps",
					qp.QPKey, qp.Policy, qp.UnshapedBytes-was.UnshapedBytes, between, qp.Kbps)
			}
		}
		before = snapshot
		last = now
	}
	result.Summary = fmt.Sprintf("%d intervals of a QP's life, %d of them births, %d of those at the device's minimum; %d excused by a device's own fault",
		result.Examined, births, bornAtMinimum, excused)
	return result
}

// affects reports whether one of the faults was on a device during a span.
func affects(faults []DeviceFault, device string, during Span) bool {
	return slices.ContainsFunc(faults, func(f DeviceFault) bool { return f.overlaps(during) && f.Device == device })
}
