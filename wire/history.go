package wire

import (
	"fmt"
	"strings"
	"time"

	"qpacer/policy"
	"qpacer/rdma"
)

// These names stand where history has a tenant. No label can have them as its value.
const (
	// OtherTenants stands for the tenants past the limit on their number, summed as one.
	OtherTenants = "(other)"
	// NoTenant, in a filter, picks the QPs that have none.
	NoTenant = "(none)"
)

// History can be summed by tenant or by policy.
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
	// OutsideBytes is the part of tx_bytes from QPs that no policy limited at the time, apart from any in a gap. limit_kbps does not cover it.
	OutsideBytes uint64 `json:"outside_bytes"`
	// Missing is there if the figures leave out hosts that were not heard from.
	Missing *Missing `json:"missing,omitempty"`
	// TxKbps is the mean over the part of the range that was measured, or null if none was.
	TxKbps *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// PeakKbps is the highest mean over 10 s. It is null if all of the range is a gap.
	PeakKbps *rdma.Kbps `json:"peak_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LimitKbps is the mean sum of the QPs' limits while they had any, or null if they never had.
	LimitKbps *rdma.Kbps `json:"limit_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LimitedSeconds is for how long any of the QPs sent at its limit. For a policy, that limit must be its own.
	LimitedSeconds float64 `json:"limited_seconds"`
	// Estimated is set where some of the bytes come from packet counts or from a gap, or are missing.
	Estimated bool    `json:"estimated"`
	Points    []Point `json:"points,omitempty"`
	// Terms, in history by policy, are what the policy was when it last governed these QPs.
	Terms *Terms `json:"terms,omitempty"`
}

// Terms are the few fields of a policy that a tenant may see if the policy governed its QPs.
type Terms struct {
	Rate     string       `json:"rate" example:"5Gbps"`
	Scope    policy.Scope `json:"scope"`
	Priority int32        `json:"priority"`
	// Ended is when the policy was deleted or expired. It is left out while the policy exists.
	Ended   *time.Time `json:"ended,omitempty" format:"date-time"`
	Expired bool       `json:"expired,omitempty"`
}

// Missing tells of hosts that had some of a series' QPs, were not heard from, and have not brought back what they sent meanwhile.
type Missing struct {
	// Hosts counts the silent hosts, and Names has the first five.
	Hosts int      `json:"hosts"`
	Names []string `json:"names" validate:"required"`
	// From and To are the first and last moment of the range at which a host was silent.
	From time.Time `json:"from" format:"date-time"`
	To   time.Time `json:"to" format:"date-time"`
	// Ongoing is set if a host is silent still, and may yet report what it sent.
	Ongoing bool `json:"ongoing"`
}

// Who names the hosts, such as "gpu-1, gpu-2 and 3 more".
func (m *Missing) Who() string {
	names := strings.Join(m.Names, ", ")
	if others := m.Hosts - len(m.Names); others > 0 {
		return fmt.Sprintf("%s and %d more", names, others)
	}
	return names
}

// HasOutside reports whether the series had limits, and also sent something that they did not cover.
func (s Series) HasOutside() bool { return s.LimitKbps != nil && s.OutsideBytes > 0 }

// AsPoint returns the whole series as one step, which begins at start.
func (s Series) AsPoint(start time.Time) Point {
	hasGap := s.GapBytes > 0 || s.Missing != nil
	return Point{
		Time: start, TxBytes: s.TxBytes, TxKbps: s.TxKbps, LimitKbps: s.LimitKbps, LimitedSeconds: s.LimitedSeconds,
		Estimated: s.Estimated, Gap: hasGap,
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
	// OutsideKbps is the part of tx_kbps from QPs that no policy limited, in a step in which others had limits.
	OutsideKbps *rdma.Kbps `json:"outside_kbps,omitempty" swaggertype:"integer"`
	// Estimated is set where some of the rate comes from packet counts.
	Estimated bool `json:"estimated,omitempty"`
	// Gap is set where a host was not heard from, so that tx_kbps and limit_kbps leave it out.
	Gap bool `json:"gap,omitempty"`
}
