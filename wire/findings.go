package wire

import "time"

// FindingCode is the kind of a Finding.
type FindingCode string

// The findings.
const (
	OverLimit           FindingCode = "over_limit"
	CountersStuck       FindingCode = "counters_stuck"
	CounterSaturated    FindingCode = "counter_saturated"
	SlotsLow            FindingCode = "slots_low"
	HostDisconnected    FindingCode = "host_disconnected"
	DuplicateHost       FindingCode = "duplicate_host"
	AgentOutdated       FindingCode = "agent_outdated"
	ForeignPolicies     FindingCode = "foreign_policies"
	UnreadableRecord    FindingCode = "unreadable_record"
	DatabaseUnwritable  FindingCode = "database_unwritable"
	ReportTooLarge      FindingCode = "report_too_large"
	UnlimitedTraffic    FindingCode = "unlimited_traffic"
	DeviceMissing       FindingCode = "device_missing"
	DeviceFailing       FindingCode = "device_failing"
	ProcessStalled      FindingCode = "process_stalled"
	DeviceReset         FindingCode = "device_reset"
	ResidualLimit       FindingCode = "residual_limit"
	CapabilitiesChanged FindingCode = "capabilities_changed"
	BudgetUnderused     FindingCode = "budget_underused"
)

// FindingCodes lists every kind of finding, the critical ones first.
var FindingCodes = []FindingCode{
	OverLimit, DeviceFailing, HostDisconnected, DuplicateHost, AgentOutdated, ForeignPolicies, UnreadableRecord, DatabaseUnwritable,
	ReportTooLarge, UnlimitedTraffic,
	CountersStuck, CounterSaturated, SlotsLow, DeviceMissing, ProcessStalled, DeviceReset, ResidualLimit, CapabilitiesChanged, BudgetUnderused,
}

// Severity is how soon a finding needs someone.
type Severity string

// The severities. A critical finding means that a limit does not hold, or may not.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
)

// Severities lists the severities, the worst first.
var Severities = []Severity{Critical, Warning}

// Severity returns how much findings of this kind matter.
func (c FindingCode) Severity() Severity {
	switch c {
	case OverLimit, DeviceFailing, HostDisconnected, DuplicateHost, AgentOutdated, ForeignPolicies,
		UnreadableRecord, DatabaseUnwritable, ReportTooLarge, UnlimitedTraffic:
		return Critical
	default:
		return Warning
	}
}

// Finding is something wrong with a host or device. A finding lasts for as long as its cause.
type Finding struct {
	Code     FindingCode `json:"code"`
	Severity Severity    `json:"severity"`
	Since    time.Time   `json:"since" format:"date-time"`
	Host     string      `json:"host" example:"gpu-1"`
	// Device is "" for a finding about the host.
	Device string `json:"device" example:"bnxt_re0"`
	Detail string `json:"detail"`
}
