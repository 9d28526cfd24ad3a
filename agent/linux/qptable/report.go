package qptable

import (
	"qpacer/agent/core"
	"qpacer/rdma"
)

// The causes for which the table calls a QP unreachable.
const (
	NoHolder   core.Unreachable = "the process that made it has exited or closed its file, and no other was found to hold that file"
	Unanswered core.Unreachable = "its driver fails every query of it, so the agent cannot tell its state or find its handle"
	Unmatched  core.Unreachable = "the kernel shows nothing that tells it from another of its process's QPs, which must not get its limit"
	Unrepaired core.Unreachable = "it has shared a limit with a QP that looked the same, and its own cannot be set again"
)

// Report appends a description of every QP, in any order. enforces says whether the agent sets limits on this device.
func (t *Table) Report(into []core.QP, enforces bool) []core.QP {
	t.unreported = false
	for _, q := range t.qps {
		into = append(into, t.Describe(q, enforces))
	}
	return into
}

// EndReport restarts the device's rest from listings, since the read-backs of a report cost firmware commands too.
func (t *Table) EndReport() { t.last.ended = t.now }

// Describe returns a QP without its read-back. The type, and the name of a kernel module, are as netlink gave them.
func (t *Table) Describe(q *QP, enforces bool) core.QP {
	described := rdma.QP{QPN: q.QPN, Class: rdma.Class{Type: q.listed.Type, Kernel: q.isKernels()}, State: q.listed.State}
	if q.listed.Peer != 0 {
		described.Peer = &rdma.Peer{QPN: q.listed.Peer}
	}
	if q.process != nil {
		described.Labels = q.process.labels
		described.Owner = q.process.name
	}
	if q.isKernels() {
		described.Comm = q.listed.Module
	} else {
		described.Unreachable = string(q.unreachable(enforces))
	}
	return core.QP{QP: described, Birth: q.Birth}
}

// unreachable returns why an application's QP cannot be limited, or "".
func (q *QP) unreachable(enforces bool) core.Unreachable {
	switch {
	case q.unanswered:
		return Unanswered
	case !enforces:
		return ""
	case q.process == nil:
		return NoHolder
	case q.process.unreachable != "":
		return q.process.unreachable
	case q.unrepaired:
		return Unrepaired
	case !q.unmatchedAt.IsZero():
		return Unmatched
	}
	return ""
}

// ReadBack turns what a QP's shaper shows into what the core is told. A QP that shares a look-alike's limit is shown with
// the limit that was asked for the QP itself, or with none. The core would take the shared limit for the application's own.
func (t *Table) ReadBack(qpn uint32, shown rdma.ShaperState, mayEnforce bool) core.ReadBack {
	q := t.qps[qpn]
	if q == nil {
		return core.ReadBack{ShaperState: shown}
	}

	showsHeld := q.holdsRate(shown.RateKbps)
	showsCallUnderWay := q.binding != nil && shown.RateKbps == q.binding.sendingKbps
	switch {
	case q.wanted == nil && (showsHeld || showsCallUnderWay):
		shown = rdma.ShaperState{}
	case showsHeld:
		shown.RateKbps = q.wanted.RateKbps
	}

	// The driver goes on showing a limit that a RESET has freed. So a limit counts only while the owner is known to have
	// left the QP alone since the agent set it.
	untouched := q.binding != nil && q.binding.served != nil
	return core.ReadBack{ShaperState: shown, Doubtful: mayEnforce && shown.Allocated && !untouched}
}
