// Package history holds what a chaos run saw, and checks it against qpacer's promises. It does no I/O,
// and shares no logic with the product.
//
// Every time is a span on one monotonic clock: the event happened at some moment within it. A check
// reports a violation only if no choice of those moments explains what was seen.
package history

import (
	"fmt"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// History is one run.
type History struct {
	// Scopes names the policies. Each has QPs of its own, so none overrides another.
	Scopes  map[string]policy.Scope
	Devices map[string]Range
	Ops     []Op
	// Log is the audit log at the end of the run, oldest first.
	Log []Commit
	// Snapshots were taken one after the other.
	Snapshots []Snapshot
	// Resets are firmware resets, and Timeouts the spans in which a device may not have taken commands.
	Resets, Timeouts []DeviceFault
	// Pools are those of the nested QPs, and Renames counts how often their budgets got new names.
	Pools   []Pool
	Renames int
	Drains  []Drain
	// Reboots are in order. No snapshot was under way during one.
	Reboots []Reboot
	// End is the last look at the system after every fault was healed.
	End End
}

// Span is from before a request was sent until after its answer came.
type Span struct{ From, To time.Duration }

func (s Span) overlaps(other Span) bool { return s.From <= other.To && other.From <= s.To }

func (s Span) String() string { return fmt.Sprintf("%.3f-%.3f s", s.From.Seconds(), s.To.Seconds()) }

// Range is the rates that a device can set.
type Range struct{ Min, Max rdma.Kbps }

// lifted reports whether a rate is as near to no limit as the device gets.
func (r Range) lifted(rate rdma.Kbps) bool { return rate == 0 || rate == r.Max }

// Content is what a write stores. No two writes have the same Tag.
type Content struct {
	Tag  string
	Kbps rdma.Kbps
}

// Version is a policy at one revision.
type Version struct {
	Content
	Revision int64
}

// Outcome is how a request ended.
type Outcome string

// The outcomes.
const (
	OK       Outcome = "ok"
	NotFound Outcome = "404"
	Stale    Outcome = "412"
	// Unknown is a 503, a timeout or a broken connection. A write may or may not have happened.
	Unknown Outcome = "unknown"
	// Unexpected is any other answer.
	Unexpected Outcome = "unexpected"
)

// Op is one request about a policy.
type Op struct {
	Span
	Policy string
	// Method is GET, PUT, PATCH or DELETE.
	Method string
	// Sent is the body. A PATCH with no Kbps leaves the rate as it is.
	Sent Content
	// IfRevision is If-Match, or 0. Every DELETE has one, which tells which version it removed.
	IfRevision int64

	Outcome Outcome
	Got     Version
	// Enforced is set if the answer's state was enforced or, for a budget of the crowd, idle.
	Enforced bool
	Error    string
}

func (op Op) String() string {
	return fmt.Sprintf("%s %s %v if-match %d at %s: %s %v %s", op.Method, op.Policy, op.Sent, op.IfRevision, op.Span, op.Outcome, op.Got, op.Error)
}

// Commit is one record of the audit log: the version that was written, or removed.
type Commit struct {
	Policy string
	Version
	Deleted bool
}

// Snapshot is every QP in RTS, as the devices held them at one moment.
type Snapshot struct {
	Span
	QPs []QP
	// Nested draw on overlapping budgets. Their Policy is their team.
	Nested []QP
	// Crowd are those of the many tenants whose budgets have no QP on most hosts.
	Crowd []QP
}

// population is some of a snapshot's QPs. Each is checked apart, so that neither can pass for lack of the other.
type population struct {
	// shapedCheck and budgetCheck name its two checks.
	shapedCheck, budgetCheck string
	qps                      func(Snapshot) []QP
}

var (
	theFew   = population{Shaped, Budget, func(s Snapshot) []QP { return s.QPs }}
	theCrowd = population{CrowdShaped, CrowdBudget, func(s Snapshot) []QP { return s.Crowd }}
)

// QPKey names a QP. Device is HOST/DEVICE.
type QPKey struct {
	Device string
	QPN    uint32
}

func (k QPKey) String() string { return fmt.Sprintf("QP %d of %s", k.QPN, k.Device) }

// QP is a QP that one policy selects.
type QP struct {
	QPKey
	Policy string
	// Kbps is the limit in force, and 0 for none.
	Kbps          rdma.Kbps
	UnshapedBytes uint64
	// Shared is zero for a QP that has its shaper to itself.
	Shared SharedShaper
}

// SharedShaper is a shaper that several QPs spend from.
type SharedShaper struct {
	ID   string
	Kbps rdma.Kbps
}

// DeviceFault is when something was done to a device.
type DeviceFault struct {
	Span
	Device string
}

// Reboot is the loss of every host's QPs. Those that come after are new, whatever their numbers.
type Reboot struct {
	At time.Duration
	// Forgot is set if the agents lost their policies too. What was promised before then no longer binds.
	Forgot bool
}

// The checks' names.
const (
	Linearizable = "linearizable"
	Durable      = "durable"
	Enforced     = "enforced"
	Shaped       = "shaped"
	Budget       = "budget"
	CrowdShaped  = "crowd shaped"
	CrowdBudget  = "crowd budget"
	Pools        = "pools"
	Converged    = "converged"
	Counted      = "counted"
)

// Result is what one check found.
type Result struct {
	Check string
	// Examined is how many things could have shown a violation, and Summary says what they were.
	Examined   int
	Summary    string
	Violations []string
}

// Passed is false for a check that had nothing to examine, too.
func (r Result) Passed() bool { return r.Examined > 0 && len(r.Violations) == 0 }

func (r *Result) violated(format string, args ...any) {
	r.Violations = append(r.Violations, fmt.Sprintf(format, args...))
}

// Check runs every check.
func (h *History) Check() []Result {
	lines := h.timelines()
	return []Result{
		h.linearizable(), h.durable(), h.enforced(lines),
		h.shaped(theFew, lines), h.budgets(theFew, lines),
		h.shaped(theCrowd, lines), h.budgets(theCrowd, lines),
		h.pools(), h.End.Check(h.Devices),
	}
}
