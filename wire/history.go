package wire

import (
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// No label can have these values.
const (
	// OtherTenants stands for the tenants past the limit on their number, summed as one.
	OtherTenants = "(other)"
	// NoTenant, in a filter, picks the QPs that have none.
	NoTenant = "(none)"
)

// What history can be summed by.
const (
	ByTenant = "tenant"
	ByPolicy = "policy"
)

// History is a page of what tenants or policies sent in a range of time, the busiest first.
type History struct {
	// From and To are the range, widened to the steps that are stored and cut to the retention.
	From time.Time `json:"from" format:"date-time"`
	To   time.Time `json:"to" format:"date-time"`
	// StepSeconds is the time between points.
	StepSeconds int64    `json:"step_seconds" example:"10"`
	Items       []Series `json:"items" validate:"required"`
	// Next is the cursor of the next page. The last page has none.
	Next string `json:"next,omitempty"`
	// Note says why there are no items, where the tenant or the policy has never had usage.
	Note string `json:"note,omitempty"`
}

// Series is the history of one tenant's QPs, or of those that one policy governed.
type Series struct {
	// Value is the policy or the tenant: "" for QPs with none, and "(other)" for those past the limit on tenants.
	Value   string `json:"value" example:"train"`
	TxBytes uint64 `json:"tx_bytes"`
	// GapBytes is the part of tx_bytes that was sent in a gap, as while a host was cut off. Its amount is known and its time is not.
	GapBytes uint64 `json:"gap_bytes"`
	// TxKbps is the mean over the part of the range that was measured, or null if none was.
	TxKbps *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// PeakKbps is the highest mean over 10 s. It is null if all of the range is a gap.
	PeakKbps *rdma.Kbps `json:"peak_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LimitKbps is the mean sum of the QPs' limits while they had any, or null if they never had.
	LimitKbps *rdma.Kbps `json:"limit_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LimitedSeconds is for how long any of the QPs sent at its limit. For a policy, that limit must be its own.
	LimitedSeconds float64 `json:"limited_seconds"`
	// Estimated is set where some of the bytes come from packet counts, or from a gap.
	Estimated bool    `json:"estimated"`
	Points    []Point `json:"points,omitempty"`
	// Terms, in history by policy, are what the policy was when it last governed these QPs.
	Terms *Terms `json:"terms,omitempty"`
}

// Terms are as much of a policy as anyone may know whose QPs it governed.
type Terms struct {
	Rate     string       `json:"rate" example:"5Gbps"`
	Scope    policy.Scope `json:"scope"`
	Priority int32        `json:"priority"`
	// Ended is when it was deleted or expired, if it has been since.
	Ended   *time.Time `json:"ended,omitempty" format:"date-time"`
	Expired bool       `json:"expired,omitempty"`
}

// AsPoint is the whole series as one step, which begins at a time.
func (s Series) AsPoint(start time.Time) Point {
	return Point{
		Time: start, TxBytes: s.TxBytes, TxKbps: s.TxKbps, LimitKbps: s.LimitKbps, LimitedSeconds: s.LimitedSeconds,
		Estimated: s.Estimated, Gap: s.GapBytes > 0,
	}
}

// Point is one step of a Series.
type Point struct {
	// Time is when the step begins.
	Time time.Time `json:"time" format:"date-time"`
	// TxBytes is all that was sent in the step, with its part of what was sent in a gap.
	TxBytes uint64 `json:"tx_bytes,omitempty"`
	// TxKbps is the mean over the part of the step that was measured, or null if none was.
	TxKbps *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LimitKbps is the mean sum of the QPs' limits while they had any, or null.
	LimitKbps      *rdma.Kbps `json:"limit_kbps" swaggertype:"integer" extensions:"x-nullable"`
	LimitedSeconds float64    `json:"limited_seconds,omitempty"`
	// Estimated is set where some of the rate comes from packet counts.
	Estimated bool `json:"estimated,omitempty"`
	// Gap is set where a host was not heard from, and sent bytes that tx_kbps leaves out.
	Gap bool `json:"gap,omitempty"`
}

// EventKind says what an Event tells of.
type EventKind string

// The kinds of event. The first five are the audit log's actions.
const (
	PolicyCreated      EventKind = "policy.create"
	PolicyUpdated      EventKind = "policy.update"
	PolicyDeleted      EventKind = "policy.delete"
	PolicyExpired      EventKind = "policy.expire"
	PolicyRolledBack   EventKind = "policy.rollback"
	PolicyStateChanged EventKind = "policy.state"
	FindingRaised      EventKind = "finding.raised"
	FindingCleared     EventKind = "finding.cleared"
)

// EventKinds lists them all.
var EventKinds = []EventKind{PolicyCreated, PolicyUpdated, PolicyDeleted, PolicyExpired, PolicyRolledBack, PolicyStateChanged, FindingRaised, FindingCleared}

// Event is something that happened to a policy, a host or a device. The names that do not apply are "".
type Event struct {
	Time   time.Time `json:"time" format:"date-time"`
	Kind   EventKind `json:"kind"`
	Host   string    `json:"host" example:"gpu-1"`
	Device string    `json:"device" example:"bnxt_re0"`
	Policy string    `json:"policy" example:"train"`
	// Code is the finding's code, or the policy's new state.
	Code string `json:"code,omitempty" example:"degraded"`
	// Actor names the token that changed the policy, or is "qpacer" for an expiry.
	Actor  string `json:"actor,omitempty" example:"admin"`
	Detail string `json:"detail"`
}

// Removal says how a policy came to be gone.
type Removal struct {
	Time time.Time `json:"time" format:"date-time"`
	// Actor names the token that deleted it, or is "qpacer" for an expiry.
	Actor   string `json:"actor" example:"admin"`
	Expired bool   `json:"expired"`
	// HeldBy counts the hosts that may still hold its limit.
	HeldBy int `json:"held_by"`
}
